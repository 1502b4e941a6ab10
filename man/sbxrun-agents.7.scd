sbxrun-agents(7)

# NAME

sbxrun-agents - sessions, the MCP server, and standby sandboxes

# SESSIONS

A session keeps a sandbox's files for one task of one user.

```
id=$(sbxrun --open -p python -i data.csv)
sbxrun --session "$id" -c 'open("notes", "w").write("kept")'
sbxrun --session "$id" -x cat notes
sbxrun --close "$id"
```

Files in */job*, */tmp*, */dev/shm* and *$HOME* last from step to step. Processes do not, and */out* is empty at the start
of each. Inputs can be added at any step, and stay, read-only; so does a step's job file, which for *-c* is *sbxrun-main*
plus the suffix. A new one replaces whatever has its name. *-C* and *--staged* go with *--open*.

A _FILE_, or an _ARG_ of *-a*, that is in the session's work tree is used as it is in the session, even if a step changed,
made or deleted it. One that the session never had is copied from the host as an input; *-i* forces that. A _FILE_ is
refused if a step made it a link that leads out of */job*, or to an input.

The profile is fixed at *--open*, but each step finds the interpreter and the credentials' secrets from its own
environment. A step can set *[env]*, *output.dir*, *limits.stdout* and *limits.stderr*, and a log if the session has
none. It can lower the other ceilings, except *disk*. Anything else is refused. A step's *-p*, or the suffix of its
file, chooses only the language: the interpreter, its variables and its *[file]* sections.

*disk*, *input*, *network.max_bytes* and *network.max_requests* cover the whole session. A step that starts on a full disk is not
stopped for it, so that it can delete something. The network use of a step whose sbxrun got SIGKILL is not counted.

Steps take turns, in the order that they came, and the wait does not count against the timeout. A step has its turn until
its output has been read, so do not pipe one step into another. *[session]* in
*sbxrun-profile*(5) caps the number of steps and the session's life. A step that is running when the session ends gets the
status *cancelled*, and exits 125.

With five or fewer steps left, and at most half of *max_steps*, each result has a warning. After the last step,
*--close* _ID_ *-o* _DIR_ still takes the files out.

Two idle processes hold a session, and it ends if either is killed. Nothing is written to disk. They listen on an
abstract socket, so a step must be in the network namespace where the session was opened, and must be the same version
of sbxrun. If they do not answer, a step exits 125: after about a second if they are stopped, and otherwise after six.
*--close* then kills them.

# MCP

Give this to the client:

```
{"mcpServers": {"sbxrun": {"command": "sbxrun", "args": ["--mcp", "-p", "python", "-p", "node"]}}}
```

The server speaks revision 2026-07-28 and, after *initialize*, 2025-11-25, 2025-06-18, 2025-03-26 and 2024-11-05.

[[ *Tool*
:[ *Arguments*
|  run_code
:  *code*; optionally *profile*, *stdin* and *session*
|  open_session
:  optionally *profile*
|  close_session
:  *session*

The operator's command line decides everything else. Each *-p* offers a profile under its file's name; the first is
the default, and with none it is *python*. *-s*, *-t*, *-m*, *-e*, *-i*, *-C* and *--staged* apply to all. With *-o*,
each call that delivers files gets a subfolder, given in *output_dir*. The tool's description tells the model the
profiles' languages, limits and hosts, and the inputs' names.

The structured content of *run_code* is the result in *sbxrun*(1), in which a file that comes back as text also has
*text*. Any status but *ok*, and any bad argument, is a tool error that the model can read. Up to 8 PNG or JPEG files
of 3M each come back as images. Text, CSV and JSON files of up to 16K come back as text, 64K in all. Other files are
only listed. Without *-o* no file is kept, and the answer says so.

A reply, or an array of replies, stays under 8 MiB. Images are left out, the last first, and named in *warnings*. If that
is not enough, the streams and lists are shortened, with a warning. While 16 MiB of replies wait for the client, no call
starts.

Up to *-j* calls run at once, and 256 more, or 64 MiB of them, can wait. A message may have 16 MiB and 2,048 levels. A
client may have 16 sessions, and can use no others. In a session it can name the session's profile, or a shipped one
for its language. *open_session* and *close_session* do not count towards *-j*, and hold up no other call.
Calls on one session keep their order. A cancelled call's job is killed. When standard input closes,
or the server is killed, every job and session ends, and calls that were not yet answered get no answer.

# STANDBY

```
[profile]
extends = python

[run]
preload = pandas
```

With *run.preload*, *--mcp* and *--batch* keep fresh sandboxes ready, with the interpreter started and those modules imported.
Each runs one job and is destroyed. There is one for each free place under *-j*, at most 8 for a profile. A new one starts
when a job ends, so calls in quick succession use them up, and then wait for the imports as they would anyway.

The interpreter opens the job file itself, so the job has the usual *\_\_main\_\_*, arguments, traceback and exit
status. Its deadline and its CPU time start when it does. The modules count towards its memory, whether it uses them
or not, and what they printed is dropped. A runtime's own uptime includes the wait. A waiting sandbox is stopped, and
uses no CPU. When the host is short of processes, descriptors or namespaces, the standbys give way.

A request starts a sandbox of its own if it has *file*, *inputs*, *files* or a session, if the command line has *-a*
or *--staged*, or if one of the operator's inputs, mounts or secret files has changed since the standby was built. A
module that is upgraded meanwhile stays old for one job.

If a module cannot be imported within a minute and the profile's ceilings, the job runs without the standby. Its
*warnings* name the module, and so does stderr, once. Node preloads what *require* can load.

## A loader for another language

*run.loader* must make the interpreter run the loader before it opens the job file, which is still empty. On descriptor 3 the
loader reads the modules' names, one a line, up to an empty line. It writes an empty line once they are imported, or a line
that says what failed. It then reads the job's arguments, each with a NUL after it, to the end; closes the descriptor;
puts the variable back; and returns.

# SEE ALSO

*sbxrun*(1), *sbxrun-profile*(5), *sbxrun-security*(7)
