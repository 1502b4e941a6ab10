sbxrun-agents(7)

# NAME

sbxrun-agents - sessions, the MCP server, and standby sandboxes

# SESSIONS

A session keeps a sandbox's files across several jobs, called _steps_. Use one session for one task of one user.

```
id=$(sbxrun --open -p python -i data.csv)
sbxrun --session "$id" -c 'open("notes", "w").write("kept")'
sbxrun --session "$id" -x cat notes
sbxrun --close "$id"
```

Files in */job*, */tmp*, */dev/shm* and *$HOME* last from step to step. Processes do not, and */out* is empty at the
start of each step.

## Files

Give *-C* or *--staged* to *--open*. Any step can add inputs, which stay for later steps, read-only. A step's job file
stays too; for *-c* it is *sbxrun-main* plus the suffix. A new input or job file replaces whatever has its name.

If a step's _FILE_, or an _ARG_ of *-a*, belongs to the session's work tree, the step sees it as it is in the session,
even if an earlier step changed, created or deleted it. A file that the session never had is copied from the host as
an input. *-i* always copies from the host. A _FILE_ is refused if a step turned it into a link that leads out of
*/job*, or to an input.

## Settings and limits

The profile is fixed at *--open*, but each step finds the interpreter and the credentials' secrets from its own
environment. A step can set *[env]*, *run.buffered*, *output.dir*, *limits.stdout* and *limits.stderr*, and an audit log if the
session has none. It can lower the other limits, except *disk*. Any other setting is refused. A step's *-p*, or the
suffix of its file, chooses only the language: the interpreter, its variables and its *[file]* sections.

*disk*, *input*, *network.max_bytes* and *network.max_requests* cover the whole session. A step that starts on a full
disk is not stopped for that, so that it can delete something. If a step's sbxrun gets SIGKILL, that step's network
use is not counted.

## Order and lifetime

Steps run one at a time, in order of arrival. The wait does not count against the timeout. The next step starts only
once the previous one's output has been read, so do not pipe one step into another.

*[session]* in *sbxrun-profile*(5) limits the number of steps and how long the session lasts. A step that is running
when the session ends gets the status *cancelled*, and exits 125.

Each result has a warning once the steps left are at most five, and at most half of *max_steps*. After the last step,
*--close* _ID_ *-o* _DIR_ can still copy the files out.

A session lives in two idle processes, and writes nothing to disk. It ends if either process is killed. Steps reach it
through an abstract socket, so a step must run in the network namespace where the session was opened, with the same
version of sbxrun. If the session does not answer, the step exits 125 after six seconds, or after about one if the two
processes are stopped. *--close* then kills them.

# LIVE SESSIONS

A _live_ session also keeps the interpreter, with its variables and its processes. The profiles *notebook* (Python) and
*shell* (bash) are live. *--open --live* makes any profile live that has *run.step_loader*, as *python*, *node* and *sh*
do. It works with *namespace* and *gvisor* isolation.

```
id=$(sbxrun --open -p notebook -i data.csv)
sbxrun --session "$id" -c 'rows = open("data.csv").readlines()'
sbxrun --session "$id" -c 'len(rows)'
sbxrun --close "$id"
```

The interpreter is the one that *--open* finds, and starts with the first step. Each step has its own exit status,
standard input and result. What background processes print between two steps is given with the next, cut to 8K of each
stream. So are the blocked attempts, the network use and the CPU time of that interval. */out* is collected, and its
files are removed, as each step ends; a file that is still being written is taken as it is then.

A step's inputs are copied into */job*, where they are writable. *-x* runs a command as a child of the interpreter, and a
variable from *-e* stays set. A step cannot choose another language, or lower any limit but the timeout, the CPU time and
those on its input and output, or use *--collect*. Under gVisor, a step's standard input is read to its end before the
step starts.

*limits.cpu_time* is for each step, and counts all of the session's processes from the end of the last step. The first
step also pays for the interpreter's start.

## Failure

An error keeps the state. At the timeout, or when the step is cancelled, the interpreter and the processes that the step
started get SIGINT (under gVisor, all processes do), and once more 0.75s later.
If the step stops within 1.5s, the state is kept.

Otherwise the interpreter is ended with all its processes, and the result has *state_lost*. The same happens when a
limit is passed, when the interpreter exits, and when a step's sbxrun gets SIGKILL. The files stay, and the next step
starts a new interpreter. The limits hold between steps too. If the interpreter ends then, the next step runs in a new
one, with *state_lost* and a warning that says why. *--close* with *-o* ends the interpreter before it collects.

