sbxrun-recipes(7)

# NAME

sbxrun-recipes - sbxrun in hooks, CI, scripts and on several hosts

# A GIT HOOK

Save this as _.git/hooks/pre-commit_. It tests a copy of what will be committed, so the tests can write any file:

```
#!/bin/sh
exec sbxrun -p ci --staged -x make test
```

# PRE-COMMIT

Put this in _.pre-commit-config.yaml_, with _URL_ and _REVISION_ naming sbxrun's repository. The hook *sbxrun* gives
the checker only the changed files, so add the checker's configuration files with *-i*. The hook *sbxrun-staged* gets
the whole index, and runs for every commit, even one that only deletes files. sbxrun refuses a hook unless its *args*
name something to run: *-x* and a command, *-c* and code, or a script.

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

The hook *sbxrun-fix* is for formatters. It runs on a copy of the work tree, with the names of the changed files as
arguments, and writes back the files that it changes (*--apply*). As with any formatter, pre-commit then fails the
commit so that you can review and stage them.

```
  - id: sbxrun-fix
    args: [-x, black]
    types: [python]
```

# CI

These two recipes have not been run on GitHub or GitLab. Install the project's dependencies first, since the job has
no network.

A runner may keep _reports_ from an earlier run. Without *--overwrite*, sbxrun would refuse the new report and the old
one would stay. Even with it, an old file stays if the job does not write it again. sbxrun warns of old files if the
job fails or delivers nothing.

For a suite that writes its report within the project, add *--collect* and the report's path.

GitHub Actions, with a package from *make deb*, which includes the AppArmor profile that Ubuntu needs:

```
steps:
- uses: actions/checkout@v4
- run: sudo apt-get install -y ./sbxrun_*.deb
- run: sbxrun -p ci -C . -o reports --overwrite -x make test
```

GitLab. *--isolation auto* needs no setting of the runner's, and takes Landlock in a default container. For namespaces
there, *--doctor* says what is missing.

```
test:
  script:
  - sbxrun --isolation auto -p ci -C . -o reports --overwrite -x make test
```

# WRAPPING A TOOL CALL

These Python and Node functions run code, and let a model fix it after a failure, for at most three runs in all.
_revise_ is your call to the model. The status *error* is not the code's fault, so it is not retried.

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

This builds a solution once, runs it on each of _tests/\*.in_, and prints each status and answer. The verdict rests on CPU
time, so it is the same on a busy host.

```
for test in tests/*.in; do jq -Rs '{stdin: .}' "$test"; done |
    jq -sc '{file: "solution.cpp", cpu_time: 1, cases: .}' |
    sbxrun -p cpp -t 20s --batch |
    jq -c 'if .cases then .cases[] | [.status, .stdout] else [.message, .stderr] end'
```

# SEVERAL HOSTS

GNU parallel sends blocks of requests to several hosts over ssh. The file _hosts_ has one login on each line, and each
host has sbxrun installed. Each request must have a unique *id*, and carry its code and files inline.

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
        sbxrun -p python --batch < left.jsonl >> results.jsonl
done
```

Results come in the order in which blocks finish. If a host is lost, its unfinished requests have no result, and the
next round sends them to the remaining hosts. A request can therefore run twice. After the last round, *unanswered*
prints the requests that still have no result.

A request with *cases* stays on one host, and is answered as a whole. If any of its cases is cancelled, so is the
request, and the next round runs all of them again. For several languages, give a *-p* for each.

# SEE ALSO

*sbxrun*(1), *sbxrun-profile*(5), *parallel*(1)
