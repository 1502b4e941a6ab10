sbxrun-tutorial(7)

# NAME

sbxrun-tutorial - learn sbxrun by example

# BEFORE YOU START

sbxrun runs code that you do not trust in a _sandbox_: a place with no network, none of your files, and limits on time
and memory. The code is called the _job_. Each job gets a new sandbox, which is destroyed when the job ends.

You need *python3*, *git* and *jq*. Start each part in an empty folder. Type what follows a *$*;
the lines below it are the output, with *...* for what is left out. If the first command says that it cannot build a
sandbox, run *sbxrun --doctor*, or see *A CONTAINER*.

# A FIRST JOB

Give sbxrun a file. Its suffix selects the language.

```
$ echo 'print(6 * 7)' > hello.py
$ sbxrun hello.py
42
```

*-c* runs code from the command line. There is no suffix then, so name a _profile_ with *-p*. A profile is a set of
settings: an interpreter and its limits. *sbxrun --list-profiles* shows them all. *-x* runs any command.

```
$ sbxrun -p python -c 'import os; print(os.getcwd())'
/job
$ sbxrun -x ls /home
sandbox
```

The job has the host's programs, but not your home folder, your variables or the network. When a job fails for that
reason, sbxrun adds a _hint_ with the option that would help:

```
$ echo private > notes.txt
$ sbxrun -x cat notes.txt
...cat: notes.txt: No such file or directory
sbxrun: hint: the job has only the files that it is given; add -i notes.txt, ...
```

By default a job has 5 seconds and 256M of memory. *-t* and *-m* change that. sbxrun exits with the job's own status,
or with 124 at the timeout and 137 at another limit.

```
$ sbxrun -t 1s -x sleep 60
sbxrun: stopped after 1s (limits.timeout)
sbxrun: hint: if the job needs more time, add -t 1m
$ echo $?
124
```

If a program is to read the outcome, use *--json*. It prints one line, the _result_:

```
$ sbxrun --json -p python -c 'print("hi"); exit(3)' > result.json
$ jq -c '{status, exit_code, stdout}' result.json
{"status":"failed","exit_code":3,"stdout":"hi\\n"}
```

# FILES IN AND OUT

Save this as _total.py_:

```
import csv

rows = csv.DictReader(open("sales.csv"))
units = sum(int(row["units"]) for row in rows)
print(units, file=open("/out/total.txt", "w"))
```

*-i* puts a read-only copy of a file or folder in the job's current folder. *-o* keeps the files that the job writes
in */out*. All else that it writes is thrown away.

```
$ printf 'region,units\\nnorth,3\\nsouth,4\\n' > sales.csv
$ sbxrun -i sales.csv -o results total.py
$ cat results/total.txt
7
```

Options go before the job file, since all that follows it is passed to the job. sbxrun does not replace a file in
_results_ unless you add *--overwrite*. If a script saves its work in its current folder and not in */out*, name that
file, as in *--collect chart.png -o results*.

To keep settings, write a profile of your own. This one allows more time, and demands a file that our job does not
write. Save it as _report.ini_:

```
[profile]
extends = python

[limits]
timeout = 30s

[output]
require = summary.json
```

```
$ sbxrun -p ./report.ini -i sales.csv -o checked total.py
sbxrun: the output is rejected, ...: summary.json is missing from /out ...
```

*-s* sets any key for one run. *sbxrun-profile*(5) lists them. *--allow example.com:443* lets the job reach that host and no other.

# WORK IN PLACE, AND UNDO

To keep a job's work, let it change the real folder. *sbxrun-sh* is a shell that does so, and *-p dev -w .* does the same
for one run. Secrets stay hidden, and *--undo* takes back the last command that changed anything.

```
$ mkdir notes && cd notes && echo draft > plan.txt && echo TOKEN=abc > .env
$ sbxrun-sh -c 'echo checked >> plan.txt; cat .env'
cat: .env: Permission denied
...
$ sbxrun-sh -c 'rm -rf *'
$ sbxrun --undo
...[undone]...rm -rf *
...
$ cat plan.txt
draft
checked
$ sbxrun --forget
```

*--forget* deletes the project's history, and ends its session. See *sbxrun-in-place*(7) and *sbxrun-sh*(1).

# A PROJECT'S TESTS, AND A HOOK

Make a small project, with one test:

```
$ git init -q shop && cd shop
$ git config user.name Me && git config user.email me@example.com
$ echo 'PRICE = 5' > shop.py
$ echo 'import shop; assert shop.PRICE == 5; print("passed")' > check.py
$ git add shop.py check.py
```

*-C .* runs the job in a writable copy of the current folder. The profile *ci* adds what a test suite needs: the
programs on your PATH, the git history, 15 minutes and 4G. The job cannot download anything, so install your project's
dependencies first.

