sbxrun(1)

# NAME

sbxrun - run code that nobody reviewed, so that it can do no harm

# SYNOPSIS

*sbxrun* [_OPTIONS_] _FILE_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *-c* _CODE_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *-x* _COMMAND_ [_ARG_...]++
*sbxrun* [_OPTIONS_] *--batch*|*--mcp*|*--open*

# DESCRIPTION

sbxrun reads a profile, builds a sandbox, runs the profile's interpreter on _FILE_ and keeps the deadline from
outside. The job gets no network, none of the caller's variables or files, and a ceiling on everything. The sandbox
is then thrown away. It needs Linux 5.14 or later with user namespaces, and no root, daemon or setuid bit.

A _FILE_ of *-* is standard input. Options end at the first operand, after *-c* _CODE_, or at *--*, and everything
after that reaches the job untouched. Long options cannot be abbreviated.

# OPTIONS

## What to run

*-c* _CODE_
	Run _CODE_, saved as *main* plus the profile's suffix; or as *sbxrun-main* if an input has that name, and in a work
	tree or a session. Needs *-p*.

*-x*
	Run the first operand as a command, in place of the interpreter. A bare name is found on the caller's PATH.
	A relative path is one within */job*, so give the file with *-i* too.

*-p, --profile* _NAME_|_PATH_
	The profile; see *sbxrun-profile*(5). The default is the one for _FILE_'s suffix, and *base* for *-x*.

## Settings

*-t, --timeout* _TIME_
	Sets *limits.timeout*.

*-m, --memory* _SIZE_
	Sets *limits.memory*.

*-s, --set* _SECTION_._KEY_=_VALUE_
	Sets any key, or adds to a list. Paths are relative to the current folder.

*-e, --env* _NAME_=_VALUE_
	Gives the job one variable, exactly as written.

## Files

*-i, --input* _PATH_
	Gives the job a read-only copy of a file or folder. _data/a.csv_ appears as _/job/data/a.csv_, and an absolute or *..*
	path under its last name, as _/job/a.csv_. Within a folder, links stay links, and sockets, pipes and devices are left
	out, and so is the audit log. At the top of *-i .*, links are treated as for *-a*. At most 50,000 inputs, holding
	2,000,000 files, 128 folders deep.

*-a, --input-args*
	Every _ARG_ that names a regular file under the current folder becomes an input, at the same relative path; so
	does a _COMMAND_ like _./check_. Such an _ARG_, if absolute, is made relative. A link that leads out of the folder,
	or to a name in *mounts.hide*, is left out. With *-C* or *--staged*, a file of the work tree is not copied again:
	its _ARG_ becomes its path in */job*.

*-C, --workdir* _DIR_
	*/job* starts as a writable copy of _DIR_, less the names in *mounts.hide*. _DIR_ never changes. The copy counts
	towards *limits.input*, and only what the job adds towards *limits.disk*. A _FILE_ within _DIR_ keeps its place,
	and is refused if it is a link to a hidden name. What vanishes from _DIR_ during the copy is skipped.

*--staged*
	The same, from the git index of the current repository, with its top at */job*. Files are as they will be
	committed, with no filter applied (so Git LFS files are pointers). A submodule is an empty folder. A _FILE_ that
	is in the index runs as it is there.

*-o, --output* _DIR_
	Collects */out* into _DIR_, which is made if need be. See *OUTPUT*.

*--overwrite*
	Lets the output replace files in _DIR_.

## Reporting

*--json*
	Captures both streams and prints the result, on one line, as the only thing on stdout.

*--result* _FILE_
	Streams as usual, and writes the result to _FILE_. It refuses to overwrite an input, a profile, or a file with the suffix
	of a program.

*--log* _DIR_
	Keeps an audit log in _DIR_. It overrides *SBXRUN_LOG*, which overrides *log.dir*.

*-q, --quiet*
	Prints none of sbxrun's own messages except its own failures, and any loss of output that was asked for.

## Other modes

*--batch*
	Runs many requests. See *BATCH*.

*-j, --jobs* _N_
	How many requests or MCP calls run at once, up to 1,024. The default is the number of cores. Unless the caller is
	root, it is at most a sixth of *ulimit -u*. When the host is short of processes, descriptors or namespaces, a request
	whose job has not started waits for a running one to end, and fails only if it cannot start alone. Fewer then run at
	once, with one more every 10 seconds.

*--mcp*
	Serves the Model Context Protocol on standard input and output. See *sbxrun-agents*(7).

*--open*
	Opens a session, a sandbox whose files last for several steps, and prints its id. See *sbxrun-agents*(7).

*--session* _ID_
	Runs the job as that session's next step.

*--close* _ID_
	Destroys the session, and stops a step that is running. With *-o*, it first waits for its turn and delivers the
	session's */job*, less the inputs, under the output contract. *require* is not applied, and *-s* can set any
	*[output]* key. If the delivery fails, the session stays open.

*--list-sessions*
	Lists the caller's sessions; with *--json*, one object a line. One that does not answer is named on stderr.

*--explain*
	Prints every effective setting, mount and variable with where it came from, and runs nothing. It prints text even with *--json*.

