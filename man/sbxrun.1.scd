sbxrun(1)

# NAME

sbxrun - run untrusted code in a throwaway sandbox

# SYNOPSIS

*sbxrun* [_OPTIONS_] _FILE_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *-c* _CODE_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *-x* _COMMAND_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *--batch*|*--mcp*|*--open*

# DESCRIPTION

sbxrun builds a sandbox, runs an interpreter on _FILE_ inside it, and then destroys the sandbox. The code that runs
there is the _job_, and the user who starts sbxrun is the _caller_. A _profile_ names the interpreter and sets the
limits. The job gets no network and none of the caller's variables or files, other than the programs that it runs
and what they need. sbxrun enforces the timeout from outside the sandbox.

sbxrun needs Linux 5.14 or later with user namespaces. It needs no root, daemon or setuid bit.

A _FILE_ of *-* is standard input. Options end at the first operand, after *-c* _CODE_, or at *--*, and everything
after that reaches the job untouched. Long options cannot be abbreviated.

# OPTIONS

## What to run

*-c* _CODE_
	Runs _CODE_. Needs *-p*. The code is saved as *main* plus the profile's suffix. If an input has that name, and
	always with *-C*, *--staged* or a session, it is *sbxrun-main* plus the suffix.

*-x*
	Runs the first operand as a command, in place of the interpreter. A bare name is looked up on the caller's
	PATH. A relative path is relative to */job*, so also give that file with *-i*.

*-p, --profile* _NAME_|_PATH_
	The profile; see *sbxrun-profile*(5). The default is the one for _FILE_'s suffix, and *base* for *-x*.

	A _FILE_ with no known suffix goes by its #! line, which may use *env* or *env -S*. For the interpreter of a
	language that has a profile, it gets that profile; a path outside the system's folders then means the program of
	that name on PATH. Any other program must be in the system's folders, such as _/usr_, and gets *base*.

## Settings

*-t, --timeout* _TIME_
	Sets *limits.timeout*.

*-m, --memory* _SIZE_
	Sets *limits.memory*.

*-s, --set* _SECTION_._KEY_=_VALUE_
	Sets any profile key, or adds to one that is a list. Paths are relative to the current folder.

*-e, --env* _NAME_=_VALUE_
	Gives the job one variable, exactly as written.

*--isolation* _NAME_
	Sets *run.isolation*. With *auto*, the job also runs where user namespaces are refused; see *sbxrun-isolation*(7).

*--tool* _NAME_
	Adds to *run.tools*: also brings the program _NAME_ with its installation and its download cache, and puts it on
	the job's PATH. *auto* brings everything on the caller's PATH, in its order, as the profiles *sh* and *ci* do. See
	*TOOLCHAINS* in *sbxrun-profile*(5).

## Files

*-i, --input* _PATH_
	Gives the job a read-only copy of a file or folder, called an _input_. _data/a.csv_ appears as
	_/job/data/a.csv_. A path that is absolute or starts with *..* appears under its last component, as
	_/job/a.csv_. A _FILE_ that lies within an input keeps its place there, so it finds the files beside it.

	An SQLite database comes with its _-wal_ or _-journal_ file. Within a folder, a database in WAL mode gets empty
	_-wal_ and _-shm_ files if it has none, since it could not be opened otherwise. The files are copied one after
	another, so a database that is being written at that moment can be inconsistent.

	Within a folder, symbolic links are copied as links. Sockets, pipes, devices and the audit log are left out.
	With *-i .*, links directly in the current folder are treated as for *-a*. There can be at most 50,000 inputs,
	holding 2,000,000 files, 128 folders deep.

*-a, --input-args*
	Makes an input of every _ARG_ that names a regular file under the current folder, at the same relative path.
	The same goes for a _COMMAND_ such as _./check_. If such an _ARG_ is absolute, the job gets it as a relative
	path. A link is left out if it leads out of the folder, or to a name in *mounts.hide*. With *-C* or *--staged*,
	a file in the work tree is not copied again, and its _ARG_ becomes its path in */job*.

*-C, --workdir* _DIR_
	Starts */job* as a writable copy of _DIR_, called the _work tree_. Only *--apply* changes _DIR_ itself. See
	*WORK TREES*.

	A _FILE_ within _DIR_ runs at its own path in the copy, and is refused if it is a link to a hidden name. A file
	that is deleted from _DIR_ during the copy is skipped.

