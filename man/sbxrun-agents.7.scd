sbxrun-agents(7)

# NAME

sbxrun-agents - a whole agent inside, the MCP server, sessions, and faster starts

# DESCRIPTION

To sandbox only an agent's shell commands, which takes one line, see *sbxrun-sh*(1). This page has the other ways.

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

# MCP

*--mcp* gives a model a tool that runs code. Put this in the client's configuration:

```
{"mcpServers": {"sbxrun": {
    "command": "sbxrun",
    "args": ["--mcp", "-p", "python", "-p", "node"]}}}
```

Each *-p* offers a profile; the first is the default, and with none it is *python*. Your other options apply to all. The model cannot choose files
or hosts, or raise a limit. It is told each profile's language, limits and hosts, and the names of the inputs.

With live profiles, as in *--mcp -p notebook -p shell*, the server keeps a session for the calls that name none, and opens another if
it expires. Profiles with the same isolation, audit log, mounts, variables, hosts and credentials share its files, with the largest of
their *limits.disk*. Each has its own processes and loopback. The model is told which share.

The model cannot change a work tree that *-C* gives. To take its work, find the session with *--list-sessions*, and see *Bringing the work back*.

## Tools

*run_code*
	Runs *code*. The optional arguments are *profile*, *stdin*, *session*, and a lower *timeout*, in seconds.

*open_session*
	Returns an id to pass as *session*. It takes an optional *profile*.

*close_session*
	Destroys a *session*, or the one that is kept for a *profile*.

*write_file*
	Puts *text* or *base64* at *path*, within a session's */job*, */out* or */tmp*, and through no link. It takes an optional
	*session* or *profile*.

*read_file*
	Returns such a file, of up to 5M: as text (up to 256K), an image or a resource. Neither tool is a step, or is in the audit log.

## Replies

A reply to *run_code* has the result of *sbxrun*(1) as its structured content. A status other than *ok* is a tool error. A progress bar is kept only
in its last form. A call with a *progressToken* gets a notification every two seconds. The files in */out* come back:

- PNG and JPEG files as images: up to 8, of 3M each;
- text, CSV and JSON files as text, also in the result's *text*: up to 16K each, and 64K in all;
- other files by name, for *read_file*.

With *-o*, each call's files are also kept, in *output_dir*. To stay under 8 MiB, a reply loses images, and then text, with a warning.

## Limits and versions

Up to *-j* calls run at once, and 256 more, or 64 MiB, can wait. None starts while 16 MiB of replies are unread. A message can
have 16 MiB and 2,048 levels. A client can have 16 sessions, and use only its own. A call on one can name its profile, one that shares with it,
or a built-in one for the language alone.

Cancelling a call kills its job. When standard input closes, or the server is killed, every job and session ends.

The server speaks revision 2026-07-28 of the protocol and, after *initialize*, 2025-11-25, 2025-06-18, 2025-03-26 or 2024-11-05.

# SESSIONS

A session keeps */job*, */tmp*, */dev/shm* and *$HOME* across several jobs, called _steps_. Processes and */out* do not last. Each step can change what
earlier ones left, so use a session for one task of one user. *[session]* in *sbxrun-profile*(5) says how long it lasts.

```
id=$(sbxrun --open -p python -i data.csv)
sbxrun --session "$id" -c 'open("notes", "w").write("kept")'
sbxrun --session "$id" -x cat notes
sbxrun --close "$id"
```

Steps run in order of arrival, and waiting does not count towards the timeout. One starts only when the
previous one's output has been read, so do not pipe one into another.

A session is held in memory by two processes, and ends if either is killed. A step needs the same network namespace and version of sbxrun
as *--open* had. If the session does not answer within six seconds, the step exits 125, and *--close* kills those processes.

## Parallel steps

With *session.parallel*, steps run at once, each with its own streams, status and timeout. They share the files, the loopback
and the processes, so one can start a server for others to call. What a step leaves in the background goes on, and its
later output is dropped. A timeout or cancellation ends only what that step started. Passing any other limit ends every process, and
each running step is told so. It cannot go with *session.live* or *run.display*.

