sbxrun-security(7)

# NAME

sbxrun-security - what sbxrun promises, and what it does not

# THREAT MODEL

The job, its inputs and all that it produces are untrusted. The caller, the profile, the command line, the interpreter's
installation and the host's kernel are trusted.

If sbxrun cannot set up a protection, it does not run the job, and exits 125. The result names only what was enforced.

# CHOOSING AN ISOLATION

By default *the job shares the host's kernel.* A system call filter puts most of the kernel out of reach, but one bug
in the rest can let the job escape. Choose *run.isolation* by who could have influenced the code.
*sbxrun-isolation*(7) has the details.

*namespace*
	You, your team, or a model that has read only your prompts and files. The risk is a mistake, not an attack.

*landlock*
	The same authors, on a host that refuses namespaces. It hides less of the host; see *sbxrun-isolation*(7).

*gvisor*
	A model that has read web pages, mail or customers' files, or a pull request from outside. An attacker needs a bug in
	gVisor, and then one in the host's kernel.

*microvm*
	Strangers who submit code, and can try again and again. With KVM, an attacker needs a bug in the guest's
	kernel, and then either one in KVM, or one each in QEMU and the host's kernel. Under emulation QEMU handles the
	job's instructions directly, so the bugs in QEMU and the host's kernel are enough. Use a machine that holds
	nothing else.

# PROMISES

Each promise names the tests that check it, which are in the source's _tests_ folder.

No network
	The job's network namespace has only a loopback. Sockets other than Unix, TCP, UDP and routing are refused.
	(*test_host_loopback_is_out_of_reach*, *test_abstract_socket_is_out_of_reach*)

With a network rule, only the allowed hosts
	The sandbox still has no route, and reaches those hosts through a proxy. The proxy never looks up a denied
	name. It resolves an allowed name once, and connects to the same address that it checked. A TLS tunnel must
	name the allowed host. The proxy is a separate process that has no capability, runs under a system call filter,
	and sees only _/usr_ and the resolver's files. (*test_denied_name_is_never_looked_up*,
	*test_server_name_must_be_the_allowed_host*, *test_proxy_is_confined*)

Credentials stay outside the sandbox
	A credential's secret is sent only to its host. It is never in a process of the sandbox, the result or the log.
	If the server echoes a secret of 8 bytes or more, the job gets asterisks in its place.
	(*test_secret_is_nowhere_in_reach*, *test_secret_does_not_follow_a_redirect*)

The job sees only the files that it needs
	The root folder starts empty and is read-only, as is every mount from the host. Inputs are copies. *--explain*
	lists every mount. (*test_host_files_are_out_of_sight*, *test_every_mount_is_read_only_but_the_scratch*)

Some files never reach the job
	The audit log, and a batch's own requests, results and output folder, are left out of every copied folder, of
	*--staged* and *-a*, and of every mount that contains them. If such a folder, index or mount contains a
	credential's file, sbxrun refuses to run. (*test_log_and_output_folder_come_by_no_way*,
	*test_credential_file_comes_by_no_way*)

A work tree brings no untracked secret
	Hidden names are left out of the copy, of layers and of *--with*. The job's repository has none of the caller's
	settings, and a hostile _.git_ cannot bring another repository. The history itself can hold secrets; see
	*workdir.git* in *sbxrun-profile*(5). (*test_tracked_files_are_shown_and_untracked_secrets_are_not*,
	*test_large_ignored_folder_is_a_layer_with_its_secrets_hidden*,
	*test_nothing_of_the_callers_comes_in_and_nothing_goes_out*, *test_hostile_tree_cannot_bring_another_repository*)

No secrets are inherited
	The job gets none of the caller's variables, descriptors, terminals or keyrings.
	(*test_environment_starts_empty*, *test_no_descriptor_is_inherited*, *test_no_terminal*,
	*test_terminal_is_the_sandboxs_own*)

No privilege
	The job has no capability, runs with no_new_privs, and can neither make a user namespace nor use another system
	call ABI. System calls are allowlisted, and unknown ones get ENOSYS. The sandbox's PID 1 is confined too, and
	the job cannot access it. (*test_no_privileges*, *test_call_is_refused_and_reported*,
	*test_pid_1_is_closed_to_the_job*)