*--staged*
	Like *-C*, but copies the git index of the current repository, with the repository's top folder at */job*.
	Files are as they will be committed, with no filter applied, so Git LFS files are pointers. A submodule that is
	checked out is there at its staged commit. If _FILE_ is in the index, the staged version runs.

*--with* _PATH_
	With *--staged*, also copies this untracked file or folder of the work tree. It adds to *workdir.with*. _PATH_
	starts at the current folder or, if it is not there, at the top of the repository.

*--diff* _FILE_
	Writes the job's changes to the work tree as a patch for *git apply*. It needs git. See *CHANGES*.

	_FILE_ is emptied before the job starts, and stays empty if nothing changed. With *-*, the patch goes to standard
	output, and the job's stdout goes to stderr. That cannot be combined with *--json*.

*--apply*
	Writes the new content of files that the job changed back to the work tree. See *CHANGES*.

*-o, --output* _DIR_
	Copies the files in */out* to _DIR_, which is created if it is missing. See *OUTPUT*.

*--collect* _GLOB_
	With *-o*, also delivers the files of */job* that match. It adds to *output.collect*. See *OUTPUT*.

*--overwrite*
	Lets the output replace files in _DIR_.

## Reporting

*--json*
	Captures the job's stdout and stderr, and prints only the result, as one line of JSON. See *RESULT*.

*--result* _FILE_
	Relays the job's stdout and stderr as usual, and writes the result to _FILE_. It refuses to overwrite an input,
	a profile, or a file with the suffix of a program.

*--log* _DIR_
	Keeps an audit log in _DIR_. It overrides *SBXRUN_LOG*, which overrides *log.dir*.

*-q, --quiet*
	Silences sbxrun's own messages, except for its own failures and any loss of output that was asked for.

## Other modes

*--batch*
	Runs many requests. See *BATCH*.

*--unordered*
	With *--batch*, writes each result as soon as it is there. A slow request then holds up no other.

*-j, --jobs* _N_
	How many batch requests or MCP calls run at once, up to 1,024. The default is the number of cores. Unless the
	caller is root, it is capped at a sixth of *ulimit -u*.

	If a job cannot start because the host is short of processes, descriptors or namespaces, its request waits for
	a running job to end and is retried. It fails only if it cannot start alone. After such a shortage fewer jobs
	run at once, and the number grows back by one every 10 seconds.

*--mcp*
	Serves the Model Context Protocol on standard input and output. See *sbxrun-agents*(7).

*--warm*
	With *--batch* or *--mcp*, starts Python once, with *run.preload* imported, and forks each job from it into a
	fresh sandbox. It sets *run.warm*. See *WARM STARTS* in *sbxrun-agents*(7).

*--open*
	Opens a session and prints its id. A session keeps its files across several jobs, called steps. See *sbxrun-agents*(7).

*--live*
	With *--open* or *--mcp*, keeps the interpreter and its processes from step to step. It sets *session.live*.

*--session* _ID_
	Runs the job as that session's next step.

*--close* _ID_
	Destroys the session, and stops any step that is running.

	With *-o*, it first waits for earlier steps to end, and delivers the session's */job*, without the inputs, as
	described in *OUTPUT*. *output.require* does not apply, and *-s* can set any *[output]* key. If the delivery
	fails, the session stays open.

*--list-sessions*
	Lists the caller's sessions; with *--json*, one object a line. A session that does not answer is named on stderr.

*--explain*
	Prints every effective setting, mount and variable, and where each came from. It runs nothing, and prints text
	even with *--json*.

*--list-profiles*
	Lists the profiles that *-p* can select by name.

*--doctor*
	Builds a sandbox with the profile's *run.isolation*, and reports what this host supports. If it cannot build
	one, it says why and how to fix that, and exits 125. For the other isolations it only looks for runsc and QEMU,
	and does not start them.

*--selftest*
	Tests each limit and protection of the profile with probes that are built into the binary, and exits 1 if any
	does not hold. With *--json* it prints *held* and a list of *checks*. To stay quick, it lowers the limits that
	it tests to at most 1s, 256M of memory, 128 processes, 512M of disk and 64M of output. The file that a probe
	tries to read is created in *TMPDIR*.

*-h, --help*
	Prints a summary.

*-V, --version*
	Prints the version.

