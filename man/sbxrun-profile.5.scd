sbxrun-profile(5)

# NAME

sbxrun-profile - what a sandbox holds, and its limits

# EXAMPLE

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

# FINDING A PROFILE

A value with a */* is a path. _python.ini_ means that file if the current folder has it, and otherwise _python_. A bare
name is looked up in _$XDG_CONFIG_HOME/sbxrun/profiles_, then _/etc/sbxrun/profiles_, then among those built into the
binary; never in the current folder. *--list-profiles* shows them.

Every profile starts from *base*, so a _base.ini_ of your own changes every default. If a profile extends its own
name, the search continues at the next place in that order.

A profile can mount any file that its user can read. Trust a profile only as far as you would trust a script.

# SYNTAX

Lines are *[*_section_*]* or _key_ *=* _value_. Letter case of sections and keys, indentation, line endings and a
byte-order mark make no difference. Quotes around a whole value are removed. *#* or *;* starts a comment at the start of
a line or after white space; quote a value that contains one after white space.

A list is a repeated key, and adds to the list of the profile that it extends. An empty value clears it. Any other key
may appear only once in a file. Relative paths are relative to the profile, and *~/* is the caller's home.

Sizes are binary and need a unit: *256M*, *256MB*, *256 MiB*, *1.5G*. Times are *500ms*, *2.5s*, *1m*, *2h*, *30d* or
bare seconds.

The limits are 1 MiB in a file, 4,096 bytes in a line, 10,000 values in a list, 32 profiles in a chain, and 900 mounts
and generated files. Any mistake exits 125 with the file and line.

In *run.interpreter*, *run.build* and *[env]*, *{memory_mib}* stands for the memory limit in MiB, *{heap_mib}* for
three quarters of it, and *{cpus}* for the number of cores. *{unless_buffered:*_TEXT_*}* stands for _TEXT_, or for
nothing with *run.buffered = yes*.

# KEYS

## [profile]

*extends* = base
	A name or a path.

*description*
	Shown by *--list-profiles*.

## [run]

*interpreter*
	Words, with quotes as in a shell. The job file and the arguments follow them. See *INTERPRETERS*. If the words have
	*{file}*, which is the job file, or *{program}*, which is what *build* made, only the arguments follow. The word
	*||* separates alternatives: the first whose program is on PATH is used.

*build*
	A command, written like *interpreter*, that compiles the job file to the file *{program}*. An empty value clears
	it. See *BUILDS*.

*buffered* = no
	*yes* leaves each runtime's own output buffering on. See *BUFFERING*.

*suffix*
	A list. A file with this suffix gets this profile when there is no *-p*; an inherited suffix does not count.

*tools*
	A list of programs, by name or path. Each is brought with its installation, and put on the job's PATH. *auto*
	brings everything on the caller's PATH; *sh* and *ci* have it. See *TOOLCHAINS*.

*isolation* = namespace
	*namespace*, *landlock*, *auto*, *gvisor* or *microvm*; see *sbxrun-isolation*(7).

*colour* = no
	With *auto*, as in *ci*, tools keep their colours when sbxrun's output is a terminal. See *STREAMS* in *sbxrun*(1).

*step_loader*
	The path, in the sandbox, of the program that the interpreter runs for a live session and for *display*. See
	*sbxrun-agents*(7). A *[file]* section usually provides it.

*display* = no
	*yes* reports the value of the job's last expression, and saves its figures, as a notebook does.

*settings* = auto
	Whether the job gets the settings that installed programs keep under _/etc_ and _/var/lib_, such as _/etc/R_ and
	_/var/lib/texmf_. A folder counts if the program's folder of the same name under _/usr_ has a link into it, or if it
	is on a short built-in list (PHP, ImageMagick, LibreOffice and others). They are mounted read-only. A file is left
	out unless everyone may read it, its name is not hidden, and its text shows no password, token or key. That test
	goes by common spellings, so it can miss a secret; *--explain* lists what comes in and what is left out. Text under
	_/etc_ of more than 8M is left out unread. The files of _/sys_ that hwloc and MPI read come with the settings.

	Finding them takes some milliseconds. With *auto*, that is saved for a job that has no work tree and no inputs, and
	whose text names no program but the most basic. *always* and *never* decide it for every job.

*kernel*
	The image that a microVM boots. By default, the host's or the one from *make setup*.

*preload*
	A list of modules that *--batch* and *--mcp* import ahead of time; see *sbxrun-agents*(7). Other modes ignore it.

*loader*
	_NAME_=_TEXT_. In a standby sandbox, _TEXT_ goes before the value of that variable, to make the interpreter
	run the profile's loader. *python* and *node* have one.

*warm* = no
	With *yes*, *--batch* and *--mcp* fork each job from one started interpreter; see *sbxrun-agents*(7). Other modes
	ignore it.

*fork_loader*
	As *loader*, for the interpreter that *warm* forks. Only *python* has one.

## [limits]

A job that exceeds a limit is stopped. *sbxrun-security*(7) says how each limit is enforced.

*timeout* = 5s
	Wall-clock time, from the start of the job. At most 30d.

*cpu_time* = off
	CPU time of all the job's processes together, from 1ms to 30d, or *off*. Unlike the timeout, it does not count the
	time that a job waits for a busy host. A job that has used more gets the status *cpu_time*, even if it then ended by
	itself. The timeout still applies, so set that well above. It does not apply to *run.build*.

*memory* = 256M
	Memory that the whole job uses, not its address space. At least 4M.

*processes* = 32
	Each thread counts as a process.

*cpus* = 1
	May be a fraction, from 0.01. The job sees that many cores, rounded up.

*disk* = 512M
	All writable folders together, with one file or folder for each 16K (at least 256). They are held in the host's
	memory, but do not count towards *memory*.

*input* = 256M
	The job file, the inputs and the work tree together. If they are larger, the job does not start.

*stream* = 64M
	stdout and stderr together.

*open_files* = 1024
	For each process. At the limit, opening a file fails and the job continues.

*stdout* = 4000
	How many bytes of stdout the result keeps, from its start and its end.

*stderr* = 2000
	The same for stderr.

*build_timeout* = 1m
	*timeout*, for *run.build*.

*build_memory* = 1G
	*memory*, for *run.build*.

*enforce* = best
	*kernel* refuses to run if a limit would be enforced by the watchdog instead of the kernel.

*cgroup* = auto
	*auto*, *off*, or the path of a delegated cgroup v2. *auto* uses the caller's cgroup if it is delegated and sbxrun
	is alone in it, as under *systemd-run --user --scope -p Delegate=yes*. It also uses that cgroup's parent, if the
	parent is delegated and is not a systemd slice, and the caller's cgroup has no limit that the job would escape.
	Delegated means owned by the caller or, for root, marked as such by systemd.

## [mounts]

*read_only*
	A list of _PATH_, or _PATH_ *->* _/TARGET_. Each must exist. Sockets and FIFOs in a folder are masked. To find
	them, sbxrun searches the folder at each start, through at most 2,000,000 entries.

*optional*
	Like *read_only*, but each path is a glob and is skipped if absent. *base* lists the parts of _/etc_ that programs
	need.

*layer*
	Like *read_only*, but the job can write there, and its writes are thrown away. A large folder is an overlay (see
	*Layers* in *sbxrun*(1)). Anything else is copied, within *limits.input*.

*hide*
	A list of globs for names, or for the last parts of paths, that are left out of *--workdir* and *--staged* at any
	depth. _\*\*_ may start or end a glob. *base* lists _.git_, _.env\*_ and the usual key and credential files; see
	*--explain*. A warning names what was left out.

*show*
	A list of globs, like those of *hide*, for names that are not hidden after all. Showing a folder shows all that the
	built-in list would hide in it. What your own *hide* names stays hidden, unless *show* names it too.

## [workdir]

*git* = no
	*yes*, as in *ci*, gives a work tree and each of its submodules a repository with the history, the refs and the
	index. The job can change it, and the changes are thrown away. It has no remote, hook, reflog or stash, and of the
	caller's settings only *core.filemode*, *symlinks*, *ignorecase*, *autocrlf* and *eol*, which describe the checkout.

	*The history can hold a secret that is hidden from the tree.* The job can read every object in the repository:
	deleted files, other branches, and whatever was once staged or stashed.

	The job gets no repository, and a warning says so, if *-C* names only a part of one, or if _.git_ leads to a
	repository that does not name this tree as its own. Objects that are borrowed from another repository are there
	only if *mounts.read_only* names their folder.

*tracked* = hide
	With *show*, as in *ci*, the built-in list of *mounts.hide* does not apply to files that git tracks, such as
	_tests/server.pem_ or _.env.example_, nor to a venv named _.env_. Your own *mounts.hide* always applies. To keep
	tracked files with those names from a job of *ci*, set both of these, since the history holds them too:

```
[workdir]
tracked = hide
git = no
```

*with*
	A list of untracked parts of the tree that *--staged* also copies, less *mounts.hide*. The index's version of a file
	always stands. Each is a path or a glob from the top of the repository, and need not match. In a profile, one with
	no slash also matches in any tracked folder. *auto* means each venv, conda environment, and configured CMake or
	Meson folder. *ci* lists *auto*, _node\_modules_, _vendor_ and a few more; see *--explain*.

*apply*
	A list of globs, written as for *output.collect*. *--apply* also adds and deletes the files that match, and both it
	and *--diff* take them even if git ignores them. The key writes nothing without *--apply*.

## [env]

_NAME_ = _VALUE_
	A variable for the job. Names keep their case.

## [file /etc/NAME]

*line*
	A list: the lines of a read-only file that is made for the job. The shipped profiles use it to turn off their
	runtimes' buffering.

*builtin*
	The name of a loader that is built into the binary: _python.py_, _node.js_, _node\_proxy.js_,
	_node\_unbuffered.js_, _typescript.js_, _stdout.c_ or _Build.java_. Its text is added to *line*.

## [output]

*dir*
	The same as *-o*. With *allow* or *require* and no folder, the output is still checked.

*max_size* = 64M
	All files together, at their apparent size. *ci* allows 1G, and 20,000 files. The same two limits apply, separately,
	to the changes of *--diff* and *--apply*.

*max_files* = 256
	The number of files. Each path may also have at most 16 levels and 1,024 bytes.

*collect*
	A list of globs, as for *--collect*: files of */job* that are also delivered. See *OUTPUT* in *sbxrun*(1).

