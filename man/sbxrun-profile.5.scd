sbxrun-profile(5)

# NAME

sbxrun-profile - the settings of a sandbox

# DESCRIPTION

A profile is an INI file that says how to run a job, what it can reach, and what its limits are. Most extend a built-in one:

```
[profile]
extends = python

[limits]
timeout = 30s
memory = 1G
```

Use it with *sbxrun -p ./report.ini job.py*, or set one key with *-s limits.memory=1G*. *--explain* shows every value, and where it came
from. A profile can give the job any file that you can read, so trust it only as you would a script.

A value of *-p* with a */* is a path. A name is looked up in _~/.config/sbxrun/profiles_, then in _/etc/sbxrun/profiles_, and then among
the built-in profiles. _python.ini_ means that file if the current folder has it, and otherwise the name _python_.

Every profile starts from *base*, so a _base.ini_ of your own changes all the defaults. A profile that extends its own
name gets the next one in that order.

# SYNTAX

Each line is *[*_section_*]* or _key_ *=* _value_. Indentation, line endings, a byte-order mark and the letter case of
sections and keys make no difference. *#* or *;* starts a comment, at the start of a line or after white space, unless the whole value is in quotes.

Lists
	Repeat the key. The values are added to the inherited ones, and an empty value clears the list.

Paths
	A relative path starts at the profile's folder, and *~/* is the caller's home.

Sizes and times
	*256M*, *256MB* and *256 MiB* are the same, and *1.5G* works. A time is *500ms*, *2.5s*, *1m*, *2h*, *30d*, or seconds.

Placeholders
	In *run.interpreter*, *run.build* and *[env]*, *{memory_mib}* is the memory limit, *{heap_mib}* three
	quarters of it, *{stack_kib}* the stack, up to 1G, and *{cpus}* the job's number of cores.
	*{unless_buffered:*_TEXT_*}* is _TEXT_, unless *run.buffered* is set. In *[env]*, *{unset}* removes an inherited variable.

A file can have 1 MiB and 20,000 keys, a line 4,096 bytes, a list 10,000 values, a chain of *extends* 32 profiles, and a
sandbox 900 mounts and generated files.

# KEYS

A value after a key's name is its default.

## [profile]

*extends* = base
	The name or path of the profile that this one starts from.

*description*
	A line for *--list-profiles*.

## [limits]

A job that exceeds a limit is stopped, unless the key says otherwise. Each covers all of its processes together.

*timeout* = 5s
	Time by the clock. At most 30d, or *off*.

*memory* = 256M
	Memory in use, not address space. At least 4M.

*grace* = 100ms
	The time between SIGINT and SIGKILL. *ci* gives 5s.

*stack* = auto
	Each thread's stack; only what is used counts as *memory*. *auto* is 8M or, for a compiled program, the memory limit, up to half of
	the host's memory.

*processes* = 32
	Processes and threads.

*cpus* = 1
	Cores' worth of CPU, from 0.01. The job sees that many cores, rounded up.

*cpu_time* = off
	From 1ms to 30d, without the build. It does not count waiting for a busy host, so it suits grading; set the timeout well above it. A
	job that has used more gets this status even if it ended by itself.

*disk* = 512M
	What the job writes, with one file or folder for each 16K, and at least 256. It is held in the host's memory, apart from *memory*.

*input* = 256M
	The job file, inputs and work tree. If they are larger, the job does not start.

*stream* = 64M
	What the job prints on stdout and stderr, or *off*.

*stdout* = 4000
	How many bytes of stdout the result keeps. The job can print more.

*stderr* = 2000
	The same for stderr.

*open_files* = 1024
	For each process. Opening another fails, and the job continues.

*build_timeout* = 1m
	The timeout of *run.build*.

*build_memory* = 1G
	Its memory limit.

*enforce* = best
	Without a cgroup, *best* has sbxrun measure the job and stop it, and *kernel* refuses to run.

*cgroup* = auto
	*auto*, *off*, or the path of a _delegated_ cgroup v2: one that the caller owns or, for root, that systemd marks so. *auto* uses the
	caller's own if sbxrun is alone in it, as after *systemd-run --user --scope -p Delegate=yes sbxrun*. Or it uses the parent, if that is no
	systemd slice and the job would escape no limit.

## [run]

*interpreter*
	The command, with quotes as in a shell. The job file is added, unless the command has *{file}* or *{program}*, and then the job's
	arguments. *||* separates alternatives, of which the first on PATH is used.

*suffix*
	A list of the job files' suffixes that select this profile. It is not inherited.

*build*
	A command that first compiles the job file to *{program}*. See *BUILDS*.

*tools*
	A list of the caller's programs, by name or path, that the job gets. *auto*, as in *sh* and *ci*, is all on PATH. See *TOOLCHAINS*.

*pass_env*
	A list of names or globs of the caller's variables that the job gets. *ci* lists those of the terminal, locale and
	time zone. Your own *[env]* wins. A glob never matches *PATH*, *HOME*, *USER*, *LOGNAME*, *PWD*, *TMPDIR*,
	*SBXRUN_\** or a credential's *from_env*.

*isolation* = namespace
	See *sbxrun-isolation*(7).

*root*
	The image that the job's system comes from. See *IMAGES* in *sbxrun*(1).

*kernel*
	The kernel image that a microVM boots.

*display* = no
	*yes* reports the job's last expression and saves its figures, as a notebook does. See *sbxrun-agents*(7).

*colour* = no
	With *auto*, tools keep their colours on a terminal. See *STREAMS* in *sbxrun*(1).

*terminal* = no
	*yes* is *-T*. So is *auto*, as in *dev*, if stdin and stdout are the caller's terminal and *-T* would not be refused.

*debug* = no
	*yes*, as in *sh* and *ci*, lets the job's processes trace one another, so gdb and strace work. Every protection holds, but more of
	the kernel is exposed. LeakSanitizer also works with *no*, unless a container refuses *kcmp*(2). Neither works with *landlock* or
	*gvisor*; there, set *env.LSAN_OPTIONS=detect_leaks=0*.

*buffered* = no
	*yes* makes printing faster, but a killed job can lose its last output. See *BUFFERING*.

*settings* = auto
	With *auto* or *always*, the job gets installed programs' settings, such as _/etc/R_, and with *never* not. See *PROGRAMS' SETTINGS*.

*preload*
	A list of modules that *--batch* and *--mcp* import before a job arrives. See *sbxrun-agents*(7).

*warm* = no
	*yes* is *--warm*. Modes other than those two ignore it.

*step_loader*
	To add a language: the path of its _loader_ for live sessions and *display*. _src/README.md_ in the source says how to write one.

*loader*
	The same for *preload*, as _NAME_=_TEXT_. _TEXT_ is put before that variable's value, and must make the interpreter run the loader.

*fork_loader*
	The same, for *warm*.

## [env]

_NAME_ = _VALUE_
	A variable for the job. Names keep their letter case.

## [output]

The rules for the files in */out*. See *OUTPUT* in *sbxrun*(1).