# WHAT THE JOB SEES

*/job*
	The working folder. It is writable, but the job file and the inputs in it are read-only.

*/out*
	The only folder whose files leave the sandbox, unless *--collect*, *--diff* or *--apply* asks for more.
	*$SBXRUN_OUT* names it. It is also reachable as _/job/out_,
	unless that name is taken or */job* is a work tree.

*/tmp*, */dev/shm*, *$HOME*
	Writable, private and empty at the start. They share *limits.disk* with */job* and */out*.

*/usr*, the interpreter, a small */etc*
	Read-only. *passwd*, *group* and *hosts* are generated, and the time zone is UTC.

*/proc*, a minimal */dev*
	The sandbox's own, not the host's. */proc* is read-only.

The job runs as uid 1000, with a UTF-8 locale and its own loopback interface. The run ends when the job's main process
does. Any other processes then get 100 ms to finish.

# STREAMS

The job's stdout and stderr are relayed byte for byte, through pipes. When sbxrun's own output is a terminal, colour,
newline, tab and carriage return pass as they are. Any other control character, or change of writing direction, is
shown as *\\x*_NN_. With *2>&1* the two streams keep their order, unless a result or a log needs them counted
separately.

Standard input keeps its kind: _/dev/null_ is _/dev/null_, and a regular file is a read-only copy that the job can seek
in and map. Anything else is a pipe. So is a file that the caller has begun to read, one larger than *limits.input*, and
any file under gVisor or the microVM. A request with no input gets _/dev/null_, unless its profile has *run.preload*
or *run.warm*.

If standard input is a file, pipe or socket, what the job does not read is left for the caller. From a terminal,
sbxrun may consume one line that the job never reads. After the first MiB, sbxrun enlarges the caller's pipe, for
speed.

If the result or the output cannot be written, as when the stream is closed, sbxrun exits 125. A closed standard input
reads as empty.

At the timeout, or when sbxrun gets SIGINT, SIGTERM, SIGHUP or SIGQUIT, the job gets SIGINT, and SIGKILL 100 ms later.
sbxrun then dies of the signal that it got, if any, so that a shell loop stops. Ctrl-Z suspends the job, but the
timeout keeps running.

sbxrun normally waits until all output has been read. If it had to stop the job, and the reader takes nothing for a
second, it drops the rest.

## Colour

With *run.colour = auto*, as in *ci*, a stream that sbxrun relays to a terminal comes from a pseudo-terminal of the
sandbox's own, in place of a pipe. Tools then use colour as they do outside, and a program whose output a test captures
does not. The job can only write to that terminal, and gets *TERM=xterm-256color* and *PAGER=cat*. Its output is
filtered as above, except that sequences which erase, move the cursor or mark a link are dropped, and not shown.

There is no such terminal with *--json*, or if the caller has *NO_COLOR* or *TERM=dumb*. Many Node tools turn colour off
because *ci* sets *CI*. For those, add *-e FORCE_COLOR=1*, which also reaches what a test captures.

# WORK TREES

With *-C* or *--staged*, the job's current folder, */job*, is a copy of the work tree that it can change at will. The
tree's own path on the host leads to the same copy, so a venv, an editable install and a configured CMake folder work,
and use the copy. The copy counts towards *limits.input*. Only what the job adds counts towards *limits.disk*.

The profile *ci* is made for a project's tests. Its keys, in *sbxrun-profile*(5), give the job the caller's toolchains
(*run.tools*), a git repository (*workdir.git*), every tracked file (*workdir.tracked*) and, with *--staged*, the usual
dependency folders (*workdir.with*).

A warning names what is not the same as outside, even if the job succeeds: each name that *mounts.hide* left out (but
for _.git_), a link that leads out of the tree, a Git LFS pointer, and a repository that could not be brought.

## Layers

A large folder that git ignores, such as _node\_modules_, is not copied. It is a _layer_: the job reads the host's folder
through an overlay, and its writes go to memory and are thrown away. Large means 256 entries or 16M. In a tree that is
no repository, any large folder at its top is a layer. The job can write, rename and delete in a layer as anywhere else,
and hidden names are left out at any depth. A layer differs from a copy in these ways:

- It does not count towards *limits.input*. A file that the job changes or moves counts towards *limits.disk*.
- What changes in the host's folder while the job runs can show in the layer, a new file with a hidden name included.
- A hard link between a layer and another folder fails with EXDEV, and so does exchanging two of its folders.

