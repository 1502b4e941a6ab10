sbxrun-recipes(7)

# NAME

sbxrun-recipes - sbxrun in hooks, CI, scripts and on several hosts

# A GIT HOOK

As _.git/hooks/pre-commit_, this tests what will be committed, and the tests can write what they like:

```
#!/bin/sh
exec sbxrun -p ci --staged -x make test
```

# PRE-COMMIT

In _.pre-commit-config.yaml_, with _URL_ and _REVISION_ naming this repository. The first hook gives a checker only
the changed files, so add its settings with *-i*. The second runs for every commit, even one that only deletes files.
Each is refused unless its *args* name something to run: *-x* and a command, *-c* and code, or a script.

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

# CI

These two have not been run on their services. Install the project's dependencies first, since the job has no network.
A runner may keep _reports_ from an earlier run. Without *--overwrite*, the new report would be refused and the old one
would stay. An old file that the job does not write again stays either way, with a warning if the job fails or delivers nothing.

GitHub Actions, with a package from *make deb*, which also brings the AppArmor profile that Ubuntu needs:

```
steps:
- uses: actions/checkout@v4
- run: sudo apt-get install -y ./sbxrun_*.deb
- run: sbxrun -p ci -C . -o reports --overwrite -x make test
```

GitLab. A Docker runner needs *security_opt = ["seccomp=unconfined", "apparmor=unconfined"]* and an unmasked _/proc_;
the first line says what is missing.

```
test:
  script:
  - sbxrun --doctor
  - sbxrun -p ci -C . -o reports --overwrite -x make test
```

# WRAPPING A TOOL CALL

Each runs code, and gives a model at most three tries to fix it. _revise_ is your call to the model. An *error* is
not the code's fault, so it is not retried.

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

For many calls, hold one *--batch* open, and write a line and read a line for each.

# SEVERAL HOSTS

GNU parallel deals blocks of requests to hosts over ssh. _hosts_ has one login on each line, each host has sbxrun,
and each request has its own *id* and carries its code and files inline.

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
next round deals them to the hosts that are left. A request can thus run twice. Afterwards *unanswered* prints any
that are still left.

# SEE ALSO

*sbxrun*(1), *sbxrun-profile*(5), *parallel*(1)