The job is never root
	When root runs sbxrun, the job runs on the host as an unused uid: 1879048192 plus sbxrun's pid, or 65534 in a
	container that lacks that uid. The job can then read only what every user can. The exception is a mount whose
	top folder is closed to other users: its owner is mapped to the job's uid, which needs a file system that
	supports idmapped mounts. (*test_job_is_never_host_root*)

No failure weakens the sandbox
	Whichever system call of the set-up fails, the job either has every protection or does not run.
	(*test_no_failed_call_leaves_a_wall_out*)

The job ends, and leaves nothing behind
	The timeout is enforced from outside the sandbox. If sbxrun is killed, the sandbox dies with it. If sbxrun is
	suspended, PID 1 ends the job one second after the timeout. (*test_deadline_kills_the_whole_tree*,
	*test_killed_at_any_moment_leaves_nothing*, *test_supervisor_killed_at_random_moments*, *test_mixed_runs*)

The job's output is only data
	Only regular files are delivered, and no link is followed. Their content is parsed by a process that can do
	nothing but read one pipe and write another. Control characters are escaped in JSON, in logs and on terminals.
	(*test_link_in_the_destination_is_never_followed*, *test_terminal_gets_colour_and_no_other_control*)

A job's changes come back only when asked
	*--diff* and *--apply* never touch _.git_ or a hidden name. *--apply* never writes through a link, changes a mode,
	or replaces a file that has changed on the host. To make a patch, the caller's git reads the changed files outside
	the sandbox, as data in an empty repository. (*test_never_git*, *test_never_a_hidden_name*,
	*test_never_through_a_link*, *test_never_a_mode_or_an_owner*, *test_never_a_file_that_changed_meanwhile*,
	*test_nothing_of_the_repositorys_is_run*)

Nothing crosses between runs
	In *--batch* and *--mcp*, each request is run by a freshly executed process, so no sandbox has another request
	in its memory. Nothing crosses between two sessions, or two standbys. A session answers only the uid that
	opened it, though other users can see that it exists. The files that a step leaves cannot redirect the next
	step's set-up. (*test_nothing_crosses_between_sessions*, *test_nothing_crosses_between_standbys*,
	*test_another_uid_is_shut_out*, *test_leftovers_cannot_redirect_a_step*)

runsc and QEMU are sandboxed too
	They see only the job's files, and have no network. Their failure is never reported as the job's exit status.
	No run can alter a microVM's snapshot. (*test_job_that_took_over_the_engine_is_still_in_a_sandbox*,
	*test_engine_is_confined_and_nothing_outlives_the_run*,
	*test_missing_or_broken_engine_is_never_the_jobs_failure*,
	*test_snapshot_is_made_once_kept_whole_and_remade_when_it_must_be*)

An MCP client chooses only the code
	It cannot name a host path, a mount or a network rule, or raise a limit. (*test_client_cannot_widen_anything*)

No other program runs outside the sandbox
	sbxrun does not even run a version manager's shim to find the interpreter. The one exception is the caller's
	git, which is asked about a work tree with no hook, filter or fetch, and is never a program of that tree.
	(*test_nothing_is_executed_outside*, *test_staged_runs_nothing_of_the_repositorys*,
	*test_hostile_tree_runs_nothing_outside*)

# LIMITS

If the caller has a delegated cgroup, the kernel enforces the limits. Otherwise the _supervisor_, the sbxrun process
outside the sandbox, samples the job and stops it when it goes over. That sampling is the _watchdog_. *enforced_by* in
the result says which was used. (*test_over_the_memory_limit*, *test_over_the_process_limit*, *test_cpus*,
*test_disk_is_one_budget*)

In both cases, the kernel kills the job first if the host runs out of memory. Each job is pinned to its cores, and
parallel runs are spread over the host's cores.

The writable folders are one tmpfs, so the host may have to hold *memory* + *disk* + *input* in memory. A job gets
ENOSPC but not the status *disk* if it fills the disk and frees it within a few milliseconds, or if a single
*fallocate* goes past the limit.

## With a cgroup

The kernel counts all memory, and allows no swap. *pids.max* and *cpu.max* are exact. sbxrun removes the cgroup
afterwards, or a helper process does if sbxrun was killed. cgroup v1 is never used.

