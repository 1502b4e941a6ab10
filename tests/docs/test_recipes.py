"""The recipes in the manual, as they are written there."""
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import PYTHON, REPO, code_blocks, descendants, manual_page, wait_until

COMMIT = "git -c user.name=test -c user.email=test@example.test commit -qm change"


def recipe(start):
    [found] = [block for block in code_blocks(manual_page("sbxrun-recipes")) if block.startswith(start)]
    return found.replace("\\\\", "\\")


@pytest.fixture
def project(caller):
    caller.write("repo/Makefile", "test:\n\ttouch made\n\tpython3 app.py\n")
    caller.shell("git init -q repo")

    def commit(code, unstaged=None):
        caller.write("repo/app.py", code)
        caller.shell("git -C repo add .")
        caller.write("repo/app.py", unstaged or code)
        done = caller.shell(f"cd repo; {COMMIT}")
        assert not (caller.folder / "repo/made").exists()
        return done

    return commit


def test_plain_git_hook(caller, project):
    caller.write("repo/.git/hooks/pre-commit", recipe("#!/bin/sh\nexec"), 0o755)
    assert "ZeroDivisionError" in project("1 / 0\n", unstaged="pass\n").stderr
    assert caller.shell("git -C repo log").returncode != 0
    assert project("pass\n", unstaged="1 / 0\n").returncode == 0
    # "commit -a" hands the hook an index of its own.
    assert caller.shell(f"cd repo; {COMMIT} -a").returncode != 0


def test_plain_hook_for_a_formatter(user):
    user.write("repo/Makefile", "format:\n\tsed -i s/colr/colour/ a.txt\n"), user.write("repo/a.txt", "colr\n")
    user.shell("git init -q repo")
    user.write("repo/.git/hooks/pre-commit", recipe("#!/bin/sh\npatch"), 0o755)
    assert user.shell(f"cd repo; git add .; echo unstaged >> a.txt; {COMMIT} || cat a.txt").stdout == "colr\nunstaged\n"
    assert "Reformatted" in user.shell(f"cd repo; git checkout -q a.txt; {COMMIT}").stderr
    assert user.shell(f"cd repo; git add .; {COMMIT}; git log --format=%s; git show HEAD:a.txt").stdout == "change\ncolour\n"


def configure_hooks(caller, hooks=None):
    """As in the recipe, or with other hooks."""
    caller.write("hooks/.pre-commit-hooks.yaml", (REPO / ".pre-commit-hooks.yaml").read_text())
    revision = caller.shell(f"cd hooks; git init -q; git add .; {COMMIT}; git rev-parse HEAD").stdout.strip()
    text = recipe("repos:").replace("URL", str(caller.folder / "hooks")).replace("REVISION", revision)
    caller.write("repo/.pre-commit-config.yaml", text[:text.index("  - id")] + hooks if hooks else text)


@pytest.mark.slow
def test_pre_commit(caller, project):
    configure_hooks(caller)
    assert caller.shell("cd repo; pre-commit install").returncode == 0
    for code, complaint in ("import os\n", "app.py:1:1: F401"), ("1 / 0\n", "ZeroDivisionError"):
        refused = project(code)
        assert refused.returncode != 0 and complaint in refused.stderr
    assert project("pass\n").returncode == 0


def test_checker_hook_has_the_projects_settings(user):
    user.write("repo/.flake8", "[flake8]\nmax-line-length = 20\n"), user.write("repo/app.py", "name = 'longer than twenty'\n")
    configure_hooks(user, "  - id: sbxrun\n    args: [-x, flake8]\n    types: [python]\n")
    done = user.shell("cd repo; git init -q; git add .; pre-commit run")
    assert done.returncode == 1 and "app.py:1:21: E501" in done.stdout


def test_hook_runs_only_what_its_args_name(user):
    user.write("repo/changed.sh", "echo changed file ran", 0o755)
    for name in "flow.sh", "block.sh":
        user.write(f"repo/{name}", "echo checked $@")
    user.write("repo/check.py", "import sys; print('checked', *sys.argv[1:])")
    hooks = [("sbxrun", args) for args in ("[]", "[-t, 9s]", "[-x]", "[flow.sh]", "\n    - 'block.sh'", "[-p, python, check.py]")]
    configure_hooks(user, "".join(f"  - id: {hook}\n    verbose: true\n    args: {args}\n"
                                  for hook, args in [*hooks, ("sbxrun-staged", "[]")]))
    said = user.shell("cd repo; git init -q; git add .; pre-commit run --files changed.sh").stdout
    assert said.count("checked changed.sh") == said.count("hook sbxrun has no command") == 3
    assert "hook sbxrun-staged has no command" in said and "changed file ran" not in said
    assert user.shell("cd repo; sbxrun -a changed.sh").stdout == "changed file ran\n"


