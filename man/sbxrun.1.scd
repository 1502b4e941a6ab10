sbxrun(1)

# NAME

sbxrun - run untrusted code in a sandbox

# SYNOPSIS

*sbxrun* [_OPTIONS_] _FILE_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *-c* _CODE_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *-x* _COMMAND_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *--batch*|*--mcp*|*--open*

# DESCRIPTION

sbxrun builds a sandbox, runs the code in it, and destroys it. The code gets no network, and none of your variables or files
but the programs that it needs. Its time, memory, processes, CPU and disk are limited. To learn by example, start with
*sbxrun-tutorial*(7). The manual uses these words:

job
	The code, with all the processes that it starts. The _job file_ is _FILE_, or holds _CODE_.

caller, host
	The user who starts sbxrun, and the machine outside the sandbox.

profile, key
	A file of settings, and one of them, such as *limits.timeout*. See *sbxrun-profile*(5).

work tree
	A project's folder, of which the job gets a writable copy (*-C*, *--staged*), or in which it works (*-w*).

hidden name
	A file name that usually holds a secret, such as _.env_. See *SECRETS* in *sbxrun-profile*(5).

deliver
	To copy the job's output files to the host (*-o*).

# OPTIONS

Options end at _FILE_ or _COMMAND_, after *-c* _CODE_, or at *--*; the rest is passed to the job. They cannot be
abbreviated. A value that looks like an option must be attached, as in *--diff=--odd*. A _FILE_ of *-* is standard input, and needs *-p*.

## What to run

*-p, --profile* _NAME_|_PATH_
	Selects the profile. By default _FILE_'s suffix does, or else its #! line, which may use *env* or *env -S*. If that
	names a profile's interpreter outside the system's folders, the program of that name on PATH runs. Any other interpreter
	must be in those folders, and gets *base*, as *-x* does.

*-c* _CODE_
	Runs _CODE_, in the language of *-p*. The job file is _main_ plus the profile's suffix; it is _sbxrun-main_ in a work tree, in
	a session, or if an input has the name.

*-x*
	Runs _COMMAND_. A bare name is looked up on the caller's PATH. Give the job one such as _./check_ with *-i* or *-C*.

## Settings

*-t, --timeout* _TIME_
	Sets *limits.timeout*, as to *30s* or *5m*.

*-m, --memory* _SIZE_
	Sets *limits.memory*, as to *512M* or *2G*.

*-e, --env* _NAME_[=_VALUE_]
	Gives the job a variable. With no value, it passes yours (*run.pass_env*).

*-s, --set* _SECTION_._KEY_=_VALUE_
	Sets any key, or adds to a list. Paths are relative to the current folder.

*-T, --terminal*
	Gives the job an interactive terminal. See *STREAMS*.

*--allow* _HOST_:_PORT_
	Lets the job reach that host with any TCP client (*network.allow*, or *allow_internal* for the loopback). '\*:443' is any public host.

*--publish* _PORT_|_HOSTPORT_:_PORT_|*auto*
	Lets the host reach the job's _PORT_ at _localhost_ (*network.publish*). *auto* is each port that it listens on.

*--tool* _NAME_
	Gives the job the caller's program _NAME_ from outside _/usr_, or with *auto* all on PATH. See *TOOLCHAINS* in
	*sbxrun-profile*(5).

*--isolation* _NAME_
	*namespace* (the default), *auto*, *landlock*, *gvisor* or *microvm*. See *sbxrun-isolation*(7).

*--root* _PATH_
	Takes the job's system from an image, and not from the host. See *IMAGES*.

## Files in

*-i, --input* _PATH_
	Gives the job a read-only copy of a file or folder, an _input_. See *INPUTS*.

*-a, --input-args*
	Makes an input of each _ARG_ that names a regular file under the current folder, as in *sbxrun -a -x wc \*.txt*.

*-C, --workdir* _DIR_
	Runs the job in a writable copy of _DIR_. See *WORK TREES*.

*--staged*
	Like *-C*, but copies what git would commit.

*--with* _PATH_
	With *--staged*, also copies this untracked path, from the current folder or else the repository's top. *--with ignored*
	copies all that git ignores.

## In place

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

## Files out

*-o, --output* _DIR_
	Delivers the job's files in */out* to _DIR_, which is created if need be. See *OUTPUT*.

