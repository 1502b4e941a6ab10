# shellcheck shell=bash
# The loader for a live session of bash. It runs each step in this shell. src/README.md describes descriptor 3.
#
# A step can define any function and set any option, so the loader calls builtins by `builtin`, and hides its own
# commands from `set -x`.

# With run.display, a single run comes here too.
if (($#)); then
    exec bash "$@"
fi

# A restart passes the channel as stdin, since bash keeps any higher copy of it from a new program.
[[ ! ${_sbxrun_restarts-} ]] || exec 3<&0 </dev/null
exec 200<&3 201>&1 202>&2 3<&- 2>/dev/null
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
    builtin export -n _sbxrun_code # after `set -a`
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

# With extdebug, a DEBUG trap that gives 2 makes bash return from the function or file that it is in, so this unwinds
# until the loader itself is next.
_sbxrun_unwind() {
    ((${#BASH_SOURCE[@]} <= 2)) || [[ ${BASH_SOURCE[1]} == "${BASH_SOURCE[0]}" ]] || builtin return 2
}

# Abandons the step with this status. errexit is off meanwhile, or it would end the shell.
_sbxrun_leave() {
    _sbxrun_left=$1
    if [[ $- == *e* ]]; then
        _sbxrun_errexit=1
        builtin set +e
    fi
    builtin shopt -s extdebug
    builtin trap '{ _sbxrun_unwind; } 2>/dev/null' DEBUG
}

_sbxrun_stop_unwinding() {
    builtin trap - DEBUG
    if [[ $_sbxrun_left ]]; then
        builtin shopt -u extdebug
        _sbxrun_status=$_sbxrun_left _sbxrun_left=''
    fi
}

_sbxrun_return() {
    builtin return "$1"
}

exit() {
    {
        builtin local status=$?
        ((BASHPID == $$)) || builtin exit "${1-$status}"
        builtin printf -v status %d "${1-$status}" || status=2
        _sbxrun_leave $((status & 255))
    } 2>/dev/null
}

# Gives back the status of a command of the step, and 0 for the loader's own `source`.
_sbxrun_note_error() {
    _sbxrun_failure=$1
    [[ $_sbxrun_left ]] || ((${#BASH_SOURCE[@]} <= 2)) || builtin return "$1"
}

# The ERR trap runs just before errexit would end the shell.
_sbxrun_after_error() {
    if [[ $- == *e* && ! $_sbxrun_left ]] && ((BASHPID == $$)); then
        _sbxrun_leave "$_sbxrun_failure"
    fi
}

_sbxrun_trap_errors() {
    builtin trap -- "if { _sbxrun_note_error \$?; } 2>/dev/null; then { :; } 2>/dev/null; else ${1:-{ :; \} 2>/dev/null}
fi; { _sbxrun_after_error; } 2>/dev/null" ERR
}

# The loader needs the traps on EXIT and ERR, so it runs the step's actions for them itself.
_sbxrun_trap() {
    builtin local action name status=0
    [[ ${1-} != -- ]] || builtin shift
    if (($# == 0)) || [[ $1 == -?* ]]; then
        # shellcheck disable=SC2064
        builtin trap "$@"
        builtin return
    fi
    (($# > 1)) || builtin set -- - "$1"
    action=$1
    for name in "${@:2}"; do
        case $((BASHPID == $$)):${name^^} in
        1:EXIT | 1:0) _sbxrun_on_exit=${action#-} ;;
        1:ERR) _sbxrun_trap_errors "${action#-}" ;;
        ?:RETURN) builtin trap -- "[[ \${FUNCNAME-} == ?(_sbxrun_)trap ]] || builtin eval -- ${action@Q}" RETURN
            [[ $action != - ]] || builtin trap - RETURN ;;
        *) builtin trap -- "$action" "$name" 2>&205 || status=$? ;;
        esac
    done
    builtin return "$status"
}

trap() {
    { _sbxrun_trap "$@" || builtin return; } 205>&2 2>/dev/null
}
# Without this attribute, bash would put back the caller's traps on DEBUG and RETURN.
declare -ft trap _sbxrun_trap

# The redirections of a bare `exec` would not outlast a function, so one stands in only for `exec PROGRAM`.
_sbxrun_before_command() {
    builtin local rest="${BASH_COMMAND#*exec }"
    [[ $BASH_COMMAND == *(+([A-Za-z0-9_])=*\ )exec\ * ]] && ((BASHPID == $$)) || builtin return 0
    builtin unset -f exec
    # shellcheck disable=SC2317
    [[ $rest == ?(+([0-9])|\&|\{+([A-Za-z0-9_])\})[\<\>]* ]] || exec() {
        { builtin unset -f exec; } 2>/dev/null
        (builtin exec "$@") && exit 0
        exit $?
    }
}

# Some errors, such as an unset variable under `set -u`, end bash whatever it traps. A new bash then takes over the
# process, with its children, and is given the state. Only the table of jobs is lost.
_sbxrun_print_state() {
    builtin local _sbxrun_each
    builtin shopt -p
    while IFS= builtin read -r _sbxrun_each; do
        case $_sbxrun_each in
        BASH* | FUNCNAME | GROUPS | DIRSTACK | PIPESTATUS | LINENO | *RANDOM | EPOCH* | SHLVL | _ | _sbxrun_each) ;;
        *) builtin declare -p "$_sbxrun_each" ;;
        esac
    done < <(builtin compgen -v)
    # The loader knows its own functions by the file that defined them.
    while IFS= builtin read -r _sbxrun_each; do
        [[ $_sbxrun_each == @(_sbxrun_*|exit|trap) ]] || builtin declare -f "$_sbxrun_each"
    done < <(builtin compgen -A function)
    builtin alias -p
    builtin printf 'builtin set -o %s\n' "${_sbxrun_options[@]}"
}

# Under `set -e`, bash exits without undoing the step's redirections. It still has its copies of what they closed.
_sbxrun_find_descriptors() {
    builtin local copy
    for copy in "/proc/$$/fd/"??*; do
        case $(builtin command -p readlink "$copy") in
        "${_sbxrun_pipes[0]}") exec 200<&"${copy##*/}" ;;
        "${_sbxrun_pipes[1]}") exec 201>&"${copy##*/}" ;;
        "${_sbxrun_pipes[2]}") exec 202>&"${copy##*/}" ;;
        esac
    done
}

_sbxrun_restart() {
    _sbxrun_status=$1 _sbxrun_left=''
    IFS=: builtin read -r -a _sbxrun_options <<<"$SHELLOPTS"
    builtin set +efu +o posix
    builtin trap - DEBUG ERR
    builtin unset -f exec
    [[ -e /dev/fd/200 ]] || _sbxrun_find_descriptors
    _sbxrun_restarts=1 builtin exec "$BASH" "${BASH_SOURCE[0]}" <&200 >&201 2>&202 204<<<"$(_sbxrun_print_state)"
}

# A background job keeps the streams that it was started with, so each step has pipes of its own. They are FIFOs that
# are named after the marker; under gVisor, a relay makes them. With no room for either, it has the interpreter's.
_sbxrun_find_streams() {
    builtin local fifo=/run/sbxrun/${_sbxrun_marker:1} relay own=/etc/sbxrun/lib
    relay=(/etc/sbxrun/sbxrun-agent)
    # In an image, it comes with libraries of its own.
    [[ ! -d $own ]] || relay=("$own/loader" --library-path "$own" "$own/sbxrun-agent")
    if [[ -p $fifo.2 ]]; then
        _sbxrun_paths="$fifo.1 $fifo.2"
    elif [[ -x ${relay[0]} ]]; then
        [[ -p ${_sbxrun_relay% *} ]] || _sbxrun_relay=$(builtin exec -c "${relay[@]}" relay) || :
        builtin printf %s "$_sbxrun_marker" >|"${_sbxrun_relay% *}" &&
            IFS= builtin read -r _sbxrun_paths <"${_sbxrun_relay#* }" || _sbxrun_paths=''
    fi
    _sbxrun_open_streams
}

_sbxrun_open_streams() {
    if [[ $_sbxrun_paths ]]; then
        exec 206>|"${_sbxrun_paths% *}" 207>|"${_sbxrun_paths#* }"
    else
        exec 206>&201 207>&202
    fi
}

_sbxrun_begin_step() {
    builtin trap '{ _sbxrun_leave 130; } 2>/dev/null' INT
    builtin set -E
    if [[ $_sbxrun_errexit ]]; then
        _sbxrun_errexit=''
        builtin set -e
    fi
    # A DEBUG trap slows every command, so only a step that may need it has it.
    if [[ $_sbxrun_code == *exec[[:blank:]]* ]]; then
        builtin set -T
        builtin trap '{ _sbxrun_before_command "$_"; } 2>/dev/null' DEBUG
    fi
}

_sbxrun_end_step() {
    builtin trap '' INT
    builtin unset -f exec
    builtin printf '%s%03d' "$_sbxrun_marker" "$_sbxrun_status" >&206
    builtin printf '%s%03d' "$_sbxrun_marker" "$_sbxrun_status" >&207
    exec 206>&- 207>&-
    _sbxrun_marker='' _sbxrun_paths=''
}

# Chooses what runs next: the step's EXIT trap, or else the next step.
_sbxrun_next() {
    _sbxrun_stop_unwinding
    _sbxrun_is_trap=${_sbxrun_on_exit:+1}
    if [[ $_sbxrun_is_trap ]]; then
        _sbxrun_code="{ _sbxrun_return $_sbxrun_status && :; } 2>/dev/null; $_sbxrun_on_exit" _sbxrun_on_exit=''
    else
        [[ ! $_sbxrun_marker ]] || _sbxrun_end_step
        _sbxrun_read_step || builtin return
        _sbxrun_find_streams
    fi
}

_sbxrun_args=() _sbxrun_variables=() _sbxrun_marker='' _sbxrun_kind='' _sbxrun_stdin='' _sbxrun_status=0
_sbxrun_left='' _sbxrun_errexit='' _sbxrun_on_exit='' _sbxrun_relay='' _sbxrun_paths=''
mapfile -t _sbxrun_pipes <<<"$(readlink /proc/$$/fd/20[012])"
_sbxrun_trap_errors
# A signal ends the shell for good.
for _sbxrun_name in HUP TERM USR1 USR2 PIPE ALRM ABRT XCPU XFSZ; do
    # shellcheck disable=SC2064
    builtin trap "builtin trap - EXIT $_sbxrun_name; builtin kill -$_sbxrun_name $$" "$_sbxrun_name"
done
if [[ ${_sbxrun_restarts-} ]]; then
    builtin unset _sbxrun_restarts
    # shellcheck disable=SC1091
    { builtin source /dev/fd/204 || :; exec 204<&-; _sbxrun_open_streams; } 2>/dev/null
fi
builtin trap '{ _sbxrun_restart $?; } 2>/dev/null' EXIT
while { _sbxrun_next; } 2>/dev/null; do
    # The inner loop catches a stray break or continue.
    # shellcheck disable=SC2043
    for _sbxrun_name in once; do
        { _sbxrun_begin_step; [[ $_sbxrun_is_trap ]] || _sbxrun_status=0; } 2>/dev/null
        # The streams are named, so that the step's `exec >FILE` ends with it.
        # shellcheck disable=SC1091
        builtin source /dev/fd/203 "${_sbxrun_args[@]}" 203<<<"$_sbxrun_code" >&206 2>&207 200<&- 201>&- 202>&- 206>&- 207>&-
        { _sbxrun_status=$((_sbxrun_is_trap ? _sbxrun_status : $?)); } 2>/dev/null
    done
done
{ builtin trap - EXIT; } 2>/dev/null
