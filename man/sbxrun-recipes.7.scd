sbxrun-recipes(7)

# NAME

sbxrun-recipes - sbxrun in hooks, CI, your own programs, a grader, and on several hosts

# A GIT HOOK

This hook tests a copy of what is about to be committed, so the tests cannot harm your files. Save it as
_.git/hooks/pre-commit_, and make it executable:

```
#!/bin/sh
exec sbxrun -p ci --staged -x make test
```

This hook runs a formatter. *--apply* changes your files and not the index, so git would still commit the unformatted
version. The hook therefore stops the commit if the formatter changed anything.

```
#!/bin/sh
patch=$(sbxrun -p ci --staged --apply --diff - -x make format) || exit
[ -z "$patch" ] || { echo 'Reformatted: review, git add, and commit again' >&2; exit 1; }
```

If a file that needs formatting also has unstaged changes, nothing is written, and the commit is stopped.

# PRE-COMMIT

sbxrun has three hooks for the pre-commit framework. Each needs sbxrun on PATH, and runs what its *args* name: *-x* and a
command, *-c* and code, or a script. A hook whose *args* name nothing is refused.

*sbxrun*
	For a checker. The job gets a copy of the work tree, and the changed files' names as arguments.

*sbxrun-staged*
	For a test suite. The job gets a copy of all that will be committed. It runs for every commit, even one that only
	deletes files.

*sbxrun-fix*
	For a formatter. The job gets a copy of the work tree, and the changed files' names as arguments. The files that it
	changes are written back (*--apply*). As with any formatter, pre-commit then fails the commit, so that you can review
	and stage them.

Put this in _.pre-commit-config.yaml_. _URL_ is sbxrun's git repository, and _REVISION_ a commit of it.

```
repos:
- repo: URL
  rev: REVISION
  hooks:
  - id: sbxrun
    args: [-x, flake8]
    types: [python]
  - id: sbxrun-staged
    args: [-x, make, test]
```

To add a formatter:

```
  - id: sbxrun-fix
    args: [-x, black]
    types: [python]
```

# CI

These recipes test a copy of the checkout, and save what the tests write in */out* to _reports_. If the suite writes its
report within the project, add *--collect* and the report's path. Install the project's dependencies first, since the job
has no network. Their commands have been run under a filter like Docker's, but not on GitHub or GitLab.

Neither needs a privileged container or a change to the runner's settings. *--isolation auto* uses namespaces where it can, and
Landlock elsewhere. For GitHub Actions, install a package from *make deb*. It includes the AppArmor profile with which
Ubuntu allows namespaces.

```
steps:
- uses: actions/checkout@v4
- run: sudo apt-get install -y ./sbxrun_*.deb
- run: sbxrun --isolation auto -p ci -C . -o reports --overwrite -x make test
```

On GitLab, a default container gets Landlock. If you want namespaces there, *--doctor* says what is missing.

```
test:
  script:
  - sbxrun --isolation auto -p ci -C . -o reports --overwrite -x make test
```

A runner may keep _reports_ from an earlier run. Without *--overwrite*, sbxrun would refuse the new report, and the old one
would stay. Even with it, an old file stays if the job does not write it again. sbxrun warns of old files if the job fails or
delivers nothing.

# A DEV SERVER

Your browser reaches this server at _localhost:8000_, and the server reaches your PostgreSQL:

```
sbxrun -p dev -w . --publish 8000 --allow localhost:5432 -x npm start
```

Connect to _localhost_, since the database's Unix socket is not there. For a database inside, drop *--allow*, and start it in
the same command; give PostgreSQL *-k /tmp* for its socket. *--publish auto* would publish the database too.

# CALLING FROM A PROGRAM

Run *sbxrun --json*, pass the code on standard input, and parse the result. These Python and Node functions do that, and
after a failure they let a model fix the code, for at most three runs in all. _revise_ is your call to the model. They do not
retry after the status *error*, which means that sbxrun failed and not the code.

```
import json
import subprocess

def run_until_it_works(code, revise, tries=3):
    for left in reversed(range(tries)):
        done = subprocess.run(["sbxrun", "--json", "-p", "python", "-"],
                              input=code.encode(), capture_output=True)
        result = json.loads(done.stdout)
        if result["status"] == "error":
            raise RuntimeError(result["message"])
        if result["status"] == "ok" or not left:
            return result
        code = revise(code, result["message"] + "\\n" + result["stderr"])
```

```
const { execFile } = require("node:child_process");

const run = (code) => new Promise((resolve, reject) =>
  execFile("sbxrun", ["--json", "-p", "node", "-"], (error, stdout) =>
    stdout ? resolve(JSON.parse(stdout)) : reject(error)).stdin.end(code));

async function runUntilItWorks(code, revise, tries = 3) {
  for (;;) {
    const result = await run(code);
    if (result.status === "error") throw new Error(result.message);
    if (result.status === "ok" || --tries === 0) return result;
    code = await revise(code, result.message + "\\n" + result.stderr);
  }
}
```

For many calls, keep one *sbxrun --batch* running. For each call, write a request line and read a result line.

# GRADING

