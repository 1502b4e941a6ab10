sbxrun-profile(5)

# NAME

sbxrun-profile - the settings of a sandbox

# DESCRIPTION

A profile is an INI file that says how to run a job, what the job can reach, and what its limits are. Most profiles extend
a built-in one, and change a few keys:

```
[profile]
extends = python

[limits]
timeout = 30s
memory = 1G

[output]
allow = *.png
require = summary.json
```

Use it with *sbxrun -p ./report.ini job.py*. To set one key without a file, use *-s*, as in *-s limits.memory=1G*.
*--explain* shows the value of every key, and where it came from. *sbxrun*(1) defines the words that this page uses.

A profile can give the job any file that you can read. Trust a profile only as far as you would trust a script.

# FINDING A PROFILE

If the value of *-p* has a */*, it is a path. A name such as _python_ is looked up in these places, in order, and never in
the current folder:

. _$XDG_CONFIG_HOME/sbxrun/profiles_, which by default is _~/.config/sbxrun/profiles_
. _/etc/sbxrun/profiles_
. the profiles that are built into the binary

_python.ini_ means that file if the current folder has it, and otherwise the name _python_. *--list-profiles* shows all the
names.

Every profile starts from *base*, so a _base.ini_ of your own changes the defaults for all. A profile can extend its own
name, which then means the profile of that name in the next place in the list.

# SYNTAX

Each line is *[*_section_*]* or _key_ *=* _value_. Indentation, line endings, a byte-order mark and the letter case of
sections and keys make no difference. *#* or *;* starts a comment, at the start of a line or after white space. To keep one
in a value, put the whole value in quotes, which are removed.

Lists
	Repeat the key for each value. The values are added to those of the profile that is extended. An empty value clears the
	list. A key that is not a list may appear only once in a file.

Paths
	A relative path starts at the profile's folder, and *~/* is the caller's home.

Sizes
	They need a unit, and are binary: *256M*, *256MB* and *256 MiB* are the same. *1.5G* works too.

Times
	*500ms*, *2.5s*, *1m*, *2h*, *30d*, or a number of seconds.

Placeholders
	In *run.interpreter*, *run.build* and *[env]*, *{memory_mib}* stands for the memory limit in MiB, *{heap_mib}* for three
	quarters of it, *{stack_kib}* for the stack in KiB, up to 1G, and *{cpus}* for the job's number of cores.
	*{unless_buffered:*_TEXT_*}* stands for _TEXT_, or for nothing with *run.buffered = yes*. In *[env]*, the value
	*{unset}* takes an inherited variable away.

A file can have 1 MiB and 20,000 keys, a line 4,096 bytes, a list 10,000 values, a chain of *extends* 32 profiles, and a
sandbox 900 mounts and generated files. On any mistake, sbxrun names the file and the line, and exits 125.

# KEYS

A value after a key's name is its default.

## [profile]

*extends* = base
	The name or path of the profile that this one starts from.

*description*
	A line for *--list-profiles*.

## [limits]

A job that exceeds a limit is stopped, unless the key says otherwise. *sbxrun-security*(7) says how each is enforced.

*timeout* = 5s
	Time by the clock, from the start of the job. At most 30d, or *off*.

*memory* = 256M
	The memory that all of the job's processes use, not their address space. At least 4M.

*grace* = 100ms
	The time between SIGINT and SIGKILL, in which a job can report where it was. *ci* gives 5s.

*stack* = auto
	The size of the stack, whatever the caller's soft limit is. glibc gives each thread as much; only what is used counts as
	*memory*. *auto* is the memory limit for a compiled program, up to half of the host's memory, and otherwise 8M.

*processes* = 32
	Processes and threads together.

*cpus* = 1
	How many cores' worth of CPU the job may use. It can be a fraction, from 0.01. The job sees that many cores, rounded up.

*cpu_time* = off
	The CPU time of all the job's processes together, from 1ms to 30d, or *off*. Unlike the timeout, it does not count time
	spent waiting for a busy host, so it suits grading. Set the timeout well above it. A job that has used more gets the
	status *cpu_time*, even if it then ended by itself. It does not apply to *run.build*.

*disk* = 512M
	What the job writes, in all its writable folders together. It also allows one file or folder for each 16K, and at least
	256. The files are held in the host's memory, but do not count towards *memory*.

*input* = 256M
	The size of the job file, the inputs and the work tree together. If they are larger, the job does not start.

*stream* = 64M
	What the job prints, on stdout and stderr together, or *off*.

*stdout* = 4000
	How many bytes of stdout the result keeps, from its start and its end. The job can print more.

*stderr* = 2000
	The same for stderr.

*open_files* = 1024
	Open files in each process. At the limit, opening another fails, and the job continues.

*build_timeout* = 1m
	The timeout of *run.build*.

*build_memory* = 1G
	The memory limit of *run.build*.

*enforce* = best
	With *best*, the kernel enforces the limits if sbxrun has a cgroup, and otherwise sbxrun measures the job and stops it.
	*kernel* refuses to run the job in that second case.

*cgroup* = auto
	The cgroup v2 under which sbxrun puts the job: *auto*, *off* or a path. It must be _delegated_: owned by the caller or,
	for root, marked as delegated by systemd. This starts sbxrun in one:

	*systemd-run --user --scope -p Delegate=yes sbxrun* ...

	*auto* uses the caller's own cgroup, if it is delegated and sbxrun is alone in it. It can also use that cgroup's parent,
	if the parent is delegated and is not a systemd slice, and the caller's cgroup has no limit that the job would escape.

## [run]

*interpreter*
	The command that runs the job file, with quotes as in a shell. The job file and the job's arguments are added at its
	end. If the command has *{file}* (the job file) or *{program}* (what *build* made), only the arguments are added. *||*
	separates alternatives, of which the first that is on PATH is used. See *INTERPRETERS*.

*suffix*
	A list. Without *-p*, a job file with this suffix gets this profile. A suffix that is only inherited does not count.

*build*
	A command, written like *interpreter*, that first compiles the job file to the file *{program}*. An empty value clears
	it. See *BUILDS*.

*tools*
	A list of the caller's programs, by name or path, that the job gets on its PATH, each with its installation. *auto*, as
	in *sh* and *ci*, means everything on the caller's PATH. See *TOOLCHAINS*.

*pass_env*
	A list of names or globs of the caller's variables that the job gets. *ci* lists those of the terminal, the locale and the
	time zone. A value in your own *[env]* wins. A glob never matches *PATH*, *HOME*, *USER*, *LOGNAME*, *PWD*, *TMPDIR*,
	*SBXRUN_\** or a credential's *from_env*.

*isolation* = namespace
	*namespace*, *auto*, *landlock*, *gvisor* or *microvm*. See *sbxrun-isolation*(7).

*kernel*
	The kernel image that a microVM boots. The default is the host's, or the one from *make setup*.

*display* = no
	*yes* reports the value of the job's last expression, and saves its figures, as a notebook does. See *sbxrun-agents*(7).

*colour* = no
	With *auto*, as in *ci*, tools keep their colours when sbxrun writes to a terminal. See *STREAMS* in *sbxrun*(1).

*terminal* = no
	*yes* is *-T*. *auto*, as in *dev*, is the same if stdin and stdout are both the caller's terminal and *-T* would not be
	refused. See *STREAMS* in *sbxrun*(1).

*debug* = no
	*yes*, as in *sh* and *ci*, lets the job's processes trace, read and write one another, so gdb and strace work. They reach
	none of sbxrun's, and every wall and limit holds, but more of the kernel is exposed. LeakSanitizer, which stops only its own
	program's threads, also works with *no*, unless a container refuses *kcmp*(2). Neither works with *landlock* or *gvisor*. A
	program whose leak check cannot run fails, unless you set *env.LSAN_OPTIONS=detect_leaks=0*.

*buffered* = no
	*yes* makes printing faster, but a job that is killed can lose its last output. See *BUFFERING*.

*settings* = auto
	Whether the job gets the configuration that installed programs keep under _/etc_ and _/var/lib_: *auto* or *always*, which
	mean the same, or *never*. See *PROGRAMS' SETTINGS*.

*preload*
	A list of modules that *--batch* and *--mcp* import before a job arrives. Other modes ignore it. See *STANDBYS* in
	*sbxrun-agents*(7).

*warm* = no
	With *yes*, *--batch* and *--mcp* start the interpreter once, and fork each job from it. Other modes ignore it. See *WARM
	STARTS* in *sbxrun-agents*(7).

The last three keys are needed only to add a language. Each names a _loader_, a small program that runs in the interpreter
and takes its orders from sbxrun. See *WRITING A LOADER* in *sbxrun-agents*(7).

*step_loader*
	The path, in the sandbox, of the loader for live sessions and for *display*.

*loader*
	_NAME_=_TEXT_, for *preload*. _TEXT_ is put before the value of the variable _NAME_, and must make the interpreter run
	the loader. *python* and *node* have one.

*fork_loader*
	The same, for *warm*. Only *python* has one.

## [env]

_NAME_ = _VALUE_
	A variable for the job. Names keep their letter case.

## [output]

These are the rules for the files that the job leaves in */out*. See *OUTPUT* in *sbxrun*(1).