The kernel also charges files in the writable folders to the cgroup, so sbxrun raises the cgroup's memory limits by
the size of those files. It sets *memory.high* just above the job's limit, and *memory.max* a sixteenth above. A job
that writes files quickly is therefore stalled until sbxrun has raised the limits, and not killed. In a session,
shared memory can go uncounted, up to the size of the files that earlier steps left.

## With the watchdog

The supervisor assumes that a job can allocate 8 GB/s on each core. It takes the next sample before the job could
exceed the limit by a twelfth, but at most once a millisecond. While the job is idle, it only checks that no process
has run. Transparent huge pages are off, because they fill memory faster.

On a host so loaded that the supervisor does not get to run, the job can go further over the limit. It still gets the
status *memory* afterwards, if the kernel's high-water mark for one of its processes is more than mapped files can
explain. Where that is not enough, use *limits.enforce = kernel*.

[[ *Memory in*
:[ *How the watchdog treats it*
|  own pages, swap, page tables
:  counted; a shared page counts once
|  shared anonymous mappings
:  counted as the change in the host's shared memory, but at least the resident pages and at most the mappings' length
|  memfd
:  counted; sealing and huge pages get EINVAL
|  System V shared memory
:  counted
|  System V queues and semaphores
:  refused
|  mappings of /dev/zero
:  refused: the job's /dev/zero is really /dev/full, so writes to it fail too
|  pipes, epoll, inotify
:  counted as if full, about once a second; a pipe cannot grow past 64K; an inotify descriptor counts as 4M in each process that holds it
|  socket buffers
:  bounded at 512K a socket, and counted once they could take the job over its limit; SO_SNDBUF and SO_RCVBUF do nothing
|  descriptors queued in a socket
:  bounded by *open_files*
|  POSIX queues, signals, timers
:  queues are bounded at 800K, and signals and timers at 1,024
|  inodes
:  bounded by *disk*
|  the kernel's records of mappings and locks
:  not counted; only the host's own limits bound them

The count of a large, sparse shared mapping is affected when another program or run fills or frees a tmpfs. The job
that owns the mapping may then be stopped wrongly, or may exceed its limit by as much as was freed. This cannot happen
while the job sleeps, provided that *limits.cpus* is a whole number and none of its processes has a second thread.

A job can hide a shared mapping from a sample by moving it. A job that keeps forking short-lived children can hide the
pages that a process inherited. Each sample is a new chance to see that memory, but the job may exceed its limit
meanwhile.

A socket that is closed or not yet connected counts as full, up to twice the bytes that have passed over the loopback.
If a process makes itself undumpable, and the caller is not root, each of its descriptors counts as a full pipe.

RLIMIT_NPROC is set to one process more than the limit, so that the supervisor can see the job go over. A burst of
forks that ends within a few milliseconds is still capped, but may not get the status *processes*.

For a fraction of a core, the supervisor pauses the job with SIGSTOP. A job that keeps resuming itself is stopped with
the status *cpus*. Short-lived processes that nobody waits for can use more than the fraction, but never more than the
whole cores that the job is pinned to.

## CPU time

The supervisor reads the job's CPU time before it could reach *limits.cpu_time*, and once more at its end. A job is
usually stopped within 20 ms of CPU time past the limit, for each process that is running. A cgroup counts every process.

The watchdog adds up the live processes and those that were waited for. PID 1 waits for orphans, and for what it kills at
the end. If a process ignores SIGCHLD or sets SA_NOCLDWAIT, the kernel keeps no account of its children, so sbxrun traces
them and takes their time as they end. If the host forbids tracing or has taken the seccomp listener, or a hostile job
evades the tracer, such a child counts as it was at the last sample, and one that lives between two samples is missed.
The timeout still bounds that job. Where this is not enough, use *limits.enforce = kernel*.

# WHAT IS NOT PROMISED

- *blocked* may be incomplete. A hostile job can make an attempt that is denied but not recorded.
- Side channels remain: timing, caches, and the host's figures in _/proc_, such as _meminfo_, _loadavg_ and the paths
  in _mountinfo_. Two runs can signal each other through locks on a file that both have mounted.
- The job can read a secret in anything that is mounted, including _/usr_ and the interpreter's installation.
- Unless the caller is root, the job keeps the caller's supplementary groups, since the kernel does not let sbxrun
  drop them. They matter only for files that are mounted.
- The job can reach a socket or FIFO that is in _/usr_ or the interpreter's installation, or that is created in a
  mounted folder after the start.
- The job can send anything to an allowed host, or to any name that a wildcard allows, and can do all that a
  credential permits. Within a TLS tunnel it can ask a shared front end, such as a CDN, for another site.
- A secret that a server echoes encoded, compressed or in parts is not masked.
- A file's detected type does not show that it is safe to open. A signature covers only the first bytes, and a CSV
  file can hold formulas.
- If the host pipes core dumps to a handler, a job can make that handler run by crashing. *--doctor* says so.

With *--warm*, jobs start from the same memory, with the same address layout, and the preloaded modules are trusted with
every job's data. See *WARM STARTS* in *sbxrun-agents*(7).

# WHAT PROGRAMS NOTICE

Debuggers and LeakSanitizer need *ptrace*, and browsers' own sandboxes need user namespaces. Both are refused. The base
profile sets LSAN_OPTIONS, so AddressSanitizer reports everything but leaks. Valgrind works, and so does Chromium with
*--no-sandbox*. *io_uring*, *clone3* and *vmsplice* get ENOSYS, as does *personality* with any flag but ADDR_NO_RANDOMIZE and
READ_IMPLIES_EXEC. With the watchdog, System V queues and semaphores are refused, which stops *fakeroot*.
Open MPI warns that it cannot use *process_vm_readv*, and copies through shared memory instead.

Only one uid and one gid are mapped, and *chown* and *setuid* to any other fail with EPERM, as for an ordinary user.
*sched_setaffinity* succeeds, and moves a thread of the calling process only among the job's own cores.

_/proc/stat_ and _/sys/devices/system/cpu_ list the job's cores, each as a core of its own. _/proc/meminfo_ and
_/sys/fs/cgroup_ give its limits. None of them follows what the job uses. _/proc/cpuinfo_ and *sysinfo*(2) are the host's.

Some calls wait a few microseconds for the supervisor, which reports or counts them: *connect*, *sendto*, *sendmsg*, a
shared anonymous *mmap*, *memfd_create*, *chown*, *setuid*, a rename in a tree with layers, and with *log.paths* each call that names a path. A signal handler without
SA_RESTART would make such a call fail with EINTR. So sbxrun traces a process that has such a handler, or that starts
a profiling or POSIX timer, and restarts the interrupted call. Tracing has a side effect: the process is also woken by
signals that it ignores. When a child exits, for example, *epoll_wait* can return EINTR, and a blocked *write* can
return a short count.

Those calls can still fail with EINTR for handlers of SIGWINCH, SIGURG, SIGCONT and signals from a terminal. They also
can where sbxrun cannot use *ptrace*, as under *strace -f*. In that last case, a job that fails gets a warning.

# WHEN THE HOST REFUSES

When the host does not let sbxrun build a sandbox, both *--doctor* and a failed run name the cause and print the fix.

[[ *Cause*
:[ *Fix*
:[ *Tested*
|  user.max_\*_namespaces, kernel.unprivileged_userns_clone
:  change that sysctl
:  yes
|  a container's seccomp filter
:  the seccomp profile _share/sbxrun/docker-seccomp.json_
:  with a similar filter, but not in Docker
|  a masked /proc
:  systempaths=unconfined
:  yes
|  AppArmor on Ubuntu 24.04
:  an AppArmor profile for this binary
:  the message only; the profile is untested
|  Linux before 5.14
:  upgrade
:  the message only

The Docker profile allows what Docker allows a container with its default capabilities, and the 15 calls that build a
sandbox. It gives no more calls to a container with added capabilities.

A process can have only one seccomp listener among all its filters. On WSL2 with mirrored networking, and in some
container runtimes, a filter of the host's has it. Every wall and limit still holds there, with these differences:

- *blocked* lists no system calls or connections, and the result has a warning that says so.
- *log.paths* and gVisor are refused, and layers are copies.
- With no cgroup, *memfd_create* fails with ENOSYS. A job that has a shared anonymous mapping is charged for all growth
  in the host's shared memory.
- *sched_setaffinity* succeeds and changes nothing.
- With no cgroup, a job that exits as soon as *limits.processes* refuses it a thread may get the status *failed*.

The tests run on x86-64. The filter for aarch64 is built and checked, but has not been run.

# SEE ALSO

*sbxrun*(1), *sbxrun-profile*(5), *sbxrun-isolation*(7)