## Files

Only *--open* takes a work tree. Any step can add inputs, which stay, as its job file does, and replace whatever has their names.
For a _FILE_, or an _ARG_ with *-a*, within the work tree, a step gets the session's version if it ever had one. *-i* always copies from the host.

Before each step, the host's changes to the work tree (*-C*) and the read-only inputs are brought in, less secrets. If both sides
changed a file, the session keeps its own, with a warning.

## Bringing the work back

*--session* _ID_ or *--close* _ID_, with *--diff* or *--apply* and no job, brings back the changes to the work tree. *--close* _ID_ *-o* _DIR_
delivers the files of */job*, except inputs; *-s* can set *[output]* for that, but *require* does not apply. If _DIR_ is the work tree, it delivers only
what the session changed, and nothing if the host changed one of those files too.

All three wait for running steps. They refuse a file whose writer was killed or cut short, until a step writes, removes or touches it.

A session that was opened with *-o* _DIR_, and ends without *--close*, saves there its changed files in *session-*_ID_, a patch
in *session-*_ID_*.patch*, and any notes in *session-*_ID_*.txt*. The first two get *-unfinished* after _ID_ if a file may be so.

## Settings and limits

*--open* fixes the profile. A step can only:

- choose the language, with *-p* or a suffix, which gives that profile's interpreter, variables and *[file]* sections;
- set variables, *run.buffered*, *output.dir*, *limits.stdout* and *limits.stderr*;
- lower any other limit but *limits.disk*;
- keep an audit log, if the session has none.

Each step finds the interpreter, and credentials' secrets, in its own environment. *limits.disk*, *limits.input*, *network.max_bytes* and
*network.max_requests* cover the whole session, less the network use of a step whose sbxrun got SIGKILL. A step can start with a full disk, to delete something.

# LIVE SESSIONS

A _live_ session also keeps the interpreter that *--open* finds, with its variables and processes. *notebook*
(Python) and *shell* (bash) are live, and *--live* makes *python*, *node* or *sh* so.

```
id=$(sbxrun --open -p notebook -i data.csv)
sbxrun --session "$id" -c 'rows = open("data.csv").readlines()'
sbxrun --session "$id" -c 'len(rows)'
sbxrun --close "$id"
```

Each step has its own standard input, exit status and result. Unlike in a plain session:

- */out* lasts. A step delivers the files there that have changed and are closed, and may replace the session's earlier ones.
  Except under gVisor, it first waits for a background process that works with one open.
- A step's inputs are writable, *-x* runs a child of the interpreter, and a variable from *-e* stays set.
- A step cannot choose a language or use *--collect*. It can lower only the timeout, the CPU time, and the limits on input and output.
- Under gVisor, a step's standard input is read to its end first.

Background processes go on between steps, under the same limits. The next result includes their blocked attempts, network use and CPU time.
Its stderr has their output, up to 8K of each stream, marked *[background]*; in bash, so is what they print during later steps.

## Python

Steps run as a notebook's cells do. Top-level *await*, *display()*, *%matplotlib*, *%pip*, *%time*,
*%timeit*, *%%time*, *%%timeit*, *%%bash*, *%%sh*, *%%writefile*, *!*_command_ and _name_ *= !*_command_ work, and other magics are refused.
*exit()* ends only the step. *multiprocessing* forks, so workers can use a step's functions.

With *run.display*, even outside a session, the last expression is in the result's *value*, unless it is None or ends with a semicolon. Open
matplotlib figures are saved in */out* as *figure-*_N_*.png*, and other rich displays with their own suffix. A data frame stays text.

## bash and Node

In bash, the current folder, variables, functions, options and background jobs last. *exit*, *exec* _PROGRAM_ and a failure
under *set -e* end only the step, and a trap on EXIT runs then. After an error that bash cannot survive, as under *set -u*, a new bash
takes over all but the traps and the table of jobs.