*dir*
	The folder that they are delivered to, as with *-o*. Without one, *allow* and *require* are still checked.

*require*
	A list of paths or globs within _/out_ that must exist. They also count as allowed.

*allow*
	A list of globs for the files that may be delivered. A glob with no */* matches in any folder. If the list is empty, any
	file may be.

	If it is not empty, each file's content must also match its suffix:

	- _.png_, _.jpg_, _.jpeg_, _.gif_, _.pdf_, _.zip_ and _.xlsx_ must start with that format's signature;
	- _.json_ must parse, and nest at most 512 levels deep;
	- _.csv_, _.tsv_, _.txt_, _.md_, _.log_, _.html_, _.svg_, _.xml_ and _.jsonl_ must be UTF-8, with no control character
	  but tab, form feed and line ends.

	Files with other suffixes are not checked.

*collect*
	A list of globs for files in */job* that are also delivered, as with *--collect*.

*max_size* = 64M
	The size of all files together. A sparse file counts at its full length. *ci* allows 1G.

*max_files* = 256
	The number of files. *ci* allows 20,000. Each path can have at most 16 levels and 1,024 bytes.

*max_size* and *max_files* also apply, separately, to the changes of *--diff* and *--apply*.

## [network]

By default the job has no network. With *allow* or *allow_internal*, any TCP client can reach those hosts, with no setting.
Each connection passes through a proxy that sbxrun runs; see *NETWORK CLIENTS*. The result lists what it refused in *blocked*.

