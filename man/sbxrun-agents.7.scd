sbxrun-agents(7)

# NAME

sbxrun-agents - the MCP server, sessions, and faster starts

# DESCRIPTION

This page is for running many jobs, as an agent or a grader does. *sbxrun*(1) defines the words that it uses.

[[ *You want to*
:[ *See*
|  give a model a tool that runs code
:  MCP
|  run the agent itself in the sandbox
:  A WHOLE AGENT INSIDE
|  keep files from one job to the next
:  SESSIONS
|  also keep variables and background processes
:  LIVE SESSIONS
|  answer an occasional job without waiting for its imports
:  STANDBYS
|  run many Python jobs without repeating their imports
:  WARM STARTS

# MCP

*--mcp* serves the Model Context Protocol on standard input and output. Put this in the client's configuration:

```
{"mcpServers": {"sbxrun": {
    "command": "sbxrun",
    "args": ["--mcp", "-p", "python", "-p", "node"]}}}
```

Each *-p* offers the model a profile, under the name of its file. The first is the default. Without *-p*, the server
offers *python*. *-s*, *-t*, *-m*, *-e*, *-i*, *-C* and *--staged* apply to every profile. The model cannot choose files
or hosts, or raise a limit. It is told each profile's language, limits and allowed hosts, and the names of the inputs.

## Tools

*run_code*
	Runs *code* in a new sandbox. The optional arguments are *profile*, *stdin*, *session*, and *timeout*, in seconds,
	which can only lower the limit.

*open_session*
	Opens a session (see *SESSIONS*), and returns the id to pass as *session*. It takes an optional *profile*.

*close_session*
	Destroys the *session* that it is given.

*write_file*
	Puts *text* or *base64* at *path*, within a session's */job*, */out* or */tmp*, and through no link. It takes an optional
	*session* or *profile*.

*read_file*
	Returns such a file, of up to 5M: as text (up to 256K), as an image, or else as a resource. Neither tool
	is a step, or is in the audit log.

With a live profile (see *LIVE SESSIONS*), the model need not handle sessions at all:

```
sbxrun --mcp -p notebook -p shell
```

The server then keeps a session for the calls that name none. Live profiles share it if they have the same isolation and
audit log, and your settings give them the same mounts, variables, hosts and credentials. They then have the same files, but each
has its own processes and loopback. The one with the largest *limits.disk* opens the session. The model is told which profiles share.

*close_session* with a *profile*, and no *session*, makes all that share with it start afresh. If the session has expired, the
server opens another, and the reply says so. If the isolation offers no live sessions, as with *landlock*, the server does not start. Use
*-p python -p sh* there.

## Replies

The structured content of a reply to *run_code* is the result that *sbxrun*(1) describes. A status other than *ok*, or a
bad argument, is reported as a tool error, which the model can read.

Files that the job writes in */out* come back in the reply:

- PNG and JPEG files as images: up to 8, of up to 3M each;
- text, CSV and JSON files as text: up to 16K each, and 64K in all. The result has the same in each file's *text*;
- other files only by name, for *read_file*.

To keep the files, give the server *-o*. Each call that delivers any then gets a subfolder, which the result gives in
*output_dir*. Without *-o*, the reply says that no file was saved.

In the streams, a line that is drawn again, such as a progress bar, is kept only in its last form. A call with a
*progressToken* gets a progress notification every two seconds.

A reply, or an array of replies, stays under 8 MiB. To fit, sbxrun leaves out images, last first, and names them in
*warnings*. If that is not enough, it shortens the streams and lists, with a warning.

## Limits and versions

Up to *-j* calls run at once. Another 256 calls, or 64 MiB of them, can wait. *open_session* and *close_session* do not
count towards *-j*, and delay no other call. No call starts while 16 MiB of replies are waiting for the client to read
them. A message can be up to 16 MiB long, and nested 2,048 levels deep.

A client can have 16 sessions, and can use only those that it opened. Calls on one session run in order. Such a call
can name the session's own profile, one that shares with it, or a built-in one, which then selects only the language.

Cancelling a call kills its job. When standard input closes, or the server is killed, every job and session ends, and
unfinished calls get no reply.

The model cannot change your work tree. To take its work, find the session with *--list-sessions*, and run *sbxrun --session*
_ID_ with *--diff* or *--apply*. With *-o*, a session's changes are also saved when it ends (see *Bringing the work back*).

The server speaks revision 2026-07-28 of the protocol. A client that begins with *initialize* can also use 2025-11-25,
2025-06-18, 2025-03-26 or 2024-11-05.

# A WHOLE AGENT INSIDE

The agent and all its tools then see only the project, reach only the model, and never have the key. For Claude Code, save this
as _~/.config/sbxrun/profiles/claude.ini_:

```
[profile]
extends = dev

[network]
allow = api.anthropic.com:443

[credential anthropic]
host = api.anthropic.com:443
header = x-api-key
from_env = ANTHROPIC_API_KEY
variable = ANTHROPIC_AUTH_TOKEN
allow = POST /v1/messages
allow = POST /v1/messages/count_tokens
allow = GET /api/claude_code/policy_limits
allow = GET /api/claude_code/settings

[env]
CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = 1
CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL = 1
; Skips the first-run screens, which need another host.
IS_DEMO = 1
```

With your key in *ANTHROPIC_API_KEY*, run this in the project:

```
sbxrun -p claude -w . -T -x claude
```

Its settings and conversations are in the project's lasting home, so *--continue* works; your own _~/.claude_ stays out. It
cannot change the project's _.claude_, so "don't ask again" does not last. Add an *allow* to *[network]* for each registry that
it needs. *sbxrun --undo* takes back the run.

# SESSIONS

A session keeps a sandbox's files across several jobs, called _steps_. Each step can read and change what earlier ones
left, so use a session for only one task of one user.

```
id=$(sbxrun --open -p python -i data.csv)
sbxrun --session "$id" -c 'open("notes", "w").write("kept")'
sbxrun --session "$id" -x cat notes
sbxrun --close "$id"
```

Files in */job*, */tmp*, */dev/shm* and *$HOME* last from step to step. Processes do not, and */out* is empty at the
start of each step.

## Parallel steps

With *session.parallel*, steps run at once, each with its own streams, status and timeout. They share the files, the loopback
and the processes, so one step can start a server for others to call. What a step leaves in the background goes on, and its
later output is dropped. A timeout or a cancellation ends only what that step started. The other limits bind the session as a
whole: passing one ends every process, and each running step is told so. It needs the *namespace* isolation, and cannot go
with *session.live* or *run.display*.

## Order and lifetime

By default a session ends after 5 minutes with no step, or after an hour in all, and allows 50 steps. *[session]* in
*sbxrun-profile*(5) changes that. A step that is running when the session ends gets the status *cancelled*, and exits 125.
Results warn when few steps are left: at most five, and at most half of *session.max_steps*. *--close* with *-o* still
works after the last step.

Steps run one at a time, in order of arrival, and the wait does not count towards the timeout. A step starts only once the
previous one's output has been read, so do not pipe one step into another.

## Files

A work tree (*-C* or *--staged*) can be given only to *--open*. Inputs can also be given to any step, and stay for later
steps, read-only. A step's job file stays too. A new input or job file replaces whatever has its name.

A step's _FILE_, or an _ARG_ with *-a*, may belong to the session's work tree. The step then sees the session's version,
even if an earlier step changed, created or deleted the file. A file that the session never had is copied from the host
as an input. *-i* always copies from the host. A _FILE_ is refused if an earlier step replaced it by a link that leads out
of */job*, or to an input.

Before each step, what has changed on the host in the work tree (*-C*) and the read-only inputs is brought in, less secrets,
as in the first copy. If both sides changed a file, the session keeps its own, with a warning.

## Bringing the work back

*--session* _ID_ or *--close* _ID_, with *--diff* or *--apply* and no job, brings back the changes to the work tree (see
*CHANGES* in *sbxrun*(1)). *--close* _ID_ *-o* _DIR_ delivers the files of */job*. All three wait for running steps. They
refuse a file whose writer was killed, or that a step changed before it was cut short, until a step
writes, removes or touches it.

A session that was opened with *-o* _DIR_, and ends without *--close*, saves there its changed files in *session-*_ID_, a patch
for a work tree in *session-*_ID_*.patch*, and any notes in *session-*_ID_*.txt*. If a file may be unfinished, _ID_ is
followed by *-unfinished* in the first two.

## Settings and limits

*--open* fixes the profile. A step can still:

- choose the language, with *-p* or its file's suffix. Only that profile's interpreter, variables and *[file]* sections
  are used;
- set variables, *run.buffered*, *output.dir*, *limits.stdout* and *limits.stderr*;
- lower any other limit, except *limits.disk*;
- keep an audit log, if the session has none.

Any other setting is refused. Each step finds the interpreter, and the secrets of any credentials, from its own
environment.

Four limits cover the whole session, and not each step: *limits.disk*, *limits.input*, *network.max_bytes* and
*network.max_requests*. A step that starts with the disk already full is not stopped for that, so it can delete
something. If the sbxrun that runs a step gets SIGKILL, that step's network use is not counted.

## Where a session is kept

A session is held in memory by two idle processes, and ends if either is killed. Steps reach it through an abstract Unix
socket. So a step must be started in the network namespace where the session was opened, and by the same version of sbxrun.

If the session does not answer, the step exits 125 after six seconds, or after about one if the two processes are
suspended. *--close* then kills them.

# LIVE SESSIONS

A _live_ session also keeps the interpreter running, with its variables and its processes. The profiles *notebook*
(Python) and *shell* (bash) are live. *--open --live* does the same for *python*, *node*, *sh*, and any other profile that
has *run.step_loader*. *sbxrun-isolation*(7) says which isolations offer live sessions.

```
id=$(sbxrun --open -p notebook -i data.csv)
sbxrun --session "$id" -c 'rows = open("data.csv").readlines()'
sbxrun --session "$id" -c 'len(rows)'
sbxrun --close "$id"
```

Each step has its own standard input, exit status and result. The interpreter is the one that *--open* finds, and it
starts with the first step.

## Python

Steps run as a notebook's cells do. *await* works at the top level, and so do *display()*, *%matplotlib*, *%pip*, *%time*,
*%timeit*, *%%time*, *%%timeit*, *%%bash*, *%%sh*, *%%writefile*, *!*_command_ and _name_ *= !*_command_. Any other IPython magic is refused. *exit()* ends only the step. *multiprocessing*
starts its workers with a fork, so they can use functions that a step defined.

With *run.display*, as in *notebook*, the value of the last expression is in the result's *value*, unless it is None or the
code ends with a semicolon. Open matplotlib figures are saved in */out* as *figure-*_N_*.png*. So is the rich form of what is
passed to *display()* or is the last value, with its own suffix, such as _.html_. A data frame stays text. *run.display* also works without a session.

## bash and Node

In bash, the current folder, variables, functions, options and background jobs last. *exit*, *exec* _PROGRAM_ and a failure
under *set -e* end only the step, and a trap on EXIT runs when its step ends. After an error that bash cannot survive, such as an unset
variable under *set -u*, a new bash takes over the state, less the traps and the table of jobs.

In Node, *import* and *await* work at the top level, and a name can be declared again. Such names are global, so one like
*setTimeout* also hides Node's from the modules. A step waits for its last value, if that is a promise, and for the timers,
file operations, HTTP requests and child processes that it started. An error in their callbacks fails it.

A server, or anything after *unref()*, holds up no step. What may never end gets one second, and is then named on stderr and
left running: an interval, a timer of over 10s, a connection, a worker, or a child with no *exit* or *close* listener.

## When a step fails

An error in a step loses nothing. At the timeout, or when a step is cancelled, the interpreter and the processes that the
step started get SIGINT, and again after half of *limits.grace*, which is at least 1.5s here. (Under gVisor, all of the
session's processes do.) If the step stops within the grace, nothing is lost either.

The interpreter and all its processes are ended, and the result has *state_lost*, if:

- the step does not stop in that time;
- any other limit is exceeded;
- the interpreter exits;
- the sbxrun that runs the step gets SIGKILL.

The files stay, and the next step starts a new interpreter. *--close* with *-o* first lets the interpreter exit, and
waits up to the timeout for the processes that still work. If one has to be killed with a file open, it delivers nothing
and exits 123. A step's input that would go back unchanged is skipped.

## Between steps

Background processes keep running between steps, under the same limits. The next step's result includes their blocked attempts,
network use and CPU time. Its stderr has their output, cut to 8K of each stream, with *[background]* before each line. In bash, the
same goes for what they print during later steps. Each step has its own pipes; under gVisor, a process named
_sbxrun-agent_ relays them. If the interpreter ended meanwhile, the next step runs in a new one, with *state_lost* and a warning that says why.

*limits.cpu_time* applies to each step. It counts all of the session's processes, from the end of the previous step. For
the first step, it includes the interpreter's start.

## Other differences from a plain session

- */out* lasts. A step delivers the files there that have changed and are closed, and may replace what the session
  delivered before. Except under gVisor, it first waits for a background process that works with one open.
- A step's inputs are writable.
- *-x* runs a command as a child of the interpreter, and a variable from *-e* stays set.
- A step cannot choose another language, or use *--collect*. It can lower only the timeout, the CPU time, and the limits on
  its input and output.
- Under gVisor, a step's standard input is read to its end before the step starts.

# STANDBYS

A small job can spend most of its time starting the interpreter and importing modules. *run.preload* does that before the
job arrives:

```
sbxrun --mcp -p python -s run.preload=pandas
```

*--mcp* and *--batch* then keep _standbys_ ready: new sandboxes in which the interpreter has started and imported those
modules. Each standby runs one job and is destroyed, and another is started when that job ends. It works for *python*, and
for *node* with modules that *require* can load.

There is one standby for each job that *-j* would still allow, and at most 8 for a profile. Jobs in quick succession can
use them up, and then wait for the imports as usual. For such a load, see *WARM STARTS*. A waiting standby is suspended,
and uses no CPU. If the host runs short of processes, descriptors or namespaces, sbxrun closes the standbys.

## What the job notices

The job has the usual *\_\_main\_\_*, arguments, traceback and exit status. The timeout and the CPU time count from its
start, but the runtime's own uptime includes the wait. The modules count towards its memory, whether it uses them or not.
What they printed while they were imported is dropped.

sbxrun does not notice when a module is upgraded. A standby that is already waiting runs its job with the old version.

## When no standby is used

The job starts in the ordinary way if:

- its request has *file*, *inputs*, *files*, *memory*, *env*, *cases* or a session;
- the command line has *-a* or *--staged*, which one message on stderr points out;
- an input, a mount or a credential's file has changed since the standby was built;
- a module cannot be imported within a minute and within the profile's limits. The job's *warnings* then name the module,
  and so does one message on stderr.

# WARM STARTS

Standbys do the imports early, but still once for each job. With *--warm*, Python starts and imports *run.preload* only
once:

```
sbxrun --batch --warm -p python -s run.preload=pandas < requests.jsonl
```

That Python process is the _template_. It has a sandbox of its own, with the files that a job would see, and is never given
a request. For each job, sbxrun builds a new sandbox with every usual protection and limit, and a fork of the template
moves into it. A job cannot see or signal the template or another job. Each of a request's *cases* is a fork of its own.

Before the fork gets the job's code, sbxrun checks it from outside: its namespaces, root folder, ids, capabilities, system
call filter, resource limits, cores, cgroup and descriptors.

sbxrun does not notice when a module is upgraded, so restart it after an upgrade.

## What the jobs share

Nothing that a job does reaches a later job. But all start from the same memory, so they share:

- the address layout, the stack protector's value and the seed of *hash*. A job can learn these, and they are the same
  for the next job;
- whatever a module created when it was imported, such as its own random generator, or the key of *multiprocessing*. The
  generator of *random* and NumPy's global one are seeded afresh for each job.

Preload only modules that you trust with every job's data. They see no more of the host than a job does. But the template
has capabilities in the jobs' namespaces. A hostile module could use them to pass data between jobs, and to reach parts of
the kernel that a job cannot, such as its network configuration.

## What the job notices

The job starts as it does in a standby. At its end, as usual, threads are waited for, *atexit* handlers run, its objects
are finalized, and its open files are flushed. These things differ:

- Its pid is 3, and it is not in the same process session as PID 1.
- _/proc/self/cmdline_ lacks its arguments, and _/proc/self/environ_ names sbxrun's loader. *ctypes* is already imported.
- Files that a module wrote when it was imported are not there. Nor are threads that a C library started, though OpenBLAS
  starts its own again.
- The preloaded modules are not finalized, and their C libraries' exit handlers may not run.
- Without a cgroup, those modules count towards *limits.memory*. A cgroup counts only the pages that the job changes.

## When a job is not forked

A job that cannot be forked starts _cold_, that is, in the ordinary way, so no request is lost. The steps of a session are
never forked.

A single request is not forked if it has *file*, another profile or other variables, or a file that is named
like an imported module. sbxrun says so once on stderr, and still forks the others.

In the following cases sbxrun says so once on stderr, and forks no job. It still uses standbys if it can.

- The profile is not Python's, has an isolation other than *namespace*, or has a credential for https.
- The command line has *-a* or *--staged*, or the interpreter is a copy within the work tree.
- A preloaded module fails, or keeps an open file, shared memory, a Python thread or a process.
- Three times in a row, the template has died or a fork has failed its check.

Before that third time, sbxrun just starts a new template. It also does so when an input, a mount or a credential's file
has changed.

Running jobs survive the death of the template. They do not survive that of its sandbox's PID 1, or of the sbxrun process
that watches it. A job with no network is then run again from its start, and any other gets the status *error*.

# WRITING A LOADER

You need this section only to add live sessions or standbys to another language. A _loader_ is a small program in that
language, which talks to sbxrun on descriptor 3. A *[file]* section of the profile usually provides it.

## For live sessions

sbxrun starts the interpreter with *run.step_loader* as its argument, and _/dev/null_ as standard input. For each step, the
loader reads these fields, each of which ends with a NUL:

. a marker;
. the word *code* or *command*;
. a name for the code;
. the path to open as standard input, which may be a FIFO whose writer has already gone;
. the code;
. the number of variables, and then each as _NAME_=_VALUE_;
. the number of arguments, and then each argument.

When the step ends, the loader writes the marker and the exit status, as three digits, to both stdout and stderr. At the
end of the descriptor, it closes the job's files and exits.

With *run.display*, it writes the last value to the file that *SBXRUN_DISPLAY* names. Outside a session, it reads no steps,
and gets the job file and the job's arguments as its own arguments.

The loader runs in the job's interpreter, so a job can take it over. The job can then end a step early, with an exit status
of its choice. It cannot fake any other status, because the timeout and the limits are enforced from outside.

## For standbys

*run.loader* sets a variable. That must make the interpreter run the loader before it opens the job file, which is still
empty at that point. The loader then:

. reads the modules' names, one on each line, up to an empty line;
. imports them, and writes an empty line, or a line that says what failed;
. reads the job's arguments, each followed by a NUL, until end of file;
. closes the descriptor, restores the variable, and returns, so that the interpreter opens the job file.

# SEE ALSO

*sbxrun-tutorial*(7), *sbxrun*(1), *sbxrun-profile*(5), *sbxrun-security*(7)