Keep the tests and the answers out of the solution's sandbox, and never score its status. With tests appended to it, a
solution gets *ok* by calling *sys.exit(0)*, by reading the answers from its own file, or by returning an object that
equals everything.

## Programs

This builds a solution once, runs it with each of _tests/\*.in_ as its standard input, and prints each status and answer.
Each test may use one second of CPU time, so the verdict is the same on a busy host, and the first crash or limit skips
the rest. If the build fails, it prints the compiler's errors.

```
for test in tests/*.in; do jq -Rs '{stdin: .}' "$test"; done |
    jq -sc '{file: "solution.cpp", cpu_time: 1, stop_at_failure: true, cases: .}' |
    sbxrun -p cpp -t 20s --batch |
    jq -c 'if .cases then .cases[] | [.status, .stdout] else [.message, .stderr] end'
```

The result keeps 4,000 bytes of each answer. For longer ones, add *-s limits.stdout=1M* or the like. See *Cases* in
*sbxrun*(1).

For many Python solutions, add *--warm*:

```
for test in tests/*.in; do
    jq -Rs '{stdin: .}' "$test"
done > cases.json
for solution in solutions/*.py; do
    jq -nc --arg id "$solution" --slurpfile cases cases.json \\
        '{$id, file: $id, cpu_time: 1, $cases}'
done | sbxrun -p python -t 20s --batch --warm | jq -c '[.request_id, .status, [.cases[]?.stdout]]'
```

## Functions

Here the solution and its tests each have a sandbox, and only Python literals pass between them. The solution passes if the
pipeline exits 0. As in HumanEval, _tests.py_ defines *check(candidate)*; start it with the task's prompt, for the helper
functions there. _add_ is the function's name.

```
mkfifo calls
sbxrun -t 10s -i solution.py serve.py add < calls |
    sbxrun -t 15s -i tests.py judge.py add > calls
```

_serve.py_ answers each call. The solution can take it over, and gains nothing by that.

```
import ast, os, sys
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
import solution

def plain(value):  # a Counter's repr, for example, is no literal
    if isinstance(value, dict):
        return dict(map(plain, value.items()))
    kinds = [kind for kind in (list, tuple, set) if isinstance(value, kind)]
    return kinds[0](map(plain, value)) if kinds else value

for line in sys.stdin:
    args, named = ast.literal_eval(line)
    value = getattr(solution, sys.argv[1])(*args, **named)
    print(ascii(plain(value)), file=replies, flush=True)
```

_judge.py_ runs the tests. They see a call's return value, but not its exception or its changes to an argument.

```
import ast, sys
calls, sys.stdout = sys.stdout, sys.stderr
import tests

def candidate(*args, **named):
    print(ascii((args, named)), file=calls, flush=True)
    try:
        return ast.literal_eval(input())
    except Exception:
        sys.exit("the solution gave no literal")

setattr(tests, sys.argv[1], candidate)
tests.check(candidate)
```

# A CODING BENCHMARK

Each task is an image with the project in its working folder. Save it once where Docker runs, with *docker save -o task.tar* _IMAGE_. This applies a
model's patch and runs the tests, with no Docker, root or network. The result has the image's digest.

```
sbxrun --root task.tar -p ci --json -x sh -c 'git apply && python3 -m pytest -q' < model.patch
```

The patch comes on standard input, since *-i* would start the job in */job*. _/root/.bashrc_ is not read, and *bash -l* may reset PATH, so for
conda use *bash -c* and begin with *source /opt/conda/bin/activate* _NAME_, or the like. To get a patch from a job that edits the project, add *--diff* _FILE_.

# SEVERAL HOSTS

This script uses GNU parallel to spread _requests.jsonl_ over several hosts by ssh, 20 requests at a time, and collects
_results.jsonl_. The file _hosts_ has one ssh login on each line, and each host needs sbxrun. Each request must have a unique
*id*, and use *code* and *files*, since the hosts do not have your files.

```
unanswered() {
    jq -Rc 'fromjson? | select(.status != "cancelled") | {(.request_id | tojson): 1}' \\
        results.jsonl | jq -s add > answered.json
    jq -c --slurpfile done answered.json 'select($done[0][.id | tojson] | not)' requests.jsonl
}
touch results.jsonl
for round in 1 2 3; do
    unanswered > left.jsonl
    [ -s left.jsonl ] || break
    parallel 'ssh -o ConnectTimeout=5 {} true && echo 1/{}' :::: hosts > live
    [ -s live ] || break
    parallel --pipe -N 20 --sshloginfile ./live \\
        sbxrun -p python --batch --warm < left.jsonl >> results.jsonl
done
```

Results come in the order in which they arrive from the hosts. If a host is lost, its unfinished requests have no result,
and the next round sends them to the remaining hosts. A request can therefore run twice. After the third round, *unanswered*
prints any requests that still have no result.

A request with *cases* stays on one host, and is answered as a whole. If any of its cases is cancelled, so is the
request, and the next round runs all of them again. For several languages, give a *-p* for each.

# SEE ALSO

*sbxrun-tutorial*(7), *sbxrun*(1), *sbxrun-profile*(5), *parallel*(1)