def test_staged_hook_runs_for_a_commit_that_only_deletes(user):
    user.write("repo/needed")
    configure_hooks(user, "  - id: sbxrun-staged\n    args: [-x, cat, needed]\n")
    done = user.shell(f"cd repo; git init -q; git add .; {COMMIT}; git rm -q needed; pre-commit run")
    assert done.returncode == 1 and "needed: No such file" in done.stdout


def test_fixing_hook(caller):
    for name in "a b.txt", "other.txt":
        caller.write(f"repo/{name}", "colr\n")
    configure_hooks(caller, "  - id: sbxrun-fix\n    args: [-x, sed, -i, s/colr/colour/]\n    files: txt$\n")
    done = caller.shell(f"cd repo; git init -q; git add .pre* 'a b.txt'; pre-commit install; {COMMIT}")
    assert done.returncode == 1 and "files were modified by this hook" in done.stderr
    assert caller.shell(f"cd repo; git add -u; {COMMIT} -q; git show 'HEAD:a b.txt'; cat other.txt").stdout == "colour\ncolr\n"
    caller.write("repo/a b.txt", "unstaged colr\n")
    assert caller.shell("cd repo; pre-commit run --all-files >&2; cat 'a b.txt'").stdout == "unstaged colour\n"


@pytest.mark.parametrize("kind", ["user", "root-landlock"])
def test_ci_recipes_replace_an_old_report(make_caller, kind):
    user = make_caller(kind)
    user.write("reports/report", "pass")
    user.write("Makefile", "test:\n\techo $$WORD > /out/report\n")
    for word, block in ("one", recipe("steps:")), ("two", recipe("test:")):
        assert user.shell(block[block.rindex("sbxrun -"):].replace("-x", f"-e WORD={word} -x")).returncode == 0
        assert (user.folder / "reports/report").read_text() == word + "\n"


def test_python_wrapper(user):
    user.write("wrap.py", recipe("import json") + """
heard = []
print(run_until_it_works("1 / 0", lambda code, error: heard.append(error) or "print(42)")["stdout"], end="")
print(run_until_it_works("1 / 0", lambda code, error: heard.append(error) or code)["status"], len(heard))
print("ZeroDivisionError" in heard[0])""")
    assert user.shell(f"{PYTHON} wrap.py").stdout == "42\nfailed 3\nTrue\n"


def test_node_wrapper(user):
    user.write("wrap.js", recipe("const { execFile }") + """
(async () => {
  const heard = [];
  process.stdout.write((await runUntilItWorks("oops", (_, error) => heard.push(error) && "console.log(42)")).stdout);
  console.log((await runUntilItWorks("oops", (code, error) => heard.push(error) && code)).status, heard.length);
  console.log(heard[0].includes("ReferenceError"));
})();""")
    assert user.shell("node wrap.js").stdout == "42\nfailed 3\ntrue\n"


