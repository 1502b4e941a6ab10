# shellcheck shell=bash
# The loader for a live session of bash. It runs each step in this shell. sbxrun-agents(7) describes descriptor 3.
#
# A step can define any function and set any option, so the loader calls builtins by `builtin`, and hides its own
# commands from `set -x`.

# With run.display, a single run comes here too.
if (($#)); then
    exec bash "$@"
fi

exec 200<&3 201>&1 202>&2 3<&-
shopt -s expand_aliases
BASH_ARGV0=bash

# In a UTF-8 locale, read would take the NUL after an incomplete character for a part of it.
_sbxrun_read_list() {
    builtin local -n list=$1
    builtin local count item
    list=()
    LC_ALL=C IFS= builtin read -r -d '' -u 200 count
    for ((; count > 0; count--)); do
        LC_ALL=C IFS= builtin read -r -d '' -u 200 item
        list+=("$item")
    done
}

_sbxrun_read_step() {
    builtin local name
    for name in _sbxrun_marker _sbxrun_kind _sbxrun_name _sbxrun_stdin _sbxrun_code; do
        LC_ALL=C IFS= builtin read -r -d '' -u 200 "${name?}" || builtin return
    done
    _sbxrun_read_list _sbxrun_variables
    _sbxrun_read_list _sbxrun_args
    for name in "${_sbxrun_variables[@]}"; do
        builtin export "${name?}"
    done
    if [[ $_sbxrun_kind == command ]]; then
        _sbxrun_code='"$@"'
    fi
    # A FIFO that nobody writes to any more would block a plain open.
    if [[ -p $_sbxrun_stdin ]]; then
        # shellcheck disable=SC2094
        exec 203<>"$_sbxrun_stdin" <"$_sbxrun_stdin" 203>&-
    else
        exec <"$_sbxrun_stdin"
    fi
}

# As at a terminal, an interrupt abandons the whole step. With extdebug, a DEBUG trap that gives 2 makes bash return
# from the function or file that it is in, so this unwinds until the loader itself is next.
_sbxrun_unwind() {
    ((${#BASH_SOURCE[@]} <= 2)) || [[ ${BASH_SOURCE[1]} == "${BASH_SOURCE[0]}" ]] || builtin return 2
}

_sbxrun_end_step() {
    builtin trap '' INT
    if [[ $_sbxrun_interrupted ]]; then
        builtin trap - DEBUG
        builtin shopt -u extdebug
        _sbxrun_status=130
    fi
    builtin printf '%s%03d' "$_sbxrun_marker" "$_sbxrun_status" >&201
    builtin printf '%s%03d' "$_sbxrun_marker" "$_sbxrun_status" >&202
}

_sbxrun_args=() _sbxrun_variables=() _sbxrun_marker='' _sbxrun_kind='' _sbxrun_stdin='' _sbxrun_status=0
while { _sbxrun_read_step; } 2>/dev/null; do
    {
        _sbxrun_interrupted=
        builtin trap '{ _sbxrun_interrupted=1; builtin shopt -s extdebug; builtin trap _sbxrun_unwind DEBUG; } 2>/dev/null' INT
    } 2>/dev/null
    # The inner loop catches a stray break or continue.
    # shellcheck disable=SC2043
    for _sbxrun_status in 0; do
        # shellcheck disable=SC1091
        builtin source /dev/fd/203 "${_sbxrun_args[@]}" 203<<<"$_sbxrun_code" 200<&- 201>&- 202>&-
        { _sbxrun_status=$?; } 2>/dev/null
    done
    { _sbxrun_end_step; } 2>/dev/null
done