## Python

Steps run as a notebook's cells do. *await* works at the top level, and so do *display()*, *%matplotlib*, *%pip*,
*!*_command_ and _name_ *= !*_command_. Any other magic is refused. *multiprocessing* forks, so that it can use
functions from a step. *exit()* ends only the step.

With *run.display*, the value of a last expression is in *value*, unless it is None or the code ends with a semicolon.
Open matplotlib figures, and images that are displayed or are that value, become *figure-*_N_*.png* in */out*. This
works in a single run too.

## bash and Node

In bash, the current folder, variables, functions, options and background jobs last. *exit* ends the interpreter, as
does a failure after *set -e*. In Node, *await* works at the top level, and a name can be declared again. A step ends
when its last value, or that promise, is settled; timers go on in the background.

## The loader

The interpreter is started with *run.step_loader* as its argument, and _/dev/null_ as standard input. The loader reads
steps from descriptor 3. Each is a row of fields that end with a NUL: a marker; *code* or *command*; a name for the code;
the path to open as standard input, which may be a FIFO that has no writer left; the code; the number of variables, and
each as _NAME_=_VALUE_; the number of arguments, and each of them. When the step ends, the loader writes the marker and
the exit status, in three digits, to both stdout and stderr.

With *run.display*, SBXRUN_DISPLAY names the file to which it writes the value. In a single run it gets the job file and
its arguments as its own, and reads no steps.

A job can take over its loader. It can then end a step early, with an exit status of its choice. It cannot change any
other status, and the deadline and the limits are kept outside.

# MCP

*--mcp* serves the Model Context Protocol. Put this in the client's configuration:

```
{"mcpServers": {"sbxrun": {"command": "sbxrun", "args": ["--mcp", "-p", "python", "-p", "node"]}}}
```

With a live profile, as in *sbxrun --mcp -p notebook -p shell*, a call that names no session runs in one that the server
keeps for that profile. *close_session* with that *profile*, and no *session*, makes the next call start afresh. A
session that has expired is replaced, and the reply says so.

The server speaks revision 2026-07-28. A client that begins with *initialize* can also use 2025-11-25, 2025-06-18,
2025-03-26 or 2024-11-05.