*allow*
	A list of _HOST_:_PORT_, \*._DOMAIN_:_PORT_, or \*:_PORT_ for any host. Write an IPv6 address in brackets. The proxy
	connects only to public addresses, whatever a name resolves to.

	A wildcard matches the names under the domain, and not the domain itself. Take care with a hosting service's domain,
	under which anyone can get a name. A wildcard for a public suffix, such as \*._com_ or \*._co.uk_, is refused, but sbxrun
	knows only the common ones.

*allow_internal*
	A list of exact _HOST_:_PORT_ whose address may be private, loopback or this host's own. No rule can allow a link-local
	address, or a cloud's metadata address.

	_localhost_ is the sandbox's own loopback, except at a port that is named here. The job cannot listen on such a port.

*publish*
	A list of [_HOSTPORT_:]_PORT_ or *auto*. Each opens a TCP port on the host's 127.0.0.1 and ::1, where any of the host's
	users or web pages can reach the job's _PORT_. It needs no rule, and lets the job begin no connection. _PORT_ is at least
	1024, and not a port of *allow_internal*. If the host's port is taken, the job does not start.

	*auto* publishes each port for as long as the job listens on it, and says so on stderr, or else in *warnings*. It skips
	a port that is taken. There are at most 64 ports and 512 connections; further clients wait. A live or parallel
	session keeps its ports from its first step until it ends. When a job ends, clients have a second to read the rest.

*max_requests* = 100
	The number of requests. A tunnel or a direct connection counts as one. *ci* and *dev* allow enough for an install.

*max_bytes* = 64M
	Bytes sent and received together. At the limit, transfers are cut short and requests are refused, and the job continues.
	Within a tunnel, a client may not notice that a response with no stated length was cut short; *blocked* lists it.

	If either of these two limits is reached, a warning names the key, even when the job succeeds.

*ca_file*
	A list of PEM files with more certificate authorities, which both the proxy and the job then trust. The job finds them
	through *SSL_CERT_FILE*. A client that ignores that variable, as Debian's wget does, must be told the file that it names.

*upstream*
	The _HOST_:_PORT_ of an HTTP proxy through which this host reaches the internet. It must need no login. Requests for the
	hosts of *allow* are passed to it by name, so it chooses which address to connect to. sbxrun can then check that the
	address is public only if the name also resolves on this host.

## [credential NAME]

A credential lets the job use a secret without seeing it. The proxy adds the secret, as a header, to requests for one
host. It replaces any such header that the job sent. If the secret is missing, the job does not start.

```
[network]
allow = api.github.com:443

[credential github]
host = api.github.com:443
header = Authorization
prefix = Bearer
from_env = GITHUB_TOKEN
allow = GET /repos/me/*/issues/**
```

*host*
	The _HOST_:_PORT_ that gets the header. *[network]* must allow it.

*header*
	The header's name.

*prefix*
	Optional text that goes before the secret, with a space between them.

*from_env*
	The caller's variable that holds the secret.

*from_file*
	Instead of *from_env*: a file that holds the secret on one line. It must be outside every folder that the job is given.

*variable*
	A variable in which the job gets a placeholder, for a client that does not start without a key. A header that holds the
	placeholder is dropped. *[env]* can give it another form; *run.pass_env* never passes it.

*allow*
	A list of _METHOD_ _/PATH_: the only requests that get the secret. Without it, all do. _METHOD_ may be \*. In the path, \*
	is any text within one part, and _\*\*_ is any parts. The query and the body are not compared. A request that none of the host's
	credentials allows is not sent: it gets 403 with the reason, and is listed in the result's *blocked*.

	The path is normalised (RFC 3986, 6.2.2), compared, and sent in that form. What servers read in different ways matches no
	rule: _//_, a backslash, a semicolon, an encoded dot, delimiter or control character, a header such as
	*X-HTTP-Method-Override* or *X-Original-URL*, and _\_method_ in the query.

