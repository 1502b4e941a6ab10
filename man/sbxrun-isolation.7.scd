sbxrun-isolation(7)

# NAME

sbxrun-isolation - what a job runs in: namespaces, Landlock, gVisor or a microVM

# SYNOPSIS

```
[profile]
extends = python

[run]
isolation = gvisor
```

# DESCRIPTION

*run.isolation* is *namespace* (the default), *landlock*, *gvisor* or *microvm*. *sbxrun-security*(7) says how to choose.
Profiles, options, the files that the job sees, the output rules, the proxy and the audit log are the same with all
four.

*landlock* is for hosts that refuse user namespaces, and is the weakest. *auto* is *namespace* where the host allows
it, and *landlock* elsewhere. The result says which ran. If a profile names *namespace*, *gvisor* or *microvm*, *auto*
keeps that, and *--isolation landlock* is refused.

With *gvisor* and *microvm*, the job runs in a _guest_, which has its own kernel. The _engine_ is the program that
runs the guest: runsc or QEMU. The engine itself runs in an ordinary namespace sandbox, which holds only the job's
files and the engine's program. That sandbox has no network, and its limits are raised by what the engine needs. One
confined process in it parses everything that the guest sends. The timeout, *limits.stream*, *limits.cpus*, the
network limits and the output rules are enforced outside the guest.

If the engine is missing or fails, the status is *error* and sbxrun exits 125. It never falls back to a weaker
isolation. The engine has 5 minutes to start the job, and the timeout counts only from then. gVisor has been tried
under a cgroup on the host, and the microVM has not.