*--overwrite*
	Lets them replace files in _DIR_.

*--collect* _GLOB_
	Also delivers the matching files of the job's working folder.

*--diff* _FILE_
	Writes the job's changes to its copy of the work tree as a patch for *git apply*. See *CHANGES*.

*--apply*
	Writes those changes back to the work tree.

## Reporting

*--json*
	Prints only the _result_: one line of JSON, which includes the job's stdout and stderr. See *RESULT*.

*--result* _FILE_
	Writes the result to _FILE_, which must be new, empty or an earlier result. The job's streams are passed on as usual.

*--log* _DIR_
	Records each run in _DIR_. See *AUDIT LOG*.

*-q, --quiet*
	Silences sbxrun's messages, except about its own failure or lost output.

## Many jobs

*--batch*
	Runs a job for each line of JSON on standard input. See *BATCH*.

*--unordered*
	Prints each result of a batch as soon as its job ends.

*--mcp*
	Serves the Model Context Protocol on standard input and output. See *sbxrun-agents*(7).

*-j, --jobs* _N_
	Runs _N_ jobs at once: by default one for each core, and at most 1,024 or, unless the caller is root, a sixth of *ulimit -u*.
	If the host runs short of processes, descriptors or namespaces, fewer run for a while, and a job that could not start is tried again.

*--warm*
	Starts Python once, and forks each job from it. See *WARM STARTS* in *sbxrun-agents*(7).

## Sessions

A _session_ is a sandbox whose files last across several jobs, called _steps_. See *sbxrun-agents*(7).

*--open*
	Opens a session, and prints its id.

*--live*
	With *--open* or *--mcp*, also keeps the interpreter and its processes (*session.live*).

*--session* _ID_
	Runs the job as that session's next step.

*--close* _ID_
	Stops any running step, and destroys the session. With *--diff*, *--apply* or *-o*, it first brings back the work, and the session
	stays open if that fails.

*--list-sessions*
	Lists the caller's sessions; with *--json*, one object a line.

## Finding out

*--explain*
	Runs nothing, and prints as text each setting, mount and variable that the job would get, and why.

*--list-profiles*
	Lists the profiles, with the suffixes that select them.

*--doctor*
	Reports what this host supports. If it cannot build the profile's sandbox, it says how to fix that, and exits 125.

*--selftest*
	Runs small jobs that try to break the profile's protections and limits, which it lowers to be quick. It exits 1 if any does not
	hold. With *--json* it prints *held* and a list of *checks*.

*-h, --help*
	Prints a summary.

*-V, --version*
	Prints the version.

# EXIT STATUS

The job's own, or 128 plus the signal that ended it, except:

- 123: the job succeeded, but its files or changes were rejected; or *--apply* found a half-written file;
- 124: it was stopped at the timeout, and 137: at another limit;
- 125: sbxrun could not do its part, because of the options, the profile or the host;
- 126: the interpreter or command cannot be run, and 127: it was not found.

A job can exit with these numbers too. The result's *status* tells the cases apart.

# WHAT THE JOB SEES

*/job*
	Its working folder, with the job file and the inputs. Those are read-only, but it can add files.

*/out*
	For files that are to be delivered. *$SBXRUN_OUT* names it. With no work tree, _/job/out_ leads to it, unless that name is taken.

*/tmp*, */dev/shm*, *$HOME*
	Writable, private and empty.

*/usr*, the interpreter, a small */etc*
	The host's, read-only. _passwd_, _group_ and _hosts_ are made up.

The job has uid 1000, a UTF-8 locale, the time zone UTC, and its own loopback, _/dev_ and read-only _/proc_.

# HOW A JOB ENDS

When the main process ends, the others may go on up to the timeout, as long as they compute or write files that you asked
for. They are killed after 100 ms of doing neither, or after 2.5s if one is in a shorter sleep or has such a file open. If
such a file was open, no change comes back, and a job that succeeded gets no delivery and exits 123. In a session there is a warning.

At the timeout, the job gets SIGINT, and SIGKILL after *limits.grace*. The same happens if sbxrun gets SIGINT, SIGTERM,
SIGHUP or SIGQUIT; a second one cuts the grace short. The run is then _cancelled_, and sbxrun dies of that signal.
Ctrl-Z suspends the job, but not the timeout.

