sbxrun(1)

# NAME

sbxrun - run untrusted code in a throwaway sandbox

# SYNOPSIS

*sbxrun* [_OPTIONS_] _FILE_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *-c* _CODE_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *-x* _COMMAND_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *--batch*|*--mcp*|*--open*

# DESCRIPTION

sbxrun builds a sandbox, runs _FILE_, _CODE_ or _COMMAND_ in it, and then destroys it. The code gets no network, and
none of your variables or files, other than the programs that it runs and what they need. It is stopped if it exceeds a
limit on time, memory, processes, CPU or disk. sbxrun needs Linux 5.14 or later, and no root, daemon or setuid bit.

This page is the reference. To learn by example, start with *sbxrun-tutorial*(7). The manual uses these words:

job
	The code that runs in the sandbox, with all the processes that it starts. The _job file_ is _FILE_, or the file in
	which sbxrun saves _CODE_.

caller, host
	The user who starts sbxrun, and the machine outside the sandbox.

profile, key
	A profile is a file of settings, such as the interpreter and the limits. Each setting is a key, written with its
	section, as in *limits.timeout*. See *sbxrun-profile*(5).

input
	A file or folder of which the job gets a read-only copy (*-i*).

work tree
	A project's folder of which the job gets a writable copy (*-C* or *--staged*), or in which it works (*-w*).

hidden name
	A file name that usually holds a secret, such as _.env_ or _\*.pem_. Such files are left out of every folder that the job
	gets, and so are untracked files with a secret in them. See *SECRETS* in *sbxrun-profile*(5).

deliver
	To copy the job's output files from the sandbox to the host (*-o*).

result
	The JSON object that says how a run ended (*--json*).

# OPTIONS

Options come first. They end at _FILE_ or _COMMAND_, after *-c* _CODE_, or at *--*, and the rest is passed to the job
unchanged. Long options cannot be abbreviated. A value that looks like an option is refused, unless it is attached, as in
*--diff=--odd*. A _FILE_ of *-* is standard input, and needs *-p*.

## What to run

*-p, --profile* _NAME_|_PATH_
	Selects the profile. The default is the one for _FILE_'s suffix, or *base* with *-x*.

	If the suffix is unknown, the file's #! line decides; it may use *env* or *env -S*. If it names the interpreter of
	a language that has a profile, that profile is used. Where the interpreter's path is outside the system's folders,
	such as _/usr_, the program of the same name on PATH runs instead. Any other interpreter must be in the system's
	folders, and runs with *base*.

*-c* _CODE_
	Runs _CODE_, in the language that *-p* selects. The job file is named *main* plus the profile's suffix. To avoid a
	clash, it is *sbxrun-main* plus the suffix if an input has that name, in a work tree, and in a session.
	The repository of *workdir.git* ignores it.

*-x*
	Runs _COMMAND_ in place of an interpreter. A bare name is looked up on the caller's PATH. A relative path, such as
	_./check_, is looked up in the sandbox, so also give the job that file, with *-i* or *-C*.

## Settings

*-T, --terminal*
	Gives the job an interactive terminal (*run.terminal*): see *STREAMS*. To end it, press Ctrl-] three times in a second.

*-t, --timeout* _TIME_
	Stops the job after _TIME_, such as *30s* or *5m* (*limits.timeout*).

*-m, --memory* _SIZE_
	Limits the job's memory to _SIZE_, such as *512M* or *2G* (*limits.memory*).

*-e, --env* _NAME_[=_VALUE_]
	Gives the job one variable, exactly as written. With no value, it passes yours, if you have one (*run.pass_env*).

*-s, --set* _SECTION_._KEY_=_VALUE_
	Sets any key of the profile. If the key is a list, this adds to it. Paths are relative to the current folder.

*--isolation* _NAME_
	Selects what the sandbox is built from (*run.isolation*). The default, *namespace*, needs user namespaces. *auto*
	uses the weaker *landlock* on a host that refuses them. *gvisor* and *microvm* give the job a kernel of its own.
	See *sbxrun-isolation*(7).

*--allow* _HOST_:_PORT_
	Let the job reach that host, with any TCP client. It adds to *network.allow*. With '\*:443', any public host is allowed,
	and *network* in the result lists those that were used.

*--publish* _PORT_|_HOSTPORT_:_PORT_|*auto*
	Lets the host reach the job's _PORT_, at _localhost_ only (*network.publish*). *auto* is each port that it listens on.

*--tool* _NAME_
	Puts the caller's program _NAME_ on the job's PATH, with its installation and its download cache (*run.tools*).
	This is for programs outside _/usr_. *auto* does so for everything on the caller's PATH, as the profiles *sh* and
	*ci* do. See *TOOLCHAINS* in *sbxrun-profile*(5).

## Files in

*-i, --input* _PATH_
	Gives the job a read-only copy of a file or folder. _data/a.csv_ appears as _/job/data/a.csv_. See *INPUTS*.

