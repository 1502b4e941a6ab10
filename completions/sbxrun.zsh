#compdef sbxrun

_sbxrun_profiles() {
    compadd -- ${${(f)"$(sbxrun --list-profiles 2>/dev/null)"}%% *}
    _files -g '*.ini'
}

_sbxrun_sessions() {
    compadd -- ${${(f)"$(sbxrun --list-sessions 2>/dev/null)"}%% *}
}

_sbxrun_keys() {
    compadd -S = -- profile.description run.interpreter run.suffix run.tools run.isolation run.settings run.root run.kernel run.step_loader run.display run.warm run.fork_loader run.pass_env run.preload \
        run.build run.buffered run.debug limits.grace limits.stack limits.build_timeout limits.build_memory limits.cpu_time \
        run.loader limits.timeout limits.memory limits.processes limits.cpus limits.disk limits.input \
        limits.stream limits.open_files limits.stdout limits.stderr limits.enforce limits.cgroup \
        mounts.read_only mounts.optional mounts.layer mounts.hide mounts.show workdir.git workdir.tracked workdir.with output.dir output.max_size output.max_files output.allow \
        output.collect workdir.apply workdir.home workdir.protect workdir.unprotect workdir.unsaved workdir.undo_size workdir.undo_retain run.colour run.terminal \
        output.require network.allow network.allow_internal network.max_bytes network.max_requests \
        network.ca_file network.upstream network.publish session.live session.parallel session.idle session.lifetime session.max_steps log.dir log.content \
        log.retain log.paths
}

_arguments -s -S -A '-*' \
    -c+'[run CODE with the interpreter]:code: ' \
    -x'[run a command in place of the interpreter]' \
    \*{-p+,--profile=}'[the profile; by default chosen by its suffix]:name or path:_sbxrun_profiles' \
    {-t+,--timeout=}'[the wall-clock limit, as in 30s]:time: ' \
    {-m+,--memory=}'[the memory limit, as in 1G]:size: ' \
    \*{-s+,--set=}'[override a profile key, or add to a list]:section.key=value:_sbxrun_keys' \
    \*{-e+,--env=}'[give the job a variable]:name=value: ' \
    \*--allow='[let the job reach a host]:host and port:' \
    \*--publish='[let the host reach a port of the job]:port:(auto)' \
    --root='[take the system from an image]:image:_files' \
    \*--tool='[also bring the installation of a program]:program:_command_names -e' \
    --isolation='[what the job runs in]:isolation:(namespace landlock auto gvisor microvm)' \
    \*{-i+,--input=}'[give the job a file or folder, read-only]:path:_files' \
    {-a,--input-args}'[make an input of each ARG that names a file here]' \
    {-w+,--in-place=}'[work on DIR itself]:dir:_files -/' \
    '--undo=-[take back the last run in place]::id:' \
    '--history[list the runs that changed this project]' \
    '--forget[delete what is kept for this project]' \
    {-C+,--workdir=}'[start /job as a throwaway, writable copy of DIR]:dir:_files -/' \
    --staged'[start /job as a copy of the git index]' \
    '*'--with'[with --staged, also copy this untracked part of the tree]:path:_files' \
    {-o+,--output=}'[collect /out into DIR]:dir:_files -/' \
    --diff='[write the changes to the tree as a patch]:file:_files' \
    --apply'[write changed files back to the tree]' \
    '*'--collect='[also deliver these files of /job]:glob:_files' \
    --overwrite'[let the output replace files in DIR]' \
    --json'[capture both streams, and print the result as JSON]' \
    --result='[stream as usual, and write the result to FILE]:file:_files' \
    --log='[keep an audit log in DIR]:dir:_files -/' \
    {-T,--terminal}'[give the job an interactive terminal]' \
    {-q,--quiet}'[print none of our own messages but errors and losses]' \
    --batch'[run requests from JSON Lines on standard input]' \
    --unordered'[print each result of a batch as soon as it is there]' \
    {-j+,--jobs=}'[how many requests run at once]:n: ' \
    --mcp'[serve the Model Context Protocol on standard input]' \
    --open'[open a session, and print its id]' \
    --warm'[start Python once, and fork each job from it]' \
    --live'[keep the interpreter and its processes from step to step]' \
    --session='[run as the next step of a session]:id:_sbxrun_sessions' \
    --close='[destroy a session; with -o, deliver its /job first]:id:_sbxrun_sessions' \
    --list-sessions'[list your sessions]' \
    --explain'[print each setting, mount and variable; run nothing]' \
    --list-profiles'[list the profiles that can be named]' \
    --doctor'[say what this host offers, and how to fix it]' \
    --selftest'[prove the walls on this machine]' \
    {-h,--help}'[print this help]' \
    {-V,--version}'[print the version]' \
    '*:file:_files'