[[ 
:[ *namespace*
:[ *gvisor*
:[ *microvm*
:[ *landlock*
|  Debian package
:  none
:  runsc
:  qemu-system-x86
:  none
|  memory is limited by
:  cgroup or watchdog
:  watchdog
:  the guest's cgroup
:  watchdog
|  processes are limited by
:  cgroup or rlimit
:  the guest's rlimit
:  the guest's cgroup
:  the tracer
|  CPU time is counted by
:  cgroup or watchdog
:  the host, with gVisor's work for the job
:  the guest's cgroup
:  the tracer
|  least *limits.grace*
:  none
:  200 ms
:  1s if emulated
:  none
|  blocked calls and connections
:  reported
:  only the proxy's denials
:  reported
:  reported, but not names or the loopback
|  plain TCP to a wildcard's host, or an address off the loopback
:  yes
:  refused
:  refused
:  refused
|  -T and --publish
:  yes
:  refused
:  refused
:  yes
|  log.paths = on
:  yes
:  refused
:  yes
:  refused
|  limits.enforce = kernel
:  with a cgroup
:  refused
:  with a cgroup
:  refused
|  sessions
:  yes
:  yes
:  refused
:  yes
|  live sessions
:  yes
:  yes
:  refused
:  yes
|  --diff and --apply
:  yes
:  yes
:  refused
:  yes
|  run.preload in --batch and --mcp
:  yes
:  refused
:  refused
:  refused
|  --warm
:  yes
:  jobs start cold
:  jobs start cold
:  jobs start cold
|  hides which paths exist on the host, and its name
:  yes
:  yes
:  yes
:  no
|  keeps the host's processes from the job's servers
:  yes
:  yes
:  yes
:  no
|  keeps the job's files off the host's disk
:  yes
:  yes
:  yes
:  no
|  for root, a mount that only root can reach
:  yes
:  yes
:  yes
:  refused
|  UDP, IPv6, System V IPC, memfds, inotify on the host's files
:  yes
:  yes
:  yes
:  no

# LANDLOCK

It needs x86-64, Landlock ABI 2 (Linux 5.19) and the right to trace its own children. It makes only system calls that
Docker's default filter allows. The tests of containment and limits run under such a filter, as root and as an ordinary user.
Those that depend most on the kernel also run in QEMU, on Debian's 6.1 (ABI 2) and 6.12 (ABI 6). It has not been run in
Docker itself, in Kubernetes, on Ubuntu or on WSL2.

Of the twelve public projects in *make test-projects*, eleven give the same results as with no sandbox. In libuv, some
tests fail or are skipped because of what is listed below, mostly UDP and IPv6. The suites of pexpect and watchdog pass.

The job has no namespaces. Landlock lets it open only the files that the profile gives. A _tracer_, which has the job's
uid, follows every thread of the job with *ptrace*. If the tracer dies, the kernel kills the job.

[[ *What*
:[ *How*
|  paths
:  the tracer maps /job, /out, /tmp and the rest to a folder on the host. Landlock decides.
|  modes, times, lengths, removal
:  the tracer makes the change itself, and only within that folder
|  processes
:  a call can name only the job's own. Of /proc it gets copies of their files.
|  network
:  a Unix socket stands for each TCP socket, and the tracer writes every address
|  terminals, inotify
:  the tracer opens each terminal and adds each watch, and only for the job's own
|  disk
:  the tracer measures the folder, and deleted files that are still in use

The folder is in _sbxrun-UID_ under *TMPDIR*, _/tmp_, _/var/tmp_ or _/dev/shm_: the first that can hold programs and is not
given to the job. So the job's files may reach the host's disk. If sbxrun is killed, the next run removes the folder.

This protection is weaker than that of *namespace*:

- The job can learn whether a path exists on the host, its size, times and owner, and where a link leads. If the host
  mounts folders on demand, such a look-up can set that off, and so reach the network.
- It can list the host's process ids, the numbers of their threads and descriptors, and the names in a folder that is
  hidden within a mount.
- Reading a file can change its access time. The job can read the CPU time and capabilities of any process.
- A job in another isolation that is given the temporary folder can read the files of the same user's Landlock runs.
- Any process on the host can connect to a server of the job's.
- The job can pass *limits.disk* by what it writes between two measurements.
- The tracer's own work stays on the job's cores, but does not count against *limits.cpu_time*.
- A socket that is being passed to another process does not count against *limits.memory*. The kernel allows about
  *limits.open_files* of those, and each holds up to 256K.

Programs notice this:

- The job has its real uid, pids and host name. A root caller's job has a spare uid, so a mount that only root can reach
  is refused.
- There is no UDP, IPv6, Unix datagram socket with a name, System V shared memory, *memfd_create*, or *inotify* on a
  read-only mount. If a job that has asked for one of these fails, *warnings* names it.
- A watch also sees the tracer read folders, and may miss what is done to a file after its deletion. _/dev/pts_ lists nothing.
- There is also no other System V or POSIX queue, pidfd, extended attribute, *O_TMPFILE*, *fallocate* or list of network
  interfaces. _/proc_ has few files, and lists no processes. PR_SET_DUMPABLE cannot be turned off.
- TCP ignores its options, has no urgent data or resets, and all loopback addresses are one. A server is told another port than its
  client has. A connection that has yet to be accepted counts as 256K against *limits.memory*.
- An abstract socket's name has at most 86 bytes, not counting zeros at its end.
  If a socket's path is too long in the host's form, *getsockname* gives
  another name.
- A signal from another of the job's processes seems to come from the tracer. A signal that a process ignores can still
  make *epoll_wait* fail with EINTR.
- A program's ELF loader must be where it is on the host, and the host's form of a path must fit in 4,096 bytes.
- Layers are copies, and so count against *limits.input*.

# GVISOR

sbxrun finds *runsc* on PATH, and starts it for each run, without root, on runsc's default platform. The tests use
Debian 12's (20221219), and Debian 13's (20240729) has been tried. A runsc that needs other files beside it must be
installed under _/usr_.

runsc's own limits do nothing without a cgroup, so sbxrun enforces them. *limits.memory* applies to what the engine
has allocated since the job started, which includes gVisor's records of the job's pipes, sockets and files. Processes
are counted every 5 ms. A shorter burst is still capped, but may not get the status *processes*.

runsc needs *ptrace*, *mount* and user namespaces, so sbxrun's system call filter for runsc allows those. The process
that runs the guest also has runsc's own filter, which still allows *ptrace*. Within the guest, the job has the usual
filter. Newer versions of runsc open the job's files directly (*directfs*), not through a helper process. Either way,
runsc can reach only the job's files.

FIFOs and sockets exist only within gVisor, so one that is left in */out* is not listed in *blocked*. The job's
_/proc_ is gVisor's. It is not read-only, and shows two processes that belong to sbxrun. runsc's own _/proc_ is
writable too. Debian 12's runsc fails the kind of *stat* call that *ls*(1) makes, so with that version one of those
two processes traces the job and corrects the call. A signal that a process ignores can then cut a blocked *write* short.

# MICROVM

sbxrun finds *qemu-system-x86_64* on PATH, and supports only x86-64. The tests use Debian 12's QEMU (7.2) and kernel
(6.1), and Debian 13's (10.0 and 6.12) have been tried. The guest has no network device, and reads the job's files
over 9p. Inside the guest the job runs in another namespace sandbox, so the promises of *sbxrun-security*(7) hold
there too.

The guest's memory size is *limits.memory* plus *limits.disk* (plus *limits.input*, with a work tree), plus a twelfth
of that sum, plus 192M, rounded up to a multiple of 512M. The host allocates only what the guest uses. The figures in
*usage* come from the guest.

*/out* is copied from the guest after the job has ended, which does not count against the timeout. If sbxrun has to
kill the guest, as when the guest has not answered 3s after the job was killed, */out* is lost and *warnings* says so.

## The kernel

*run.kernel* names the guest's kernel image. By default sbxrun uses _/boot/vmlinuz-RELEASE_, if that is readable and
has the 9p modules. Otherwise it uses the kernel that *make setup* unpacks into _/usr/local/share/sbxrun/kernel_. It
looks for modules in _lib/modules_ beside the image's folder, so an unpacked package works, and then in
_/lib/modules_. Debian's *linux-image-amd64* works, but its cloud kernel has no 9p.

## The snapshot

The first run boots the guest, says so on stderr, and saves a snapshot before the guest has seen any job. Every run
then starts from a private copy of the snapshot, with fresh randomness and the host's time. All copies have the same
kernel memory layout. The guest holds nothing but the job, so it boots with side-channel mitigations off.

Snapshots are in _$XDG_CACHE_HOME/sbxrun_, and take about 110M for each combination of memory size and cores. A
snapshot is remade if the kernel, QEMU, sbxrun or the host has changed, or if a checksum fails. The folder can be
deleted at any time.

## KVM and emulation

If the job's uid can open _/dev/kvm_, the first boot tries KVM for 5s. Without KVM, the guest is emulated. The cache
remembers a failed try until the host's kernel changes. When root runs sbxrun, the job has an unprivileged uid, so it
gets KVM only if all users can open the device. *accelerator* in the result says which was used.

*Running on KVM is untested.* Only the fallback from KVM to emulation is tested.

Emulation is about ten to thirty times slower than the host, so raise *limits.timeout*. The job still has its own
kernel, so a kernel bug gives it only the guest. But the emulator is a large program that was not written to contain
hostile code, and the job can attack it without any bug in the guest's kernel. A job that takes over the emulator is
still inside the namespace sandbox, with the same files and filter as with *isolation = namespace*.

# SEE ALSO

*sbxrun*(1), *sbxrun-profile*(5), *sbxrun-security*(7), *sbxrun-support*(7)