[[ *Tool*
:[ *Arguments*
|  run_code
:  *code*; optionally *profile*, *stdin*, *session* and *timeout* (seconds; it can only lower the limit)
|  open_session
:  optionally *profile*
|  close_session
:  *session*

Everything else is decided by the server's command line. Each *-p* offers a profile, under its file's name. The first
is the default, and without *-p* the server offers *python*. *-s*, *-t*, *-m*, *-e*, *-i*, *-C* and *--staged* apply
to every profile. With *-o*, each call that delivers files gets a subfolder, which the result gives in *output_dir*.
The description of *run_code* tells the model each profile's language, limits and hosts, and the inputs' names.

## Answers

The structured content of *run_code* is the result described in *sbxrun*(1). Any status but *ok*, and any bad
argument, is a tool error, which the model can read.

Up to 8 PNG or JPEG files from */out*, of up to 3M each, come back as images. Text, CSV and JSON files of up to 16K
each, and 64K in all, come back as text, and have a *text* field in the result. Other files are only listed. Without
*-o* no file is saved, and the answer says so.

A reply, or an array of replies, stays under 8 MiB. To fit, sbxrun leaves out images, last first, and names them in
*warnings*. If that is not enough, it shortens the streams and lists, with a warning.

## Limits

Up to *-j* calls run at once, and 256 more, or 64 MiB of them, can wait. *open_session* and *close_session* do not
count towards *-j*, and hold up no other call. No call starts while 16 MiB of replies are waiting for the client to
read them. A message can be up to 16 MiB long and 2,048 levels deep.

A client can have 16 sessions, and can use only those that it opened. Calls on one session run in order. Such a call
can name the session's own profile, or a built-in one, which selects only the language.

Cancelling a call kills its job. When standard input closes, or the server is killed, every job and session ends, and
pending calls get no answer.

# STANDBY

```
[profile]
extends = python

[run]
preload = pandas
```

With *run.preload*, *--mcp* and *--batch* keep _standbys_ ready: fresh sandboxes in which the interpreter has started
and imported those modules. Each standby runs one job and is destroyed. There is one for each slot of *-j* that is
free, and at most 8 for a profile. A new one starts when a job ends. Calls in quick succession can therefore use them
up, and then wait for the imports, as they would without standbys.

The interpreter opens the job file itself, so the job has the usual *\_\_main\_\_*, arguments, traceback and exit
status. The timeout and the CPU time count from the start of the job, but the runtime's own uptime includes the wait.
The modules count towards the job's memory, whether it uses them or not. What they printed during the import is
dropped. Node preloads what *require* can load.

A waiting standby is stopped, and uses no CPU. When the host is short of processes, descriptors or namespaces, sbxrun
closes the standbys.

A request does not use a standby if:

- it has *file*, *inputs*, *files*, *memory*, *env*, *cases* or a session;
- the command line has *-a* or *--staged*;
- one of the server's inputs, mounts or secret files has changed since the standby was built.

An upgrade of a module is not detected, so a standby that is already waiting runs its one job with the old version.

If a module cannot be imported within a minute and within the profile's limits, the job runs without the standby. Its
*warnings* name the module, and so does one message on stderr.

## A loader for another language

A _loader_ is the code that imports the modules in a standby. *run.loader* sets a variable that must make the
interpreter run the loader before it opens the job file, which is still empty. The loader talks to sbxrun on
descriptor 3:

. It reads the modules' names, one a line, up to an empty line.
. It imports them. It then writes an empty line, or a line that says what failed.
. It reads the job's arguments, each followed by a NUL, until end of file.
. It closes the descriptor, restores the variable that *run.loader* set, and returns.

# WARM STARTS

```
sbxrun --batch --warm -p python -s run.preload=pandas <requests
```

A standby only hides the interpreter's start while the machine has idle time. With *--warm*, Python starts and imports
*run.preload* once. That process is the _template_, and each job is a _fork_ of it in a fresh sandbox.

The template has a sandbox of its own, with a job's view, and is never given a request. A job's sandbox is built as
for a cold run, with every wall and ceiling, and the fork joins it. sbxrun then checks the fork from outside: its
namespaces, root, ids, capabilities, filter, resource limits, cores, cgroup and descriptors. Only then does it hand
over the code. A job cannot see or signal the template or another job.

The interpreter opens the job file itself, as in a standby. Threads are waited for, *atexit* handlers run, the job's
objects are finalized, and its open files are flushed. *random* and NumPy's global generator are seeded afresh.

## What forks share

Nothing that a job does reaches a later job. But each starts from the same memory, so they share:

- the address layout, the stack protector's value and the seed of *hash*. A job can learn these, and they are the same
  for the next;
- whatever a module made as it was imported, such as a generator of its own or the key of *multiprocessing*.

So preload only modules that you trust with every job's data. They see no more of the host than a job does. But the
template has capabilities in the jobs' namespaces, so a hostile module could pass data between jobs, and use more of the
kernel than a job can, such as its network configuration.

## What a job can notice

- Its pid is 3, and its session is not PID 1's.
- _/proc/self/cmdline_ lacks its arguments, and _/proc/self/environ_ names the loader. *ctypes* is already imported.
- Files that a module wrote as it was imported are not there, nor are threads that a C library started. OpenBLAS starts
  its own again.
- The preloaded modules are not finalized, and their C libraries' exit handlers may not run.
- Those modules count towards *limits.memory* under the watchdog. A cgroup counts only the
  pages that the job changes.

## When a job is not forked

The job then runs cold, so no request is lost.

[[ *Cause*
:[ *What follows*
|  The template has died, or a fork fails a check
:  It is replaced. After three in a row, as in the last row.
|  An input, mount or secret file of the server's has changed
:  It is replaced.
|  The request has *file*, *cases*, another profile or environment, or a file with the name of an imported module
:  One message on stderr. Other requests are still forked.
|  The profile is not Python's, or has another isolation or a credential over TLS; the command line has *-a* or *--staged*; the interpreter is a copy in the work tree; a module fails, or keeps a file, shared memory, a Python thread or a process
:  One message on stderr. All jobs run from standbys, or cold.

The steps of a session are never forked. An upgrade of an installed module is not detected, so restart sbxrun after one.

Running jobs outlive the template's interpreter, but not its PID 1 or its supervisor. If one of those is killed, a job
with no network is run again from its start, and any other ends with the status *error*.

# SEE ALSO

*sbxrun*(1), *sbxrun-profile*(5), *sbxrun-security*(7)
