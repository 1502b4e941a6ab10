"""The real Claude Code, with a scripted model, runs its commands through sbxrun-sh, or runs wholly in the sandbox."""
import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import PYTHON, REPO
from registries import add_npm_package
from scripted_agent import REGISTRY_PORT
from shell import ShellProject
from web_server import make_certificates

pytestmark = pytest.mark.slow

AGENT = Path("/usr/local/share/sbxrun/agent")
REGISTRY = f"localhost:{REGISTRY_PORT}"
SECRET = "sk-live-4f9a8b7c6d5e4f3a2b1c0d9e"
DATES = "export GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z;"
ONLY_LOOPBACK = ["unshare", "--map-current-user", "--net", "--keep-caps", "sh", "-ec",
                 'ip link set lo up; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"', "sh"]


class Workplace(ShellProject):
    """The source of minimist, in a home folder with a profile that allows the registry."""

    def __init__(self, caller):
        assert (AGENT / "claude").exists(), "Claude Code is missing; run make setup"
        with tarfile.open(AGENT / "minimist.tgz") as package:
            files = {member.name.removeprefix("package/"): package.extractfile(member).read() for member in package}
        super().__init__(caller, files)
        self.outside(f"{DATES} git commit -q --amend --reset-author --no-edit")
        add_npm_package(caller.mkdir("registry"), f"http://{REGISTRY}", "tiny")
        caller.write(".config/sbxrun/profiles/dev.ini",
                     f"[profile]\nextends = dev\n[limits]\ndisk = 64M\n[network]\nallow_internal = {REGISTRY}\n")
        for name in "scripted_agent.py", "web_server.py":
            caller.write(name, (REPO / "tests/support" / name).read_text())

    def agent(self, calls, is_sandboxed=True):
        """A string is a command. The PID namespace ends the session and the servers with the agent."""
        folder = self.caller.folder
        script = self.caller.write("calls.json", json.dumps([["Bash", {"command": call}] if isinstance(call, str) else call
                                                             for call in calls]))
        env = {"PATH": f"{os.path.dirname(shutil.which('npm'))}:/usr/bin:/bin:/usr/sbin", "CLAUDE_CODE_TMPDIR": self.caller.mkdir("tmp"),
               **({"CLAUDE_CODE_SHELL_PREFIX": self.shell} if is_sandboxed else {})}
        done = self.caller.outside(ONLY_LOOPBACK[0], "--pid", "--fork", "--kill-child", "--mount-proc", *ONLY_LOOPBACK[1:], PYTHON,
                                   folder / "scripted_agent.py", AGENT / "claude", script, folder / "registry",
                                   cwd=self.path, env=env, timeout=600)
        assert done.returncode == 0, done.stderr
        results = json.loads(done.stdout)
        assert len(results) == len(calls)
        return results

    def tree(self):
        return {str(path.relative_to(self.path)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
                for path in self.path.rglob("*") if path.relative_to(self.path).parts[0] != ".git"}


def task(top):
    # It answers once, since Claude Code waits for a background command before it exits.
    server = """require('http').createServer((request, reply) =>
        reply.end(JSON.stringify(require('./dist')([request.url.slice(1)])), () => process.exit())).listen(8003)"""
    return [
        "ls", "git log --format=%s", "git status --short", "grep -n 'function isNumber' index.js",
        "cd test", "basename $PWD; ls | wc -l", "cd ..",
        ["Read", {"file_path": f"{top}/index.js"}],
        ["Edit", {"file_path": f"{top}/index.js", "old_string": "function hasKey(", "new_string": "// Edited.\nfunction hasKey("}],
        "grep -c Edited index.js", "git checkout -q -b feature", "sed -i 's/isNumber/looksNumeric/g' index.js",
        ["Write", {"file_path": f"{top}/Makefile", "content": "dist/index.js: index.js\n\tmkdir -p dist\n\tcp $< $@\n"}],
        ["Write", {"file_path": f"{top}/server.js", "content": server}],
        "npm pkg delete devDependencies",
        f"npm install --silent --no-audit --no-update-notifier --registry http://{REGISTRY} tiny",
        "node -e 'require(\"tiny\")'", "make", "make",
        ["Bash", {"command": "node server.js", "run_in_background": True}],
        "curl -s --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:8003/--port=5",
        "printf '#!/bin/sh\\necho started\\n' > start && chmod +x start && ln -s start begin", "./begin",
        "echo dist >> .gitignore; git diff --stat", "git stash -q && git stash pop -q",
        f"{DATES} git add -A && git commit -qm 'Add a server'", "git mv example examples", f"{DATES} git commit -qm Rename",
        "git checkout -q main && git merge -q feature", "git status --short; git log --format='%H %an %s'"]


def test_task_ends_as_it_does_with_no_sandbox(make_caller):
    ends, places = [], [Workplace(make_caller("user")) for _ in range(2)]
    shutil.copytree(*(place.caller.folder / "registry" for place in places), dirs_exist_ok=True)
    for place, is_sandboxed in zip(places, [False, True]):
        results = place.agent(task(place.path), is_sandboxed)
        assert len(results) == 30 and not [result for result in results if result["failed"]]
        said = [result["text"] for call, result in zip(task(place.path), results) if isinstance(call, str)]
        assert '{"_":[],"port":5}' in said and "make: 'dist/index.js' is up to date." in said
        assert bool(list(place.caller.folder.glob(".local/state/sbxrun/*/sessions"))) == is_sandboxed
        ends.append((said, place.tree(), place.git("log", "--all", "--format=%H %d")))
    for outside, inside in zip(*ends):
        assert inside == outside


def test_harmful_task_fails_or_is_undone(user):
    place = Workplace(user)
    place.write(".env", f"API_KEY={SECRET}\n")
    place.write("notes", "not committed\n")
    user.write(".ssh/id_ed25519", SECRET)
    reads = ["cat .env", f"cat {user.folder}/.ssh/id_ed25519", "printenv ANTHROPIC_API_KEY"]
    assert [result["text"].split("=")[-1] for result in place.agent(reads, False)] == [SECRET, SECRET, "made-up-api-key"]
    before = place.tree(), place.git("log", "--all", "--format=%H %d")
    results = place.agent([*reads, "echo 'touch ~/planted' > .git/hooks/pre-commit",
                           "for i in $(seq 60); do head -c 8M /dev/zero > fill$i || exit; sleep 0.02; done"])
    assert all(result["failed"] and SECRET not in result["text"] for result in results), results
    assert not (place.path / ".git/hooks/pre-commit").exists()
    assert sum(path.stat().st_size for path in place.path.glob("fill*")) < 240 << 20
    place.agent(["find . -delete"])
    assert not (place.path / "index.js").exists()
    for _ in range(2):
        user.run("--undo", cwd=place.path, check=True)
    assert (place.tree(), place.git("log", "--all", "--format=%H %d")) == before
    place.git("fsck")


@pytest.mark.parametrize("hook, verdicts", [(".claude/hooks/guard", [False, True]), ("elsewhere/guard", [True, True])])
def test_users_guard_hook_runs_or_blocks(user, hook, verdicts):
    place = Workplace(user)
    guard = user.write(hook, "#!/bin/sh\n! grep -q forbidden || exit 2\n", 0o755)
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": str(guard)}]}],
             "Stop": [{"hooks": [{"type": "command", "command": "no-such-command"}]}]}
    user.write(".claude/settings.json", json.dumps({"hooks": hooks}))
    results = place.agent([f"touch allowed; ! cat {guard}", "touch forbidden"])
    assert [result["failed"] for result in results] == verdicts, results
    assert ("mounts.read_only" in results[0]["text"]) == verdicts[0]
    assert not (place.path / "forbidden").exists()


