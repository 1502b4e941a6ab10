sbxrun-security(7)

# NAME

sbxrun-security - what sbxrun promises, and what it does not

# THREAT MODEL

The job, its inputs and all that it makes are hostile. The caller, the profile, the command line, the interpreter's
installation and the host's kernel are trusted.

A wall that cannot be put up stops the run with 125. The result names only what was enforced.

# CHOOSING A RUNG

By default *the job shares the host's kernel.* The filter takes most of the kernel out of reach, but one bug in the rest is an
escape. Choose *run.isolation* by who could have steered the code. *sbxrun-isolation*(7) has the details.

*namespace*
	You, your team, or a model that has read only your prompts and files. The danger is a mistake.

*gvisor*
	A model that has read web pages, mail or customers' files, or a pull request from outside. An attacker needs a bug in
	gVisor, and then one in the host's kernel.

*microvm*
	Strangers who submit code, and can try again and again. With KVM, an attacker needs a bug in the guest's kernel, and
	then one in KVM, or one each in QEMU and the host's kernel. Under emulation the job's instructions go straight to QEMU, so
	those last two are enough. Use a machine that holds nothing else.

# PROMISES

Each names its test, in the source's _tests_ folder.

No network
	Its network namespace has only a loopback. Socket families other than Unix, TCP, UDP and routing are refused.
	(*test_host_loopback_is_out_of_reach*, *test_abstract_socket_is_out_of_reach*)

With a rule, only those hosts
	The sandbox still has no route. A denied name is never looked up. An allowed one is resolved once, and the address
	that was checked is the one connected to. A TLS tunnel must name the allowed host. The proxy is a process of its
	own, with no capability, a filter, and a view of only _/usr_ and the resolver's files. (*test_denied_name_is_never_looked_up*,
	*test_server_name_must_be_the_allowed_host*, *test_proxy_is_confined*)

Credentials stay outside
	A secret goes only to its host, and is in no process of the sandbox, result or log. If the server echoes one of 8
	bytes or more, the job gets asterisks in its place. (*test_secret_is_nowhere_in_reach*,
	*test_secret_does_not_follow_a_redirect*)

Only the files it needs
	The root starts empty and is read-only, as is every mount from the host. Inputs are copies. *--explain* lists it
	all. (*test_host_files_are_out_of_sight*, *test_every_mount_is_read_only_but_the_scratch*)

Some files come by no way
	The audit log, and a batch's own requests, results and output folder, are left out of every copied folder, the index,
	*-a* and every mount that holds them. A credential's file within any of those stops the run.
	(*test_log_and_output_folder_come_by_no_way*, *test_credential_file_comes_by_no_way*)

No secrets
	No variable, descriptor, terminal or keyring of the caller's. (*test_environment_starts_empty*,
	*test_no_descriptor_is_inherited*, *test_no_terminal*)

No privilege
	No capability, no_new_privs, no nested user namespace, no other ABI. System calls are allowlisted, and unknown
	ones get ENOSYS. PID 1 is confined too, and closed to the job. (*test_no_privileges*,
	*test_call_is_refused_and_reported*, *test_pid_1_is_closed_to_the_job*)

Never root
	A root caller's job runs as a spare uid: 1879048192 plus sbxrun's pid or, in a container that lacks it, 65534. If
	a mount's top is closed to other users, its owner is mapped to the job; that needs a file system with idmapped
	mounts. Otherwise the job reads only what anyone can. (*test_job_is_never_host_root*)

No failure opens a wall
	Whichever system call of the set-up fails, the job has every wall or does not run. (*test_no_failed_call_leaves_a_wall_out*)

It ends, and leaves nothing
	The deadline is kept outside. If sbxrun is killed the sandbox dies with it, and if sbxrun is stopped PID 1 ends the
	job a second late. (*test_deadline_kills_the_whole_tree*, *test_killed_at_any_moment_leaves_nothing*,
	*test_supervisor_killed_at_random_moments*, *test_mixed_runs*)

