sbxrun-security(7)

# NAME

sbxrun-security - what sbxrun promises, and what it does not

# THREAT MODEL

sbxrun does not trust the job, its inputs, or anything that it produces. It trusts the caller, the profile, the command line,
the interpreter's installation and the host's kernel. *sbxrun*(1) defines these words.

If sbxrun cannot set up a protection, it does not run the job, and exits 125. The result names only what was enforced.

# CHOOSING AN ISOLATION

By default *the job shares the host's kernel.* A system call filter puts most of the kernel out of reach, but one bug
in the rest can let the job escape. So choose *--isolation* by who could have influenced the code. *sbxrun-isolation*(7)
has the details.

*namespace*
	The default. For code by you, your team, or a model that has read only your prompts and files. The risk is a
	mistake, not an attack.

*landlock*
	For the same authors, on a host that refuses namespaces. It hides less of the host.

*gvisor*
	For a pull request from outside, or a model that has read web pages, mail or customers' files. An attacker needs a bug in
	gVisor, and then one in the host's kernel.

*microvm*
	For strangers who submit code, and can try again and again. Use a machine that holds nothing else. With KVM, an attacker
	needs a bug in the virtual machine's kernel, and then either one in KVM, or one each in QEMU and the host's kernel. Without
	KVM, QEMU emulates the job's instructions, so the job can attack it directly, and the last two bugs are enough.

# PROMISES

*sbxrun-isolation*(7) says where an isolation other than the default differs from these. Each promise names the tests that
check it, which are in the source's _tests_ folder.

No network
	The job's network namespace has only a loopback. Only Unix, TCP, UDP and routing (netlink) sockets can be opened.
	(*test_host_loopback_is_out_of_reach*, *test_abstract_socket_is_out_of_reach*)

With a network rule, only the allowed hosts
	The sandbox still has no route out, and reaches those hosts through a proxy. The proxy never looks up a name that is not
	allowed. It resolves an allowed name once, and connects to the same address that it checked.
	A connection that starts with a TLS handshake must name the allowed host in it. The proxy is a separate process that has no capability, runs
	under a system call filter, and sees only _/usr_ and the resolver's files. (*test_denied_name_is_never_looked_up*,
	*test_server_name_must_be_the_allowed_host*, *test_proxy_is_confined*)

A published port is a way in, and only from the host's loopback
	The job can send anything to a client that connects, such as a page to your browser. With *auto*, it chooses among the
	free ports, and so can pose as a server of yours that is not running. (*test_job_gets_no_way_out*)

Credentials stay outside the sandbox
	A credential's secret is sent only to its host, in the requests that its *allow* lists. It is never in a process of the sandbox, the result or the log.
	If the server echoes a secret of 8 bytes or more, the job gets asterisks in its place.
	(*test_secret_is_nowhere_in_reach*, *test_secret_does_not_follow_a_redirect*)

The job sees only the files that it needs
	Its root folder starts empty, and has only what sbxrun mounts. That folder and every mount from the host are read-only,
	but for a project in place. Inputs are copies. *--explain* lists every mount.
	(*test_host_files_are_out_of_sight*, *test_every_mount_is_read_only_but_the_scratch*)

Some files never reach the job
	The audit log, and a batch's requests, results and output folder, are left out of whatever contains them: a copied folder,
	the index with *--staged*, the arguments of *-a*, or a mount. If one of those contains a credential's file, sbxrun refuses
	to run. (*test_log_and_output_folder_come_by_no_way*,
	*test_credential_file_comes_by_no_way*)

A folder brings no secret
	Inputs, work trees, toolchains and settings pass one check; see *SECRETS* in *sbxrun-profile*(5). The job's repository has
	none of the caller's settings, and no object that was never committed. A hostile _.git_ cannot bring another repository.
	(*test_untracked_secrets_stay_out_and_ordinary_files_come*, *test_toolchains_come_without_their_secrets*,
	*test_secret_that_was_never_committed_is_out_of_reach*, *test_hostile_tree_cannot_bring_another_repository*)