When a job fails because of the sandbox, or leaves its work where it is thrown away, a _hint_ on stderr and in the result says what to
change. A hostile job can steer hints by what it prints, so read one before you follow it. A hint never suggests a hidden name, a
dotfile, a home folder or an address that is not public, and never tells an MCP client what the host has.

# STREAMS

The job's stdout and stderr pass byte for byte. With *2>&1* they keep their order, unless there is a result or a log. On a terminal,
colours, newlines, tabs and carriage returns pass, and any other control character or change of writing direction is shown as *\\x*_NN_.
If the job had to be stopped, and the reader takes nothing for a second, the rest is dropped. If sbxrun cannot write, it exits 125.

What the job does not read of standard input is left for the next reader, but for one line from a terminal. A regular file
arrives as a copy in which the job can seek. It comes through a pipe if it is partly read, is above *limits.input*, or goes to gVisor or a microVM.

With *run.colour = auto*, as in *ci*, a stream that goes to a terminal is one for the job too, so that tools keep their colours.
The job then gets *TERM=xterm-256color* and *PAGER=cat*, and its cursor movements and links are dropped. *--json*, *NO_COLOR* and
*TERM=dumb* turn that off. Many Node tools need *-e FORCE_COLOR=1*, since *ci* sets *CI*.

## An interactive terminal

With *-T*, the job's _/dev/tty_ is a pseudo-terminal of the sandbox's own, and so is each stream that would be your terminal.
Keys, Ctrl-C and resizing reach the job. Ctrl-Z suspends sbxrun too, unless a shell inside takes it. *Ctrl-] three times* within
a second cancels any job. The built-in profiles' *limits.timeout* and *limits.stream* do not apply; yours do. The job
gets your *TERM*, or *xterm-256color* if the system's terminfo lacks it.

Drawing, web links, mouse and keyboard modes, and questions about the terminal's kind, size, colours and cursor pass. Any other
sequence is dropped, such as those for the clipboard, files, images or the title. The terminal must use UTF-8.
In the background, only text and colour pass.

However the job ends, the terminal's modes are restored, and what was typed ahead is dropped. So are the terminal's replies,
unless one takes over two seconds, or sbxrun gets SIGKILL. *-T* cannot go with *--json*. Parallel steps can open one another's terminals.

# INPUTS

_data/a.csv_ appears as _/job/data/a.csv_. Of a path that is absolute or starts with *..*, only the last part is kept.
A job file within an input runs from there.

A file that you name is always given. Within a folder, links are copied as links, and secrets, sockets, pipes, devices and the audit
log are left out. There can be 50,000 inputs, with 2,000,000 files, 128 folders deep, within *limits.input*.

*-a* also takes a _COMMAND_ such as _./check_, and rewrites an absolute _ARG_ as the copy's path. It leaves out a link that leads
out of the current folder or to a hidden name, as *-i .* does for the links directly in that folder.

Inputs and work trees are copied as they were at one moment. If files keep changing for 2s, sbxrun exits 125. A file that only grows is
copied as far as it has got. An SQLite database is read under its own locks, and comes with its _-wal_ or _-journal_ file.

# OUTPUT

When the job has ended, the files in */out* are checked against the profile's *[output]* rules, and delivered to _DIR_. They belong to
the caller, and are never executable. Empty folders are left behind. So are links, special files, dotfiles and names that are not plain
UTF-8, which *blocked* lists.

Delivery is all or nothing. sbxrun exits 125 if the host's disk is full, and 123 if a file:

- breaks a rule, or exists in _DIR_ without *--overwrite*;
- would be reached through a symbolic link;
- would replace the audit log, the result, or sbxrun's stdout or stderr.

A job that failed or was stopped keeps its status, and delivers the files that pass the rules; *output.require* does not apply.
A cancelled run delivers nothing. sbxrun warns of old files in _DIR_ that could be mistaken for new ones.

A second process stages the files in _DIR/.sbxrun-ID_. If it or sbxrun is killed, the other finishes or undoes the delivery, and
*files* lists any that could not be undone. A file that you edited meanwhile stays, and that folder keeps the one that it replaced.

## Reports in the project

```
sbxrun -p ci -C . -o results --collect htmlcov -x make test
```