*-a, --input-args*
	Makes an input of each _ARG_ that names a regular file under the current folder, as in *sbxrun -a -x wc \*.txt*.
	See *INPUTS*.

*-C, --workdir* _DIR_
	Runs the job in a writable copy of _DIR_. _DIR_ itself does not change, unless you add *--apply*. See *WORK TREES*.

*-w, --in-place* _DIR_
	Runs the job on _DIR_ itself. See *sbxrun-in-place*(7).

*--undo*
	Takes back the last run in place or *--apply* that changed this project, and with *--undo*=_ID_ that run.
	Repeated, it goes further back.

*--history*
	Lists those runs, the newest first. With *--json*, each is a line with *id*, *time*, *kind* (run, killed, apply, between or
	undo), *command*, *undone*, *undoes*, *changes*, and *git* if git's own files changed.

*--forget*
	Ends the project's *sbxrun-sh* sessions, and deletes its history and home folder. For these three options the project is
	*-w* _DIR_, or *SBXRUN_PROJECT*, or the nearest folder upwards that has a history.

*--staged*
	Like *-C*, but copies what git would commit: the index of the current repository. See *WORK TREES*.

*--with* _PATH_
	With *--staged*, also copies this untracked file or folder (*workdir.with*). _PATH_ is relative to the current
	folder or, if it is not found there, to the top of the repository. *--with ignored* copies all that git ignores.

## Files out

*-o, --output* _DIR_
	Delivers the files that the job wrote in */out* to _DIR_, which is created if it is missing. See *OUTPUT*.

*--overwrite*
	Lets those files replace files that are already in _DIR_.

*--collect* _GLOB_
	With *-o*, also delivers the files in the job's working folder that match (*output.collect*). See *OUTPUT*.

*--diff* _FILE_
	Writes the job's changes to the work tree's copy to _FILE_, as a patch for *git apply*. See *CHANGES*.

*--apply*
	Writes the files that the job modified back to the work tree; *--undo* reverses that. See *CHANGES*.

## Reporting

*--json*
	Prints only the result, as one line of JSON, which includes the job's stdout and stderr. See *RESULT*.

*--result* _FILE_
	Writes the result to _FILE_, and passes on the job's stdout and stderr as usual. If _FILE_ is a regular file
	already, it must be empty or hold an earlier result.

*--log* _DIR_
	Records each run in _DIR_. It overrides *SBXRUN_LOG*, which overrides *log.dir*. See *AUDIT LOG*.

*-q, --quiet*
	Silences sbxrun's own messages, except those that report its own failure, or output that was lost or cut short.

## Many jobs

*--batch*
	Runs a job for each line of JSON on standard input. See *BATCH*.

*--unordered*
	With *--batch*, prints each result as soon as its job ends, and not in the order of the requests.

*--mcp*
	Offers the sandbox as a tool to an agent, by serving the Model Context Protocol on standard input and output. See
	*sbxrun-agents*(7).

*-j, --jobs* _N_
	With *--batch* or *--mcp*, runs _N_ jobs at once. The default is the number of cores, and the most is 1,024. Unless
	the caller is root, _N_ is lowered to at most a sixth of *ulimit -u*.

	If the host runs short of processes, descriptors or namespaces, a job that cannot start waits for another to end,
	and is tried again. It fails only if it cannot start when it is alone. sbxrun then runs fewer jobs at once, and
	adds one back every 10 seconds.

*--warm*
	With *--batch* or *--mcp*, starts Python only once, and forks each job from it into a new sandbox (*run.warm*).
	See *WARM STARTS* in *sbxrun-agents*(7).

## Sessions

A _session_ is a sandbox whose files last across several jobs, called _steps_. See *sbxrun-agents*(7).

*--open*
	Opens a session, and prints its id.

*--live*
	With *--open* or *--mcp*, also keeps the interpreter, its variables and its processes from step to step
	(*session.live*).

*--session* _ID_
	Runs the job as that session's next step. With *--diff* or *--apply*, and no job, brings back its changes.

*--close* _ID_
	Destroys the session, and stops any step that is running. With *--diff* or *--apply*, it first brings back the
	changes, and the session stays open if that fails.

	With *-o*, it first waits for earlier steps to end, and delivers the files in the session's */job*, except the
	inputs. *-s* can set any key of *[output]* for this, and *output.require* does not apply. If the delivery fails, the
	session stays open.

	If _DIR_ is the session's work tree, only the files that the session added or changed are delivered, and each keeps
	the mode of the one that it replaces. None is, if one of them is not on the host as the session got it.

*--list-sessions*
	Lists the caller's sessions; with *--json*, as one object on each line. A session that does not answer is named on
	stderr.

## Finding out

*--explain*
	Runs nothing, and prints each setting, mount and variable that the job would get, and where it came from. It prints
	text even with *--json*.

*--list-profiles*
	Lists the profiles that *-p* can select by name, each with the suffixes that select it without *-p*.

