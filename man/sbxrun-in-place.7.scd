sbxrun-in-place(7)

# NAME

sbxrun-in-place - let a job work in your own project, and take back what it did

# DESCRIPTION

With *-w* _DIR_ the job works on the real folder, at its real path, and starts in your subfolder of it. You, your editor and
the job see one another's edits at once. New files belong to the folder's owner. Inputs, and code given with *-c*, are in _/in_.
A home folder, one above it, a folder of settings such as _~/.config_, and a folder on your PATH are refused.
Only the *namespace* isolation offers this.

*Code that a job has edited runs with your rights if you later run it outside.* No sandbox can prevent that, so read the
changes first, or run it inside too. Choose *-w* for an agent or an install whose work you want to keep. Choose *-C* for code
that you think is hostile: when you save a secret, a protected file or git's config, a job in place that waits for that
moment can read or change it before it is covered.

# SECRETS

The files that a copy would leave out are covered: reading one fails, and the job cannot remove it, replace it or rename a
folder above it. A tracked one has its staged content, read-only. A secret that is saved while the job runs is covered at
once; in a dependency or build folder, it may be before the next command. That holds for one that the job writes too, so let it
keep keys in _/tmp_. What was hidden stays so in later runs, whatever the job does to git's index.

# THE DISK, AND WHAT LEADS OUTSIDE

*limits.disk* bounds what each command adds to the project and its home folder: its new files, and what older ones gain. It is sampled, and a job that seems to have
passed it is paused while the project is measured. *fallocate*(2) is not supported.
What you write in the project meanwhile counts too. Other programs' writes elsewhere stop a job
only if they nearly fill the disk.

A file with a hard link outside the project is replaced by a copy; above 256M it is read-only. Mounts, set-ID files and the
project's folders on your PATH are read-only. The job can leave no set-ID file. The host's sockets and FIFOs are hidden.

# PROTECTED NAMES

The job cannot plant what your tools run unasked. *workdir.protect* lists the settings of editors, agents and hook runners;
*--explain* shows them. Those that exist are read-only, as are the profile in use and what their links lead to. One that appears
while the job is writing files is renamed to _NAME.sbxrun-untrusted_, with a warning, since Linux does not say which of you made it.
Installed packages are exempt, and *workdir.unprotect* makes an exception. If a job stages or commits such a file, which your
next checkout would write, the run names it.

# GIT

Git works, in a linked worktree or a submodule too, with your name, address and excludes. Give *-w* the top of the work tree: a
subfolder gets no repository, since the history would show the rest.

The repository's config and hooks are read-only, with what they include or name. The job sees the config and the reflogs without
credentials. If the config has none, its git can set a name, an address, a branch's upstream and a few preferences, and add a
remote. It cannot change a remote of yours; beside those, its own cannot be _origin_ or an upstream, and *git fetch --all* skips it.
Run *git submodule init* outside.

A repository that the job makes keeps only settings that are known to run nothing. Its hooks, links in a git folder, the
*exec* lines of an unfinished rebase, and an index or alternates that lead outside are moved aside.

A run is refused while git's objects hold a hidden file that no branch, tag or index has, as after *git add .; git reset* or in
a stash. The message names the remedy. It is also refused if a commit has a name of your own *mounts.hide*.

# UNDO

The project is saved before each run, or the job does not start. *--undo* restores content, modes, links, ignored files, and
git's index and refs: all of the run, or nothing. It refuses to overwrite a later edit, the next command finishes one that
was killed, and *--undo*=_ID_ with its own id reverses it. New git objects, hidden files and *workdir.unsaved* folders, such as _node\_modules_, stay as
they are. A file too large for *workdir.undo_size* is read-only. One that appeared during the run is kept and named, as is an untracked
file that has only grown since, such as a log. What an undo brings back is checked as a job's work is.

Edits in the project during a run count as the job's, and runs at once share their changes. What changes between a session's
commands has its own entry in *--history*, which only *--undo*=_ID_ takes back. What was committed in another work tree
stays. Git's *reftable* format keeps all refs together, so there the job's refs then stay too, and the undo says so.

# THE HOME FOLDER

With the profile *dev*, each project's path has a private home folder that lasts until *--forget*. Undo does not cover it.
Global installs of npm, pip, Cargo, Go, uv and pipx go to _~/.installed_, which is on the job's PATH. Your download caches are
layers: the job reads them, and its own downloads are kept apart, unless the state folder is on an overlay or NFS. Settings
that come from your own, such as _~/.npmrc_, are written again for each sandbox.

# WITH OTHER OPTIONS

Python and Node code given as text imports from the current folder. Over MCP, *write_file* and *read_file* run a step for a
file of the project. *--warm* and *run.preload* have no effect, and *--collect* is refused. So is a path for *-o* or *--result*
that passes through a link in the project, and one for *-i* that leaves the project that way.

# SEE ALSO

*sbxrun*(1), *sbxrun-sh*(1), *sbxrun-profile*(5), *sbxrun-security*(7)
