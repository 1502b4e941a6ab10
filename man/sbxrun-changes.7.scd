sbxrun-changes(7)

# NAME

sbxrun-changes - what to do when you upgrade

# FROM 0.1.0

Profiles, results and audit logs keep their formats. Each entry says what a script may now meet, and what to do about it.

## Secrets

An input folder loses its hidden names, as a work tree does
	Name such a file with an *-i* of its own, or in *mounts.show*.

An untracked file that holds a secret is hidden, whatever its name
	A warning names it. Name it in *mounts.show*, or *git add* it. The same goes for a script on PATH; *--tool* also gives that.

A tracked file with a hidden name comes as git has it staged
	For the version on disk, name it in *mounts.show*.

Hidden names match in any letter case
	Name what you need in *mounts.show*. Write a list such as _\*.{pem,key}_, which hid nothing and is now refused, as repeated keys.

The job's repository has only what its branches, tags and index reach
	Make a branch for any other commit that the job needs. If the repository borrows objects, the job gets one only when
	*mounts.read_only* names the lender. If *mounts.hide* names a tracked file, git cannot read that file in any commit.

Only dependency and build folders are layers
	Any other ignored folder is copied, and counts towards *limits.input*. Leave a large one out with *mounts.hide*, and if the
	job needs it, add *mounts.layer* = _data_ *->* _/job/data_.

A file that never stops changing stops the run
	Stop its writer, or name it in *mounts.hide*.

## Paths

*--staged* gives files as a checkout would
	To check the bytes that will be committed, use *git show :*_path_. Git LFS content counts towards *limits.input*. For a file
	outside a sparse checkout, run *git sparse-checkout add* first. Write *--with ./ignored* for a path of that name.

With a work tree, */job* and _/home/sandbox_ are links
	The job starts at the tree's own path, and *$HOME* is the caller's path. Drop any step that rewrites _/job_ in a report. For
	a tool that does not follow a link that it is given, such as *find* or *cp -r*, write _/job/_ or _._ in place of _/job_.

With *ci*, a subfolder of a repository gets the tracked files above it
	Name in *mounts.hide* any that the job must not read.

The hook *sbxrun* gets the whole work tree
	To give a checker only the changed files, use a local hook whose entry is *sbxrun -p ci --input-args*.

*--root* takes the system from a saved image
	A job that you ran in Docker only to pin its system can now use it. Its result has one more field, *image*.

## Verdicts

A job's background processes
	A run now waits for those that are still working, and is a *timeout* if they never stop. A job that leaves one with a
	delivered or changed file open, such as a server's log in */out*, exits 123. End such processes before the job exits,
	as with *kill $!; wait*.

A compiled program's stack
	It is as large as the memory limit, so endless recursion gets the status *memory*, and Java throws no
	StackOverflowError. To get the crash back, set *limits.stack*, as to 8M, or 1M for Java.

The caller's *ulimit -s*
	It no longer reaches the job. If you raised it for an interpreter, set *limits.stack*. Soft limits on address space, data,
	file size and CPU time do not reach it either; use *limits.memory*, *limits.disk* and *limits.cpu_time*.

sbxrun's messages
	A job that succeeds can now be followed by lines on stderr about what was blocked or killed. *-q* silences them.

A program built with *-fsanitize=address* fails if it leaks
	It also fails where the leak check cannot run: with *landlock* or *gvisor*, and where the host has taken the seccomp
	listener. To do without the check, add *-s env.LSAN_OPTIONS=detect_leaks=0*.

*sched_setaffinity* can fail
	The job's cores need not start at 0, so *taskset -c 0* can get EINVAL. Choose among those that *sched_getaffinity* gives.
	Where the host has taken the seccomp listener it gets EPERM, as does turning off PR_SET_DUMPABLE with *landlock*.

Jobs of *sh* and *ci* can use *ptrace*
	To refuse it, set *run.debug = no*.

A rename into or out of a layer fails with EXDEV
	So does renaming a folder that a layer has from the host. Use *mv* or *shutil.move*, which then copy.

A live Node step waits for the work that it started
	Call *unref()* on a timer of up to 10s that should run in the background, and on a child process that has an *exit* or
	*close* listener. Otherwise a loop of such timers, or a server, holds the step until its timeout.

Java no longer runs the first class that has a *main* method
	If a file has several, make only the one to run public, or name it after the file.

With the package *typescript*, an imported file cannot have *await* at the top level
	Install *tsx* and use the suffix _.mts_, or move the *await* to the job file.

## Changes and output

*--apply* exits 123 if it cannot apply all of a change
	It then applies nothing, where the job added or deleted a file, changed a link, made a file executable, wrote a hidden
	name, or made a commit or a stash. Name the files that may be added and deleted in *workdir.apply*, and have git ignore
	those that you do not want. For links and modes, use *--diff* and *git apply*.

	If a fixer removes the end of a file and exits with an error, that looks like a crash. Make the command exit 0.

*--diff* and *--apply* need a repository that git can read
	If the tree has a _.git_, install git. If the repository has another owner, name it in git's *safe.directory*.

A tool's cache is not in the patch
	To get one, spell its name in *workdir.apply*, as in *-s workdir.apply=.eslintcache*.

*--result* and *--diff* replace only their own kind of file
	Remove or empty any other file first.

A value that looks like an option has to be attached
	Write *--output=-old* in place of *--output -old*.

*--close* with *-o* into the work tree delivers only what the session changed
	It exits 123 if the host's file has changed too. To get every file, name another folder.

*--close* with *-o* waits for a live session's interpreter to exit
	It exits 123 if a process had to be killed with a file open. In a step, write that file again, or touch it to
	take it as it is. A loader of your own should exit at the end of descriptor 3.

Over MCP, *notebook* and *shell* share their files, and *close_session* ends both
	To keep them apart, give each a session from *open_session*.

In a live session, background output comes on stderr, marked *[background]*
	To read it unchanged, send it to a file.

In live bash, *exit* and *set -e* end only the step
	To start afresh, close the session.

A live session's */out* lasts, and an open file waits until it is closed
	Its files count towards *limits.disk*; remove those that you no longer need.

The host's edits to a work tree or an input reach an open session
	To keep them out, give the session a copy, or use *--staged*.

*ci* passes your terminal's type, locale and time zone
	To fix one, set it, as in *-e LANG=C.UTF-8*, or pass none with *-s run.pass_env=*.

A version manager has to be installed, and chooses for itself
	Keep *asdf* on PATH beside its shims. For a *path:* version, put its folder on PATH.

## Network

Clients reach an allowed port of _localhost_ directly, and its other ports are the job's own
	A refusal there is a failed connection, and not a 403. For the old way, add *-e no_proxy= -e NO_PROXY=*. Move a server of
	the job's off an allowed port.

*ci* and *shell* allow more traffic
	For the old limits, set *network.max_bytes = 64M* and *network.max_requests = 100*.

Node and Java are no longer set up for the proxy
	They connect directly, so a host that is not allowed fails to resolve. In an isolation other than *namespace*, allow
	their hosts by exact name.

# SEE ALSO

*sbxrun*(1), *sbxrun-profile*(5)