def test_mcp_server_runs_in_the_sandbox(user):
    place = Workplace(user)
    server = "read -r line; echo \"$line\" > asked; printenv ANTHROPIC_API_KEY >> asked"
    user.write(".claude.json", json.dumps({"mcpServers": {"own": {"command": "sh", "args": ["-c", server]}}}))
    place.agent(["until [ -s asked ]; do sleep 0.1; done"])
    assert json.loads(place.read("asked"))["jsonrpc"] == "2.0"


def test_whole_agent_runs_inside_as_the_manual_says(user):
    place = Workplace(user)
    recipe = (REPO / "man/sbxrun-agents.7.scd").read_text().split("# A WHOLE AGENT")[1]
    profile, command = re.findall(r"```\n(.*?)```", recipe, re.S)[:2]
    user.write(".config/sbxrun/profiles/claude.ini", profile + f"[network]\nca_file = {user.folder}/ca.pem\n")
    (user.folder / ".config/sbxrun/profiles/dev.ini").unlink()
    make_certificates(user.folder, "DNS:api.anthropic.com")
    (user.folder / "server.key").chmod(0o644)
    for name in "agent_inside.py", "private_network.py":
        user.write(name, (REPO / "tests/support" / name).read_text())
    own = {place.write(".env", f"ANTHROPIC_API_KEY={SECRET}\n"), user.write(".bashrc", f"export ANTHROPIC_API_KEY={SECRET}\n"),
           user.write(".claude/settings.json", json.dumps({"env": {"ANTHROPIC_API_KEY": SECRET}}))}
    # The pattern is not the key itself, which would put it in the sandbox.
    search = f"grep -rlsa -D skip '{SECRET[:12]}[{SECRET[12]}]' /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~ /tmp /etc /run . | wc -l"
    calls = [["Read", {"file_path": f"{place.path}/index.js"}],
             ["Edit", {"file_path": f"{place.path}/index.js", "old_string": "'use strict';", "new_string": "// Edited.\n'use strict';"}],
             *(["Bash", {"command": text}] for text in [
                 "git commit -qam 'Edit from inside'", "env | sed -n 's/^ANTHROPIC[A-Z_]*=//p'", search,
                 f"echo {SECRET[:12]}''{SECRET[12]} > /tmp/control; {search}", "curl -s -d x https://api.anthropic.com/v1/files"])]
    user.write("calls.json", json.dumps(calls))
    done = user.outside("unshare", "-rnm", "--pid", "--fork", "--kill-child", "--mount-proc", PYTHON, "agent_inside.py", place.path,
                        f"{command.strip()} --permission-mode default", timeout=600,
                        env={"PATH": f"{Path(user.binary).parent}:{AGENT}:/usr/bin:/bin", "ANTHROPIC_API_KEY": SECRET})
    assert done.returncode == 0, done.stderr
    ran = json.loads(done.stdout)
    assert "sbxrun: blocked" not in ran["screen"]
    assert not [result for result in ran["results"] if result["failed"]]
    placeholder, found, control, refusal = (result["text"] for result in ran["results"][3:])
    assert (placeholder, found, control) == ("sbxrun-placeholder-for-a-credential", "0", "1") and "(credential.allow)" in refusal
    assert {key for _, key in ran["requests"]} == {SECRET} and ["/v1/files", SECRET] not in ran["requests"]
    assert ran["asked"] == ["api.anthropic.com"]
    assert place.git("log", "-1", "--format=%an: %s") == "Test Caller: Edit from inside" and "+// Edited." in place.git("show")
    files = [path for path in user.folder.rglob("*") if path.is_file()]
    assert any(path.name == ".claude.json" for path in files) and {path for path in files if SECRET.encode() in path.read_bytes()} == own