*--list-profiles*
	Lists the profiles that can be named.

*--doctor*
	Builds a sandbox of the profile's isolation and says what this host offers, or why it cannot and how to fix that
	(exit 125). It looks for the other isolations' engines, and does not start them.

*--selftest*
	Tries each wall of the profile with probes built into the binary, and exits 1 if any is not held. With
	*--json* it prints *held* and a list of *checks*. To stay quick, it tries a larger ceiling at 1s, 256M of
	memory, 128 processes, 512M of disk or 64M of output. The canary file is made in *TMPDIR*.

*-h, --help*
	Prints a summary.

*-V, --version*
	Prints the version.

# WHAT THE JOB SEES

*/job*
	The working folder. It is writable, and holds the job file and the inputs, which are not.

*/out*
	The only thing collected. Also *$SBXRUN_OUT*, and *out* in */job* unless that name is taken or */job* is a work tree.

*/tmp*, */dev/shm*, *$HOME*
	Writable, private and empty at the start. With */job* and */out* they share *limits.disk*.

*/usr*, the interpreter, a small */etc*
	Read-only. *passwd*, *group* and *hosts* are generated, and the time zone is UTC.

*/proc*, a minimal */dev*
	Its own. */proc* is read-only.

The job is uid 1000, with a UTF-8 locale and its own loopback. The run ends when its main process does; any
others get 100 ms to finish.

# STREAMS

Output is relayed byte for byte through pipes. When sbxrun's own output is a terminal, colour, tab and carriage return
pass, and any other control character, or change of writing direction, is shown as *\\x*_NN_. With *2>&1* the two
streams keep their order, unless a result or a log needs them counted apart.

Standard input that the job does not read stays for the caller, if it is a file, pipe or socket. From a terminal,
sbxrun may consume one line that the job never reads. After the first MiB, sbxrun enlarges the caller's pipe, for speed.

A result or output that cannot be written, as to a closed stream, is exit 125. A closed standard input is empty.

At the deadline, or on SIGINT, SIGTERM, SIGHUP or SIGQUIT, the job gets SIGINT and 100 ms later SIGKILL. After such a
signal sbxrun dies of it too, which stops a shell loop. Ctrl-Z suspends the job but not the deadline. The last
output of a job that was stopped is dropped if its reader takes nothing for a second; otherwise sbxrun waits.

# OUTPUT

*/out* is collected once every process is dead, under the profile's *[output]* contract. Links, devices, FIFOs,
sockets, dotfiles, and names that are not plain UTF-8 are left behind and listed in *blocked*. Delivered files are
the caller's, and never executable. Empty folders are not delivered.

Delivery is all or nothing. A breach of the contract, a file that is already in _DIR_ without *--overwrite*, or a link
on the way to it, delivers no file and exits 123. So does a file in the place of the audit log, the result, or
sbxrun's own stdout or stderr. A full disk delivers none and exits 125. Files are first copied to a hidden folder in
_DIR_, by a process that outlives a killed sbxrun just long enough to remove that folder or finish the moves. If that
process is killed, sbxrun takes the moves back, and lists in *files* any that it cannot. Only if both are killed can
some files and _.sbxrun-ID_ remain.

Without *--overwrite*, sbxrun says before the job starts that _DIR_ is not empty. If the run then fails, loses a file
or delivers nothing, a warning says that files in _DIR_ are from an earlier run. Dotfiles and sbxrun's own files do not
count. If _DIR_ holds the current folder, only a failed delivery gets that warning.

A job that failed or was stopped at a limit keeps its own status and delivers the files that pass, up to the caps;
*require* is not applied to it. A run that is cancelled, even during the delivery, delivers nothing.

# EXIT STATUS

