sbxrun-sh(1)

# NAME

sbxrun-sh - a shell that runs each command in the project's sandbox

# SYNOPSIS

*sbxrun-sh* [_OPTION_...] [*-c* _STRING_ [_ARG_...] | _FILE_ [_ARG_...]]++
*sbxrun-sh* _STRING_

```
CLAUDE_CODE_SHELL_PREFIX=/usr/bin/sbxrun-sh claude
npm install --script-shell sbxrun-sh
make SHELL=sbxrun-sh
shell: sbxrun-sh -e {0}      # a step of GitHub Actions
```

# DESCRIPTION

Each call runs bash, with its options, in place: see *sbxrun-in-place*(7). With no command, it reads standard input, which at a
terminal gives an interactive shell beside the project's other commands (*run.terminal*). If the sandbox cannot start, nothing runs, and the status is 125.

A project's commands share a session, with its _/tmp_, processes and loopback. It opens when needed, and ends when idle or with
*sbxrun --forget*. Another profile, binary, toolchain, or PATH outside the project gets another session.

A command that succeeds prints nothing of sbxrun's, unless something was lost or moved aside. Other warnings come once, with the
session's next command that fails.

# ENVIRONMENT

*SBXRUN_PROJECT*
	The project's folder. By default it is the nearest folder upwards with a _.git_, or else the current folder, and never
	a home folder. A job can make a _.git_, so one within a repository where jobs have worked does not count, and one within any
	other such folder needs this variable. The current folder must be in the project.

*SBXRUN_PROFILE*
	The profile, by default *dev*. It is never read from the project. To allow a host or pass a variable, put
	*extends = dev* and your keys in _~/.config/sbxrun/profiles/dev.ini_.

# CALLERS

The caller itself is not in the sandbox.

Claude Code
	*cd* lasts, within the project. Its file tools act on the host, and do not see the session's _/tmp_. Hooks and stdio MCP
	servers run in the sandbox. If _~/.claude/hooks_ exists, they get it, in a session of their own. Give them other files with *mounts.read_only*, and variables with
	*run.pass_env*. A *PreToolUse*, *PermissionRequest* or *UserPromptSubmit* hook that fails in any way blocks.

npm
	A script gets npm's variables, without the settings that may be secrets.

make
	A recipe gets what the makefile exports. A make within it has its own *-j* slots. The outer make reads the makefile with
	your rights, and its *$(file)* can write anywhere: if you distrust the makefile, use *sbxrun-sh -c make*.

GitHub Actions
	A step gets *GITHUB_\** and *RUNNER_\** without tokens. It cannot write *GITHUB_ENV*, *GITHUB_PATH* or *GITHUB_OUTPUT*. A script
	from outside the project can have 127K.

# SEE ALSO

*sbxrun*(1), *sbxrun-in-place*(7), *sbxrun-profile*(5)