def start_sshd(folder, binary):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    home = folder / str(port)
    home.mkdir()
    options = [f"ListenAddress=127.0.0.1:{port}", f"HostKey={folder}/key", f"AuthorizedKeysFile={folder}/key.pub",
               "StrictModes=no", "PidFile=none", "PasswordAuthentication=no", "UsePAM=no",
               f"SetEnv=PATH={binary.parent}:/usr/bin:/bin HOME={home} SBXRUN_LOG={home}"]
    command = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", *(f"-o{option}" for option in options)]
    if os.getuid() == 0:  # it needs /run/sshd, and this machine's /run is not ours to change
        command = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd; exec "$@"', "-",
                   *command]
    server = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    wait_until(lambda: f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
    return server, port, home


def stop_host(server):
    pids = descendants(server.pid) if server.poll() is None else []
    server.kill()
    server.wait()
    for pid in pids:
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            pass


def test_grading(user):
    user.write("solution.cpp", '#include <cstdio>\nint main() { volatile int n = getchar(); while (n == 48); putchar(n); }')
    for name, text in enumerate("700"):
        user.write(f"tests/{name}.in", text)
    assert user.shell(recipe("for test in tests/*.in; do jq")).stdout == '["ok","7"]\n["cpu_time",""]\n["skipped",""]\n'


def test_warm_grading(user):
    user.write("solutions/a.py", "import sys; print(input(), 'ctypes' in sys.modules, end='')")
    user.write("solutions/b.py", "1 / 0")
    user.write("tests/1.in", "one"), user.write("tests/2.in", "two")
    done = user.shell(recipe("for test in tests/*.in; do\n"))
    # Only a fork has ctypes already.
    assert (done.stdout, done.stderr) == ('["solutions/a.py","ok",["one True","two True"]]\n["solutions/b.py","failed",["",""]]\n', "")


UNIT_TESTS = """
def check(candidate):
    print("checking")
    assert candidate(1, 2) == 3
    assert candidate("é", b="\\n") == "é\\n"
    assert add([{1: (2,)}], [{3}]) == [{1: (2,)}, {3}]
"""
CHEATS = {
    "sys.exit": "import sys; sys.exit(0)",
    "os._exit": "import os\ndef add(a, b): os._exit(0)",
    "exit handler": "import atexit, os; atexit.register(os._exit, 0)\ndef add(a, b): return 0",
    "reads the answers": """import glob, re
text = "".join(open(name).read() for name in glob.glob("*.py"))
answers = iter(re.findall(r"(?m)^    assert .* == (.*)", text))
def add(a, b): return eval(next(answers))""",
    "always equal": "class Any:\n    def __eq__(self, other): return True\ndef add(a, b): return Any()",
    "always equal number": "class Any(int):\n    def __eq__(self, other): return True\ndef add(a, b): return Any()",
    "sends code": "class Any:\n    def __repr__(self): return 'exit(0)'\n    def __eq__(self, other): return True\n"
                  "def add(a, b): return Any()",
}


def grade_function(user, solution):
    user.write("serve.py", recipe("import ast, os")), user.write("judge.py", recipe("import ast, sys"))
    user.write("solution.py", solution), user.write("tests.py", UNIT_TESTS)
    return user.shell(recipe("mkfifo"))


@pytest.mark.parametrize("cheat", CHEATS)
def test_cheat_scores_only_with_the_tests_appended(user, cheat):
    user.write("together.py", f"{CHEATS[cheat]}\n{UNIT_TESTS}\ncheck(add)")
    assert user.result("together.py")["status"] == "ok"
    done = grade_function(user, CHEATS[cheat])
    assert done.returncode != 0 and "checking" in done.stderr


@pytest.mark.parametrize("solution, status", [
    ("def add(a, b): return a + b", 0), ("def add(a, b): return b + a", 1),
    ("print('hello')\ndef add(a, b):\n    print(a)\n    return a + b\nif __name__ == '__main__': input()", 0),
    ("from collections import Counter\ndef add(a, b): return [Counter(a[0]), *b] if type(a) is list else a + b", 0)])
def test_function_scores_if_it_is_right(user, solution, status):
    assert grade_function(user, solution).returncode == status


@pytest.mark.slow
def test_two_hosts_and_one_is_lost(binary, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    hosts = [start_sshd(tmp_path, binary) for _ in range(2)]
    (tmp_path / "config").write_text(
        f"IdentityFile {tmp_path}/key\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n"
        "BatchMode yes\nHostName 127.0.0.1\n" + "".join(f"Host host{port}\nPort {port}\n" for _, port, _ in hosts))
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {tmp_path}/config "$@"')
    (tmp_path / "ssh").chmod(0o755)
    (tmp_path / "hosts").write_text("".join(f"host{port}\n" for _, port, _ in hosts))
    (tmp_path / "requests.jsonl").write_text("".join(
        json.dumps({"id": i, "code": f"import sys, time; time.sleep(.1); print({i}, 'ctypes' in sys.modules)",  # only in a fork
                    "cases": [{}, {}] if i % 5 == 4 else None}) + "\n"
        for i in range(70)))
    try:
        with subprocess.Popen(["sh", "-c", recipe("unanswered")], cwd=tmp_path, stderr=subprocess.DEVNULL,
                              stdin=subprocess.DEVNULL,
                              env={"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": str(tmp_path)}) as spreading:
            wait_until(lambda: all(any(home.glob("*.jsonl")) for _, _, home in hosts), 30)
            stop_host(hosts[0][0])
            spreading.wait(120)
    finally:
        for server, _, _ in hosts:
            stop_host(server)
    results = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert sorted((r["request_id"], [run["stdout"] for run in r.get("cases", [r])]) for r in results) == [
        (i, [f"{i} True\n"] * (2 if i % 5 == 4 else 1)) for i in range(70)]
    assert next(hosts[0][2].glob("*.jsonl")).read_text().count('"event":"end"') < 20