Its output stays data
	Only regular files come out, through no link. Their content is parsed by a process that can only read and write two
	pipes. Control characters are escaped in JSON, logs and terminals. (*test_link_in_the_destination_is_never_followed*,
	*test_terminal_gets_colour_and_no_other_control*)

Nothing crosses between runs
	In *--batch* and *--mcp*, each request's supervisor comes from a fresh exec, so no sandbox holds another request in
	memory. Nothing crosses between two sessions, or two standbys. A session answers only the uid that opened it; others can see that it
	exists. What a step leaves cannot redirect the next one's set-up. (*test_nothing_crosses_between_sessions*,
	*test_nothing_crosses_between_standbys*, *test_another_uid_is_shut_out*, *test_leftovers_cannot_redirect_a_step*)

An engine is inside the walls
	It has the job's view and no network, and its failure is never the job's exit status. No run can alter a snapshot.
	(*test_job_that_took_over_the_engine_is_still_in_a_sandbox*, *test_engine_is_confined_and_nothing_outlives_the_run*,
	*test_missing_or_broken_engine_is_never_the_jobs_failure*,
	*test_snapshot_is_made_once_kept_whole_and_remade_when_it_must_be*)

An MCP client chooses only the code
	It can name no host path, mount, rule or limit. (*test_client_cannot_widen_anything*)

Nothing runs outside
	Not even a version manager's shim. *--staged* runs the caller's git, with no hook, filter or fetch.
	(*test_nothing_is_executed_outside*, *test_staged_runs_nothing_of_the_repositorys*)

# CEILINGS

*enforced_by* in the result says which of these was in force. (*test_over_the_memory_limit*,
*test_over_the_process_limit*, *test_cpus*, *test_disk_is_one_budget*)

The job is always the kernel's first choice if the host runs out of memory. It is pinned to its cores, and runs spread
over them. Writable folders are one tmpfs, so the host may have to hold *memory* + *disk* + *input*. A job that fills *disk*
and frees it within a few milliseconds, or makes one *fallocate* past it, gets ENOSPC but not the status *disk*.

## With a cgroup

The kernel counts all memory and allows no swap. Files in the writable folders are charged to the cgroup too, so
sbxrun raises *memory.max* by what they hold. It keeps *memory.max* a sixteenth above the limit and *memory.high* just
above it, so that a job which writes quickly is stalled until sbxrun has looked, and not killed. *pids.max* and
*cpu.max* are exact. In a session, shared memory can go uncounted up to the size of the files that earlier steps left.
The cgroup is removed afterwards, by a helper if sbxrun was killed. cgroup v1 is never used.

## With the watchdog

The supervisor samples the job again before it could pass the limit by a twelfth at 8 GB/s for each core, but at most
every millisecond. While no process has run, it only checks that. Transparent huge pages, which fill faster, are off.
A host so loaded that the supervisor does not get to run lets the job go further. The job still gets the status
*memory* afterwards, if the kernel's high-water mark for one of its processes is more than mapped files can explain.
Use *enforce = kernel* where that is not enough.