*scheme* = https
	*https* or *http*. *http* is only for a host of *allow_internal*.

	To add a header to HTTPS, the proxy must decrypt the job's connection, for which it needs OpenSSL 3. It verifies the
	server itself, and the job trusts the proxy through a certificate authority that is made for this run. That authority is
	in _/etc/sbxrun/ca.pem_, which *SSL_CERT_FILE* and similar variables name (see *ca_file*). Such a connection is HTTP/1.1,
	and cannot be upgraded, as to a WebSocket. The job can keep it alive; each request is judged and counted, and gets its own
	connection to the server. Replies are streamed, and may pause for 1h.

## [mounts]

*read_only*
	A list of files or folders on the host that the job can read. Write _PATH_, or _PATH_ *->* _/TARGET_ to give it another
	path in the sandbox. Each must exist. Unlike an input, it is mounted and not copied.

	The job cannot use a socket or FIFO in such a folder. To find them, sbxrun searches the folder at each start, through at
	most 2,000,000 entries.

*optional*
	Like *read_only*, but each path is a glob, and is skipped if nothing matches. *base* uses it for the parts of _/etc_ that
	programs need.

*layer*
	Like *read_only*, but the job can write there, and its writes are thrown away. A large folder is not copied; see *Layers*
	in *sbxrun*(1). Anything else is, and counts towards *limits.input*.

*hide*
	A list of the hidden names; see *SECRETS*. Each is a glob for a name, such as _\*.pem_, or for the end of a path, such as
	_.config/gh_, in any letter case. It may start or end with _\*\*_. The built-in list has _.git_, _.env\*_ and the usual key
	and credential files; *--explain* shows it. An empty list hides nothing, not even by content.

*show*
	A list of such globs, for files that the job gets although they may hold a secret. Showing a folder also shows all that the built-in
	list would hide within it. A name that you added to *hide* yourself stays hidden, unless *show* names it too.

## [workdir]

These keys apply to a work tree. See *WORK TREES* in *sbxrun*(1).

*git* = no
	*yes*, as in *ci*, gives the copy a git repository with the history, the refs and the index, and does the same for each
	submodule. The job can change it, and the changes are thrown away.

	It has only the objects that the branches, tags, notes and the index reach. So the job cannot read what was stashed, or
	staged and then reset. It can read all that is committed, except the files that *mounts.hide* keeps from it. sbxrun packs
	those objects once, in _$XDG_CACHE_HOME/sbxrun_, and later only what is new.

	The repository has no remote, hook or reflog. Of the caller's settings it has only those that describe the
	checkout: *core.filemode*, *symlinks*, *ignorecase*, *autocrlf*, *eol*, the attributes and the sparse patterns. It has
	the Git LFS objects of the index and of HEAD, up to a quarter of *limits.disk*. A hidden tracked file is marked
	skip-worktree, so git works unless it has to read that file.

	The job gets no repository, and a warning says so, if *-C* names only a part of one, or if _.git_ leads to a
	repository that does not name this tree as its own. The same goes if it borrows objects from a folder that
	*mounts.read_only* does not name.

*tracked* = hide
	With *show*, as in *ci*, the job gets a tracked file with a built-in hidden name, such as _tests/server.pem_ or
	_.env.example_. It gets the version that is staged, so not a key that you typed in, nor what a filter decrypted. Names that
	you added to *mounts.hide* stay hidden.

*home* = fresh
	With *lasting*, as in *dev*, a job in place gets the home folder that the project's last job left. See
	*sbxrun-in-place*(7).

*protect*
	A list of names, written as for *mounts.hide*, that a job in place can read and cannot change or make. See
	*sbxrun-in-place*(7).

*unprotect*
	A list of exceptions to that.

*unsaved*
	A list of folders, such as _node\_modules_ and _build_, that are not saved for *--undo*. A glob with no slash matches at
	any depth. A folder with a tracked file is saved anyway, and stays so.

*undo_size* = 4G
	The size of a project's undo store. The project's files may take a third of it, and one file a sixteenth.

*undo_retain* = 14d
	How long a run can be undone.

*with*
	A list of untracked files and folders that *--staged* also copies, without their hidden names. If the index has a file
	too, the index's version is used. *ci* lists *auto*, _node\_modules_, _vendor_ and a few more.

	Each is a path or a glob from the top of the repository, and need not match anything. In a profile, one with no slash also
	matches in any tracked folder. *auto* means each venv, conda environment, and configured CMake or Meson folder.
	*ignored* means all that git ignores, for a project that builds in its tree, as with autotools.

*apply*
	A list of globs, written as for *--collect*, for files that *--apply* may also add and delete. *--apply* and *--diff* take
	these files even if git ignores them. Without *--apply*, the key writes nothing.

## [session]

See *SESSIONS* in *sbxrun-agents*(7).

*live* = no
	*yes* keeps the interpreter and its processes from step to step.

*parallel* = no
	*yes* runs the steps at once, in one sandbox.

*idle* = 5m
	A session is destroyed after this long with no step.