No secrets are inherited
	The job gets none of the caller's variables, descriptors, terminals or keyrings.
	(*test_environment_starts_empty*, *test_no_descriptor_is_inherited*, *test_no_terminal*,
	*test_terminal_is_the_sandboxs_own*, *test_job_holds_only_its_own_terminal_and_cannot_type*)

No privilege
	The job has no capability, and runs with no_new_privs, so a setuid program gains nothing. It cannot make a user namespace,
	or use another system call ABI, such as the 32-bit one. Only listed system calls are allowed, and unknown ones get ENOSYS.
	The sandbox's PID 1, which is part of sbxrun, is confined too, and the job cannot access it.
	(*test_no_privileges*, *test_call_is_refused_and_reported*,
	*test_pid_1_is_closed_to_the_job*)

The job is never root
	When root runs sbxrun, the job runs on the host as an unused uid: 1879048192 plus sbxrun's pid, or 65534 in a
	container that lacks that uid. The job can then read only what every user can. The exception is a mount whose top folder
	is closed to other users. There the job can read what the folder's owner can, if the file system supports idmapped mounts.
	(*test_job_is_never_host_root*)

No failure weakens the sandbox
	If any system call fails while the sandbox is being built, the job either has every protection or does not run.
	(*test_call_failed*)

The job ends, and leaves nothing behind
	The timeout is enforced from outside the sandbox. If sbxrun is killed, the sandbox dies with it. If sbxrun is
	suspended, PID 1 ends the job one second after the timeout. (*test_deadline_kills_the_whole_tree*,
	*test_killed_at_any_moment_leaves_nothing*, *test_process_killed_at_a_random_moment*, *test_single_runs*)

The job's output is only data
	Only regular files are delivered, and no link is followed. Their content is checked by a process that can do
	nothing but read one pipe and write another. Control characters are escaped in JSON, in logs and on terminals.
	(*test_link_in_the_destination_is_never_followed*, *test_terminal_gets_colour_and_no_other_control*)

A job's changes come back only when asked
	*--diff* and *--apply* never touch _.git_ or a hidden name. *--apply* never writes through a link, changes a mode,
	or replaces a file that has changed on the host. To make a patch, the caller's git reads the changed files outside
	the sandbox, as data in an empty repository. (*test_never_git*, *test_never_a_hidden_name*,
	*test_never_through_a_link*, *test_never_a_mode_or_an_owner*, *test_never_a_file_that_changed_meanwhile*,
	*test_nothing_of_the_repositorys_is_run*)

In place, only the project changes, and that can be undone
	Its secrets stay hidden, and the job leaves nothing that your tools run unasked, within the limits that
	*sbxrun-in-place*(7) gives. (*test_secret_cannot_be_read_removed_or_replaced*, *test_nothing_is_left_for_the_hosts_git*)

Nothing crosses between runs
	In *--batch* and *--mcp*, each request is run by a newly executed process, so no sandbox has another request in its memory.
	Nothing passes between two sessions, or two standbys (see *sbxrun-agents*(7)). A session answers only the uid that opened
	it, though other users can see that it exists. A step cannot leave files, such as links, that mislead sbxrun as it sets up
	the next step. (*test_nothing_crosses_between_sessions*, *test_nothing_crosses_between_standbys*,
	*test_another_uid_is_shut_out*, *test_leftovers_cannot_redirect_a_step*)

gVisor and QEMU are sandboxed too
	They see only the job's files, and have no network. Their failure is never reported as the job's exit status.
	No run can alter the snapshot that a microVM starts from. (*test_job_that_took_over_the_engine_is_still_in_a_sandbox*,
	*test_engine_is_confined_and_nothing_outlives_the_run*,
	*test_missing_or_broken_engine_is_never_the_jobs_failure*,
	*test_snapshot_is_made_once_kept_whole_and_remade_when_it_must_be*)