[[ the job's own, or 128+N
:[ it exited, or died of signal N
|  123
:  the job succeeded and its output was rejected
|  124
:  wall-clock timeout
|  125
:  sbxrun could not do its part: usage, profile, host
|  126, 127
:  the interpreter or command cannot be run, or was not found
|  137
:  stopped at another ceiling

A job can return any of these itself. *status* in the result is never ambiguous.

# RESULT

One JSON object, valid UTF-8, on every way out, except for a signal while the code is still being read. Later versions
may add fields.

*version*, *id*
	1, and 32 random hex digits.

*status*, *message*
	*ok*, *failed* (non-zero exit), *signaled*, *timeout*, *memory*, *processes*, *cpus*, *disk*, *stream*,
	*output_rejected*, *cancelled*, or *error* (sbxrun's own failure, or the job could not be started); and the
	same in words.

*exit_code*, *signal*, *timed_out*
	The code is null unless the job exited by itself. The signal is the one that ended it, or null.

*stdout*, *stdout_bytes*, *stdout_clipped*, *stderr*, *stderr_bytes*, *stderr_clipped*
	The text, its exact length in bytes, and whether it was clipped. A clipped stream keeps its head and tail, with a
	line between them that says how many bytes are omitted. U+FFFD stands for a byte that is not UTF-8.

*usage*
	*wall_ms*, *cpu_ms* and *peak_memory_bytes*. The peak is the job's alone: the larger of the samples and the kernel's
	high-water mark, which can include a mapped file. It is 0 for a tiny job that ends before the first sample, and
	*warnings* says if it is above the limit. The CPU time misses processes that nobody waited for.

*files*
	Each delivered file's *path*, *size*, *sha256* and detected *type*: png, jpeg, gif, pdf, zip, xlsx, json, csv,
	text or binary.

*blocked*
	What the job tried and was refused, as *kind* (network, syscall, path or output), *detail* and *count*. It holds
	only what was observed, and at most 32 entries of a kind plus one that counts the rest. A connection to the
	loopback is listed if nothing in the sandbox listened there.

*network*
	For each *host* that the proxy let the job ask for, its *requests*, *bytes_sent* and *bytes_received*.

*warnings*
	Anything else that sbxrun has to say.

*limits*, *isolation*, *enforced_by*
	The limits in force, which are no more than the caller's own *ulimit -n*, *ulimit -u* and cores; the isolation; and what kept *memory* (cgroup or watchdog), *processes* (cgroup or rlimit), *cpus*
	(cgroup, affinity or watchdog) and *disk* (tmpfs). A name that starts with *guest-* is the guest kernel's. The last two are
	null if the job never started.

*accelerator*
	For a microVM, *kvm* or *emulation*; else null.

# BATCH

Each line of standard input is a JSON object of at most 16 MiB, and gets a fresh sandbox. The command line's profile,
inputs and work tree apply to all. Blank lines are skipped.

[[ *id*
:[ any JSON value, with integers of up to 63 bits
|  *code* or *file*
:  the job, or its path on the host
|  *args*
:  a list of strings
|  *stdin*
:  a string
|  *inputs*
:  a list of host paths, as for *-i*
|  *files*
:  an object of relative names and their content in base64
|  *timeout*
:  seconds, or a time like "500ms"; a longer one than the profile's is lowered to it

Requests can name any file that the caller can read, so they must come from a trusted writer.

Results come in the order of the requests, each as soon as it can, with *request_id* and *line* added. A slow request
holds up new ones once 64 results for each job, or 32 MiB of them, wait behind it.

A bad line gets an *error* result and costs only itself. It keeps its *request_id* if that can be read. Half of a
surrogate pair, as in "\\ud83d", is an error. The input must be UTF-8; UTF-16 gets one message on stderr, and exit 125.

With *-o*, each request gets a subfolder, given in *output_dir*. Its name is the id, with unusual characters
percent-encoded, and with *@*_LINE_ added if the id is missing or repeated. The output folder, and the files that
sbxrun's standard streams are redirected to, are left out of every work tree and input folder. sbxrun cannot know of a
file behind a pipe, as with *cat* or *tee*.

Progress goes to stderr if that is a terminal. The exit status is 0 if every request's job started, whatever became of
it, and otherwise 125.

# AUDIT LOG

The log is JSON Lines, in one file for each UTC day, _sbxrun-YYYY-MM-DD.jsonl_, with mode 0600. Each user needs a
folder of their own. Every record has *version* (1), *event*, *time* and the run's *id*.

A *start* record is written before the job runs. If it cannot be, the job does not run. It has:

- *caller* (*uid*, *gid*, *pid*, *ppid*, *cwd*), *profile* (*name*, *source*) and *limits*
- *session* (*id*, *step*), for a step
- *workdir* and *staged*; the files of a work tree are not listed
- *program*, *args*, and *args_sha256*, the hash of the arguments with a NUL after each
- *variables*: their names, never their values
- *job*: *name*, *size*, *sha256*, and the first 1 MiB as *code*, with *code_clipped*. Code that is not UTF-8 is also
  in *code_base64*. It is null for *-x*.
- *inputs*: each file's *name*, *size* and *sha256*. The hashes are of the sandbox's own copies.

An *open* record is the same for *--open*, with the session's id as its own, and has no end. A *close* record has the
*session* and the *result* of *--close* with *-o*.

An *end* record has the whole *result*. A start with no end is a run whose supervisor was killed; an end with no start
is one that failed in set-up. A mistake in the command line or the profile leaves no record. Nor does a try
that is made again after a shortage, unless its start was written; the next try has a new id. A failure to write the
end is reported on stderr even with *-q*, and in *warnings*, and leaves the exit status alone. Records are not synced
to disk.

With *log.content = hashes* the code, the arguments, both streams and the warnings are left out, and names that the
job chose (output files and blocked paths) are given only as *path_sha256* and *detail_sha256*. Blocked hosts and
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

*SBXRUN_LOG*
	The audit log's folder.

*SBXRUN_HOOK*
	Set by the pre-commit hooks, so that one whose *args* name nothing to run is refused.

*XDG_CONFIG_HOME*, *HOME*
	Where the user's profiles are.

*XDG_CACHE_HOME*
	Where a microVM's snapshots are; by default _~/.cache_.

*PATH*, and version managers' variables such as *PYENV_VERSION*
	Which interpreter runs.

# SEE ALSO

*sbxrun-profile*(5), *sbxrun-security*(7), *sbxrun-isolation*(7), *sbxrun-agents*(7), *sbxrun-recipes*(7)