A glob of *--collect* starts at the top of */job*. *\*\** is any number of folders, and a folder brings its content. A dotfile comes only
if the glob spells its dot; inputs and _.git_ never do. A path that is in */out* too is rejected. sbxrun warns of a glob that
matches nothing, and of a file that the job did not write. If _DIR_ is the work tree, such a file is skipped, and a replaced one keeps its mode.

# WORK TREES

With *-C* or *--staged*, the job starts in a writable copy, at the tree's own path. The copy counts towards *limits.input*, and what the
job adds towards *limits.disk*. *$HOME* has the caller's path, and is still private. */job* and _/home/sandbox_ are links to the two, or
are the folders themselves where the sandbox needs those paths. A _FILE_ within the tree runs from the copy. Where the copy differs
from the tree, sbxrun warns.

For a project's tests, add *-p ci*. It has larger limits, and gives the job:

- the programs on the caller's PATH, with their download caches (*run.tools*);
- a git repository with the history (*workdir.git*), and every tracked file (*workdir.tracked*);
- in a subfolder of a repository, the tracked text files in each folder above, such as _pytest.ini_, and in their _.cargo_,
  _.config_, _.mvn_, _.bundle_, _.yarn_ and _.mise_. It also gets the manifests and _lib.rs_ or _main.rs_ of a Cargo or Go workspace's members,
  and each _node\_modules_ above, read-only. For other packages, give *-C* the top;
- with *--staged*, the usual untracked dependency folders (*workdir.with*).

*--staged* copies the whole repository as a checkout of the index would be, with its line endings, encodings, sparse patterns,
fetched Git LFS content, and up to 256 submodules. No filter is run: a file with another smudge filter is the
tree's if it is unchanged and not decrypted, and otherwise unfiltered. Only a file that is the same in the tree keeps its time.

## Layers

An ignored dependency or build folder with 256 entries or 16M, such as _node\_modules_, is not copied. It is a _layer_: an overlay
mount, in which the job's writes are thrown away.

- It does not count towards *limits.input*. A file that the job changes or moves counts towards *limits.disk*.
- The job may see the host's changes to it.
- A rename or hard link into or out of it fails with EXDEV, as does renaming a folder that it has from the host. *mv*, npm and pip then copy.

It is copied after all on Linux before 6.6, in a session, in any isolation but *namespace*, if *--collect* could match in it, or if
it holds a mount, a secret or another owner's folder.

# IMAGES

*--root* takes a folder, an OCI layout, or an archive from *docker save*, *podman save* or *skopeo copy*, with one image for this processor.

- The job gets none of the host's programs, settings or caches, and *--tool* and *log.paths* are refused. Interpreters, compilers, *#!* lines and *-x* are found on the image's PATH.
- The image's variables replace the built-in ones. Yours and the network's replace the image's. Its entry point and user are ignored: the job has uid 1000, and *$HOME* is not _/root_.
  *dpkg* and *apt-get install* work all the same (*DPKG_FORCE*), unless a package's script needs root, as for *chown*.
- With no work tree and no input, the job starts in the image's working folder. A session decides that when it is opened, but a step with an input of its own starts in */job*.
- With no work tree, a single run's *--diff* is of that folder, which must fit in *limits.input*. *--collect* looks there if the job starts there or has *--diff*.
  The patch leaves out new files that the image's _.gitignore_ files ignored before the job, unless git tracks them or *workdir.apply* names them.
  No other git setting applies. A repository whose index is damaged, or takes the indexes past 256M, ignores nothing, with a warning.
- The job can write anywhere but in _/dev_, _/proc_, _/sys_ and sbxrun's own folders. That counts towards *limits.disk*, and is thrown away with the run or the session.
  Renaming one of the image's folders fails with EXDEV, so *mv* copies it. Before Linux 6.6, removing one can fail.
- The sandbox's own paths hide the image's, and _hosts_, _resolv.conf_ and _nsswitch.conf_ are made up. What the image has in _/tmp_ is copied there.

A layout or an archive, plain or with gzip or zstd, is unpacked once, by libarchive in a sandbox. Devices, set-ID bits, owners and extended attributes are dropped,
and the job's user may read and write every file. It is refused for a wrong digest, a path that leads out of it, or more than 256 layers, two million files,
128 nested folders or 64G. It may expand to 2G plus 100 times its size.