An MCP client chooses only the code and the sandbox's files
	It cannot name a host path, a mount or a network rule, or raise a limit. Profiles that grant different things share no
	files. (*test_client_cannot_widen_anything*, *test_only_the_sandboxs_regular_files_are_reached*,
	*test_profiles_that_grant_different_things_share_nothing*)

No other program runs outside the sandbox
	sbxrun does not even run a version manager's shim to find the interpreter. The one exception is the caller's
	git, which sbxrun uses to read a work tree. That git runs no hook or filter and fetches nothing, and is never a
	program from the tree itself.
	(*test_nothing_is_executed_outside*, *test_staged_runs_nothing_of_the_repositorys*,
	*test_hostile_tree_runs_nothing_outside*)

# WHAT IS NOT PROMISED

Files
	The job can read a secret that is committed, that is in _/usr_ or within an installed package, or that has neither a
	hidden name nor a usual spelling. In trials, about two in ten secret files with an unlisted name were missed.

	It can connect to a socket or FIFO in _/usr_ or the interpreter's installation, and to one that is created in a mounted
	folder after the job starts.

	Unless the caller is root, the job keeps the caller's supplementary groups, since the kernel does not let sbxrun drop them.
	They matter only for files that are mounted.

Allowed hosts
	The job can send anything to an allowed host, or to any name that a wildcard allows, and can do all that a credential
	permits. If the host is a front end for many sites, such as a CDN, the job can ask it for another site within a TLS tunnel.

	A credential's *allow* does not see a method that is named in a request's body.
	A secret that a server echoes encoded, compressed or in parts is not replaced by asterisks. Bytes that may start a secret
	wait for the next ones, so a job can test guesses if an allowed request makes the server end a write with the job's text.

Output
	A file's detected type does not show that it is safe to open. A signature covers only the first bytes, and a CSV file can
	hold formulas.

	The result's *blocked* may be incomplete. A hostile job can make an attempt that is denied but not recorded.

Side channels
	The job can observe timing, caches, and the host's figures in _/proc_, such as _meminfo_, _loadavg_ and the paths in
	_mountinfo_. Two jobs can signal each other through locks on a file that both have mounted.

Core dumps
	If the host pipes core dumps to a handler, a job can make that handler run by crashing. *--doctor* says if it does.

Warm starts
	With *--warm*, jobs start from the same memory, with the same address layout, and the preloaded modules are trusted with
	every job's data. See *WARM STARTS* in *sbxrun-agents*(7).

# LIMITS

The _supervisor_ is the sbxrun process that stays outside the sandbox and watches the job. There are two ways to enforce the
limits on memory, processes and CPU, and *enforced_by* in the result says which was used:

- With a cgroup, the kernel enforces them. *limits.cgroup* in *sbxrun-profile*(5) says how to give sbxrun one.
- Otherwise the supervisor measures the job again and again, and stops it when it is over a limit. This is the _watchdog_, and
  each measurement is a _sample_. A job can exceed a limit between two samples. If that is not acceptable, set
  *limits.enforce = kernel*.

(*test_over_the_memory_limit*, *test_over_the_process_limit*, *test_cpus*, *test_disk_is_one_budget*)

Either way, each job is pinned to its cores, and jobs that run at once are spread over the host's cores. If the host runs out
of memory, the kernel kills the job first.

The job's writable folders are one tmpfs, so a job can take *limits.memory* + *limits.disk* + *limits.input* of the host's
memory. A job that fills its disk gets ENOSPC, and is stopped with the status *disk*. It gets only ENOSPC if it frees the
space within a few milliseconds, or if a single *fallocate* asked for too much.

## With a cgroup

The kernel counts all memory, and allows no swap. The limits on processes (*pids.max*) and CPU (*cpu.max*) are exact. sbxrun
removes the job's cgroup afterwards, or a second process does if sbxrun was killed. cgroup v1 is never used.

The kernel counts the job's files as its memory, but they should count only as disk. So as the files grow, sbxrun raises the
cgroup's memory limits by their size. It keeps *memory.high* just above the job's limit, and *memory.max* a sixteenth above. A
job that writes files quickly is therefore not killed, but stalled until sbxrun has caught up. In a session, shared memory can
go uncounted, up to the size of the files that earlier steps left.

