# shellcheck shell=bash
_sbxrun() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices
    local options='-c -x -T --terminal -p --profile -t --timeout -m --memory -s --set -e --env --allow --publish --tool --root --isolation -i --input -a --input-args -C
        --workdir -w --in-place --staged --with -o --output --overwrite --json --result --log -q --quiet --batch --unordered -j --jobs
        --diff --apply --collect --undo --history --forget
        --mcp --warm --open --live --session --close --list-sessions --explain --list-profiles --doctor --selftest -h --help -V --version'
    local keys='profile.description run.interpreter run.suffix run.tools run.isolation run.settings run.root run.kernel run.step_loader run.display run.warm run.fork_loader run.pass_env run.preload run.loader
        run.build run.buffered run.debug limits.grace limits.stack limits.build_timeout limits.build_memory limits.cpu_time
        limits.timeout limits.memory limits.processes limits.cpus limits.disk limits.input limits.stream
        limits.open_files limits.stdout limits.stderr limits.enforce limits.cgroup mounts.read_only
        mounts.optional mounts.layer mounts.hide mounts.show workdir.git workdir.tracked workdir.with output.dir output.max_size output.max_files output.allow output.require
        network.allow network.allow_internal network.max_bytes network.max_requests network.ca_file
        network.upstream network.publish session.live session.parallel session.idle session.lifetime session.max_steps log.dir log.content log.retain
        output.collect workdir.apply workdir.home workdir.protect workdir.unprotect workdir.unsaved workdir.undo_size workdir.undo_retain run.colour run.terminal
        log.paths'
    case $previous in
    -p | --profile) choices=$(compgen -W "$(sbxrun --list-profiles 2>/dev/null | cut -d ' ' -f 1)" -- "$word") ;;
    -s | --set)
        choices=$(compgen -S = -W "$keys" -- "$word")
        compopt -o nospace 2>/dev/null
        ;;
    --session | --close) choices=$(compgen -W "$(sbxrun --list-sessions 2>/dev/null | cut -d ' ' -f 1)" -- "$word") ;;
    -x) choices=$(compgen -c -- "$word") ;;
    *) [[ $word != -* ]] || choices=$(compgen -W "$options" -- "$word") ;;
    esac
    COMPREPLY=()
    [[ -z $choices ]] || mapfile -t COMPREPLY <<<"$choices"
}
complete -o default -F _sbxrun sbxrun