The files stay in _images_ in the cache, or with no cache in _/tmp/sbxrun-memos-UID_. A later start from any image removes those unused for a week.
An archive written in the last three seconds is checked again at the next start. A start that finds the files changed unpacks them again. With over 200 files, it looks only from time to time: once a minute for 12,000, and less often for more.

A folder is used where it is, and has no variables or working folder. The job can read all of it, so it is refused if it holds your home folder, or sbxrun's cache,
state or log. In one that is not yours, the job can add and replace files, but not change them, and starts more slowly.

# CHANGES

*--diff* and *--apply* bring back what a single run or a session changed in its copy. You can give both. A changed _Makefile_ is code
that you will run later, so if you do not trust the job, read the patch.

```
sbxrun -p ci -C . --diff - -x make format | git apply
```

The patch covers text and binary files, modes, links, additions and deletions, with paths from the repository's top. _FILE_ must be
new, empty or an earlier patch of sbxrun's, and is emptied first. With *-*, the job's stdout goes to stderr. *--diff* needs git, but no repository.

## Applying

*--apply* writes the whole change or nothing, to the work tree and never to the index. *--undo* reverses it. It applies nothing, exits 123
and says what to do, if the job:

- added or deleted a file that *workdir.apply* does not name, or moved lines to one that git ignores;
- made or changed a link, made a file executable or a Git LFS pointer, or changed only its mode;
- wrote a hidden name, or changed a git ref, outside the folders that git ignores;

or if a file:

- is not on the host as the job got it, or is to be added but exists, unless it already has the new content;
- is reached through a link, or is to replace a folder, or to be replaced by one;
- is set-ID, or is the patch, the result, or sbxrun's stdout or stderr.

Many formatters exit with an error when they change a file, so a failed job's changes are applied too, and it keeps its status. But if
a file is emptied, deleted or lacks its old end, as after a crash, nothing is, and sbxrun exits 123.

Each file is replaced by a new one with the same mode, access list and *user* extended attributes, so another hard link keeps the old
content. The caller becomes the owner, unless that is root.

## What counts as a change

sbxrun compares with a second copy, in memory, of the files that git does not ignore. As in git, only the owner's execute bit counts, and no
empty folder. Nor does a tool's cache, such as _\_\_pycache\_\__ or a folder with a _CACHEDIR.TAG_, unless git tracks it or *workdir.apply*
spells its name. These never come back, and get a warning:

- anything in _.git_, hidden names, and the audit log;
- special files, and paths of more than 2,048 bytes or 128 levels;
- files that the host's git ignores, unless *workdir.apply* names them. If git cannot read the repository, the job does not run.

Nothing comes back past *output.max_files* or *output.max_size*, or from a cancelled run. If the job reached a limit or died of a
signal, the patch comes with a warning, and nothing is applied.

# RESULT

The result is one JSON object in valid UTF-8. It is written however the run ends, once the code has been read. Later versions may add fields.

## How the job ended

*status*
	- *ok*, *failed*, *signaled*: the job exited with 0, exited otherwise, or died of a signal;
	- *timeout*, *cpu_time*, *memory*, *processes*, *cpus*, *disk*, *stream*: it was stopped at that limit;
	- *output_rejected*: it succeeded, but its files or changes were rejected;
	- *skipped*: a case was not run, because of *stop_at_failure*;
	- *cancelled*: the run was stopped from outside, as by Ctrl-C;
	- *error*: sbxrun itself failed, or could not start the job.

*message*
	The same in words. It is empty for *ok*.

*exit_code*, *signal*, *timed_out*
	The job's exit status or null, the signal that ended it or null, and whether it reached the timeout.

*stage*
	*build* if the run ended while the job was being compiled, and otherwise *run*.

*hints*, *warnings*
	Lists of sentences: what to change, and sbxrun's other messages.

*killed*
	The *name* and *command* of up to 32 processes that were left at the end.

*state_lost*
	True if a live session's interpreter has ended since the last step.

## What it produced

*stdout*, *stderr*
	What the job printed. Beyond *limits.stdout* or *limits.stderr* it is _clipped_ to its start and end, with a line between them.
	U+FFFD stands for a byte that is not UTF-8.