```
$ sbxrun -p ci -C . -x python3 check.py
passed
$ sbxrun -p ci -C . -x rm shop.py
$ ls
check.py
shop.py
```

The second job deleted only its own copy of _shop.py_. Files that usually hold secrets are left out of the copy:

```
$ echo TOKEN=secret > .env
$ sbxrun -p ci -C . -x python3 check.py
passed
sbxrun: hidden from the job: .env ...
$ rm .env
```

To see what a job changed, ask for a patch with *--diff*. To have the changes written back, use *--apply*.

```
$ sbxrun -p ci -C . --diff change.patch -x sed -i s/5/6/ shop.py
$ tail -n 2 change.patch
-PRICE = 5
+PRICE = 6
```

*--staged* is like *-C .*, but copies what git is about to commit. That suits a hook. Save this as
_.git/hooks/pre-commit_:

```
#!/bin/sh
exec sbxrun -p ci --staged -x python3 check.py
```

A commit now succeeds only if its own files pass the test:

```
$ chmod +x .git/hooks/pre-commit
$ git commit -q -m 'Open the shop'
passed
$ git apply change.patch
$ git commit -q -a -m 'Raise the price'
...
AssertionError
$ git log --format=%s
Open the shop
```

*sbxrun-recipes*(7) has a hook for a formatter, and the same for the pre-commit framework and for CI.

# AN AGENT

An agent runs code in steps, and each builds on the last. A _session_ keeps one sandbox for all of them. With the
profile *notebook*, Python's variables last too, and the value of the last line is printed.

```
$ printf 'region,units\\nnorth,3\\nsouth,4\\n' > sales.csv
$ id=$(sbxrun --open -p notebook -i sales.csv)
$ sbxrun --session "$id" -c 'rows = open("sales.csv").readlines()'
$ sbxrun --session "$id" -c 'len(rowz)'
...
NameError: name 'rowz' is not defined...
$ sbxrun --session "$id" -c 'len(rows)'
3
$ sbxrun --close "$id"
```

An agent that speaks the Model Context Protocol (MCP) needs no such commands. Add this to its configuration:

```
{"mcpServers": {"sbxrun": {
    "command": "sbxrun",
    "args": ["--mcp", "-p", "notebook", "-p", "shell"]}}}
```

The model gets a tool, *run_code*, for Python and bash, which share one session's files. The model
chooses the code. Your *args* decide what it can reach: add *-i* or *-C* with an absolute path to give it files, and
*-o* to keep those that it writes in */out*. See *sbxrun-agents*(7).

If the model reads web pages or mail, strangers can influence its code. Then also add *--isolation gvisor*, which
keeps the job away from the host's kernel. *sbxrun-security*(7) says how to choose.

# A BATCH

*--batch* reads one JSON _request_ from each line. It runs them in parallel, each in its own sandbox, and prints
their results in the same order. Save this as _requests.jsonl_:

```
{"id": "sum", "code": "print(1 + 1)"}
{"id": "bug", "code": "1 / 0"}
{"id": "slow", "code": "import time; time.sleep(60)", "timeout": 1}
```

```
$ sbxrun -p python --batch < requests.jsonl > results.jsonl
$ jq -c '[.request_id, .status, .stdout]' results.jsonl
["sum","ok","2\\n"]
["bug","failed",""]
["slow","timeout",""]
```

If the jobs import a large module, add *--warm -s run.preload=pandas* or the like. Python then starts and imports it
only once. To run one program on many test inputs, see *GRADING* in *sbxrun-recipes*(7).

# A CONTAINER

sbxrun normally builds its sandbox from Linux namespaces. A default Docker container forbids that, and so does Ubuntu
24.04 for a program that has no AppArmor profile. There sbxrun runs nothing, and says why:

```
$ echo 'print(6 * 7)' > hello.py
$ sbxrun hello.py
sbxrun: cannot create the sandbox's namespaces: Operation not permitted. ...
sbxrun:   Or do without namespaces, ...: add --isolation auto, ...
$ echo $?
125
```

With *--isolation auto*, sbxrun uses namespaces where it can, and elsewhere Landlock, a kernel feature that needs no
privilege. The result says which it was. A variable makes that the default:

```
$ sbxrun --isolation auto hello.py
42
$ export SBXRUN_ISOLATION=auto
$ sbxrun --json hello.py | jq -r .isolation
landlock
```

The job still cannot read your files or reach the network, and has its limits. But it can learn more about the host, and
some features are missing; see *sbxrun-isolation*(7).

To put sbxrun in an image, copy in _build/sbxrun-static_, which *make static* builds.

# SEE ALSO

*sbxrun*(1) for every option, *sbxrun-profile*(5) for every key, *sbxrun-recipes*(7), *sbxrun-agents*(7),
*sbxrun-security*(7)