*dir*
	As *-o*. Without one, *allow* and *require* are still checked.

*require*
	A list of paths or globs that must exist. They count as allowed.

*allow*
	A list of globs for the files that may be delivered; by default, any. A glob with no */* matches in any folder. With a list,
	content must also match these suffixes:

	- _.png_, _.jpg_, _.jpeg_, _.gif_, _.pdf_, _.zip_, _.xlsx_: that format's signature;
	- _.json_: it parses, and nests at most 512 levels;
	- _.csv_, _.tsv_, _.txt_, _.md_, _.log_, _.html_, _.svg_, _.xml_, _.jsonl_: UTF-8, with no control character
	  but tab, form feed and line ends.

*collect*
	A list of globs, as for *--collect*.

*max_size* = 64M
	All files together, at their full length. *ci* allows 1G.

*max_files* = 256
	*ci* allows 20,000. A path can have 16 levels and 1,024 bytes. Both keys also apply, separately, to *--diff* and *--apply*.

## [network]

By default the job has no network. Any TCP client can reach an allowed host, through sbxrun's proxy. See *NETWORK CLIENTS*.

*allow*
	A list of _HOST_:_PORT_, \*._DOMAIN_:_PORT_ or \*:_PORT_, with an IPv6 address in brackets. The proxy
	connects only to public addresses. A wildcard does not match the domain itself. One for a common public suffix, such as \*._co.uk_, is
	refused; take care with a hosting service's domain too.

*allow_internal*
	A list of exact _HOST_:_PORT_ whose address may be private, loopback or this host's, but never link-local or a cloud's metadata address.
	_localhost_ is the sandbox's own, except at a port named here, on which the job cannot listen.

*publish*
	A list of [_HOSTPORT_:]_PORT_ or *auto*. Each opens a TCP port on the host's 127.0.0.1 and ::1, where any of the host's
	users or web pages can reach the job. _PORT_ is at least 1024. If the host's port is taken, the job does not start.

	*auto* publishes each free port while the job listens on it, and says so. There are at most 64 ports and 512 connections. A live or parallel
	session keeps its ports until it ends. When a job ends, clients have a second to read the rest.

*max_requests* = 100
	A tunnel or a direct connection counts as one. *ci* and *dev* allow enough for an install.

*max_bytes* = 64M
	Sent and received together. At either limit the job continues, but transfers are cut short or refused, with a warning.

*ca_file*
	A list of PEM files with more certificate authorities, for the proxy and the job. A client that ignores *SSL_CERT_FILE*, as Debian's wget
	does, must be told the file that it names. Java gets them as its _cacerts_.

*upstream*
	The _HOST_:_PORT_ of an HTTP proxy, with no login, through which this host reaches the internet. It gets hosts by name, so sbxrun can
	check that an address is public only if the name also resolves here.

## [credential NAME]

The job uses a secret without seeing it: the proxy sets a header in requests for one host. If the secret is missing, the job does not start.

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
	The _HOST_:_PORT_. *[network]* must allow it.

*header*
	The header's name.

*prefix*
	Optional text before the secret, with a space between them.

*from_env*
	The caller's variable that holds the secret.

*from_file*
	Or a file that holds it on one line, outside every folder that the job gets.

*variable*
	A variable in which the job gets a placeholder, for a client that needs a key to start. A header that holds the
	placeholder is dropped. *[env]* can give it another form; *run.pass_env* never passes it.

*allow*
	A list of _METHOD_ _/PATH_: the only requests that are sent. Others get 403. Without it, all are. _METHOD_ may be \*. In the path, \*
	is any text within one part, and _\*\*_ any parts. The query and the body are not compared.

	The path is normalised (RFC 3986, 6.2.2), compared, and sent in that form. What servers read in different ways matches no
	rule: _//_, a backslash, a semicolon, an encoded dot, delimiter or control character, a header such as
	*X-HTTP-Method-Override*, and _\_method_ in the query.

*scheme* = https
	*http* is only for a host of *allow_internal*. For *https* the proxy, which needs OpenSSL 3, decrypts the connection and verifies the
	server. The job trusts it through _/etc/sbxrun/ca.pem_, as with *ca_file*. The connection is HTTP/1.1, and cannot become a WebSocket.
	Replies are streamed, and may pause for 1h.

## [mounts]

*read_only*
	A list of the host's files or folders that the job can read: _PATH_, or _PATH_ *->* _/TARGET_. They are mounted and not copied. To hide
	their sockets and FIFOs, sbxrun searches up to 2,000,000 entries at each start.

*optional*
	The same, but each is a glob, and need not match.

*layer*
	Like *read_only*, but the job can write there, and its writes are thrown away. See *Layers* in *sbxrun*(1).

*hide*
	A list of the hidden names; see *SECRETS*. Each is a glob for a name or the end of a path, such as _\*.pem_ or
	_.config/gh_, in any letter case. It may start or end with _\*\*_. The built-in list has _.git_, _.env\*_ and the usual credential
	files. An empty list hides nothing, not even by content.

*show*
	A list of exceptions. Showing a folder shows all within it but the names that you added to *hide*.

## [workdir]

See *WORK TREES* in *sbxrun*(1), and *sbxrun-in-place*(7).

*git* = no
	*yes*, as in *ci*, gives the copy and its submodules a throwaway repository with the history, refs and index.

	It has only what the branches, tags, notes and index reach, less the files of your *mounts.hide*, so no stash. It has no remote, hook or
	reflog, and only the settings that describe the checkout, such as *core.autocrlf*. Git LFS objects of the index and HEAD come, up to a quarter of
	*limits.disk*. A hidden tracked file is marked skip-worktree.

	The job gets a warning in its place if *-C* names only a part of a repository, if _.git_ leads to another tree's, or if that borrows objects
	from a folder that *mounts.read_only* does not name.

*tracked* = hide
	With *show*, as in *ci*, the job gets a tracked file with a built-in hidden name, such as _.env.example_, as it is staged.

*with*
	A list of untracked paths or globs, from the repository's top, that *--staged* also copies. In a profile, one with no slash also
	matches in any tracked folder. *auto* is each venv, conda environment, and CMake or Meson build folder. *ignored* is all that git ignores.
	*ci* lists *auto*, _node\_modules_, _vendor_ and a few more.

*apply*
	A list of globs, as for *--collect*, of files that *--apply* may add and delete. It and *--diff* take them even if git ignores them.

*home* = fresh
	With *lasting*, as in *dev*, a job in place gets the home folder that the project's last job left.

*protect*
	A list of names, as for *mounts.hide*, that a job in place can read and cannot change or make.

*unprotect*
	A list of exceptions.

*unsaved*
	A list of folders, such as _node\_modules_, that are not saved for *--undo*. A glob with no slash matches at
	any depth. A folder with a tracked file is saved anyway, and stays so.

*undo_size* = 4G
	The size of a project's undo store. The project's files may take a third of it, and one file a sixteenth.

*undo_retain* = 14d
	How long a run can be undone.

## [session]

See *sbxrun-agents*(7).

*live* = no
	*yes* keeps the interpreter and its processes from step to step.

*parallel* = no
	*yes* runs the steps at once, in one sandbox.

*idle* = 5m
	A session ends after this long with no step.

*lifetime* = 1h
	It also ends this long after it was opened. A running step is then *cancelled*, and exits 125.

*max_steps* = 50
	Results warn when few are left. *--close* still works after the last.

## [log]

See *AUDIT LOG* in *sbxrun*(1).

*dir*
	As *--log*.

*content* = full
	*hashes* keeps code, arguments and output out of the log.

*retain* = 30d
	After a run, the caller's log files that are older than this are deleted.

*paths* = off
	*on* also lists in *blocked* each path that the job asks for and was not given, except those that runtimes look for by themselves. This slows
	each call that names a path.

## [file /etc/NAME]

Generates a read-only file in the sandbox.

*line*
	A list of its lines.

*builtin*
	Adds a file that is built into sbxrun, one of those in _share/sbxrun/profiles/loaders_.

# SECRETS

One rule covers work trees, inputs, toolchains and the parts of _/etc_, but not _/usr_ or what your *[mounts]* name. The job does not get:

- a file or folder with a hidden name (*mounts.hide*), an editor's copy of one, or the untracked file that it links to;
- an untracked file whose name says that it is a secret, as _secrets.yaml_ and _prod.env_ do;
- an untracked file of up to 128K with a private key, a service's token, a URL with a password, or a setting such as
  *DB_PASS=*_value_. Up to 4K, a password or key with no name counts too. Source code, tests and manuals take more evidence than settings;
- what a git filter has decrypted, or a secret that it keeps out of commits.

A warning names each, and *mounts.show* gives it after all. The job does get certificates, a build's copy of a tracked file,
and what installed packages ship. A venv's _activate_ and the settings of Java and OpenSSL come without their secret values.

The check of content goes by the usual spellings, so it can miss a secret. Name yours in *mounts.hide*.

# LANGUAGES

Each of these profiles runs one source file, with the caller's interpreter or compiler. *--explain* shows its command and limits.

*python*, *node*, *sh*, *ruby*, *perl*, *php*, *r*
	The file is given to the interpreter, which for *sh* is bash. *r* has 10s and 512M.

*c*, *cpp*, *rust*
	Built optimized: C and C++23 with threads and the maths library, and Rust 2021 with no crates.

*go*
	The file's name must end in _.go_. The job does not get your build cache, so from Go 1.20 on a build takes many seconds, except after a
	session's first. To avoid that, give it a cache with nothing private: *mounts.layer* = _CACHE_ *->* _/home/sandbox/.cache/go-build_.

*java*
	The file may have any name. Of several classes with a *main* method, the one named after the file is
	run; else the public one; else *Main*; else the file's first class.

*typescript*
	Run, with no type check, by the first of *bun*, *tsx*, *deno* and *node* on PATH, with 10s and 512M. *node* uses the package *typescript* if that is beside it or
	in _/job_; otherwise it must be 22.18 or later, and may refuse enums. *await* at the top level needs the suffix _.mts_ with *tsx*, and
	cannot be in an imported file with the package.

*sql*
	Run by *sqlite3* in memory, up to the first error. Each _ARG_ is one more statement. Dot commands work, such as *.open* for an input.

*uv*
	For a Python script with inline metadata. Its dependencies come from the caller's uv cache, or an index that *network.allow* names.
	Select it with *-p uv*, or a #! line in a file with no suffix. It has 2m, 1G of memory and 2G of disk.

The other profiles are for a kind of work:

*ci*
	A project's build or tests: 15m, 4G of memory, 4 cores, 1,024 processes, 4G of disk, and *CI=true*.

*dev*
	*ci* for everyday commands in place: no timeout or stream limit, 8G, 64 cores, 4,096 processes,
	16G of disk, and no *CI*. A session may idle for 1h, and lasts 7d.

*notebook*, *shell*
	Live sessions of Python, and of bash with the tools of *ci*. A step has 60s, 2G and 256 processes. A session allows 10,000
	steps, may idle for 30m, and lasts 24h.

# BUILDS

This profile adds a compiled language:

```
[run]
build = gfortran -O2 -o {program} {file}
interpreter = {program}
suffix = .f90
```

*build* runs in a sandbox of its own, with the job's files and variables, but no network, arguments or standard input. Its other limits are
the job's, raised to at least 128 processes, 512M of disk, 1M of output and 1,024 open files. If it fails, the result describes it, with *stage* = *build*.

Otherwise the job runs in a new sandbox, with only *{program}*, a regular file of at most 256M, at _/run/sbxrun/program_. The build's
output comes before the job's. *limits*, *usage* and *blocked* are the job's alone. In a session, the two are one step, and
what the build writes stays. A live session builds nothing.

A *build* with no *{program}*, such as *bash -n*, only checks the file. One with *{program}* is skipped if *interpreter* has none.

# TOOLCHAINS

An interpreter such as *python3* is the one that the absolute entries of the caller's PATH find. Outside _/usr_, it comes with its
_installation_, read-only: _bin_, _lib_, _lib64_, _libexec_, _include_, _share_, _ssl_, _conf_, _etc/fonts_, _release_ and _pyvenv.cfg_, there and at each
place that its links lead through. So a venv, and a Python or Node from uv, conda or nvm, work with no setting, as do .NET and Zig. A program in
_~/bin_ or _~/.local/bin_ comes with only the libraries that have its name, and one outside a _bin_ comes alone.

*run.tools = auto* gives the job the caller's whole PATH, followed by the system's folders. It also brings the packages of *pip install --user* and
*gem install --user-install*, rustup's toolchains, uv's Pythons, and Homebrew's and Nix's libraries, but none found through *LD_LIBRARY_PATH*. What cannot come
gets a warning, as does an entry that would pass 700 mounts. *--explain* lists each mount and variable, with its reason. An entry of PATH brings:

An installation's _bin_
	The installation. Unless it is a venv, a conda environment or a language's own, it comes without _conf_, _ssl_ and _etc_, and its
	first two levels are checked for secrets. Maven's _conf/settings.xml_ is emptied.

Any other folder, such as _~/.local/bin_
	Only its binaries and *#!* scripts, with the installations that they lead to. A script with a secret comes only if you name it.

A folder in the work tree
	Nothing but the tree's copy. A link out of the tree is followed only to a venv's Python, or for the command itself. With *--staged*, an
	untracked command is mounted from the host.

A folder under _/usr_
	Whatever its links lead to; for _/usr/bin_ and _/usr/sbin_, only with a work tree.

A home folder, or one above it
	Nothing.

## Version managers

mise, asdf, Volta, rustup, pyenv, rbenv, nodenv, plenv, jenv and goenv choose versions themselves, and never run outside a sandbox.

With *run.tools = auto*, or the path of a folder of shims, the shims run in the job. It gets the manager with its plugins, versions,
variables and settings, less their secrets, and the version files above the project or the current folder. The manager can install nothing, and mise trusts every file.

For a lone _job.py_, sbxrun asks the manager in a sandbox of its own. The answer must be an installed version or the system's, and is
cached until the manager's files or variables change.

## Variables

With *run.tools*, the job gets these of the caller's variables, unless *[env]* or *-e* sets them:

- *VIRTUAL_ENV*, *CONDA_PREFIX*, *GOROOT*, *JAVA_HOME*, *MAVEN_HOME*, *M2_HOME*, *GRADLE_HOME* and *GEM_HOME*, each with the
  installation that it names.
- If the value is a plain name or version: *PYTHONNOUSERSITE*, *PYTHONOPTIMIZE*, *PYTHONHASHSEED*, *PYTHONDEVMODE*,
  *PYTHONSAFEPATH*, *PYTHONWARNINGS*, *PYTEST_ADDOPTS*, *UV_PYTHON*, *UV_PYTHON_PREFERENCE*, *UV_OFFLINE*, *UV_FROZEN*, *UV_LOCKED*, *UV_NO_SYNC*,
  *UV_PROJECT_ENVIRONMENT*, *GOTOOLCHAIN*, *GO111MODULE*, *GOEXPERIMENT*, *GOWORK*, *GODEBUG*, *GOOS*, *GOARCH*, *GOAMD64*,
  *CGO_ENABLED*, *RUSTUP_TOOLCHAIN*, *RUSTFLAGS*, *RUSTDOCFLAGS*, *CARGO_NET_OFFLINE*, *NODE_ENV*, *RUBYOPT*, *BUNDLE_WITH* and *BUNDLE_WITHOUT*.
- From *GOFLAGS*, the flags *-mod*, *-tags*, *-buildvcs*, *-race*, *-trimpath*, *-modcacherw* and *-count*.
- From *PYTHONPATH*, if there is a work tree, the entries that are relative, in the tree, or under _/usr_.

It also gets what changes which code runs, from *go env -w*, _~/.npmrc_, _~/.bundle/config_, _~/.rspec_ and
Cargo's _config.toml_ (*build*, *target*, *profile*, *alias* and *env*).

Under *ci*, a warning names, once for each project, your other variables that its first 10,000 files and 16M of text mention, except those that
look like secrets.

## Download caches

So that a build works with no network, the job gets the packages that Go, Cargo, Maven, Gradle, npm, Corepack, pnpm, Yarn and uv have
downloaded, private ones too. Each cache is found as the tool finds it, as through *GOMODCACHE* or _~/.npmrc_, and is a layer in the job's home folder.
It comes if the tool is on the job's PATH, and there is a work tree or an input folder, or the tool is the command or in *run.tools*.
With no network, *CARGO_NET_OFFLINE* and *UV_OFFLINE* are set.

Credentials and other settings stay out, as does each cached request or URL with a credential. So a tool other than Maven finds a mirror's packages only
if the project's own settings name that mirror. Without overlays, as in a microVM, the caches are read-only, and uv's and Gradle's are left out.

# PROGRAMS' SETTINGS

A folder in _/etc_ or _/var/lib_ is a program's if the folder of the same name under _/usr_ links into it, or if it is on a short
built-in list. The job gets those of its files that everyone may read and that show no secret, up to 8M of text each, and the files in _/sys_ that
hwloc and MPI read. The search is remembered until something changes: in the cache if that exists, or else in _/tmp/sbxrun-memos-UID_.

# NETWORK CLIENTS

An allowed name resolves to an address that leads to the proxy. The proxy accepts first and then
connects, so a refusal or a dead server shows as a reset, and a bare port check succeeds. *blocked* gives the reason.
*http_proxy* and *https_proxy* name it too, as _127.0.0.1:888_, for all but _localhost_. There a refusal is a 403 that names the rule.

In isolations other than *namespace*, plain TCP reaches only exact names and the loopback, and a job in an engine cannot listen on
_0.0.0.0_ at a rule's port. On a kernel without veth, it reaches only the loopback. Other hosts then need a client that uses the
proxy: for Java, *-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=888*.

## pip

This holds for a job with an allowed host. What *pip install* adds counts towards *limits.disk*, and lasts as long as the sandbox. Outside a venv it goes to the job's _~/.local_, whose _bin_
ends its PATH, even if the Python is externally managed. A venv of the host's gets layers; in another user's, packages can be added but not replaced.
Where there are no layers, let the job make its own venv.

## The proxy's limits

It serves 512 connections at once (64 in an engine). While more wait, a half-closed one ends after 1s idle. Otherwise a tunnel may idle for
ever, and an HTTP connection for 5m, or 30s between requests. A head can have 32K and 128 headers. The result lists 256 hosts.

Outside a tunnel, it forwards HTTP as RFC 9110 and RFC 9112 describe, except that it:

- refuses a line without CRLF, a folded header, a repeated *Content-Length*, and any transfer coding but *chunked*;
- answers *Expect: 100-continue* itself, and drops trailers and *Upgrade*;
- takes the host from the request's target alone, which in a credential's tunnel cannot be a whole URL;
- passes a response only after the whole request, unless it is a refusal.

# BUFFERING

A killed job loses the text in its runtime's buffer. So the profiles turn buffering off for Python, Ruby, Perl and Node, and a million
prints take seconds. With *run.buffered = yes*, the first three print several times faster.

Programs of *c* and *cpp* start unbuffered, even after *sync_with_stdio(false)*. With glibc, one that prints fast gets a buffer that is also
flushed at a crash, at the timeout, and on SIGURG every few milliseconds of CPU time. Other runtimes, and a program's own buffers, are left as they are.

# SEE ALSO

*sbxrun*(1), *sbxrun-agents*(7), *sbxrun-security*(7), *sbxrun-isolation*(7)
