sbxrun-isolation(7)

# NAME

sbxrun-isolation - what a job runs in: namespaces, Landlock, gVisor or a microVM

# DESCRIPTION

*--isolation* or *run.isolation* is *namespace* (the default), *landlock*, *gvisor* or *microvm*. *sbxrun-security*(7) says how to choose, and
*sbxrun-support*(7) what each refuses. Profiles, the job's files, the output rules, the proxy and the audit log are the same with all.

*auto* is *namespace* where the host allows it, and elsewhere *landlock*, the weakest. If a profile names another isolation, *auto*
keeps that, and *--isolation landlock* is refused.

With *gvisor* and *microvm*, the job runs in a _guest_, which has its own kernel. Its _engine_, runsc or QEMU, runs in an ordinary sandbox with only the job's
files. The timeout, *limits.stream*, *limits.cpus*, the network and the output rules are enforced outside the guest. The engine has 5 minutes to start
the job. If it is missing or fails, the status is *error*; there is no fallback.

# LANDLOCK

It needs x86-64, Linux 5.19 and the right to trace its own children, and makes only calls that Docker's default filter allows.
The job has no namespaces. Landlock lets it open only the profile's files, and a _tracer_ follows each of its threads. If the tracer dies, so does the job.

*/job*, */out* and */tmp* are kept in _sbxrun-UID_ under *TMPDIR*, _/tmp_, _/var/tmp_ or _/dev/shm_, so they may reach the host's disk. If sbxrun is
killed, the next run removes them.

The protection is weaker than that of *namespace*:

- The job can learn whether a host path exists, its size, times and owner, and where a link leads. That can set off an automount.
- It can list the host's pids, their threads and descriptors by number, their CPU time and capabilities, and the names in a hidden folder within a mount.
  Reading a file can change its access time.
- Any process on the host can connect to the job's servers. A job of the same user that is given the temporary folder can read this job's files.
- The job can pass *limits.disk* between two measurements. The tracer's CPU time is not counted, nor is a socket on its way to another process (256K each, for about
  *limits.open_files* of them).

Programs notice this:

- The job has its real uid, pids and host name. Root's job has a spare uid, so a mount that only root can reach is refused.
- There is no UDP, IPv6, named Unix datagram socket, System V IPC, POSIX queue, memfd, pidfd, extended attribute, *O_TMPFILE*, *fallocate*, list of
  network interfaces, or *inotify* on a read-only mount. PR_SET_DUMPABLE cannot be turned off.
- _/proc_ has few files, and _/dev/pts_ lists nothing. A watch also sees the tracer's reads, and may miss what is done to a deleted file.
- TCP has no options, urgent data or resets, and all loopback addresses are one. A server is told another port than its
  client has. A connection that waits to be accepted counts as 256K of memory. *blocked* lists no names or loopback connections.
- An abstract socket's name has at most 86 bytes, and *getsockname* may give another name for a long path.
- Signals seem to come from the tracer, and an ignored one can interrupt *epoll_wait*.
- An ELF loader must be where it is on the host, and the host's form of a path must fit in 4,096 bytes.

# GVISOR

It needs *runsc* on PATH, and no root. One that has other files beside it must be under _/usr_.

*limits.memory* covers what the engine has allocated since the job started, and *limits.cpu_time* includes gVisor's work for the job. Processes
are counted every 5 ms. The grace is at least 200 ms. runsc's sandbox allows it *ptrace*, *mount* and user namespaces; the job has the usual filter.

*blocked* lists only the proxy's denials. The job's _/proc_ is gVisor's, is writable, and shows two processes of sbxrun's. With runsc from before 2023,
a signal that a process ignores can cut a blocked *write* short.

# MICROVM

It needs x86-64, and *qemu-system-x86_64* on PATH. The guest has no network device. Inside it the job runs in another namespace sandbox, under a cgroup,
which also gives the figures in *usage*. The host allocates only the memory that the guest uses.

*/out* is copied after the job has ended. If the guest has to be killed, 3s after the job was, */out* is lost, with a warning.

*run.kernel* names the guest's kernel. By default it is _/boot/vmlinuz-RELEASE_, if that is readable and has the 9p modules, or else the one that *make setup* unpacks.
Modules are in _lib/modules_ beside the image's folder, or in _/lib/modules_. Debian's *linux-image-amd64* works, but not its cloud kernel.

The first run boots the guest and saves a snapshot of about 110M in the cache, for each size of guest. Every run starts from a private copy, with fresh randomness and
the host's time, but the same kernel memory layout.

The first boot tries KVM for 5s, if the job's uid can open _/dev/kvm_; for root's job, all users must be able to. A failure is remembered until the host's kernel
changes. *Running on KVM is untested.* Emulation is ten to thirty times slower than the host, so raise *limits.timeout*. Its grace is at least 1s.
A job can attack the emulator directly, and would then be in an ordinary namespace sandbox.

# SEE ALSO

*sbxrun*(1), *sbxrun-security*(7), *sbxrun-support*(7)