*lifetime* = 1h
	A session is also destroyed this long after it was opened, even during a step.

*max_steps* = 50
	The number of steps that a session allows. A step that fails before its sandbox is built does not count.

## [log]

See *AUDIT LOG* in *sbxrun*(1).

*dir*
	The audit log's folder. Without one, there is no log.

*content* = full
	*hashes* keeps code, arguments and output out of the log.

*retain* = 30d
	After a run, sbxrun deletes log files that are older than this. It deletes only regular files that the caller owns, and
	that have the name of a log file.

*paths* = off
	*on* also lists, in the result's *blocked*, each path that the job asks for and was not given. That includes a file in
	_/tmp_ that it tries to read and has not created. Paths that runtimes look for by themselves are left out. This slows
	each system call that names a path.

## [file /etc/NAME]

This section generates a read-only file in the sandbox. The built-in profiles use it for their loaders, and to turn off
buffering.

*line*
	A list: the lines of the file.

*builtin*
	Adds the text of a file that is built into sbxrun, such as _steps.py_. *make install* puts copies of them all in
	_share/sbxrun/profiles/loaders_.

# SECRETS

One rule covers each folder that the job gets: a work tree, an input, a toolchain, and the parts of _/etc_. It does not cover
_/usr_, or what your profile names in *[mounts]*. The job does not get:

- a file or folder with a hidden name (*mounts.hide*), an editor's copy of one, or the untracked file that it links to;
- a file that git does not track, if its name says that it is a secret, as _secrets.yaml_ and _prod.env_ do;
- such a file of up to 128K, if it holds a private key, a service's token, a URL with a password, or a setting such as
  *DB_PASS=*_value_. In a file of up to 4K, a password or key with no name counts too. Source code, tests and manuals take more
  evidence than settings do;
- what a git filter has decrypted, or a secret that it keeps out of commits.

A warning names each, and *mounts.show* gives it after all. The job does get certificates, a build's copy of a tracked file,
and what installed packages ship in folders such as _node\_modules_ and _site-packages_. A venv's _activate_ and the settings of
Java and OpenSSL come with the secret values taken out.

The check of content goes by the usual spellings, so it can miss a secret; _tests/bench/README.md_ in the source has its
figures. Name such a file in *mounts.hide*.

# LANGUAGES

Each of these built-in profiles runs one source file, with the interpreter or compiler that the caller has installed. If
that is missing, sbxrun names its package and exits 127. *--list-profiles* shows the suffixes, and *--explain* the commands
and limits.

*python*, *node*, *sh*, *ruby*, *perl*, *php*, *r*
	The file is given to the interpreter, which for *sh* is bash. *r* has 10s and 512M.

*c*, *cpp*
	Built with *cc*, or as C++23 with *c++*. Both are optimized, and can use threads and the maths library.

*rust*
	Built with *rustc*, optimized, as the 2021 edition. There are no crates.

*go*
	Built with *go build*, so the file's name must end in _.go_.

	The job does not get the caller's build cache. From Go 1.20 on, each build therefore also compiles the parts of the
	standard library that it imports. That takes many seconds, so *build_timeout* is 3m. In a session only the first build is
	slow. To avoid the wait, give the job a cache that holds nothing private: *mounts.layer* = _CACHE_ *->*
	_/home/sandbox/.cache/go-build_.

*java*
	Built with the JDK. The file may have any name. Of several classes with a *main* method, the one named after the file is
	run; else the public one; else *Main*; else the file's first class. Otherwise the build fails, and lists them.

*typescript*
	Run by the first of *bun*, *tsx*, *deno* and *node* that is on PATH, with 10s, 512M and 64 processes. Types are not
	checked.

	*node* uses the package *typescript*, if that is installed beside it or in _/job_. Without the package, Node must be 22.18
	or later, and may refuse enums. With *tsx*, *await* at the top level needs the suffix _.mts_. With the package, an
	imported file cannot have it.

*sql*
	Run by *sqlite3* on an empty database in memory. Rows are printed, and the first error fails the job. Each _ARG_ is one
	more statement. Dot commands work, so *.open* reads an input, and *.import /dev/stdin* reads standard input.

*uv*
	For a Python script whose inline metadata lists its dependencies. Select it with *-p uv*, or with a #! line in a file
	that has no suffix. The dependencies are installed from the caller's uv cache, or from an index that *network.allow*
	names. That is part of the job, so it has 2m, 1G of memory, 128 processes, 2G of disk, and 2,000 requests of 1G in all.

The other built-in profiles are for a kind of work:

*base*
	The defaults, for a command given with *-x*.

*ci*
	For a project's build or tests. It has 15m, 4G of memory, 4 cores, 1,024 processes and 4G of disk, and sets *CI=true*. See
	*WORK TREES* in *sbxrun*(1).

*dev*
	*ci* for everyday commands in place. It has no timeout or stream limit, 8G of memory, up to 64 cores, 4,096 processes and
	16G of disk, and does not set *CI*. A session ends after 1h with no step, or 7d in all.

