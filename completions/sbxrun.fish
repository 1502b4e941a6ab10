set -l keys profile.description run.interpreter run.suffix run.tools run.isolation run.settings run.kernel run.step_loader run.display run.warm run.fork_loader run.pass_env run.preload run.loader \
    run.build run.buffered run.debug limits.grace limits.stack limits.build_timeout limits.build_memory limits.cpu_time \
    limits.timeout limits.memory limits.processes limits.cpus limits.disk limits.input limits.stream \
    limits.open_files limits.stdout limits.stderr limits.enforce limits.cgroup mounts.read_only mounts.optional \
    mounts.layer mounts.hide mounts.show workdir.git workdir.tracked workdir.with output.dir output.max_size output.max_files output.allow output.require network.allow \
    output.collect workdir.apply workdir.protect workdir.unprotect run.colour \
    network.allow_internal network.max_bytes network.max_requests network.ca_file network.upstream session.live session.parallel session.idle \
    session.lifetime session.max_steps log.dir log.content log.retain log.paths

complete -c sbxrun -s c -x -d 'run CODE with the interpreter'
complete -c sbxrun -s x -d 'run a command in place of the interpreter'
complete -c sbxrun -s p -l profile -r -a '(sbxrun --list-profiles 2>/dev/null | string replace -r " .*" "")' -d 'the profile; by default chosen by its suffix'
complete -c sbxrun -s t -l timeout -x -d 'the wall-clock limit, as in 30s'
complete -c sbxrun -s m -l memory -x -d 'the memory limit, as in 1G'
complete -c sbxrun -s s -l set -x -a "$keys" -d 'override a profile key, or add to a list'
complete -c sbxrun -s e -l env -x -d 'give the job a variable'
complete -c sbxrun -l tool -x -a 'auto (__fish_complete_command)' -d 'also bring the installation of a program'
complete -c sbxrun -l isolation -x -a 'namespace landlock auto gvisor microvm' -d 'what the job runs in'
complete -c sbxrun -s i -l input -r -d 'give the job a file or folder, read-only'
complete -c sbxrun -s a -l input-args -d 'make an input of each ARG that names a file here'
complete -c sbxrun -s w -l in-place -x -a '(__fish_complete_directories)' -d 'work on DIR itself'
complete -c sbxrun -s C -l workdir -x -a '(__fish_complete_directories)' -d 'start /job as a throwaway, writable copy of DIR'
complete -c sbxrun -l staged -d 'start /job as a copy of the git index'
complete -c sbxrun -l with -r -d 'with --staged, also copy this untracked part of the tree'
complete -c sbxrun -s o -l output -x -a '(__fish_complete_directories)' -d 'collect /out into DIR'
complete -c sbxrun -l diff -r -d 'write the changes to the tree as a patch'
complete -c sbxrun -l apply -d 'write changed files back to the tree'
complete -c sbxrun -l collect -r -d 'also deliver these files of /job'
complete -c sbxrun -l overwrite -d 'let the output replace files in DIR'
complete -c sbxrun -l json -d 'capture both streams, and print the result as JSON'
complete -c sbxrun -l result -r -d 'stream as usual, and write the result to FILE'
complete -c sbxrun -l log -x -a '(__fish_complete_directories)' -d 'keep an audit log in DIR'
complete -c sbxrun -s q -l quiet -d 'print none of our own messages but errors'
complete -c sbxrun -l batch -d 'run requests from JSON Lines on standard input'
complete -c sbxrun -l unordered -d 'print each result of a batch as soon as it is there'
complete -c sbxrun -s j -l jobs -x -d 'how many requests run at once'
complete -c sbxrun -l mcp -d 'serve the Model Context Protocol on standard input'
complete -c sbxrun -l open -d 'open a session, and print its id'
complete -c sbxrun -l warm -d 'start Python once, and fork each job from it'
complete -c sbxrun -l live -d 'keep the interpreter and its processes from step to step'
complete -c sbxrun -l session -x -a '(sbxrun --list-sessions | string replace -r " .*" "")' -d 'run as the next step of a session'
complete -c sbxrun -l close -x -a '(sbxrun --list-sessions | string replace -r " .*" "")' -d 'destroy a session'
complete -c sbxrun -l list-sessions -d 'list your sessions'
complete -c sbxrun -l explain -d 'print each setting, mount and variable; run nothing'
complete -c sbxrun -l list-profiles -d 'list the profiles that can be named'
complete -c sbxrun -l doctor -d 'say what this host offers, and how to fix it'
complete -c sbxrun -l selftest -d 'prove the walls on this machine'
complete -c sbxrun -s h -l help -d 'print this help'
complete -c sbxrun -s V -l version -d 'print the version'