*stdout_bytes*, *stdout_clipped*, *stderr_bytes*, *stderr_clipped*
	Each stream's full length, and whether it was clipped.

*value*
	With *run.display*, the last expression's value, clipped like *stdout*, or null. Without *--json* it is printed last.

*files*
	Each delivered file's *path*, *size*, *sha256* and detected *type*: png, jpeg, gif, pdf, zip, xlsx, json, csv,
	text or binary.

*changes*
	With *-w*, *--diff* or *--apply*: each file's *path*, its *change* (added, modified or deleted), and whether
	it was *applied*. In place it lists 1,000, and *changes_unlisted* counts any others.

## What it used and tried

*usage*
	*wall_ms*, *cpu_ms* and *peak_memory_bytes*, for the job's processes and none of sbxrun's. The peak can include a mapped file, and is
	0 for a job that ends before it is measured.

*blocked*
	The denials that sbxrun observed, each with a *kind* (network, syscall, path or output), a *detail* and a *count*: up to 32 of each
	kind, and one that counts the rest. They include connections to the loopback, or a database's usual socket, where nothing listened.

*network*
	For each allowed *host* that the job asked for: its *requests*, *bytes_sent* and *bytes_received*.

## How it was run

*version*, *id*
	This format's version, 1, and 32 random hex digits.

*limits*
	The limits in force, or null for one that is off. The caller's *ulimit -n*, *-u* and *-Hs*, and number of cores, cap them.

*isolation*, *enforced_by*
	What was used, or null if the job never started. The second has *memory* (cgroup or watchdog), *processes*
	(cgroup, rlimit or tracer), *cpus* (cgroup, affinity or watchdog) and *disk* (tmpfs, watchdog or tracer). The prefix
	*guest-* means gVisor's or the microVM's kernel. See *LIMITS* in *sbxrun-security*(7).

*image*
	Only with *--root*: its *path*, and the *digest* of its configuration, which Docker calls the image's ID. A folder's is null.

*accelerator*
	For a microVM, *kvm* or *emulation*; otherwise null.

# BATCH

Each line of standard input is a _request_: a JSON object that describes one job, which gets its own sandbox and result. The exit status
is 0 if every job started, and otherwise 125.

```
echo '{"id": 1, "code": "print(6 * 7)"}' | sbxrun -p python --batch
```

## Requests

- *code*, or *file*, a path on the host: one is needed. Without *-p*, only *file* works, and its suffix selects the language.
- *id*: any JSON value, with integers of up to 63 bits.
- *args*: a list of strings. *stdin*: a string; without it the job reads nothing.
- *inputs*: a list of paths, as for *-i*. *files*: an object of relative names and their content in base64.
- *env*: an object of up to 10,000 names and their strings.
- *timeout*, *cpu_time*: seconds, or a time such as "500ms". *memory*: bytes, or a size such as "64M". They can only lower
  the profile's limits; a higher one gets a warning.
- *profile*: one that *-p* named, or its file's name without _.ini_. Give *-p* once for each. The last is the default, and gives the output folder.
- *cases*, *stop_at_failure*: see below.

The command line's options, inputs and work tree apply to every request. A request can name any file that the caller can read, so
whoever writes them must be trusted.

A request is UTF-8, of at most 16 MiB. Blank lines are skipped. A bad line gets the status *error*, and the batch goes on. So does a
request for a profile with a mistake, unless that is the default.

## Results

Each has two more fields: *request_id*, and the request's *line* number. They come in the order of the requests, so a slow one
holds back the others, and no request starts while 64 times *-j* results or 32 MiB are waiting. *--unordered* avoids that.

With *-o*, each request gets a subfolder, *output_dir*. Its name is the id, percent-encoded, with *@* and the line number if the id is
missing or repeated.

The output folder, and files that sbxrun's own streams are redirected to, are left out of inputs and work trees. sbxrun cannot detect a
file at the other end of a pipe.

## Cases

A request with *cases* runs one program on 1 to 1,000 cases, and builds it only once. sbxrun does not compare answers, so a
wrong one is *ok*. See *GRADING* in *sbxrun-recipes*(7).

```
{"id": 1, "profile": "cpp", "code": "...", "cpu_time": 1,
 "cases": [{"stdin": "1 2\\n"}, {"stdin": "3 4\\n", "args": ["-v"]}]}
```

