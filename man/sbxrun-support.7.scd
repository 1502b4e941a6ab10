sbxrun-support(7)

# NAME

sbxrun-support - which isolations, workspaces, lifetimes and front ends work together

# DESCRIPTION

Each run combines four choices:

The _isolation_, which the job runs in
	*namespace*, *landlock*, *gvisor* or *microvm*; see *sbxrun-isolation*(7).

The _workspace_, which */job* starts with
	Nothing (_empty_), a copy of a folder (*-C*) or of the git index (*--staged*), or such a copy with a _layer_ in place
	of a large folder that git ignores; or the project itself (*-w*), with *--undo*. See *WORK TREES* in *sbxrun*(1).

The _lifetime_ of the sandbox
	One job (_once_); steps that share files (_session_), an interpreter too (_live_) or a sandbox (_parallel_); an
	interpreter that is started before its job (_standby_, with *run.preload*) or forked for it (_warm_); or one job with
	many inputs (_cases_). See *sbxrun-agents*(7), and *BATCH* in *sbxrun*(1).

The _front end_, which takes the job
	The command line, *--batch* or *--mcp*.

A combination works if each pair of its choices does. Any pair that the tables leave out works.

[[ 
:[ *namespace*
:[ *landlock*
:[ *gvisor*
:[ *microvm*
|  empty
:  yes
:  yes
:  yes
:  yes
|  -C
:  yes
:  yes
:  yes
:  yes
|  --staged
:  yes
:  yes
:  yes
:  yes
|  layer
:  yes
:  copied
:  copied
:  copied
|  -w
:  yes
:  refused
:  refused
:  refused
|  once
:  yes
:  yes
:  yes
:  yes
|  session
:  yes
:  yes
:  yes
:  refused
|  live
:  yes
:  yes
:  yes
:  refused
|  parallel
:  yes
:  refused
:  refused
:  refused
|  standby
:  yes
:  refused
:  refused
:  refused
|  warm
:  yes
:  cold
:  cold
:  cold
|  cases
:  yes
:  yes
:  yes
:  yes

[[ 
:[ *empty*
:[ *-C*
:[ *--staged*
:[ *layer*
:[ *-w*
|  once
:  yes
:  yes
:  yes
:  yes
:  yes
|  session
:  yes
:  yes
:  yes
:  copied
:  yes
|  live
:  yes
:  yes
:  yes
:  copied
:  yes
|  parallel
:  yes
:  yes
:  yes
:  copied
:  yes
|  standby
:  yes
:  yes
:  cold
:  yes
:  cold
|  warm
:  yes
:  yes
:  cold
:  yes
:  cold
|  cases
:  yes
:  yes
:  yes
:  yes
:  yes

[[ 
:[ *command line*
:[ *--batch*
:[ *--mcp*
|  once
:  yes
:  yes
:  yes
|  session
:  yes
:  refused
:  yes
|  live
:  yes
:  refused
:  yes
|  parallel
:  yes
:  refused
:  yes
|  standby
:  ignored
:  yes
:  yes
|  warm
:  refused
:  yes
:  yes
|  cases
:  refused
:  yes
:  refused

refused
	Nothing runs, and the error names the cause.

cold
	Each job runs with an interpreter of its own, started for it. One message on stderr says so.

copied
	The folder is copied in place of a layer. The job gets the same files, but they count towards *limits.input*.

ignored
	The job runs once, as if the profile had no *run.preload*.

# TERMINALS, PORTS AND OTHER OPTIONS

*namespace* offers everything. The others refuse these:

*landlock*
	*-w*, *--root*, *session.parallel*, *log.paths* and *limits.enforce = kernel*.

*gvisor*
	The same but for *--root*, and *-T* and *--publish*. With *--root*, runsc must be statically linked.

*microvm*
	*-w*, *--root*, *-T*, *--publish*, *--diff* and *--apply*.

In all three, plain TCP reaches only exact names and the loopback. A live session refuses *-T*. With *--publish*, standby and warm jobs start cold.
With *--root*, warm jobs start cold unless the image has a glibc as recent as the one that sbxrun was built with.

# THE SAME STATUS EVERYWHERE

Wherever a job runs, it gets the same *status* and delivers the same files. The tests run one set of jobs through
combinations in which every pair of choices meets. These cases are among them:

- A job that passes a limit and exits at once, with status 0, still gets that limit's status.
- A job that uses exactly *limits.stream*, or exactly *limits.processes*, succeeds. A parallel step takes one more process.
- A deleted file counts towards *limits.disk* while it is open.
- The holes of a sparse file do not count towards *limits.disk*, and a file with two names counts once. In */out*, each
  name counts towards *output.max_size* at its apparent size.
- A file in */out* is delivered even if the job has taken its own permissions away.

Jobs run at different speeds in different isolations, so one that is near *limits.timeout* or *limits.cpu_time* can pass
in one and not in another. Memory is also counted in different ways; see *sbxrun-isolation*(7).

# WHAT IS TESTED

- x86-64. On aarch64, containment and some limits are tested under emulation; Landlock and the microVM are refused there, and gVisor is untested.
- Live sessions, standbys and warm starts with Python 3.8 and 3.15, and Node 18 and 26; *java* with Java 11 and 25.
- Landlock on Linux 6.1 and 6.12 too, under a filter like Docker's. It has not run in Docker itself, Kubernetes, Ubuntu or WSL2. libuv's tests of UDP and IPv6 fail in it.
- Debian 12's runsc (20221219) and QEMU (7.2). Debian 13's have been tried. The microVM has not run on KVM, or under a cgroup on the host.

# SEE ALSO

*sbxrun*(1), *sbxrun-isolation*(7), *sbxrun-agents*(7)