[[ *Memory in*
:[ *Is*
|  own pages, swap, page tables
:  counted, shared pages once
|  shared anonymous mappings
:  counted by the change in the host's shared memory, between what is mapped in and the mappings' length
|  memfd
:  counted; sealing and huge pages get EINVAL
|  System V shared memory
:  counted
|  System V queues and semaphores
:  refused
|  mappings of /dev/zero
:  refused: it is the device /dev/full, so writes fail too
|  pipes, epoll, inotify
:  counted as if full, about once a second; a pipe cannot grow past 64K; inotify is 4M in each process that holds one
|  socket buffers
:  bounded at 512K a socket, and counted once they could matter; SO_SNDBUF and SO_RCVBUF do nothing
|  descriptors in flight
:  bounded by *open_files*
|  POSIX queues, signals, timers
:  bounded at 800K and 1,024
|  inodes
:  bounded by *disk*
|  the kernel's records of mappings and locks
:  not counted; only the host's own limits bound them

Another program or run that fills or frees a tmpfs sways the count of a large, sparse shared mapping. That can get its
owner stopped, or let it hold as much more as was freed. It does not happen while the job sleeps, if that has whole
cores and no second thread. A job that moves such a mapping about can hide it from a sample, and one that keeps
forking brief children can do so with pages that a process inherited. Each sample is a new chance to see them, but the
job may overshoot meanwhile.

A socket that is closed or not yet connected counts as full, up to twice what has passed over the loopback.
For an ordinary caller, each descriptor of a process that makes itself undumpable counts as a full pipe.

RLIMIT_NPROC allows one process more than the limit, which is how the supervisor sees that the job went over. A burst
of forks that is over within a few milliseconds is capped, but may not get the status *processes*.

A fraction of a core is kept by pausing the job with SIGSTOP. One that keeps waking itself is stopped with the status
*cpus*. Brief processes that nobody waits for can take more than the fraction, but never more than the whole cores.

# WHAT IS NOT PROMISED

- *blocked* is evidence, not a wall. A hostile job can make an attempt that is refused but not seen.
- Side channels: timing, caches, and the host's figures in _/proc_, such as _meminfo_, _loadavg_ and the paths in
  _mountinfo_. Two runs can signal each other through locks on a file that both have mounted.
- A secret within what is mounted, _/usr_ or an interpreter's installation included, can be read.
- An ordinary caller's supplementary groups stay with the job, since the kernel does not let them be dropped. They count only
  for files that are mounted.
- A socket or FIFO in _/usr_ or an installation, or one made in a mounted folder after the start, can be reached.
- The job can send anything to an allowed host, or to a name of its choice under a wildcard, and can do all that a
  credential permits. Within a tunnel it can ask a shared front end for another site.
- A secret that a server echoes encoded, compressed or in parts is not masked.
- A signature shows what a file starts as, not that it is safe to open. A CSV can hold formulas.
- Where the host sends core dumps to a handler, a job that crashes can make it run. *--doctor* says so.

# WHAT PROGRAMS NOTICE

Debuggers and LeakSanitizer need *ptrace*, and browsers' own sandboxes need user namespaces; both are refused, as is
*sched_setaffinity*. *io_uring*, *clone3* and *vmsplice* get ENOSYS. Only one uid and one gid are mapped. _/proc/stat_ lists
the job's cores with no times; _/proc/cpuinfo_ is the host's.

Some calls wait a few microseconds for the supervisor, which reports or counts them: *connect*, *sendto*, *sendmsg*, a
shared anonymous *mmap*, *memfd_create*, and with *log.paths* each call that names a path. A signal handler without
SA_RESTART would make such a call fail with EINTR. So sbxrun traces a process that has one, or that starts a profiling
or POSIX timer, and makes the interrupted call again. A traced process is also woken by signals that it ignores: if a
child exits just then, *epoll_wait* can return EINTR, and a blocked *write* can be short.

The EINTR remains possible for handlers of SIGWINCH, SIGURG, SIGCONT and signals from a terminal, and where *ptrace* is
not available, as under *strace -f*. In that last case a job that fails has a warning.

# WHEN THE HOST REFUSES

*--doctor* and the ordinary error tell these apart, and print the fix.

[[ *Cause*
:[ *Fix*
:[ *Tested*
|  user.max_\*_namespaces, kernel.unprivileged_userns_clone
:  that sysctl
:  yes
|  a container's seccomp filter
:  a profile that allows namespaces
:  with a like filter, not in Docker
|  a masked /proc
:  systempaths=unconfined
:  yes
|  AppArmor on Ubuntu 24.04
:  a profile for this binary
:  the message only; the profile is untested
|  Linux before 5.14
:  upgrade
:  the message only

The tests run on x86-64. The filter for aarch64 is built and checked, but has not been run.

# SEE ALSO

*sbxrun*(1), *sbxrun-profile*(5), *sbxrun-isolation*(7)