*notebook*, *shell*
	Python, and bash with the tools of *ci*, for live sessions. A step has 60s, 2G and 256 processes. A session allows 10,000
	steps, and ends after 30m with no step or 24h in all. See *sbxrun-agents*(7).

# BUILDS

This profile adds a compiled language:

```
[run]
build = gfortran -O2 -o {program} {file}
interpreter = {program}
suffix = .f90
```

sbxrun first runs *build* in a sandbox of its own. The build has the job's files and variables, but no network, arguments
or standard input. If the command has no *{file}*, the job file is added at its end.

If the build succeeds, the job runs in a new sandbox, with *{program}* read-only at _/run/sbxrun/program_. That must be a
regular file of at most 256M. All else that the build wrote is thrown away. What the build printed comes before the job's
own output. The result's *limits*, *usage* and *blocked* are the job's alone.

If the build fails, the job does not run. The result's *stage* is *build*, and its other fields describe the build.

The build has *limits.build_timeout* and *limits.build_memory*. Its other limits are the job's, raised to at least 128
processes, 512M of disk, 1M of output and 1,024 open files.

In a session, the build and the job are one step. The build works on the session's files, within the session's disk limit,
and what it writes stays. A live session builds nothing.

A *build* with no *{program}*, such as *bash -n*, only checks the file, which the interpreter then runs. A *build* with
*{program}* is skipped if *interpreter* has no *{program}*. So a profile can extend *c* and set an interpreter of its own.

# INTERPRETERS

A name such as *python3* means the program that the caller's PATH finds. Relative entries of PATH are ignored. If it is a
version manager's shim, sbxrun runs the program that the shim would; see *Version managers*.

The job always has _/usr_. For a program elsewhere, sbxrun also mounts its _installation_, read-only. So a venv, and a Python
or Node from uv, conda or nvm, work with no setting.

The job does not get anything else on PATH, the packages of *pip install --user*, rustup's toolchains, or the libraries of
Homebrew and Nix. For those, add *--tool auto* (see *TOOLCHAINS*), or mount them:

```
[mounts]
read_only = ~/.local/lib -> /home/sandbox/.local/lib
```

## What an installation is

For a program in a folder named _bin_, it is these parts of the folder above: _bin_, _lib_, _lib64_, _libexec_, _include_,
_share_, _ssl_, _conf_, _etc/fonts_, _release_ and _pyvenv.cfg_. If the program is a link, sbxrun does the same at each place
that the link leads through, which is how a venv brings the Python that it was made from. There are exceptions:

- A program in _~/bin_ or _~/.local/bin_ comes with only the libraries that have its name.
- .NET and Zig have no _bin_, and come with their own parts.
- A program in a conda environment's _lib/NAME_ comes with that environment.
- Any other program outside a _bin_ comes alone.

## A program in the work tree

It runs from the sandbox's copy of the tree. With *--staged*, if neither the index nor *workdir.with* has the program, it is
mounted from the host, and the secrets in that mount are covered by empty files. A program under a hidden name is refused.

# TOOLCHAINS

A build or a test suite starts many programs. With *run.tools = auto*, it finds the same ones as the caller's shell would.
The job's PATH is the caller's, in the same order, followed by any system folder that is missing from it. sbxrun mounts what
each entry needs, and runs nothing outside the sandbox to find that out. *--explain* lists each mount and variable, with its
reason.

If sbxrun cannot bring something, the job still runs. The result has a warning, because the job may then find another
program of the same name. But a program that *run.tools* lists by name must exist. An entry is also left out if it would
take the sandbox past 700 mounts. A folder of loose programs takes one mount for each, or one in all if it has over 12.

## What an entry of PATH brings

An installation's _bin_
	The installation (see *INTERPRETERS*), and the other parts that Go, a JDK, Maven, conda or Homebrew needs. Maven's
	_conf/settings.xml_ is emptied.

	The packages of a venv, a conda environment or a language's own distribution come as they are. Any other installation comes
	without _conf_, _ssl_ and _etc_, and its content is checked for secrets in the first two levels of each part.

Any other folder, such as _~/bin_, _~/.local/bin_ or a repository's _bin_
	Only its programs: binaries, and scripts that start with *#!*. A script with a secret in it comes only if you name it.
	A link or a *#!* line also brings the installation that it leads to, as pipx and
	*uv tool* need.

A folder in the work tree, or a relative entry
	Nothing more: the job uses its copy of the tree. So that an untrusted tree cannot choose what is mounted, a link that
	leads out of it is not followed. There are two exceptions. One is a link to a Python installation, which a venv needs;
	this also goes for the venvs at the top of the tree, active or not. The other is the links of the command or the
	interpreter itself.

A folder under _/usr_
	Whatever its links lead to. For _/usr/bin_ and _/usr/sbin_, sbxrun looks only if there is a work tree.

