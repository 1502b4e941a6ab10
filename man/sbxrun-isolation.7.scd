sbxrun-isolation(7)

# NAME

sbxrun-isolation - a kernel of the job's own, with gVisor or a microVM

# SYNOPSIS

```
[profile]
extends = python

[run]
isolation = gvisor
```

# DESCRIPTION

The profile, the flags, the view, the output contract, the proxy and the log are the same on all three rungs.
*sbxrun-security*(7) says how to choose one.

The engine runs within an ordinary namespace sandbox. That holds the job's view and the engine's program, has no
network, and has ceilings raised by what the engine needs. One confined process there parses all that the guest sends.
The deadline, *stream*, *cpus*, the network budget and the output contract are kept outside the guest.

An engine that is missing or fails gives the status *error* and exit 125; there is no falling back. Under a cgroup of
the host's, gVisor has been tried and the microVM has not. The timeout starts when the job does. An engine has 5m to
get that far.

[[ 
:[ *namespace*
:[ *gvisor*
:[ *microvm*
|  Debian package
:  none
:  runsc
:  qemu-system-x86
|  memory is kept by
:  cgroup or watchdog
:  watchdog
:  the guest's cgroup
|  processes are kept by
:  cgroup or rlimit
:  the guest's rlimit
:  the guest's cgroup
|  SIGINT to SIGKILL
:  100 ms
:  200 ms
:  100 ms; 1s if emulated
|  blocked calls and connections
:  reported
:  only the proxy's
:  reported
|  log.paths = on
:  yes
:  refused
:  yes
|  limits.enforce = kernel
:  with a cgroup
:  refused
:  with a cgroup
|  sessions
:  yes
:  yes
:  refused
|  run.preload in --batch and --mcp
:  yes
:  refused
:  refused

# GVISOR

*runsc* is found on PATH, and started without root for each run, on its default platform. The tests use Debian 12's
(20221219), and Debian 13's (20240729) has been tried. A runsc that needs files beside it must be under _/usr_. Its
own limits do nothing without a cgroup, so sbxrun keeps them. *memory* is what the engine has taken since the job
started, so it includes gVisor's records of the job's pipes, sockets and files. The count of processes is sampled
every 5 ms; a briefer burst is capped, but may not get the status *processes*.

Newer builds open the job's files without their helper process (*directfs*), and can reach only the job's view either way.
runsc needs *ptrace*, *mount* and user namespaces, so the filter round it allows those. The process that runs the guest also
has runsc's own filter, which still allows *ptrace*. Within the guest, the job has the usual filter.

FIFOs and sockets exist only within gVisor, so one that is left in */out* is not listed. The job's _/proc_ is
gVisor's, is not read-only, and shows two processes of sbxrun's. runsc's own _/proc_ is writable too. Debian 12's
runsc cannot *stat* a file as *ls*(1) asks it to, so there one of them traces the job and corrects that call.

# MICROVM

*qemu-system-x86_64* is found on PATH, and only x86-64 is offered. The tests use Debian 12's QEMU (7.2) and kernel
(6.1), and Debian 13's (10.0 and 6.12) have been tried. The guest has no network device. It reads the job's view over
9p, and runs the job in a namespace sandbox of its own, so the walls of *sbxrun-security*(7) stand inside it too.

The guest's memory is *memory* + *disk* (+ *input*, with a work tree), and a twelfth and 192M more, rounded up to
512M. Only what is used takes the host's. */out* is copied out when the job has ended, which does not count against
the timeout. If the guest has to be killed, as when it has not answered 3s after the job's kill, */out* is lost and
*warnings* says so. *usage* is the guest's own account.

## The kernel

*run.kernel* names an image. Without it, sbxrun takes _/boot/vmlinuz-RELEASE_ if that is readable and has the 9p
modules, and else the one that *make setup* unpacks into _/usr/local/share/sbxrun/kernel_. Modules are looked for in
_lib/modules_ beside the image's folder, so an unpacked package will do, and then in _/lib/modules_. Debian's
*linux-image-amd64* works; its cloud kernel has no 9p.

## The snapshot

The first run boots the guest, says so on stderr, and saves it before it has seen any job. Every run then starts from
a private copy, with new randomness and the host's time. All copies share one layout of the kernel's memory. The guest
holds nothing but the job, so it boots with the mitigations for side channels off.

Snapshots are in _$XDG_CACHE_HOME/sbxrun_, about 110M for each size of guest and number of cores. One is made again if the kernel,
QEMU, sbxrun or the host has changed, or a checksum fails. The folder can be deleted at any time.

## KVM and emulation

If the job's uid can open _/dev/kvm_, the first boot tries it for 5s. A failure is remembered in the cache until the
host's kernel changes. Root's job runs as a spare uid, so it gets KVM only where the device is open to all.
*accelerator* in the result says which was used.

*Running on KVM is untested*; only the falling back from it is.

Emulation is about ten to thirty times slower than the host, so raise *timeout*. It gives the job a kernel of its own,
so a kernel bug yields only the guest. But the emulator is a large program that was not written to contain hostile
code, and the job can reach it with no bug in the guest. A job that breaks it is left in the namespace sandbox, with
the same view and filter as on the lowest rung.

# SEE ALSO

*sbxrun*(1), *sbxrun-profile*(5), *sbxrun-security*(7)