## Memory, with the watchdog

The supervisor assumes that a job can allocate 8 GB/s on each core. It takes the next sample before the job could exceed the
limit by a twelfth, but at most once a millisecond. While the job is idle, it only checks that no process has run. Transparent
huge pages are turned off, because they fill memory faster.

On a host so busy that the supervisor does not get to run, the job can go further over the limit. It still gets the status
*memory* afterwards, if the kernel's high-water mark for one of its processes shows that, after allowing for mapped files.

A job can also hold memory outside its own pages. Each kind is counted, bounded or refused, except the last:

[[ *Memory in*
:[ *How the watchdog treats it*
|  own pages, swap, page tables
:  counted; a shared page counts once
|  shared anonymous mappings
:  estimated from the change in the host's total of shared memory: at least the resident pages, and at most the mappings' length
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
:  bounded at 512K a socket, and counted once they could take the job over its limit; SO_SNDBUF and SO_RCVBUF give at most 208K
|  descriptors queued in a socket
:  bounded by *open_files*
|  POSIX queues, signals, timers
:  queues are bounded at 800K, and signals and timers at 1,024
|  inodes
:  bounded by *disk*
|  the kernel's records of mappings and locks
:  not counted; only the host's own limits bound them

The count can be wrong in these cases:

- The estimate for a large, sparse shared mapping changes when another program or job fills or frees a tmpfs. The job may then
  be stopped wrongly, or may exceed its limit by as much as was freed. This cannot happen while the job sleeps, provided that
  *limits.cpus* is a whole number and none of its processes has a second thread.
- A job can hide a shared mapping from a sample by moving it. By forking short-lived children without a pause, it can hide the
  pages that a process inherited. Each sample is a new chance to see that memory, but the job may exceed its limit meanwhile.
- A socket that is closed or not yet connected cannot be measured. It counts as full, but as no more than twice the bytes that
  have passed over the loopback.
- If a process makes itself undumpable, only root can see what its descriptors are. For any other caller, each counts as a full
  pipe.

## Processes and cores, with the watchdog

The kernel caps the number of processes, through RLIMIT_NPROC. That is set to one more than the limit, so that the supervisor
can see the job go over. A burst of forks that ends within a few milliseconds is still capped, but may not get the status
*processes*.

If *limits.cpus* is a fraction, the supervisor pauses the job with SIGSTOP for part of the time. A job that keeps resuming
itself is stopped with the status *cpus*. Short-lived processes that nobody waits for can use more than the fraction, but never
more than the whole cores that the job is pinned to.

## CPU time

The supervisor reads the job's CPU time before it could reach *limits.cpu_time*, and once more when the job ends. It usually
stops a job within 20 ms of CPU time past the limit, for each process that is running.

A cgroup counts every process. The watchdog adds up the processes that are alive and those that were waited for. The sandbox's
PID 1 waits for orphans, and for the processes that it kills at the end, so those count too.

One case is harder for the watchdog. If a process ignores SIGCHLD or sets SA_NOCLDWAIT, the kernel keeps no account of its
children. sbxrun then traces the children with *ptrace*, and reads their time as they end. That fails if the host forbids
tracing, if it has taken the seccomp listener (see *WSL2 and some containers*), or if a hostile job evades the tracing. Such a
child then counts as it was at the last sample, and one that lives between two samples is missed. The timeout still bounds the
job. Where that is not enough, set *limits.enforce = kernel*.

# WHAT PROGRAMS NOTICE

Most programs run unchanged. These are the known differences.

Debuggers, sanitizers and browsers
	LeakSanitizer and Valgrind work. gdb and strace need *run.debug*; see *sbxrun-profile*(5). A browser's own sandbox needs user
	namespaces, which are refused, so run Chromium with *--no-sandbox*.

Missing system calls
	*io_uring*, *clone3* and *vmsplice* get ENOSYS. So does *personality*, with any flag but ADDR_NO_RANDOMIZE and
	READ_IMPLIES_EXEC. File leases and delegations get EINVAL. Without *run.debug*, Open MPI warns that it cannot use
	*process_vm_readv*. With the watchdog, System V queues and semaphores are refused, so *fakeroot* fails.

Users
	The sandbox has only one uid and one gid. *chown* and *setuid* to any other fail with EPERM, as for an ordinary user.

Cores and memory
	_/proc/stat_ and _/sys/devices/system/cpu_ list only the job's cores, each as a separate physical core. _/proc/meminfo_ and
	_/sys/fs/cgroup_ give the job's limits. These files do not change as the job runs. _/proc/cpuinfo_ and *sysinfo*(2) describe
	the host. As in a cpuset, *sched_setaffinity* drops the cores that the job lacks, and fails with EINVAL if none is left.

Interrupted system calls
	Some calls wait a few microseconds while the supervisor records or counts them: *connect*, *sendto*, *sendmsg*, a shared
	anonymous *mmap*, *memfd_create*, *chown*, *setuid*, a rename in a work tree with layers, and with *log.paths* each call that
	names a path.

	If a signal arrives during that wait, and its handler lacks SA_RESTART, the call would fail with EINTR, which few programs
	expect. So sbxrun traces a process once such a signal can come, and restarts the call. A traced process is also woken by
	signals that it ignores, so *epoll_wait* can return EINTR, and *writev* or *send* (on aarch64, *write* too) a short count.

	A call can still fail with EINTR while another tracer has the process, or if the host forbids *ptrace*; a job that fails
	then usually gets a warning. So can a process's first such call, for a key such as Ctrl-C in a terminal that the job opened.

# WHEN THE HOST REFUSES

Some hosts do not let sbxrun build its namespaces. Both *--doctor* and the failed run then name the cause, and print the fix.
If you cannot apply it, *--isolation auto* does without namespaces; see *sbxrun-isolation*(7).

[[ *Cause*
:[ *Fix*
:[ *Tested*
|  a sysctl allows no namespaces
:  raise it
:  yes
|  a container's seccomp filter
:  the seccomp profile _share/sbxrun/docker-seccomp.json_
:  with a similar filter, but not in Docker
|  a container that masks parts of /proc
:  Docker's --security-opt systempaths=unconfined
:  yes
|  AppArmor on Ubuntu 24.04
:  an AppArmor profile for this binary
:  the message only; the profile is untested
|  Linux before 5.14
:  upgrade
:  the message only

The sysctls are *user.max\_\*\_namespaces* and *kernel.unprivileged_userns_clone*.

The seccomp profile allows the 15 calls that build a sandbox, and otherwise only what Docker allows a container with the default
capabilities. Unlike Docker's own, it allows no more to a container with added capabilities.

## WSL2 and some containers

sbxrun learns of the job's system calls through a _seccomp listener_, and a process can have only one. On WSL2 with mirrored
networking, and in some container runtimes, the host has already taken it. Every protection and limit still holds, with these
differences:

- *blocked* lists no system calls or connections, and the result has a warning that says so.
- *log.paths*, gVisor and *ptrace* are refused, and layers are copied.
- *sched_setaffinity* fails with EPERM. With the watchdog, a socket keeps its buffer sizes whatever is requested.
- With the watchdog, *memfd_create* fails with ENOSYS, and all growth in the host's shared memory counts against a job that has
  a shared anonymous mapping.
- With the watchdog, if a process exits as soon as *limits.processes* refuses it a thread or a child, sbxrun can miss that
  the limit was reached. The job then keeps its own status, *failed* or *ok*.

# PROCESSORS

All tests run on x86-64. For aarch64, the tests of containment and some tests of the limits run in an emulated machine with
Debian's arm64 kernel. sbxrun has not run on arm64 hardware. There, Landlock and the microVM are refused, and gVisor is
untested.

# SEE ALSO

*sbxrun-tutorial*(7), *sbxrun*(1), *sbxrun-profile*(5), *sbxrun-isolation*(7)