A home folder, or a folder that holds one
	Nothing.

The job also gets the packages of *pip install --user*, and the Pythons that uv manages. It does not get shared libraries that
a program finds through *LD_LIBRARY_PATH*, or in another installation.

## Version managers

mise, asdf, Volta, rustup, pyenv, rbenv, nodenv, plenv, jenv and goenv put _shims_ on PATH: small programs that choose a
version and then run it. The manager itself chooses, and never runs outside a sandbox.

With *run.tools = auto*, or the path of a folder of shims, the shims run in the job. It gets the manager, its plugins, the
versions that it has installed, its variables such as *MISE_ENV*, its settings, and the version files in the folders above the
project. A variable or a line that holds a secret is left out. So a version file in a subfolder counts, and *cargo +nightly*
works. The manager can install nothing, and mise trusts every file. A job with no work tree gets the current folder's versions.

Otherwise, as for a lone _job.py_, sbxrun asks the manager in a sandbox of its own which program the shim would start. The
answer must be one that the manager has installed, or the system's. It is cached until the manager's files or variables change.

nvm, sdkman, conda and *mise activate* put real folders on PATH, and need nothing more.

## Variables

With *run.tools*, these of the caller's variables reach the job. *run.pass_env* adds others. *[env]* and *-e* override them.

- *VIRTUAL_ENV*, *CONDA_PREFIX*, *GOROOT*, *JAVA_HOME*, *MAVEN_HOME*, *M2_HOME*, *GRADLE_HOME* and *GEM_HOME*, each with the
  installation that it names.
- If the value is a plain name or version: *PYTHONNOUSERSITE*, *PYTHONOPTIMIZE*, *PYTHONHASHSEED*, *PYTHONDEVMODE*,
  *PYTHONSAFEPATH*, *UV_PYTHON*, *UV_PYTHON_PREFERENCE*, *UV_OFFLINE*, *UV_FROZEN*, *UV_LOCKED*, *UV_NO_SYNC*,
  *UV_PROJECT_ENVIRONMENT*, *GOTOOLCHAIN*, *GO111MODULE*, *GOEXPERIMENT*, *GOWORK*, *GODEBUG*, *GOOS*, *GOARCH*, *GOAMD64*,
  *CGO_ENABLED*, *RUSTUP_TOOLCHAIN*, *CARGO_NET_OFFLINE*, *NODE_ENV*, *RUBYOPT*, *BUNDLE_WITH* and *BUNDLE_WITHOUT*.
- From *GOFLAGS*, the flags *-mod*, *-tags*, *-buildvcs*, *-race*, *-trimpath*, *-modcacherw* and *-count*.
- From *PYTHONPATH*, if there is a work tree, the entries that are relative, in the tree, or under _/usr_.

Under *ci*, a warning names, once for each project, the other variables of yours that its files mention, except those that
look like secrets. The search covers the first 10,000 files and 16M of text.

The job also gets the settings that change which code runs, from *go env -w*, _~/.npmrc_, _~/.bundle/config_, _~/.rspec_ and
Cargo's _config.toml_ (*build*, *target*, *profile*, *alias* and *env*). It gets the gems of *gem install --user-install*.

## Download caches

So that a build works with no network, the job gets the packages that the caller's tools have already downloaded. It can read
every package in such a cache, private ones too. The cache is a layer, at its usual place in the job's home folder: the job
can write to it, and the writes are thrown away.