The folder is copied instead on Linux before 6.6, wherever else an overlay cannot be mounted, in a session, with gVisor
or the microVM, and if it holds a mount or a folder of another owner.

# CHANGES

*--diff* and *--apply* bring back what the job changed in the work tree. They can be used together. They are for one
run with *-C* or *--staged*, and are refused in a session, with *--batch* and *--mcp*, and in the microVM.

A change is a difference from what */job* started with, which with *--staged* is the index. To compare, sbxrun keeps a
second copy in memory of the files that git does not ignore. As for git, a mode is only whether the owner can run the
file, and an empty folder is no change. The changed files must fit *output.max_files* and *output.max_size*, or none
comes back.

These changes never come back. A warning counts each kind, and names the first three:

- anything in _.git_, in any spelling of that name;
- names that are hidden from the job, and the audit log;
- sockets, FIFOs and devices, and paths of more than 2,048 bytes or 128 levels;
- files that git ignores, unless *workdir.apply* names them. The host's rules decide, not a _.gitignore_ of the job's.

If the job reached a limit or died of a signal, a file may be half written. The patch is then written with a warning,
and nothing is applied. A cancelled run brings nothing back.

What comes back is the job's work, and may be hostile: a changed _Makefile_ is code that you will run later. If you do
not trust the job, use *--diff* and read the patch.

## The patch

It has text and binary files, modes, links, additions and deletions, and also works in a tree that is no repository. If
*-C* names a subfolder of a repository, paths start at the repository's top, as those of *git diff* do. On a terminal
the patch is filtered as the job's output is. git makes it in a folder in *TMPDIR*, with none of the caller's or the
repository's settings.

```
sbxrun -p ci -C . --diff - -x make format | git apply
```

## Applying

*--apply* writes the content of regular files that were there, also if the job exits with an error, as formatters do.
It adds or deletes only files that *workdir.apply* names. It never changes a mode, makes or changes a link, or writes
through one. A warning names what it leaves.

Each file is replaced by a new one with the same mode, access list and *user* attributes, so another hard link keeps
the old content. Root also keeps the owner and group; anyone else becomes the owner. An added file is never executable.

It is all or nothing, by the same means as a delivery (see *OUTPUT*). Nothing is applied if a file:

- has changed on the host since the job got its copy, or with *--staged* differs from the index;
- is to be added, but is there already;
- lies beyond a link, or is to take the place of a folder, or the reverse;
- is set-user-ID or set-group-ID, or is the patch, the result, or sbxrun's stdout or stderr.

sbxrun then exits 123, or 125 if the disk is full. A job that failed keeps its own status. A file that already has the
new content is no obstacle, and counts as applied.

# OUTPUT

Once every process of the job is dead, sbxrun checks the files in */out* against the rules in the profile's *[output]*
section, and _delivers_ them to the _DIR_ of *-o*. Links, devices, FIFOs, sockets, dotfiles, and names that are not
plain UTF-8 are left behind and listed in *blocked*. Empty folders are not delivered. Delivered files belong to the
caller, and are never executable.

Delivery is all or nothing. sbxrun delivers no file, and exits 123, if:

- the files break a rule in *[output]*;
- a file already exists in _DIR_, and *--overwrite* was not given;
- the path to a file within _DIR_ goes through a symbolic link;
- a file would replace the audit log, the result, or sbxrun's own stdout or stderr.

If the disk is full, it delivers no file and exits 125.

A job that failed or was stopped at a limit keeps its own status. It delivers the files that pass the rules, up to the
limits on their number and size, and *require* does not apply. A run that is cancelled delivers nothing, even if the
delivery has begun.

sbxrun warns of old files in _DIR_, so that they are not mistaken for new ones. Without *--overwrite*, it says before
the job starts that _DIR_ is not empty. If the run fails, loses a file or delivers nothing, a warning says that files
in _DIR_ are from an earlier run. Dotfiles and sbxrun's own files do not count. If _DIR_ is or contains the current
folder, sbxrun warns only after a failed delivery.

A separate process copies the files to a hidden folder in _DIR_, _.sbxrun-ID_, and then moves them into place. If
sbxrun is killed, that process removes the hidden folder or finishes the moves. If that process is killed, sbxrun
undoes the moves, and lists in *files* any that it cannot undo. Only if both are killed can a partial delivery and the
hidden folder remain.