In Node, *import* and *await* work at the top level. Names there are global, and can be declared again. A step waits for its last value, and for the timers,
file operations, HTTP requests and child processes that it started; an error in their callbacks fails it. A server, or anything after *unref()*, holds up
no step. An interval, a timer of over 10s, a connection, a worker, or a child with no *exit* or *close* listener gets one second, and is then named and left running.

## When a step fails

An error loses nothing. At the timeout or a cancellation, the interpreter and the step's processes (under gVisor, all) get SIGINT, twice
within a grace of at least 1.5s. If the step stops then, nothing is lost either.

If it does not, or another limit is exceeded, or the interpreter exits, or the step's sbxrun gets SIGKILL, all processes end, and a result has *state_lost*.
The files stay, and the next step starts a new interpreter.

*--close* with *-o* first lets the interpreter exit, and waits up to the timeout for processes that still work. If one has to be killed with a file open, it
delivers nothing and exits 123.

# STANDBYS

A small job can spend most of its time importing modules. With *run.preload*, *--mcp* and *--batch* keep _standbys_ ready: new, suspended sandboxes in which
Python or Node has already done that. Each runs one job.

```
sbxrun --mcp -p python -s run.preload=pandas
```

There is one for each job that *-j* would still allow, and at most 8 for a profile. Jobs in quick succession use them up; see *WARM STARTS*.

The job has the usual *\_\_main\_\_*, arguments, traceback and exit status. Its timeout and CPU time count from its
start, but the runtime's uptime includes the wait. The modules count towards its memory, and what they printed is dropped. A waiting
standby does not notice that a module was upgraded.

A job starts _cold_, in the ordinary way, if:

- its request needs another sandbox or other variables, as with *file*, *inputs*, *files*, *memory* or *env*. That uses up a standby;
- it has *cases* or a session, or the command line has *-a* or *--staged*;
- an input, a mount or a credential's file has changed since the standby was built;
- a module cannot be imported within a minute and the profile's limits, which a warning says.

# WARM STARTS

With *--warm*, Python starts and imports *run.preload* only once. Restart sbxrun after you upgrade a module.

```
sbxrun --batch --warm -p python -s run.preload=pandas < requests.jsonl
```

That process is the _template_. It has a sandbox of its own, and never gets a request. Each job or case is a fork of it, in a new sandbox with every usual
protection, which sbxrun checks from outside first. A job cannot see or signal the template or another job.

Nothing that a job does reaches a later one. But all share the address layout, the stack protector's value, the seed of *hash*, and whatever a module
created when it was imported. *random* and NumPy's global generator are seeded afresh.

Preload only modules that you trust with every job's data. The template has capabilities in the jobs' namespaces, so a hostile
module could pass data between jobs, and reach more of the kernel.

The job starts as in a standby, and ends as usual, except that:

- its pid is 3, in another process session than PID 1's;
- _/proc/self/cmdline_ lacks its file and arguments, _/proc/self/environ_ is the template's, and *ctypes* is imported;
- the files that a module wrote, and the threads that a C library started, are not there; OpenBLAS starts its own again;
- the preloaded modules are not finalized, and without a cgroup they count towards *limits.memory*.

A job that cannot be forked starts cold or in a standby, and sbxrun says why, once. That goes for a session's step, and for a request with another
interpreter, a zip archive as its *file*, or a file that is named like an imported module. So it does for *env* with a variable that Python, the C library
or a preloaded module may have read at the start, such as *PYTHONHASHSEED*, *TZ* or *OMP_NUM_THREADS*: set those with *-e*. It goes for all jobs if:

- the profile is not Python's, or has a credential for https;
- the command line has *-a* or *--staged*, or the interpreter is a copy within the work tree;
- a preloaded module fails, or keeps an open file, shared memory, a Python thread or a process;
- three times in a row, the template has died or a fork has failed its check.

A new template starts when an input, a mount or a credential's file has changed. If a template's sandbox dies, its jobs with no network are run
again, and any other gets the status *error*.

# SEE ALSO

*sbxrun*(1), *sbxrun-sh*(1), *sbxrun-profile*(5), *sbxrun-support*(7)