*allow*
	A list of globs. If it is empty, any name is allowed. A glob with no */* matches in any folder. If the list is not
	empty, each file's content must also match its suffix: _.png_, _.jpg_, _.jpeg_, _.gif_, _.pdf_, _.zip_ and _.xlsx_
	by signature; _.json_ by parsing, to 512 levels; _.csv_, _.tsv_, _.txt_, _.md_, _.log_, _.html_, _.svg_, _.xml_ and
	_.jsonl_ as UTF-8 with no control characters but tab, form feed and line ends. Files with other suffixes are not
	checked.

*require*
	A list of paths or globs within _/out_ that must exist. They count as allowed too.

## [network]

With no rule there is no network and no proxy. With a rule, the job's only way out is sbxrun's proxy, which carries HTTP
requests and CONNECT tunnels. The usual proxy variables are set, so curl, urllib, requests, pip, git and npm work
unchanged. So do Java, Maven, Gradle and Node; see *NETWORK CLIENTS*. A refusal is a 403 that names the rule, and is
listed in *blocked*. If *max_bytes* or *max_requests* runs out, a warning names the key, even when the job succeeds.

*allow*
	A list of _HOST_:_PORT_ or \*._DOMAIN_:_PORT_. A wildcard matches names under the domain, not the domain itself. A
	wildcard for a public suffix, such as \*._com_ or \*._co.uk_, is refused, but sbxrun knows only the common forms.
	Beware that anyone can also get a name under a hosting service's domain. Write an IPv6 address in brackets. Only
	public addresses are reached, whatever the name resolves to.

*allow_internal*
	A list of exact _HOST_:_PORT_ that may be private, loopback or this host's own. No rule can allow link-local or
	metadata addresses. _localhost_ is the sandbox's own loopback unless it is named here: then clients that use the
	proxy reach the host's loopback, on that port only.

*max_bytes* = 64M
	Bytes sent and received together. At the limit, transfers are truncated and requests refused; the job continues.
	Within a tunnel, a client may not notice that a response with no stated length was truncated; *blocked* lists it.

*max_requests* = 100
	A tunnel counts as one request. *npm install* can need two for each package, so a usual project needs thousands.

	The proxy also has fixed limits. It serves 64 connections at once, and more wait. A message's head may have 32K and
	128 headers. A connection ends after 30s with no request, or after 5m idle. While all 64 are in use, one that the
	job has closed or half closed ends after 1s idle. Outside a tunnel, the job gets a response only after it has sent
	the whole request, unless the response is a refusal.

*ca_file*
	A list of PEM files with more certificate authorities, for the proxy and for the job. A client that ignores
	*SSL_CERT_FILE*, as Debian's wget does, must be given the file that this variable names. The same is true
	for a credential's host.

*upstream*
	_HOST_:_PORT_ of an HTTP proxy that this host sits behind, and that needs no login. *allow* hosts go through it, by
	name. An address is then checked only if the name resolves here too, and the upstream proxy chooses which
	address it connects to.

## [credential NAME]

The proxy adds a header to each request for one host, in place of any that the job sent, so the job uses a secret
without seeing it. A missing secret stops the run before it starts.

```
[network]
allow = api.github.com:443

[credential github]
host = api.github.com:443
header = Authorization
prefix = Bearer
from_env = GITHUB_TOKEN
```

*host*
	_HOST_:_PORT_, which a rule must allow.

*header*
	The header's name.

*prefix*
	Optional. A space joins it to the secret.

*from_env*
	The caller's variable that holds the secret.

*from_file*
	Instead of *from_env*: a file that holds the secret on one line. It must be outside everything that the job is
	given.

*scheme* = https
	With *https*, which needs OpenSSL 3, the proxy terminates the job's TLS and verifies the server itself. The job
	trusts the proxy through a certificate authority made for that run. Its certificate is in _/etc/sbxrun/ca.pem_,
	which *SSL_CERT_FILE* and similar variables name. Such a
	connection carries one HTTP/1.1 request, with no upgrade. *http* is only for an *allow_internal* host.

## [session]

*live* = no
	*yes* keeps the interpreter and its processes from step to step.

*idle* = 5m
	A session is destroyed after this long with no step.

*lifetime* = 1h
	A session is also destroyed this long after it was opened, even during a step.

*max_steps* = 50
	The number of steps in a session. Steps that fail before their sandbox is built do not count.

## [log]

*dir*
	The audit log's folder; see *sbxrun*(1).

*content* = full
	*hashes* keeps code, arguments and output out of the log.

*retain* = 30d
	After a run, log files older than this are deleted. Only regular files that this user owns, and that are named
	as sbxrun names them, are deleted.

*paths* = off
	*on* also reports, in *blocked*, paths that the job asks for outside its view, and files that it tries to read
	under a name in _/tmp_ that it has not created. Paths that runtimes probe by themselves are left out. This slows
	each call that names a path.

# NETWORK CLIENTS

All of this applies only to a run that has a network rule.

A client that ignores the proxy reaches nothing. If it tried an allowed host, the entry in *blocked* ends with
"(allowed, but the client went round the proxy)", and a warning gives the proxy's address, _127.0.0.1:888_. Under gVisor,
sbxrun does not see such attempts.

## Java, Maven and Gradle

Each Java in _/usr/lib/jvm_, or that is mounted for the job, gets a _net.properties_ that names the proxy. With
*ca_file* or an https credential, its _cacerts_ is also replaced, by the certificates of _/etc/sbxrun/ca.pem_. No
variable is set, so Java prints nothing. A generated _/etc/mavenrc_ makes Maven 3.9 and later use the Wagon transport,
which asks Java for the proxy.

- A Java that the job downloads, and a library that does not ask Java's *ProxySelector*, must be given the proxy:
  *-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=888*, and the same for *http*.
- Java leaves a name with no dot, such as _localhost_, out of its TLS handshake, and the proxy refuses that. Allow and
  use the full name or the address.
- If a rule names a loopback address, Java sends all of its HTTP for the loopback to the proxy. It then cannot reach a
  web server inside the sandbox.

## Node

Recent versions follow *NODE_USE_ENV_PROXY*, which is set. For the others, *NODE_OPTIONS* starts with *--require
/etc/sbxrun/proxy.cjs*, which sends *fetch*, *http* and *https* through the proxy. A script that replaces
*NODE_OPTIONS* loses that. *net*, *http2*, and a *fetch* with a dispatcher of its own are not covered.

## pip

What *pip install* adds can be imported at once, and in a session's later steps. It counts against *limits.disk*, and
is thrown away with the run or the session. Nothing on the host changes.

Outside a venv, packages go to _~/.local_ in the sandbox, even if the Python is marked as externally managed.
_~/.local/bin_ is at the end of the job's PATH, unless the profile or *-e* sets PATH. A step can run an installed
command with *-x*.

A venv that would be read-only gets writable layers over its _site-packages_, _bin_ and data folders. If it belongs to
another user, packages can be added but not replaced. Layers need Linux 6.6, and the microVM has none. Without them,
let the job make a venv of its own.

## HTTP

Outside a tunnel, and for a credential's host, the proxy forwards one request on each connection, as RFC 9110 and RFC
9112 describe. It drops the headers that *Connection* names, except a credential and the framing, and adds *Via*. It
differs in these ways:

- It refuses a line that ends without CRLF, a folded header, a repeated *Content-Length*, and any transfer coding but
  *chunked*.
- It answers *Expect: 100-continue* itself, and drops trailers and *Upgrade*.
- It takes the host from the target alone, so *Host* may be missing. Within a credential's tunnel, the target cannot be
  a whole URL.

# LANGUAGES

Each of these profiles runs one source file with the caller's own toolchain. If that is missing, sbxrun names its
package and exits 127. *--list-profiles* shows the suffixes, and *--explain* the commands and limits.

*python*, *node*, *sh*, *ruby*, *perl*, *php*, *r*
	The file is given to the interpreter. *r* has 10s and 512M.

*c*, *cpp*
	Built with *cc* or, as C++23, with *c++*. Both optimize, and have threads and the maths library.

*rust*
	Built with *rustc*, optimized, as the 2021 edition. There are no crates.

*go*
	Built with *go build*, so the name must end in _.go_. The caller's build cache is not brought. From Go 1.20 on, each
	build therefore also compiles what it imports of the standard library, which takes many seconds, so *build_timeout*
	is 3m. In a session only the first build pays. To avoid it, give the job a cache that holds nothing private:
	*mounts.layer* = _CACHE_ *->* _/home/sandbox/.cache/go-build_.

*java*
	Built with the JDK. The file may have any name, and the first class with a *main* method is run.

*typescript*
	Run by the first of *bun*, *tsx*, *deno* and *node* that is on PATH, with 10s, 512M and 64 processes. Types are not
	checked. *node* uses the package *typescript* if it is installed beside it or in _/job_. Otherwise it has to be
	22.18 or later, and may refuse enums. With *tsx*, *await* at the top level needs the suffix _.mts_.

*sql*
	Run by *sqlite3* on an empty database in memory. Rows are printed, and the first error fails the job. Dot commands
	work, so *.open* reads an input, and *.import /dev/stdin* the standard input. Each _ARG_ is one more statement.

*uv*
	A Python script whose inline metadata lists its dependencies. They are installed from the caller's uv cache, or from
	an index that *network.allow* names. That is part of the run, which has 2m, 1G, 128 processes, 2G of disk, and 1G in
	2,000 requests. Choose it with *-p uv*, or with a #! line in a file with no suffix.

# BUILDS

```
[run]
build = gfortran -O2 -o {program} {file}
interpreter = {program}
suffix = .f90
```

A job file or *-c* code is built first, in a sandbox of its own. The build has the job's files and variables, and no
network, arguments or standard input. The job file follows the command's words, unless they have *{file}*.

The build's limits are *limits.build_timeout*, *limits.build_memory*, and the job's others, raised to at least 128
processes, 512M of disk, 1M of output and 1,024 open files. In a session it works on the session's files, within the
session's disk, and the build and the run are one step. A live session builds nothing.

If the build succeeds, a fresh sandbox gets *{program}*, read-only, at _/run/sbxrun/program_. That must be a regular file
of at most 256M. Outside a session, all else that the build wrote is thrown away. What it printed comes before the job's
own output. The result's *limits*, *usage* and *blocked* are the job's alone.

If the build fails, the job does not run. The result's *stage* is *build*, and its other fields are the build's.

A *build* with no *{program}*, such as *bash -n*, only checks the file, which the interpreter then runs. A *build* with
*{program}* is left out if *interpreter* does not name it. So a profile can extend *c* and set an interpreter of its own.

# BUFFERING

Text that a runtime still holds is lost when the job is killed. So the profiles turn buffering off for Python, Ruby and
Perl, and make Node wait for its writes. Each print is then a system call, and a million of them take seconds. With
*run.buffered = yes* the first three print several times faster, and lose their last few kilobytes if they are killed.

*c* and *cpp* start unbuffered, *cout* included, even after *sync_with_stdio(false)*. After 2,000 writes within 200 ms,
stdout gets a buffer. That is sent as usual, and also at a crash or the timeout, and after every few milliseconds of CPU
time, which uses SIGURG. So a program that prints this fast loses text only if SIGKILL or *\_exit* comes straight after
it. A program that uses *setvbuf*, *setbuf* or wide characters stays unbuffered unless it chooses otherwise, and so does
any program on a C library other than glibc.

The other runtimes are left as they are. Rust holds back a line until it is complete, and any language loses what a
program keeps in a buffer of its own.

# INTERPRETERS

A bare name means the program on the caller's PATH; relative entries of PATH are ignored. sbxrun follows its links and
mounts, read-only, the parts of each installation that they lead through: _bin_, _lib_, _lib64_, _libexec_, _include_,
_share_, _ssl_, _conf_, _etc/fonts_, _release_ and _pyvenv.cfg_. That covers a venv with its base, uv, conda and nvm. A
program in _~/bin_ or _~/.local/bin_ is mounted with only the libraries that have its name. .NET and Zig, which have no
_bin_, come with their own parts, and a program in a conda environment's _lib/NAME_ comes with that environment. Any other
program outside a _bin_ is mounted alone.

A program within the work tree of *-C* or *--staged* runs from the sandbox's copy of the tree. With *--staged*, a
program that neither the index nor *workdir.with* has is mounted instead. In
such a mount, the names in *mounts.hide* are masked by empty files. The same is true of a mount from a folder that is
itself a repository or contains the current folder. A program under a hidden name is refused.

If the name leads to a version manager's shim, sbxrun starts the program that the shim would; see *Version managers*.

Without *run.tools*, nothing else on PATH comes, nor do the packages of *pip install --user*, rustup's toolchains, or
the libraries of Homebrew and Nix. Add *--tool auto*, or mount them:

```
[mounts]
read_only = ~/.local/lib -> /home/sandbox/.local/lib
```

# TOOLCHAINS

With *tools = auto*, the job's PATH is the caller's, in the same order, followed by any system folder that it lacks. So
whatever a command starts finds the programs that the caller's shell would. Nothing is run outside to find them.
*--explain* lists each mount and variable, with its reason.

What cannot be brought does not stop the run. The result has a warning, because the job may then find another program
of the same name. A program that *tools* names must exist.

## What an entry of PATH brings

An installation's _bin_
	The parts listed under *INTERPRETERS*, and those that Go, a JDK, Maven, conda or Homebrew needs. Maven's
	_conf/settings.xml_ is emptied. A venv, a conda environment and a language's own distribution come as they are.
	Any other installation comes without _conf_, _ssl_ and _etc_, and with the names in *mounts.hide* masked. In
	a part with over 2,000 entries, that search is sure to cover only the first two levels.

Any other folder, such as _~/bin_, _~/.local/bin_ or a repository's _bin_
	Only its programs: the binaries, and the scripts that start with *#!*. The job can read them, so keep tokens out
	of such scripts, or name the scripts in *mounts.hide*. A link or a *#!* line brings the installation that it leads
	to, as for pipx and *uv tool*.

A folder in the work tree, or a relative entry
	The job uses the copy. The tree cannot choose what is mounted: a link that leaves it is not followed, except to a
	Python installation, which a venv needs. That is also done for the venvs at the top of the tree, active or not.
	The links of the command and of the interpreter are always followed.

A home folder, or a folder that holds one
	Nothing.

A folder under _/usr_
	What its links lead to. For _/usr/bin_ and _/usr/sbin_ that is looked up only in a run with a work tree.

The packages of *pip install --user* come too, and so do the Pythons that uv manages. Shared libraries that a program
finds through *LD_LIBRARY_PATH* or in another prefix do not.

## Version managers

sbxrun reads a manager's variables and files, starting at the top of the work tree, or at the current folder if there
is no tree. The selected versions take the place of the shims on the job's PATH. So a version file in a subfolder of
the tree has no effect, and commands such as *mise run* and *asdf exec* do not work in the job. A version is a name in
the manager's own folder, or the start of one, which means the newest such release.

pyenv, rbenv, nodenv, plenv, jenv, goenv
	The variable, such as *PYENV_VERSION*; the nearest file, such as _.python-version_; then the global _version_.

asdf
	A variable such as *ASDF_NODEJS_VERSION*; the nearest _.tool-versions_; then the home folder's. With
	*legacy_version_file*, also the usual files of Node, Python, Ruby, Go and Java.

mise
	A variable such as *MISE_NODE_VERSION*; _mise.toml_ under each of its names, those of *MISE_ENV* too, and
	_.tool-versions_; then the global and the system's files. Aliases, _mise.lock_, *disable_tools* and
	*idiomatic_version_file_enable_tools* count. *[env]*, templates and *sub-* versions do not.
	For asdf and mise, a *path:* version counts only in a variable or a global file.

Volta
	The *volta* key of the nearest _package.json_, then the defaults, and the packages of *volta install*. Those
	run on the selected Node.

rustup
	Its proxies run within the sandbox, with all of the caller's toolchains and the overrides that apply to the tree.
	So *cargo +nightly* works, and so does a _rust-toolchain.toml_ in any folder of the tree.

nvm, sdkman, conda and *mise activate* put real folders on PATH, and need nothing more.

## Variables

Only these of the caller's variables reach the job. *[env]* and *-e* override them.

- *VIRTUAL_ENV*, *CONDA_PREFIX*, *GOROOT*, *JAVA_HOME*, *MAVEN_HOME*, *M2_HOME*, *GRADLE_HOME*, *PYENV_ROOT* and
  *RBENV_ROOT*, each with the installation that it names.
- If the value is a plain name or version: *PYENV_VERSION*, *PYTHONNOUSERSITE*, *UV_PYTHON*, *UV_PYTHON_PREFERENCE*,
  *UV_OFFLINE*, *UV_FROZEN*, *UV_LOCKED*, *UV_NO_SYNC*, *UV_PROJECT_ENVIRONMENT*, *GOTOOLCHAIN*, *GO111MODULE*,
  *GOEXPERIMENT*, *GOWORK*, *CGO_ENABLED*, *RUSTUP_TOOLCHAIN* and *CARGO_NET_OFFLINE*.
- Of *GOFLAGS*: *-mod*, *-tags*, *-buildvcs*, *-race*, *-trimpath*, *-modcacherw* and *-count*.
- Of *PYTHONPATH*, in a run with a work tree: the entries that are relative, in the tree, or under _/usr_.

## Download caches

A tool's cache comes when the tool is on the job's PATH, and either the run has a work tree or a folder as an input, or
the tool is the command or is named in *tools*. It is a layer at its usual place in the job's home folder: the job can
write to it, and the writes are thrown away. The job can read every package in it, private ones too.

[[ *Tool*
:[ *What comes*
:[ *Found through*
|  Go
:  the module cache, less _cache/vcs_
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
|  uv
:  its cache
:  *UV_CACHE_DIR*, *XDG_CACHE_HOME*

Credentials and settings stay out: _credentials.toml_, _config.toml_, _settings.xml_, _gradle.properties_, _init.d_,
_.npmrc_, _uv.toml_, and the remotes of the git clones in a cache. A cache may still record the URL of a registry, so
keep passwords out of those URLs. A cache that was filled from a mirror is found only if the tree's own settings name
that mirror; Maven's is the exception.

In a run with no network, sbxrun sets *CARGO_NET_OFFLINE* and *UV_OFFLINE*. Where there can be no overlay, as in a
microVM, a cache is read-only, and uv's and Gradle's are left out with a warning.

# SEE ALSO

*sbxrun*(1), *sbxrun-security*(7), *sbxrun-isolation*(7), *sbxrun-agents*(7)
