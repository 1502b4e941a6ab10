sbxrun-security(7)

# NAME

sbxrun-security - what sbxrun promises, and what it does not

# THREAT MODEL

sbxrun does not trust the job, its inputs, or anything that it produces. It trusts the caller, the profile, the command line,
the interpreter's installation and the host's kernel.

By default *the job shares the host's kernel.* A system call filter puts most of it out of reach, but one bug
in the rest can let the job escape. So choose *--isolation* by who could have influenced the code:

*namespace*
	The default. For code by you, your team, or a model that has read only your prompts and files. *landlock* is for the same
	authors, on a host that refuses namespaces.

*gvisor*
	For a pull request from outside, or a model that has read web pages, mail or customers' files. An attacker needs a bug in
	gVisor, and then one in the host's kernel.

*microvm*
	For strangers who can try again and again, on a machine that holds nothing else. An attacker needs a bug in the guest's kernel, and then one in KVM,
	or one each in QEMU and the host's kernel. Without KVM, the last two are enough.

# PROMISES

*sbxrun-isolation*(7) says where the other isolations differ. _tests/README.md_ in the source names the tests of each promise.

No network
	The job has only its own loopback, and only Unix, TCP, UDP and routing sockets.

With a network rule, only the allowed hosts
	There is still no route out. The proxy looks up only allowed names, and connects to the address that it checked.
	A TLS handshake must name the allowed host. The proxy has no capability, runs under a filter, and sees only _/usr_ and the resolver's files.

A published port is a way in, and only from the host's loopback
	The job can send anything to a client, such as a page to your browser. With *auto*, it can pose as a server of yours that is not running.

Credentials stay outside the sandbox
	The secret goes only to its host, in the allowed requests, and is never in the sandbox, the result or the log.
	If the server echoes one of 8 bytes or more, the job gets asterisks.

The job sees only the files that it needs
	Its root folder starts empty. With *--root* it is an overlay on the image, none of whose links leads to the host. Every mount from the host is read-only, but for a project in place. *--explain* lists them.

Some files never reach the job
	The audit log, and a batch's requests, results and output folder, are left out of whatever contains them. A run that would get a
	credential's file is refused.

A folder brings no secret
	See *SECRETS* in *sbxrun-profile*(5). The job's repository has no object that was never committed, and a hostile _.git_ cannot bring another repository.
	A secret that you save in a tool's folder while a job runs is covered within seconds, and before a session's next step. Other isolations stop the job.

No secrets are inherited
	The job gets none of the caller's variables, descriptors, terminals or keyrings.

No privilege
	The job has no capability, and a setuid program gains nothing. It cannot make a user namespace, use another system call ABI, or reach
	the sandbox's PID 1. Unknown calls get ENOSYS.

The job is never root
	Root's job has an unused uid on the host: 1879048192 plus sbxrun's pid, or else 65534. It reads only what every user can, except in a
	mount whose top folder is closed to others, where an idmapped mount gives it the owner's view.

No failure weakens the sandbox
	The job has every protection, or does not run, and sbxrun exits 125. The result names only what was enforced.

The job ends, and leaves nothing behind
	The timeout is enforced from outside. The sandbox dies with sbxrun, or a second after the timeout if sbxrun is suspended.

The job's output is only data
	Only regular files are delivered, through no link, and a confined process checks them. Control characters are escaped in JSON, in logs and on terminals.

A job's changes come back only when asked
	They never touch _.git_ or a hidden name. *--apply* never writes through a link, changes a mode, or replaces a file that has changed on the host.

In place, only the project changes, and that can be undone
	Its secrets stay hidden, and the job leaves nothing that your tools run unasked. *sbxrun-in-place*(7) gives the limits.

Nothing crosses between runs
	No sandbox has another request in its memory. A session answers only the uid that opened it, though others can see that it exists. A step's
	files cannot mislead sbxrun as it sets up the next.

gVisor and QEMU are sandboxed too
	They see only the job's files, and have no network. Their failure is never reported as the job's. No run can alter a microVM's snapshot.

An MCP client chooses only the code and the sandbox's files
	It cannot name a host path, a mount or a network rule, or raise a limit. Profiles that grant different things share no files.

No other program runs outside the sandbox
	The exception is the caller's git, which reads a work tree and makes patches. It runs no hook or filter, fetches nothing, and is never the tree's own program.

# WHAT IS NOT PROMISED

Files
	The job can read a secret that is committed, in _/usr_, an image or an installed package, or that has neither a hidden name nor a usual spelling.
	Tools and caches are mounted, not copied. So it can read a new secret there until that is covered, which among packages and downloads is only in the next sandbox.
	It can connect to a socket or FIFO in _/usr_ or the interpreter's installation, or one that appears in a mount after it starts.
	Unless the caller is root, it keeps the caller's supplementary groups, for the files that are mounted.

Allowed hosts
	The job can send anything to an allowed host, and do all that a credential permits. It can ask a CDN for another site within a TLS tunnel.
	A credential's *allow* does not see a method in a request's body. A secret that is echoed encoded or in parts is not masked. Bytes that may start a
	secret are held back, so a job can test guesses if it can make the server end a write with its text.

Output
	A file's detected type does not show that it is safe to open. A hostile job can make an attempt that is denied but not in *blocked*.