[[ *Tool*
:[ *What the job gets*
:[ *Found through*
|  Go
:  the module cache, without _cache/vcs_
:  *GOMODCACHE*, *GOPATH*, *go env -w*
|  Cargo
:  _registry_ and _git_
:  *CARGO_HOME*
|  Maven
:  _repository_ and _wrapper/dists_
:  *localRepository* in _~/.m2/settings.xml_
|  Gradle
:  _caches/modules-2_, _wrapper/dists_ and _jdks_
:  *GRADLE_USER_HOME*
|  npm
:  _\_cacache_, _\_npx_ and Corepack's cache
:  *npm_config_cache*, _~/.npmrc_, *COREPACK_HOME*
|  pnpm, Yarn
:  the store, and the global cache
:  *PNPM_HOME*, *store-dir*, *XDG_CACHE_HOME*
|  uv
:  its cache
:  *UV_CACHE_DIR*, *XDG_CACHE_HOME*

The job gets a cache only if the tool is on its PATH, and one of these is true: there is a work tree, a folder is an input,
the tool is the command, or *run.tools* names it. If the job has no network, sbxrun sets *CARGO_NET_OFFLINE* and *UV_OFFLINE*.

Credentials and other settings stay out: _credentials.toml_, _config.toml_, _settings.xml_, _gradle.properties_, _init.d_,
_.npmrc_, _uv.toml_, the remotes of the git clones in a cache, and each request or URL with a credential that a tool has
stored in its cache. Since your settings stay out, a tool finds packages that came from a mirror only if the
project's own settings name that mirror. Maven finds them anyway.

Where an overlay cannot be mounted, as in a microVM, the caches are read-only. Those of uv and Gradle are then left out, with
a warning.

# PROGRAMS' SETTINGS

The job gets only a small part of _/etc_, but some programs do not work without their own folder there or in _/var/lib_, such
as _/etc/R_ or _/var/lib/texmf_. sbxrun finds those folders and mounts them read-only. It also provides the files in _/sys_
that hwloc and MPI read.

A folder counts as a program's own if the folder of the same name under _/usr_ has a link into it, or if it is on a short
built-in list (PHP, ImageMagick, LibreOffice and others).

A file in it is left out unless everyone may read it and it shows no secret. Text of more than 8M under _/etc_ is left out unread.
*--explain* lists what comes in and what is left out.

Every job gets them, unless *run.settings = never*. The search can take tens of milliseconds, so sbxrun remembers its outcome
until a file or folder that it saw changes: in _$XDG_CACHE_HOME/sbxrun_ if that exists, or else in _/tmp/sbxrun-memos-UID_.

# NETWORK CLIENTS

This section applies only if *[network]* allows a host.

An allowed name resolves to an address that exists only in the sandbox, and leads to the proxy. The proxy accepts first and then
connects, so a refusal or a dead server shows as a reset, and a bare port check succeeds. *blocked* gives the reason.

*http_proxy* and *https_proxy* name the proxy, _127.0.0.1:888_, for all but _localhost_. There a refusal is a 403 that names the rule.

In isolations other than *namespace*, plain TCP reaches only exact names and the loopback, and a job in an engine cannot listen on
_0.0.0.0_ at a rule's port. On a kernel without veth, it reaches only the loopback. Other hosts then need a client that uses the
proxy: for Java, *-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=888*. A warning names such a host, if sbxrun sees the attempt.

## pip

What *pip install* adds can be imported at once, and in a session's later steps. It counts towards *limits.disk*, and is thrown
away with the sandbox. Nothing on the host changes.

Outside a venv, packages go to _~/.local_ in the sandbox, even if the Python is marked as externally managed. _~/.local/bin_ is
at the end of the job's PATH, unless the profile or *-e* sets PATH. A later step can run an installed command with *-x*.

If the Python is in a venv of the host's, the job gets layers over the venv's _site-packages_, _bin_ and data folders, so that
pip can write there. If the venv belongs to another user, packages can be added but not replaced. Layers need Linux 6.6, and
the microVM has none. Without them, let the job make a venv of its own.

## Java

With *ca_file* or an https credential, each Java in _/usr/lib/jvm_, or that is mounted for the job, gets the certificates of
_/etc/sbxrun/ca.pem_ as its _cacerts_.

## The proxy's limits

The proxy serves 512 connections at once (64 in an engine), and more wait. While all are in use, one that the job has half closed
ends after 1s idle. Otherwise a tunnel or a direct connection may idle for ever. An HTTP connection ends after 30s with no
request, or after 5m idle. A message's head can have 32K and 128 headers. The result lists 256 hosts.

Outside a tunnel, and for a credential's host, the proxy forwards requests as RFC 9110 and RFC 9112
describe. It adds *Via*, and drops the headers that *Connection* names, except a credential and those that give the body's
length or coding. It differs from those RFCs in these ways:

- It refuses a line that ends without CRLF, a folded header, a repeated *Content-Length*, and any transfer coding but
  *chunked*.
- It answers *Expect: 100-continue* itself, and drops trailers and *Upgrade*.
- It takes the host from the request's target alone, so *Host* may be missing. Within a credential's tunnel, the target cannot
  be a whole URL.
- The job gets a response only after it has sent the whole request, unless the response is a refusal.

# BUFFERING

When a job is killed, text that is still in its runtime's buffer is lost. So the built-in profiles turn buffering off for
Python, Ruby and Perl, and make Node wait for its writes. Each print is then a system call, and a million of them take seconds.
With *run.buffered = yes*, Python, Ruby and Perl print several times faster, and lose their last few kilobytes if they are
killed.

Programs of *c* and *cpp* start unbuffered, and that includes *cout*, even after *sync_with_stdio(false)*. If a program writes
2,000 times within 200 ms, its stdout gets a buffer. Besides the usual times, that buffer is flushed at a crash, at the timeout,
and after every few milliseconds of CPU time, for which it uses SIGURG. So such a program loses text only if SIGKILL or *\_exit*
comes straight after it. sbxrun adds no buffer if the program uses *setvbuf*, *setbuf* or wide characters, or if the C library
is not glibc.

The other runtimes are left as they are. Rust holds back a line until it is complete. In any language, a program loses what it
keeps in a buffer of its own.

# SEE ALSO

*sbxrun-tutorial*(7), *sbxrun*(1), *sbxrun-agents*(7), *sbxrun-security*(7), *sbxrun-isolation*(7)