Each case gets a new sandbox, a fresh read of the host's files, and the whole of each limit. Its *args* follow the request's (not with
*-a*), and its *stdin*, *timeout* and *cpu_time* replace the request's, within the profile's limits. Cases run in turn, and count as one
job for *-j*. If the request has *stop_at_failure*: true, those after the first that is not *ok* are *skipped*.

The result's *cases* has a whole result for each, with its index as the last part of *output_dir*. Past 64 MiB of those, the rest get
the status *error*. If the build fails, the result is the build's, with no *cases*. Otherwise its own fields are a summary:

- *status*, *exit_code* and *signal* are those of a case that is *cancelled*, else of one with an *error*, else of the first that is not
  *ok*. *message* names that case.
- *usage* has the sum of the times, and the highest peak.
- *stdout* and *stderr* are the build's.

# AUDIT LOG

The log is JSON Lines, in a file of mode 0600 for each UTC day, so each user needs a folder of their own. It is not synced to disk. A run
that was killed can leave half a line, which *fromjson?* skips. These print the last five failures, all blocked attempts, and one run's code:

```
cat log/*.jsonl | jq -Rc 'fromjson? | select(.result.status // "ok" | . != "ok")
    | [.time, .id, .result.status, .result.message]' | tail -n 5
```

```
cat log/*.jsonl | jq -Rc 'fromjson? | {id} + .result.blocked[]?'
```

```
cat log/*.jsonl | jq -Rj --arg id "$id" 'fromjson? | select(.id == $id) | .job.code // empty'
```

Every record has *version* (1), *event*, *time* and the run's *id*. The events are:

*start*
	Written before the job or its build runs. If that fails, the job does not run. It has:

	- *caller* (*uid*, *gid*, *pid*, *ppid*, *cwd*), *profile* (*name*, *source*), *limits*, and for a step *session* (*id*, *step*);
	- *workdir* and *staged*, and *in_place* and *image* if they apply;
	- *program* (for a compiled job, the compiler), *args*, and *args_sha256*, of the arguments with a NUL after each;
	- *variables*: their names only;
	- *job*, or null for *-x*: *name*, *size*, *sha256*, the first 1 MiB as *code*, *code_clipped*, and *code_base64* if it is not UTF-8;
	- *inputs*: the *name*, *size* and *sha256* of each copy.

*end*
	Has the whole *result*. If it cannot be written, sbxrun warns, even with *-q*.

*open*
	Like *start*, for *--open*, with the session's *id* and no *end*.

*close*
	Has the *session* and the *result*, when a session's work is brought back.

A start with no end means that sbxrun was killed, and an end with no start that the sandbox could not be set up. A
mistake in the options or the profile leaves no record. A job that is tried again gets a new id. So does each case, whose records also have *case*, with
the request's id in *of*, and an *index*; the build is recorded under the request's id.

*log.content = hashes* leaves out the code, arguments, streams, value, warnings and hints. Names that the job chose become
*path_sha256* and *detail_sha256*, and *killed* is hashed likewise. Blocked hosts and the names of inputs are kept.

# ENVIRONMENT

*SBXRUN_ISOLATION*
	The isolation, if neither the profile nor an option names one.

*SBXRUN_LOG*
	The audit log's folder. It overrides *log.dir*, and *--log* overrides it.

*SBXRUN_HOOK*
	Set by the hooks for pre-commit, so that one whose *args* name nothing is refused.

*XDG_CONFIG_HOME*, *XDG_CACHE_HOME*, *XDG_STATE_HOME*
	The folder _sbxrun_ in these holds your _profiles_, the cache, and what is kept for work in place.

*PATH*, and tools' variables such as *PYENV_VERSION*
	See *TOOLCHAINS* in *sbxrun-profile*(5).

*GIT_DIR*, *GIT_CONFIG_GLOBAL* and the like
	sbxrun's calls of git get only the *GIT_* variables that find the repository or hold settings.

# SEE ALSO

*sbxrun-tutorial*(7), *sbxrun-profile*(5), *sbxrun-in-place*(7), *sbxrun-agents*(7), *sbxrun-recipes*(7), *sbxrun-security*(7),
*sbxrun-isolation*(7), *sbxrun-support*(7)