Side channels
	The job can observe timing, caches, and the host's figures and mount paths in _/proc_. Two jobs can signal each other through locks on a file that both have mounted.
	In a busy batch, that includes the generated files in _/etc_, and the jobs' supervisors share an address layout until one is killed.
	With *--warm*, jobs start from the same memory; see *sbxrun-agents*(7).

Core dumps
	If the host pipes core dumps to a handler, a job can make it run. *--doctor* says if it does.

# LIMITS

With a cgroup (*limits.cgroup*), the kernel enforces the limits on memory, processes and CPU, and allows no swap. Otherwise the _watchdog_ does:
sbxrun samples the job, and stops it when it is over. A job can exceed a limit between two samples. *limits.enforce = kernel* refuses that, and
the result's *enforced_by* says which was used.

Each job is pinned to its cores. If the host runs out of memory, the job is killed first. It can take *limits.memory* + *limits.disk* + *limits.input* of the host's
memory. A job that fills its disk gets ENOSPC and the status *disk*, unless it frees the space within milliseconds, or one *fallocate* asked for too much.

Under a cgroup, the kernel kills at a sixteenth above the memory limit. In a session, shared memory can go uncounted, up to the size of earlier steps' files.

## Memory, with the watchdog

Samples come before the job could pass its limit by a twelfth, and at most once a millisecond. Huge pages are off. On a very busy host the job can go
further, and still gets the status *memory* if a process's high-water mark shows it. Memory outside its own pages is:

- counted: swap, page tables, memfds, System V shared memory, and socket buffers of up to 512K;
- counted as if full, once a second: pipes, which cannot pass 64K, epoll, and inotify at 4M a descriptor;
- estimated, from the host's total: shared anonymous mappings;
- bounded: queued descriptors, POSIX queues (800K), signals and timers (1,024), and inodes;
- refused: System V queues and semaphores, sealed or huge memfds, and mapping or writing _/dev/zero_;
- not counted: the kernel's records of mappings and locks.

The count can be wrong:

- When another program fills or frees a tmpfs, a job with a large, sparse shared mapping may be stopped wrongly, or exceed its limit by as much.
- A job can hide memory from single samples, by moving a shared mapping or by forking without a pause.
- A closed or unconnected socket counts as full, up to twice the bytes that have passed over the loopback. Unless the caller is root, each descriptor of an
  undumpable process counts as a full pipe.

## Processes and CPU, with the watchdog

The kernel caps processes at one more than the limit. A burst of a few milliseconds may not get the status *processes*.

A fraction of a core is kept with SIGSTOP. A job that keeps resuming itself gets the status *cpus*. Short-lived processes that nobody waits for can use
up to the whole cores.

A job is usually stopped within 20 ms past *limits.cpu_time* for each running process. If a process ignores SIGCHLD, sbxrun traces its children to
count them. Where the host or a hostile job prevents that, each counts as it was at the last sample; the timeout still holds.

# WHAT PROGRAMS NOTICE

Debuggers and browsers
	LeakSanitizer and Valgrind work. gdb and strace need *run.debug*. Chromium needs *--no-sandbox*, since user namespaces are refused.

Missing system calls
	*io_uring*, *clone3*, *vmsplice* and most flags of *personality* get ENOSYS, and file leases EINVAL. Without *run.debug*, Open MPI warns about
	*process_vm_readv*. With the watchdog, *fakeroot* fails, and SO_SNDBUF and SO_RCVBUF give at most 208K.

Users
	There is one uid and one gid. *chown* and *setuid* to any other fail with EPERM.

Cores and memory
	_/proc/stat_, _/proc/meminfo_ and _/sys_ give the job's cores and limits, and do not change. _/proc/cpuinfo_ and *sysinfo*(2) describe
	the host. *sched_setaffinity* works as in a cpuset.

Interrupted system calls
	A few calls, such as *connect*, wait while sbxrun records them. So that they do not fail with EINTR, it traces a process that handles a signal without
	SA_RESTART. Signals that such a process ignores can then interrupt *epoll_wait*, and shorten *writev* or *send* (on aarch64, *write* too).
	EINTR is still possible under another tracer, where the host forbids *ptrace*, or for a process's first such call in a terminal that the job opened.

# WHEN THE HOST REFUSES

A sysctl, a container's filter or masked _/proc_, AppArmor on Ubuntu 24.04, or Linux before 5.14 can refuse sbxrun's namespaces. *--doctor* and the failed run
name the cause and the fix. If you cannot apply it, use *--isolation auto*.

For Docker, _share/sbxrun/docker-seccomp.json_ allows the 15 calls that build a sandbox, and otherwise only what a container with the default capabilities
gets. It is tested as a filter, but not in Docker. The AppArmor profile is untested.

On WSL2 with mirrored networking, and in some containers, the host has taken the one _seccomp listener_ that a process can have. Every protection
still holds, but:

- *blocked* lists no calls or connections, and a warning says so;
- *log.paths*, gVisor, *ptrace* and *sched_setaffinity* are refused, and layers are copied;
- in place, git's config cannot be changed, and a FIFO or a protected file that appears while a job is busy counts as the job's;
- with the watchdog, *memfd_create* fails, socket buffers keep their size, and all growth in the host's shared memory counts against a job with
  a shared mapping. A process that exits as soon as a fork is refused may keep its own status.

# SEE ALSO

*sbxrun*(1), *sbxrun-profile*(5), *sbxrun-isolation*(7), *sbxrun-support*(7)