*--doctor*
	Builds a sandbox, and reports what this host supports. If it cannot build one, it says why and how to fix that, and
	exits 125. It tries only the profile's *run.isolation*. For the others it looks for runsc and QEMU, and does not
	start them.

*--selftest*
	Tests the profile's limits and protections, with small jobs that try to break them, and exits 1 if any does not
	hold. With *--json* it prints *held* and a list of *checks*.

	To be quick, it lowers the limits that it tests to at most 1s, 256M of memory, 128 processes, 512M of disk and 64M
	of output. It creates a file in *TMPDIR*, for one of the jobs to try to read.

*-h, --help*
	Prints a summary.

*-V, --version*
	Prints the version.

# EXIT STATUS

sbxrun exits with the job's own status, or with 128 plus the signal's number if the job died of a signal. The exceptions are:

[[ 123
:[ the job succeeded, but its output files or its changes were rejected; or *--apply* found a half-written file
|  124
:  the job was stopped at the timeout
|  125
:  sbxrun could not do its part: a mistake in the options or the profile, or a problem with the host
|  126
:  the interpreter or command cannot be run
|  127
:  the interpreter or command was not found
|  137
:  the job was stopped at another limit

A job can also exit with any of these numbers itself. To tell the cases apart, read *status* in the result.

# WHAT THE JOB SEES

*/job*
	Its working folder, with the job file and the inputs. Those are read-only, but the job can add files.

*/out*
	The folder for files that are to be delivered. *$SBXRUN_OUT* names it. _/job/out_ leads to it too, unless that
	name is taken or there is a work tree.

*/tmp*, */dev/shm*, *$HOME*
	Writable, private, and empty at the start. *limits.disk* covers these, */job* and */out* together.

*/usr*, the interpreter, a small */etc*
	The host's, read-only. _passwd_, _group_ and _hosts_ are made up for the job, and the time zone is UTC.

*/proc*, a minimal */dev*
	The sandbox's own. */proc* is read-only.

The job runs as uid 1000, with a UTF-8 locale and its own loopback interface.

# HOW A JOB ENDS

When the main process ends, the others may go on up to the timeout, as long as they compute or write files that you asked
for. They are killed after 100 ms of doing neither, or after 2.5s if one is in a shorter sleep or has such a file open. If
such a file was open, sbxrun brings back no change or, if the job succeeded, no output, and exits 123. A job that failed
keeps its status. For a file that a session keeps, there is a warning.

At the timeout, the job gets SIGINT, and SIGKILL after *limits.grace*. The same happens if sbxrun gets SIGINT, SIGTERM,
SIGHUP or SIGQUIT; a second one cuts the grace short. The run is then _cancelled_, and sbxrun dies of that signal, so that
a shell loop around it stops. Ctrl-Z suspends the job, but not the timeout. If the proxy dies, the run ends as an *error*.

# HINTS

When a job fails because of the sandbox, sbxrun says what to change. The hint is on stderr, unless you give *-q*, and in
the result.

```
$ sbxrun job.py
ModuleNotFoundError: No module named 'util'
sbxrun: hint: the job has only the files that it is given; add -i util.py, ...
```

There are hints for:

- a missing file, module or command, a hidden name, and a tool that needs its project's folder;
- a blocked host, a write to a read-only place, and a debugger, a leak check or a browser's own sandbox that was refused;
- a limit that was reached. The suggested value is a guess, several times the old one;
- a command given without *-x*, and an option that was needed but came after _FILE_;
- an input, or the folder of *-o*, that the job looks for at its path on the host;
- a command that fails or prints an error, if an argument names a file that the job was not given;
- a job that succeeds but leaves its work in */job*, where it is thrown away: a picture, a document, or a file that the
  command line names.

sbxrun derives hints from what the job printed, so a hostile job can steer them. Read a hint before you follow it. A
hint never suggests giving the job a hidden name, a dotfile, a home folder or an address that is not public. A hint to
an MCP client never says which files or programs the host has.

# STREAMS

## Output

sbxrun passes on the job's stdout and stderr byte for byte, through pipes. With *2>&1* the two keep their order, unless
a result or a log needs them counted separately.

A terminal is protected from the job. Colours, newlines, tabs and carriage returns pass, and any other control
character, or change of writing direction, is shown as *\\x*_NN_.

sbxrun waits until its reader has taken all the output. But if it had to stop the job, and the reader takes nothing for
a second, it drops the rest. If it cannot write the output or the result, as when the stream is closed, it exits 125.

## Input

The job reads sbxrun's standard input. What it does not read is left for the next reader, if the input is a file, pipe
or socket. From a terminal, sbxrun may consume one line that the job never reads. A closed input reads as empty.

A regular file reaches the job as a read-only copy, so the job can seek in it and map it. _/dev/null_ stays _/dev/null_.
Everything else reaches the job through a pipe. So does a file that the caller has begun to read, a file larger than
*limits.input*, and any file under gVisor or the microVM. Once a MiB has come from a pipe of the caller's, sbxrun
enlarges that pipe, for speed.

## An interactive terminal

With *-T*, the job's _/dev/tty_ is a pseudo-terminal of the sandbox's own, and so is each stream that would be your terminal.
Keys, Ctrl-C and resizing reach the job. Ctrl-Z suspends sbxrun too, unless a shell inside takes it. Ctrl-] three times within
a second kills and cancels any job. The built-in profiles' *limits.timeout* and *limits.stream* do not apply; yours do. The job
gets your *TERM*, or *xterm-256color* if the system's terminfo lacks it.

Drawing, web links, mouse and keyboard modes, and questions about the terminal's kind, size, colours and cursor pass. Any other
sequence is dropped, such as those for the clipboard, files, images, the title or the palette. The terminal must use UTF-8.
In the background, only text and colour pass.

However the job ends, the terminal's modes are restored, and what was typed ahead is dropped. So are the terminal's replies,
unless one takes over two seconds, or sbxrun gets SIGKILL.

*-T* is refused with no terminal, with *--json*, in a live session, and under gVisor and the microVM. Parallel steps can open
one another's terminals.

## Colour

Most tools use colour only when they write to a terminal. So with *run.colour = auto*, as in *ci*, if sbxrun's stdout or
stderr is a terminal, the job's is one too: a pseudo-terminal of the sandbox's own, which it can only write to. The job
also gets *TERM=xterm-256color* and *PAGER=cat*. A program whose output a test captures still sees a pipe. The output is
filtered as above, except that sequences which erase, move the cursor or mark a link are dropped silently.

There is no such terminal with *--json*, or if the caller has *NO_COLOR* or *TERM=dumb*. Many Node tools turn colour off because *ci* sets the variable *CI*. *-e FORCE_COLOR=1* turns it on again, but also in
output that a test captures.

# INPUTS

An input keeps its relative path under */job*. If the path is absolute or starts with *..*, only its last part is kept:
_/data/a.csv_ appears as _/job/a.csv_. If the job file lies within an input, it runs from there, so it finds the files
beside it.

Within a folder, symbolic links are copied as links. Secrets, sockets, pipes, devices and the audit log are left out. A file
that you name is always given. There can be
50,000 inputs, which hold at most 2,000,000 files, 128 folders deep, and must fit *limits.input*.

## Arguments as inputs

*-a* takes each _ARG_ that names a regular file under the current folder, and also a _COMMAND_ such as _./check_. An
absolute _ARG_ of that kind is rewritten as a relative one. With a work tree, a file that is in the tree is not copied
again, and its _ARG_ becomes its path in the copy.

*-a* leaves out a link that leads out of the current folder, or to a hidden name. *-i .* does the same for links that
are directly in the current folder.

## Files that are changing

Inputs and work trees are copied as they were at one moment. If a file changes while it is read, sbxrun tries again for 2s
and then exits 125. It does the same if several files keep changing during the copy. A file that only grows, such as a log,
is copied as far as it has got.

An SQLite database is read under SQLite's own locks, as by any reader, and comes with its _-wal_ or _-journal_ file.

# OUTPUT

When all of the job's processes have ended, sbxrun checks the files in */out* against the profile's *[output]* rules, and
delivers them to the _DIR_ of *-o*. Delivered files belong to the caller, and are never executable.

Only regular files are delivered, and no empty folder. Links, devices, FIFOs, sockets, dotfiles, and names that are not
plain UTF-8 are left behind, and listed in the result's *blocked*.

Delivery is all or nothing. sbxrun delivers no file, and exits 123, if:

- the files break a rule in *[output]*;
- a file already exists in _DIR_, and *--overwrite* was not given;
- the path to a file within _DIR_ goes through a symbolic link;
- a file would replace the audit log, the result, or sbxrun's own stdout or stderr.

If the host's disk is full, it delivers no file and exits 125.

A job that failed or was stopped at a limit keeps its own status, and you get what can be saved: the files that pass the
rules, up to the limits on their number and size. *output.require* does not apply then. A cancelled run delivers nothing,
even if the delivery has begun.

## Files of /job

Many tools write their reports into the project. *--collect* adds such files to the delivery, under the same rules, each
at its path within */job*:

```
sbxrun -p ci -C . -o results --collect htmlcov -x make test
```

A glob starts at the top of */job*, even if it has no slash. *\*\** stands for any number of folders, and a folder that
matches brings its content. A dotfile is delivered only if the glob spells its dot, as _.coverage_ does. Inputs and
_.git_ never are. If the same path is in both */out* and */job*, the delivery is rejected.

sbxrun warns of each glob that matches no file. It also warns of a file that the job started with and did not write, such
as an old report. If _DIR_ is the work tree, such a file is not delivered, and a file that is replaced keeps its mode.

## Old files in the output folder

An old file in _DIR_ could be mistaken for a new one, so sbxrun warns:

- before the job starts, if _DIR_ is not empty and *--overwrite* was not given;
- afterwards, if the run failed, lost a file or delivered nothing, and _DIR_ has files from before.

Dotfiles and sbxrun's own files do not count. If _DIR_ is or contains the current folder, sbxrun warns only after a failed
delivery.

## If sbxrun is killed

A second process copies the files to a temporary folder in _DIR_, _.sbxrun-ID_, and then moves them into place. If sbxrun
is killed, that process removes the folder or finishes the moves. If that process is killed, sbxrun undoes the moves, and
lists in the result's *files* any that it cannot undo. A file that you edited meanwhile stays, and the temporary folder
keeps the one that it replaced. Only if both are killed can a partial delivery remain unreported.

# WORK TREES

With *-C* or *--staged*, the job starts in a copy of the work tree, at the tree's own path, and can change it at will. The
copy counts towards *limits.input*, and what the job adds towards *limits.disk*. *$HOME* has the caller's path, and is
still private. */job* and _/home/sandbox_ are links to the two.

If the sandbox or a mount needs the tree's path, as with _/tmp_ itself, the copy is at */job*, with a warning. The home folder
stays at _/home/sandbox_ if the caller's lies within the tree or a mount, or if a mount leaves no room for a cache.

For a project's tests, add *-p ci*. That profile has larger limits, and gives the job:

- the programs on the caller's PATH, with their download caches (*run.tools*);
- a git repository with the history (*workdir.git*);
- every file that git tracks, and one with a hidden name as it is staged (*workdir.tracked*);
- in a subfolder of a repository, the tracked text files in each folder above it, such as _pytest.ini_, and in their _.cargo_,
  _.config_, _.mvn_, _.bundle_, _.yarn_ and _.mise_. A Cargo or Go workspace also brings the manifests of its members, and
  their _lib.rs_ or _main.rs_. A Node package gets each _node\_modules_ above it, read-only. For other packages,
  give *-C* the top;
- with *--staged*, the usual untracked dependency folders, such as _node\_modules_ (*workdir.with*).

Where the copy differs from the tree, sbxrun warns, even if the job succeeds. It names each hidden name other than _.git_,
a link that leads out of the tree, a Git LFS pointer, and a repository that it could not bring.

With *-C*, a _FILE_ within the tree runs at its own path in the copy. It is refused if it is a link to a hidden name. A
file that is deleted from the tree while sbxrun is copying is skipped.

With *--staged*, */job* is the top folder of the repository. Files are as a checkout of the index would be, with its line
endings, encodings, sparse patterns and fetched Git LFS content. No filter is run: a file with another smudge filter is the
tree's if it is unchanged and not decrypted, and otherwise unfiltered. A file that is the same in the tree keeps its time, and
any other is new. A submodule that is checked out is there, at its staged commit. If _FILE_ is in the index, the staged version runs.

Where sbxrun reads the repository, as it does for *ci*, *--staged* and *--diff*, at most 256 submodules can be checked out.

## Layers

To start quickly, sbxrun does not copy a large dependency or build folder that git ignores, such as _node\_modules_, a venv
or _target_. It makes it a _layer_: an overlay mount, in which the job reads the host's files, and its writes go to memory and
are thrown away. Large means 256 entries or 16M.

The job can write and delete in a layer, and rename or remove the whole of it. A layer differs from a copy in three ways:

- It does not count towards *limits.input*. A file that the job changes or moves counts towards *limits.disk*.
- If the host's folder changes while the job runs, the job may see the change.
- It is another file system, so a rename or a hard link into or out of it fails with EXDEV. So does renaming a folder that
  it has from the host. *mv*, npm and pip then copy.

The folder is copied after all:

- where an overlay cannot be mounted, as on Linux before 6.6;
- in a session, and with any isolation but *namespace*;
- if it holds a mount, or a folder of another owner;
- if it holds a secret, though its other subfolders can still be layers;
- if a glob of *--collect* could match in it.

# CHANGES

*--diff* and *--apply* bring back what the job changed in its copy of the work tree. You can give both. They work for a
single run and for a session, and not with *--batch* or in the microVM.

What comes back may be hostile: a changed _Makefile_ is code that you will run later. If you do not trust the job, use
*--diff* and read the patch.

## The patch

```
sbxrun -p ci -C . --diff - -x make format | git apply
```

The patch covers text and binary files, modes, links, additions and deletions. _FILE_ must be new, empty or an earlier
patch of sbxrun's. It is emptied before the job starts, and stays empty if nothing changed. With *-*, the patch goes to
standard output and the job's stdout to stderr, so *--json* cannot be used. On a terminal, it is filtered as the job's output is.

*--diff* needs git, but the tree need not be a repository. git works in a folder in *TMPDIR*, with none of the caller's or
the repository's settings. If *-C* names a subfolder of a repository, paths start at the repository's top, as with
*git diff*.

## Applying

*--apply* writes back the whole change or nothing, in the same way as a delivery (see *If sbxrun is killed*). With
*--staged* it writes to the work tree, and never to the index. It applies nothing, and says what to do, if the job:

- added or deleted a file that *workdir.apply* does not name, or moved lines to one that git ignores;
- made or changed a link, made a file executable or a Git LFS pointer, or changed only its mode;
- wrote a hidden name, or changed a git ref, as a commit or a stash does, outside the folders that git ignores.

Nor does it apply anything if a file:

- is not on the host as the job got it, as after an edit or, with *--staged*, if it differs from the index;
- is to be added, but exists already;
- is reached through a link, or is to replace a folder, or to be replaced by one;
- is set-user-ID or set-group-ID, or is the patch, the result, or sbxrun's stdout or stderr.

sbxrun then exits 123, or 125 if the disk is full. A job that failed keeps its own status. A file that already has the
new content is no obstacle, and counts as applied.

Many formatters exit with an error when they change a file, so a failed job's changes are applied too. But if one of its
files is emptied, deleted or lacks its old end, as after a crash, nothing is, and sbxrun exits 123.

Each file is replaced by a new one with the same mode, access list and *user* extended attributes. Another hard link to it
therefore keeps the old content. The caller becomes the owner, except that root keeps the owner and group.

## What counts as a change

A change is a difference from what */job* held at the start. To compare, sbxrun keeps a second copy, in memory, of the
files that git does not ignore. As in git, the only mode that counts is whether the owner can run the file, and an empty
folder is no change. Nor is a tool's cache, unless git tracks it or *workdir.apply* spells its name: a folder with a
_CACHEDIR.TAG_, or a name such as _\_\_pycache\_\__, _.tox_ or _.\*cache_.

Changes to these never come back. A warning counts each kind, and names the first three:

- anything in _.git_, however that name is spelled;
- hidden names, and the audit log;
- sockets, FIFOs and devices, and paths of more than 2,048 bytes or 128 levels;
- files that git ignores, unless *workdir.apply* names them. The rules on the host decide, so it makes no difference if
  the job edits _.gitignore_. If git cannot read the repository, or refuses it (*safe.directory*), the job does not run.

Nothing comes back if the changed files exceed *output.max_files* or *output.max_size*, or if the run was cancelled. If
the job reached a limit or died of a signal, a file may be half written. sbxrun then writes the patch with a warning, and
applies nothing.

# RESULT

The result is one JSON object in valid UTF-8. It is written however the run ends, unless a signal arrives while sbxrun
is still reading the code. Later versions may add fields.

## How the job ended

*status*
	One of these:

	- *ok*: the job exited with 0;
	- *failed*: it exited with another status;
	- *signaled*: it died of a signal;
	- *timeout*, *cpu_time*, *memory*, *processes*, *cpus*, *disk*, *stream*: it was stopped at that limit;
	- *output_rejected*: it succeeded, but its files or changes were rejected;
	- *cancelled*: the run was stopped from outside, as by Ctrl-C;
	- *error*: sbxrun itself failed, or could not start the job.

*message*
	The same in words. It is empty for *ok*.

*exit_code*, *signal*, *timed_out*
	The job's exit status, or null if it did not exit by itself; the signal that ended it, or null; and whether it
	reached the timeout.

*stage*
	*build* if the run ended while the job was being compiled, and otherwise *run*. See *BUILDS* in *sbxrun-profile*(5).

*hints*, *warnings*
	Lists of sentences: what to change so that the job works (see *HINTS*), and sbxrun's other messages.

*killed*
	The *name* and *command* of up to 32 processes that were still there when sbxrun ended the run.

*state_lost*
	True if a live session's interpreter has ended, during this step or since the last. See *sbxrun-agents*(7).

## What it produced

*stdout*, *stderr*
	The text that the job printed. By default only 4,000 bytes of stdout and 2,000 of stderr are kept (*limits.stdout*,
	*limits.stderr*). Longer text is _clipped_: it keeps its start and its end, with a line between them that says how
	many bytes are omitted. U+FFFD stands for a byte that is not UTF-8.

*stdout_bytes*, *stdout_clipped*, *stderr_bytes*, *stderr_clipped*
	Each stream's full length in bytes, and whether it was clipped.

*value*
	With *run.display*, the value of the job's last expression, as text that is clipped like *stdout*; otherwise null.
	Without *--json*, sbxrun prints it on stdout after the job's own output.

*files*
	Each delivered file's *path*, *size*, *sha256* and detected *type*: png, jpeg, gif, pdf, zip, xlsx, json, csv,
	text or binary.

*changes*
	Only with *-w*, *--diff* or *--apply*: each changed file's *path*, its *change* (added, modified or deleted), and whether
	it was *applied*. Changes that never come back are only in *warnings*. In place it lists 1,000 at most, and
	*changes_unlisted* counts any others.

*cases*
	Only for a batch request with *cases*: a result for each. See *Cases*.

## What it used and tried

*usage*
	*wall_ms*, *cpu_ms* and *peak_memory_bytes*, for all of the job's processes and none of sbxrun's. The peak is the
	larger of what sbxrun measured and the kernel's high-water mark, which can include a mapped file. It is 0 for a
	job that ends before the first measurement. If it is above the limit, *warnings* says so.

*blocked*
	What the job tried and was denied, each with a *kind* (network, syscall, path or output), a *detail* and a *count*.
	It has at most 32 entries of each kind, and one more that counts the rest. It holds only what sbxrun observed. A
	connection to the loopback is listed if nothing in the sandbox was listening there, and so is one to a database's usual
	Unix socket. Without *--json*, blocked connections and calls are printed even if the job succeeds.

*network*
	For each allowed *host* that the job asked for: its *requests*, *bytes_sent* and *bytes_received*.

## How it was run

*version*, *id*
	The version of this format, 1, and the run's id, which is 32 random hex digits.

*limits*
	The limits in force. They are never higher than the caller's own *ulimit -n*, *-u* and *-Hs*, and number of cores. A
	warning names one that you set higher. A limit that is off is null.

*isolation*
	The isolation that was used, so never *auto*. It is null if the job never started.

*enforced_by*
	What enforced each limit, or null if the job never started. The keys are *memory* (cgroup or watchdog), *processes*
	(cgroup, rlimit or tracer), *cpus* (cgroup, affinity or watchdog) and *disk* (tmpfs, watchdog or tracer). The watchdog is
	sbxrun measuring the job (see *LIMITS* in *sbxrun-security*(7)), and the tracer belongs to *landlock*. A name that
	starts with *guest-* means the kernel of gVisor or the microVM.

*accelerator*
	For a microVM, *kvm* or *emulation*; otherwise null.

# BATCH

With *--batch*, each line of standard input is a _request_: a JSON object that describes one job. Each job gets its own
sandbox, and sbxrun prints one result for each request.

```
echo '{"id": 1, "code": "print(6 * 7)"}' | sbxrun -p python --batch
```

The exit status is 0 if every job started, however it then ended, and otherwise 125. Progress is shown on stderr if that
is a terminal.

## Requests

A request needs *code* or *file*. The other fields are optional.

[[ *code*
:[ the job's code
|  *file*
:  the path of a job file on the host
|  *id*
:  any JSON value, with integers of up to 63 bits; the result repeats it
|  *args*
:  a list of strings
|  *stdin*
:  a string
|  *inputs*
:  a list of paths on the host, as for *-i*
|  *files*
:  an object of relative file names and their content in base64
|  *env*
:  an object of up to 10,000 names and their strings, as for *-e*
|  *timeout*
:  seconds, or a time such as "500ms"
|  *cpu_time*
:  the same, for *limits.cpu_time*
|  *memory*
:  bytes, or a size such as "64M"
|  *profile*
:  the name of a profile that *-p* gave
|  *cases*
:  a list of objects, each with *stdin* and *args*; see *Cases*

A request can lower the profile's limits. If it asks for more, it gets the profile's and a warning, so give the command
line the highest that any request needs. A request can name any file that the caller can read, so whoever writes the
requests must be trusted.

Without *-p*, the suffix of a *file* selects its language, and *code* is refused. With *-p*, the suffix is ignored.

The command line's options, inputs and work tree apply to every request. Without *stdin*, the job reads _/dev/null_, or an
empty pipe with *run.preload* or *run.warm*.

Requests must be UTF-8, and at most 16 MiB each. Blank lines are skipped. A bad line gets a result with the status
*error*, and its *request_id* if that can be read, and the batch goes on. Half of a surrogate pair, as in "\\ud83d", makes
a line bad. If the whole input is UTF-16, sbxrun prints one message on stderr and exits 125.

## Several profiles

Give *-p* once for each profile that requests may choose. The last is the default, and its output folder is used unless
you give *-o*. A request names a profile as *-p* did, or by its file's name without _.ini_.

A mistake in the last profile stops the batch. A mistake in another gives the status *error* to each request that names it.

## Results

Each result has two more fields: *request_id*, which is the request's *id*, and *line*, its line number.

Results are printed in the order of the requests, so a slow request holds back those after it. Once 64 times *-j* results,
or 32 MiB of them, are held back, no new request starts. With *--unordered* none is held back.

With *-o*, each request gets a subfolder, which the result gives in *output_dir*. Its name is the id, with unusual
characters percent-encoded. If the id is missing or repeated, *@* and the line number are added.

No job should see another's data. So when sbxrun copies a work tree or an input folder, it leaves out the output folder,
and any files that its own standard streams are redirected to. It cannot detect a file at the other end of a pipe, as with
*cat* or *tee*.

## Cases

A request with *cases* runs one program on several inputs, as a grader does. A compiled program is built only once.
sbxrun does not compare answers. Here is one request, shown on two lines:

```
{"id": 1, "profile": "cpp", "code": "...", "cpu_time": 1,
 "cases": [{"stdin": "1 2\\n"}, {"stdin": "3 4\\n", "args": ["-v"]}]}
```

Each case gets a new sandbox, a new copy of the program, and the whole of each limit. A case's *args* follow the
request's, and its *stdin* replaces the request's. The cases run one after another, and count as one job for *-j*. A case
that fails does not stop the others.

The result's *cases* has a whole result for each case, in order. With *-o*, each case has its own *output_dir*: a subfolder
of the request's, named by the case's index from 0. The request's own fields are a summary:

*status*
	*ok* if every case is. Otherwise *cancelled* if any case is, else *error* if any is, else the status of the first
	case that is not *ok*. *message* names that case, as in "cases[2]: ...", and *exit_code* and *signal* are that case's.

*usage*
	The sum of the cases' times, and the highest of their peaks.

*stdout*, *stderr*
	What the build printed.

If the build fails, the result is the build's, with *stage* = *build* and no *cases*.

A request can have 1 to 1,000 cases. Once their results exceed 64 MiB, the rest are not run, and get the status *error*.
With *-a*, a case cannot have *args*. The work tree is read from the host again for each case, and so are the files of a
request that has no build.

# AUDIT LOG

With *--log*, sbxrun records what each job was and how it ended. The log is JSON Lines, in one file for each UTC day,
_sbxrun-YYYY-MM-DD.jsonl_. The files have mode 0600, so each user needs a folder of their own.

A run that was killed can leave half a line, which *fromjson?* skips in these examples. The last five failures:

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

## Records

Every record has *version* (1), *event*, *time* and the run's *id*. Records are not synced to disk. The events are:

*start*
	Written before the job runs. If that fails, the job does not run. It has:

	- *caller* (*uid*, *gid*, *pid*, *ppid*, *cwd*), *profile* (*name*, *source*) and *limits*;
	- *session* (*id*, *step*), for a step;
	- *workdir* and *staged*, and *in_place* if it is true. The files of a work tree are not listed;
	- *program*, *args*, and *args_sha256*, which is the hash of the arguments with a NUL after each;
	- *variables*: their names, never their values;
	- *job*, or null for *-x*: the job file's *name*, *size* and *sha256*, its first 1 MiB as *code*, and
	  *code_clipped*. Code that is not UTF-8 is also in *code_base64*;
	- *inputs*: each file's *name*, *size* and *sha256*. The hashes are of the copies that the job got.

*end*
	Has the whole *result*. If it cannot be written, sbxrun says so in *warnings* and on stderr, even with *-q*. The exit
	status does not change.

*open*
	Written by *--open*. It is like *start*, its *id* is the session's, and no *end* follows it.

*close*
	Written by *--close* with *-o*, and by a session's *--diff* or *--apply*. It has the *session* and the *result*.

A start with no end means that sbxrun was killed. An end with no start means that the sandbox could not be set up. A
mistake in the command line or the profile leaves no record. When a job is tried again because the host was short of
something (see *-j*), the new try has a new id, and the failed one is recorded only if its start was already written.

A compiled job has one start record, written before its build, whose *program* is the compiler.

Each case of a request is a run with its own id and records. They also have *case*, in which *of* is the id in the
request's result, and *index* counts from 0. The request's build is recorded under the request's own id, with *stage* =
*build*.

## Keeping content out of the log

With *log.content = hashes*, the log leaves out the code, the arguments, both streams, the value, the warnings and the
hints. Names that the job chose (of output files, changes and blocked paths) are given only as *path_sha256* and
*detail_sha256*, and *killed* is hashed likewise. Blocked hosts and the names of inputs are kept.

# ENVIRONMENT

*GIT_DIR*, *GIT_CONFIG_GLOBAL* and the like
	sbxrun's own calls of git get the variables that find the repository or hold settings, and no other *GIT_* variable.

*SBXRUN_ISOLATION*
	The isolation to use if neither the profile nor an option names one.

*SBXRUN_LOG*
	The audit log's folder.

*SBXRUN_HOOK*
	Set by sbxrun's hooks for pre-commit. sbxrun then refuses a hook whose *args* name nothing to run.

*XDG_CONFIG_HOME*
	Your own profiles are in _sbxrun/profiles_ under it. The default is _~/.config_.

*XDG_CACHE_HOME*
	The microVM's snapshots are in _sbxrun_ under it. The default is _~/.cache_.

*XDG_STATE_HOME*
	What is kept for work in place is in _sbxrun_ under it. The default is _~/.local/state_.

*PATH*, and version managers' variables such as *PYENV_VERSION*
	They decide which interpreter runs. With *run.tools* they also decide which other programs the job gets, and a few
	variables such as *JAVA_HOME* are passed on. See *TOOLCHAINS* in *sbxrun-profile*(5).

# SEE ALSO

*sbxrun-tutorial*(7), *sbxrun-profile*(5), *sbxrun-in-place*(7), *sbxrun-agents*(7), *sbxrun-recipes*(7), *sbxrun-security*(7),
*sbxrun-isolation*(7), *sbxrun-support*(7)