## Files of /job

*--collect* adds files of */job* to the same delivery, under the same rules, each at its path within */job*:

```
sbxrun -p ci -C . -o results --collect reports/junit.xml --collect htmlcov -x make test
```

A glob starts at the top of */job*, even if it has no slash. *\*\** stands for any number of folders, and a folder that
matches brings its content. A dotfile is delivered only if the glob spells its dot, as _.coverage_ does. Inputs and
_.git_ never are. A path that is in both */out* and */job* breaks the rules.

A warning names each glob that matches no file. Another says if a delivered file is one that the job started with and
did not write, such as an old report. A large ignored folder in which a glob could match is copied, and is no layer.

# EXIT STATUS

[[ the job's own, or 128+N
:[ it exited, or died of signal N
|  123
:  the job succeeded, and its output or its changes were rejected
|  124
:  wall-clock timeout
|  125
:  sbxrun could not do its part: usage, profile, host
|  126, 127
:  the interpreter or command cannot be run, or was not found
|  137
:  stopped at a limit other than the timeout

A job can also exit with any of these numbers itself. To tell the cases apart, read *status* in the result.

# RESULT

The result is one JSON object in valid UTF-8. It is written however the run ends, unless a signal arrives while sbxrun
is still reading the code. Later versions may add fields.

*version*, *id*
	The format's version, 1, and the run's id, 32 random hex digits.

*status*, *message*
	The status is *ok*, *failed* (non-zero exit), *signaled*, *output_rejected*, *cancelled*, *error* (sbxrun's own
	failure, or the job could not be started), or the limit that stopped the job: *timeout*, *cpu_time*, *memory*,
	*processes*, *cpus*, *disk* or *stream*. The message says the same in words.

*stage*
	*build* if the run ended while its job was being compiled, and otherwise *run*. See *BUILDS* in *sbxrun-profile*(5).

*exit_code*, *signal*, *timed_out*
	The code is null unless the job exited by itself. The signal is the one that ended it, or null.

*stdout*, *stdout_bytes*, *stdout_clipped*, *stderr*, *stderr_bytes*, *stderr_clipped*
	The text, its exact length in bytes, and whether it was clipped. A clipped stream keeps its head and tail, with a
	line between them that says how many bytes are omitted. U+FFFD stands for a byte that is not UTF-8.

*usage*
	*wall_ms*, *cpu_ms* and *peak_memory_bytes*. The CPU time is that of all the job's processes. The peak
	covers only the job. It is the larger of sbxrun's samples and the kernel's high-water mark, which can include a
	mapped file. It is 0 for a tiny job that ends before the first sample. If it is above the limit, *warnings*
	says so.

*files*
	Each delivered file's *path*, *size*, *sha256* and detected *type*: png, jpeg, gif, pdf, zip, xlsx, json, csv,
	text or binary.

*changes*
	Only with *--diff* or *--apply*: each changed file's *path*, its *change* (added, modified or deleted), and whether
	it was *applied* to the work tree. What never comes back is only in *warnings*.

*blocked*
	What the job tried and was denied, as *kind* (network, syscall, path or output), *detail* and *count*. It holds
	only the denials that sbxrun observed: at most 32 entries of each kind, plus one that counts the rest. A
	connection to the loopback is listed if nothing in the sandbox listened there.

*network*
	For each allowed *host* that the job asked the proxy for, its *requests*, *bytes_sent* and *bytes_received*.

*warnings*
	sbxrun's other messages about the run.

*value*
	With *run.display*, the last expression as text, cut as *stdout* is; else null. Without *--json*, it is printed on
	stdout after the job's own output.

*state_lost*
	True if a live session's interpreter has ended, during this step or since the last. See *sbxrun-agents*(7).

*cases*
	Only for a batch request with *cases*: a result for each, in order. See *BATCH*.

*hints*
	Sentences that say what to change so that the job works. See *HINTS*.

*limits*
	The limits in force. They never exceed the caller's own *ulimit -n*, *ulimit -u* and cores. *cpu_time_ms* is
	null if that limit is off.

*isolation*, *enforced_by*
	The isolation that ran, never *auto*, and what enforced each limit: *memory* (cgroup or watchdog), *processes* (cgroup,
	rlimit or tracer), *cpus* (cgroup, affinity or watchdog) and *disk* (tmpfs or tracer). The watchdog is sbxrun's own sampling;
	see *sbxrun-security*(7). A name that starts with *guest-* means the kernel of gVisor or the microVM. Both
	fields are null if the job never started.

*accelerator*
	For a microVM, *kvm* or *emulation*; else null.

# HINTS

When a job fails because of the sandbox, sbxrun says what to change, in *hints* and on stderr:

```
$ sbxrun job.py
ModuleNotFoundError: No module named 'util'
sbxrun: hint: the job has only the files that it is given; add -i util.py, or give it a whole folder with -C
```

There are hints for a missing file, module or command, a hidden name, a blocked host, a write to a read-only place, a
limit that was reached, a command without *-x*, a tool that wants its project, and a browser's own sandbox or a debugger,
which are refused. A command that fails, or prints an error, also gets one if an argument names a file that it was not
given. A job that succeeds gets one if it saved a picture, a document or a file that its command names in its working
folder, which is thrown away. *-q* leaves them off stderr.

Hints are found in what the job printed, so a hostile job can steer them: read one before you follow it. A hint never
offers a hidden name, a dotfile, a home folder or an address that is not public as an option to add. An MCP client is
never told which files or programs the host has. A limit's new value is a guess, several times the old one.

# BATCH

Each line of standard input is a request: a JSON object of at most 16 MiB, which runs in a fresh sandbox. The command
line's profile, inputs and work tree apply to every request. Blank lines are skipped. A request's fields are:

[[ *id*
:[ any JSON value, with integers of up to 63 bits
|  *code* or *file*
:  the job's code, or the path of a file on the host
|  *args*
:  a list of strings
|  *stdin*
:  a string
|  *inputs*
:  a list of host paths, as for *-i*
|  *files*
:  an object of relative names and their content in base64
|  *timeout*
:  seconds, or a time like "500ms"; it is capped at the profile's timeout
|  *cpu_time*
:  the same for *limits.cpu_time*
|  *memory*
:  a size like "64M", or bytes; it is capped at the profile's memory
|  *env*
:  an object of names and strings, as for *-e*
|  *profile*
:  one that a *-p* gave; by default the last
|  *cases*
:  a list of objects, each with *stdin* and *args*; see *Cases*

Give *-p* once for each profile that requests may choose. A request names one as *-p* did, or by its file's name without
_.ini_. The other options apply to all of them. Only a fault in the last profile stops the batch; a fault in another is
the *error* of each request that names it. The output folder is the last profile's, or that of *-o*.

Requests can name any file that the caller can read, so they must come from a trusted writer.

Results are written in request order, each as soon as possible, with *request_id* and *line* added. They can pile up
behind a slow request. Once 64 times *-j* results, or 32 MiB of them, are waiting, no new request starts.
With *--unordered* no result waits for another; match them by *request_id* or *line*.

A bad line gets an *error* result, with its *request_id* if that can be read, and the batch goes on. Half of a
surrogate pair, as in "\\ud83d", is an error. The input must be UTF-8. For UTF-16, sbxrun prints one message on stderr
and exits 125.

With *-o*, each request gets a subfolder, which the result gives in *output_dir*. Its name is the id, with unusual
characters percent-encoded, and with *@*_LINE_ added if the id is missing or repeated.

So that no job sees another's data, every work tree and input folder is copied without the output folder, and without
the files that sbxrun's standard streams are redirected to. sbxrun cannot detect a file at the other end of a pipe, as
with *cat* or *tee*.

Progress goes to stderr if that is a terminal. The exit status is 0 if every request's job started, however it then
ended, and otherwise 125.

## Cases

A request with *cases* runs one job many times, as a grader does. If the profile has *run.build*, the job is built once.

```
{"id": 1, "profile": "cpp", "code": "...", "cpu_time": 1,
 "cases": [{"stdin": "1 2\\n"}, {"stdin": "3 4\\n", "args": ["-v"]}]}
```

The cases run one after another, in one slot of *-j*. Each has a fresh sandbox, a fresh copy of the program, and all of
each limit. A case that fails does not stop the others. A case's *args* follow the request's, and its *stdin* replaces
the request's. With *-a*, a case cannot have *args*. sbxrun does not compare answers.

The result's *cases* has a whole result for each case, in order. With *-o*, each case has a subfolder of the request's,
named by its index from 0, which its own *output_dir* gives. The request's own fields sum up:

*status*
	*ok* if every case is. Otherwise *cancelled* if any case is, else *error* if any is, else the status of the first
	case that is not *ok*. *message* names that case, as in "cases[2]: ...", and *exit_code* and *signal* are its.

*usage*
	The cases' times added up, and the highest of their peaks.

*stdout*, *stderr*
	What the build printed.

If the build fails, the result is the build's, with *stage* = *build* and no *cases*.

A request can have 1 to 1,000 cases. Once their results are over 64 MiB, the rest are not run, and have the status
*error*. Host files that an interpreted job names, and any work tree, are read again for each case.

# AUDIT LOG

The log is JSON Lines, in one file for each UTC day, _sbxrun-YYYY-MM-DD.jsonl_, with mode 0600. Each user needs a
folder of their own. Every record has *version* (1), *event*, *time* and the run's *id*.

A *start* record is written before the job runs. If the write fails, the job does not run. The record has:

- *caller* (*uid*, *gid*, *pid*, *ppid*, *cwd*), *profile* (*name*, *source*) and *limits*
- *session* (*id*, *step*), for a step
- *workdir* and *staged*; the files of a work tree are not listed
- *program*, *args*, and *args_sha256*, the hash of the arguments with a NUL after each
- *variables*: their names, never their values
- *job*: *name*, *size*, *sha256*, and the first 1 MiB as *code*, with *code_clipped*. Code that is not UTF-8 is also
  in *code_base64*. It is null for *-x*.
- *inputs*: each file's *name*, *size* and *sha256*. The hashes are of the sandbox's own copies.

A compiled job has one start record, written before its build. Its *program* is the compiler.

An *end* record has the whole *result*. If it cannot be written, sbxrun says so on stderr, even with *-q*, and in
*warnings*. The exit status does not change.

Each case of a request is a run, with its own id and records. They also have *case*: *of* is the id in the request's
result, and *index* counts from 0. The request's build, if it has one, is a run with that id, and *stage* = *build*.

*--open* writes an *open* record, which is like a start record, has the session's id as its *id*, and is followed by
no end record. *--close* with *-o* writes a *close* record, with the *session* and the *result*.

A start with no end means that sbxrun was killed. An end with no start means that the run failed during set-up. A
mistake in the command line or the profile leaves no record. Nor does a try that is repeated after a shortage (see
*-j*), unless its start was already written; the next try has a new id. Records are not synced to disk.

With *log.content = hashes* the code, the arguments, both streams, the value, the warnings and the hints are left out, and names that the
job chose (output files, changes and blocked paths) are given only as *path_sha256* and *detail_sha256*. Blocked hosts and
the names of inputs are kept.

A writer that was killed can leave half a line, which *fromjson?* skips. The last five failures:

```
cat log/*.jsonl | jq -Rc 'fromjson? | select(.result.status // "ok" | . != "ok")
    | [.time, .id, .result.status, .result.message]' | tail -n 5
```

All blocked attempts:

```
cat log/*.jsonl | jq -Rc 'fromjson? | {id} + .result.blocked[]?'
```

The code of one run:

```
cat log/*.jsonl | jq -Rj --arg id "$id" 'fromjson? | select(.id == $id) | .job.code // empty'
```

# ENVIRONMENT

*SBXRUN_ISOLATION*
	Replaces the built-in default of *run.isolation*, but not a profile's or an option's choice.

*SBXRUN_LOG*
	The audit log's folder.

*SBXRUN_HOOK*
	Set by sbxrun's pre-commit hooks. sbxrun then refuses a hook whose *args* name nothing to run.

*XDG_CONFIG_HOME*, *HOME*
	Where the user's profiles are.

*XDG_CACHE_HOME*
	Where a microVM's snapshots are; by default _~/.cache_.

*PATH*, and version managers' variables such as *PYENV_VERSION*
	They decide which interpreter runs. With *run.tools* they also decide which toolchains the job gets, and a few
	variables such as *JAVA_HOME* are passed on; see *TOOLCHAINS* in *sbxrun-profile*(5).

# SEE ALSO

*sbxrun-tutorial*(7), *sbxrun-profile*(5), *sbxrun-security*(7), *sbxrun-isolation*(7), *sbxrun-agents*(7), *sbxrun-recipes*(7)
