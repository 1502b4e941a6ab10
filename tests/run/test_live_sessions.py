"""--open --live: the interpreter and its processes last from step to step, within the same walls."""
import json
import os
import random
import signal
import subprocess
import time

import pytest

from harness import PYTHON, REPO, blocked, descendants, is_alive, output_of, wait_until
from mcp_protocol import CLIENTS, call, mcp, request, text_of
from stress import scaled

ISOLATIONS = pytest.mark.parametrize("isolation", ["namespace", "gvisor"])


class Live:
    def __init__(self, session):
        self.session, self.id, self.caller = session, session.id, session.caller

    def __call__(self, code, *flags, **options):
        return self.session.step(*flags, "-c", code, **options)


@pytest.fixture
def live(user, open_session):
    return lambda profile, *flags, caller=user: Live(open_session(caller, "--live", "-p", profile, *flags))


def verdict(result):
    return result["status"], result["exit_code"], result["state_lost"]


@pytest.mark.runtimes
@ISOLATIONS
@pytest.mark.parametrize("profile, first, failure, loop, last", [
    ("notebook", "import os\na = 41", "1/0", "while True: pass", "print(a + 1)"),
    ("node", "const a = 41", "null.x", "while (true);", "console.log(a + 1)"),
    ("shell", "a=41", "false", "f() { while :; do sleep 9; done; }; f; a=0", "echo $((a + 1))")])
def test_state_outlasts_a_failure_and_a_timeout(live, caller, isolation, profile, first, failure, loop, last):
    step = live(profile, "-s", f"run.isolation={isolation}", "-s", "limits.memory=1G", caller=caller)
    assert verdict(step(first)) == ("ok", 0, False)
    assert verdict(step(failure)) == ("failed", 1, False)
    timed_out = step(loop, "-t", "300ms")
    assert (verdict(timed_out), timed_out["exit"], timed_out["isolation"]) == (("timeout", None, False), 124, isolation)
    assert output_of(step(last)) == "42"


@pytest.mark.runtimes
@ISOLATIONS
@pytest.mark.parametrize("profile, code", [("notebook", "import sys; print(sys.stdin.read().upper())"), ("shell", "tr a-z A-Z"),
                                           ("node", "console.log(require('fs').readFileSync(0, 'utf8').toUpperCase())")])
def test_step_reads_its_own_input_and_never_the_next_steps_code(live, isolation, profile, code):
    step = live(profile, "-s", f"run.isolation={isolation}")
    assert [output_of(step(code, **options)) for options in ({"input": "one"}, {}, {"input": "x" * 200000})][:2] == ["ONE", ""]


@pytest.mark.runtimes
def test_value_figures_and_images(live, caller):
    step = live("notebook", caller=caller)
    assert [step(code)["value"] for code in ("a = 2", "a * 21", "_ + 1", "a;", "'é'", "None")] == [None, "42", "43", None, "'é'", None]
    if caller.runtimes and not list(caller.runtimes.parent.glob("lib/python*/site-packages/matplotlib")):
        pytest.skip("conda-forge has no matplotlib for this Python yet")
    result = step("%matplotlib inline\nimport matplotlib.pyplot as plt\nfrom PIL import Image\n"
                  "plt.plot([1]); plt.show(); plt.plot([2])\ndisplay(Image.new('RGB', (2, 2)), 5)", "-o", "out")
    assert output_of(result) == "5" and [(file["path"], file["type"]) for file in result["files"]] == [
        (f"figure-{number}.png", "png") for number in (1, 2, 3)]
    assert step("1", "-o", "out")["files"] == []


@pytest.mark.runtimes
def test_display_in_a_single_run(caller):
    caller.write("cell.py", "import sys\nprint(sys.argv, __name__)\nawait __import__('asyncio').sleep(0)\n6 * 7")
    assert caller.run("-p", "notebook", "cell.py", "a").stdout == "['/job/cell.py', 'a'] __main__\n42\n"
    assert caller.result("-p", "node", "-s", "run.display=yes", "-c", "[6 * 7]")["value"] == "[ 42 ]"
    assert caller.python("1")["value"] is None


def test_interpreter_that_names_the_file(user, live):
    named = ["-s", "run.interpreter=python3 -O {file} first"]
    assert user.result("-p", "notebook", *named, "-c", "import sys; sys.argv[1:], __debug__")["value"] == "(['first'], False)"
    assert live("notebook", *named)("__debug__")["value"] == "False"
    refused = user.result("-p", "notebook", "-s", "run.interpreter=python3 -c 'exec(open(\"{file}\").read())'", "-c", "1")
    assert refused["status"] == "error" and "{file} must be a word of its own" in refused["message"]


@pytest.mark.runtimes
def test_notebook_syntax(live):
    step = live("notebook")
    assert step("import asyncio\nawait asyncio.sleep(0, 'done')")["value"] == "'done'"
    assert output_of(step("name = 'x'\nfor _ in 1, 2:\n    !echo {name} $name\n"
                          "lines = !echo a; echo b\nprint(lines, 7\n% 4, '''\n!kept''')")).split() == [
        "x", "x", "x", "x", "['a',", "'b']", "3", "!kept"]
    assert step("%pip --version")["stdout"] == step("!python3 -m pip --version")["stdout"]
    for magic in "%prun 1", "%%perl\necho (":
        assert step(magic)["stderr"].startswith(f"UsageError: the magic {magic.split()[0]} is not offered")
    step("def square(x):\n    return x * x")
    assert step("import multiprocessing\nwith multiprocessing.Pool(2) as pool:\n    a = pool.map(square, [2, 3])\na")["value"] == "[4, 9]"
    assert verdict(step("raise SystemExit(3)")) == ("failed", 3, False)


@pytest.mark.runtimes
def test_traceback_has_the_lines_of_steps_and_none_of_the_loaders(live):
    step = live("notebook")
    step("def divide(x):\n    return 1 / x")
    lines = [line.strip() for line in step("\ndivide(0)")["stderr"].splitlines() if line.strip(" ^~")]
    assert lines == ["Traceback (most recent call last):", 'File "<step-2>", line 2, in <module>', "divide(0)",
                     'File "<step-1>", line 2, in divide', "return 1 / x", "ZeroDivisionError: division by zero"]
    assert "steps.py" not in step("(")["stderr"]


@pytest.mark.runtimes
def test_node_has_top_level_await_and_can_declare_again(live):
    step = live("node", "-s", "run.display=yes")
    assert [step(code)["value"] for code in ("const a = await Promise.resolve(1); a", "const a = 2; a", "require('path').sep")] == [
        "1", "2", "'/'"]


def test_shell_as_at_a_terminal(live):
    step = live("shell")
    step("mkdir site; cd site; export A=1; declare -a list=(x y); greet() { echo hi $1; }; echo page > index.html")
    step(f"{PYTHON} -m http.server 8000 2>/dev/null >&2 &")
    assert verdict(step("if then")) == ("failed", 2, False) and verdict(step("echo 'unclosed")) == ("failed", 2, False)
    assert verdict(step("break; continue")) == ("ok", 0, False) and step("sleep 9", "-t", "200ms")["status"] == "timeout"
    assert output_of(step("pwd; greet $A${list[1]}; curl -s --retry 20 --retry-connrefused --retry-delay 0 localhost:8000")).split() == [
        "/job/site", "hi", "1y", "page"]
    assert step("set -x; true; set +x")["stderr"] == "++ true\n++ set +x\n"
    assert verdict(step("kill -9 $$"))[2]
    assert output_of(step("pwd; ls; echo ${A-gone}")).split() == ["/job", "out", "site", "gone"]


def test_shell_step_may_end_in_half_a_character(live):
    step = live("shell")
    assert output_of(step('a=é; printf %s "$A" | wc -c; echo ${#a} # \udcc3', "-t", "10", "-e", "A=\udcf0")) == "1\n1"


@pytest.mark.runtimes
def test_output_belongs_to_its_step_and_what_comes_between_is_bounded(live):
    step = live("notebook")
    assert output_of(step("import ctypes, os\nos.system('echo child'); ctypes.CDLL(None).puts(b'library');")) == "child\nlibrary"
    step("os.system('(sleep 0.2; echo late; head -c 5M /dev/zero | tr -c x x; touch done) &');")
    time.sleep(1.5)
    done = step("print(os.path.exists('done'))")
    assert done["stdout"] == "True\n" and done["stderr"].startswith("[background] late\n[background] x") and len(done["stderr"]) < 9000


@pytest.mark.parametrize("code, flags, status", [
    ("import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass", ["-t", "200ms"], "timeout"),
    ("import time; b = b'x' * (300 << 20); time.sleep(1)", [], "memory"),
    ("open('big', 'w').write('x' * (9 << 20))", [], "disk"),
    ("while True: print('x' * 9999)", [], "stream"),
    ("import os; os.kill(os.getpid(), 11)", [], "signaled")])
def test_state_is_lost_and_files_stay(live, code, flags, status):
    step = live("notebook", "-m", "200M", "-s", "limits.disk=8M", "-s", "limits.stream=1M")
    step("a = 1; print(1, file=open('kept', 'w'))")
    assert verdict(step(code, *flags)) == (status, None, True)
    after = step("import os; os.system('rm -f big'); 'a' in globals(), open('kept').read()")
    assert (after["value"], after["state_lost"]) == ("(False, '1\\n')", False)


def test_ceiling_binds_between_steps_and_the_next_step_is_told(live):
    step = live("shell", "-m", "100M")
    step(f"a=1; (sleep 0.5; {PYTHON} -c 'import time; a = bytes(1) * (300 << 20); time.sleep(9)') &")
    wait_until(lambda: len(step.session.processes()) <= 3)
    result = step("echo ${a-gone}")
    assert (result["stdout"], result["state_lost"]) == ("gone\n", True) and "memory limit" in result["warnings"][0]


def test_blocked_attempts_and_cpu_time_are_the_steps_own(live):
    step = live("notebook")
    first = step("import socket, time\nsocket.socket().connect_ex(('127.0.0.1', 9))\nwhile time.process_time() < 0.4: pass")
    second = step("1")
    assert (blocked(first, "network"), second["blocked"]) == (["127.0.0.1:9"], [])
    assert first["usage"]["cpu_ms"] > 250 > second["usage"]["cpu_ms"]


@pytest.mark.slow
def test_job_that_takes_over_the_loader_cannot_outlast_a_deadline_or_forge_a_verdict(live):
    step = live("shell")
    forged = step("""printf %s999 "$_sbxrun_marker"; printf %s999 "$_sbxrun_marker" >&2; trap '' INT; while :; do :; done""")
    assert forged["status"] == "failed"
    started = time.monotonic()
    assert verdict(step("true", "-t", "200ms")) == ("timeout", None, True) and time.monotonic() - started < 10


@pytest.mark.runtimes
def test_cancel_interrupts_and_keeps_the_state(live):
    step = live("notebook")
    running = step.caller.start("--session", step.id, "-c", "a = 1; print(flush=True); import time; time.sleep(60)")
    running.stdout.readline()
    running.terminate()
    assert running.wait(10) == -signal.SIGTERM and step("a")["value"] == "1"


@pytest.mark.runtimes
def test_inputs_files_and_commands(live, caller):
    caller.write("data.txt", "old")
    step = live("notebook", "-i", "data.txt", caller=caller)
    caller.write("data.txt", "new"), caller.write("lib/util.py", "A = 5"), caller.write("job.py", "import sys; b = sys.argv; b")
    assert step("from lib import util; util.A, open('data.txt').read()", "-i", "lib", "-i", "data.txt")["value"] == "(5, 'new')"
    assert step.session.step("job.py", "x")["value"] == "['/job/job.py', 'x']"
    assert output_of(step.session.step("-e", "A=1", "-x", "sh", "-c", "echo $A; ls")).split() == ["1", "data.txt", "job.py", "lib", "out"]
    assert "cannot lower its memory" in step("1", "-m", "100M")["message"] and "one interpreter" in step("1", "-p", "node")["message"]


def test_step_can_set_a_variable_back_to_its_first_value(live):
    step = live("shell", "-e", "A=1")
    assert [output_of(step("echo $A", *flags)) for flags in (["-e", "A=2"], [], ["-e", "A=1"])] == ["2", "2", "1"]


def test_passed_variable_is_set_again_only_if_it_has_changed(user, open_session):
    step = Live(open_session(user, "--live", "-p", "shell", "-e", "A", env={"A": "1"}))
    assert output_of(step("echo $A; A=2", env={"A": "1"})) == "1"
    assert [output_of(step("echo $A", env={"A": value})) for value in ("1", "{memory_mib}")] == ["2", "{memory_mib}"]


def test_collecting_while_a_process_swaps_links_reaches_nothing_outside(live, caller):
    secret = caller.write("secret", "SECRET", 0o200)
    step = live("shell", caller=caller)
    step(f"(while :; do echo x > /out/a; chmod 0 /out/a; ln -sf {secret} /out/a; rm -f /out/a; done 2>/dev/null &)")
    for _ in range(30):
        step("true", "-o", "out", "--overwrite")
    assert secret.stat().st_mode & 0o777 == 0o200 and all(path.read_text() in ("", "x\n") for path in (caller.folder / "out").iterdir())


def test_each_step_is_in_the_audit_log(live, user):
    live("notebook", "--log", "log")("6 * 7")
    records = [json.loads(line) for path in (user.folder / "log").iterdir() for line in path.read_text().splitlines()]
    assert [record["event"] for record in records] == ["open", "start", "end"]
    assert (records[1]["job"]["code"], records[2]["result"]["value"]) == ("6 * 7", "42")


def test_idle_session_uses_almost_no_cpu(live):
    step = live("notebook")
    step("1")

    def nanoseconds():
        return sum(int(open(f"/proc/{pid}/schedstat").read().split()[0]) for pid in step.session.processes())

    time.sleep(0.3)
    before = nanoseconds()
    time.sleep(1)
    assert nanoseconds() - before < 3e6


def test_close_delivers_the_files_and_leaves_no_process(live):
    step = live("shell")
    step("echo text > file; sleep 999 &")
    processes = step.session.processes()
    assert step.caller.run("--close", step.id, "-o", "out").returncode == 0 and (step.caller.folder / "out/file").read_text() == "text\n"
    assert not any(map(is_alive, processes[1:]))


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(scaled(100, 5)))
def test_killing_any_process_leaves_none_behind_and_no_caller_waiting(live, seed, record_property):
    record_property("kills", 1)
    chance, step = random.Random(seed), live("shell")
    step("sleep 999 &")
    running = step.caller.start("--session", step.id, "-c", "sleep 0.2")
    time.sleep(chance.uniform(0, 0.1))
    processes = step.session.processes()
    os.kill(victim := [*processes[:4], running.pid][seed % 5], signal.SIGKILL)
    running.communicate(timeout=10)
    wait_until(lambda: not is_alive(victim))
    after = step("echo fine")
    assert after["stdout"] == "fine\n" if seed % 5 > 1 else after["exit"] != 0
    processes += step.session.processes()
    step.caller.run("--close", step.id)
    wait_until(lambda: not any(map(is_alive, processes)), 5)


def test_profile_with_no_loader_and_the_microvm_are_refused_by_name(user):
    assert "needs run.step_loader" in user.run("--open", "--live", "-p", "perl").stderr
    assert "does not offer sessions" in user.run("--open", "-p", "notebook", "-s", "run.isolation=microvm").stderr


def test_mcp_needs_no_session_and_can_start_afresh(user):
    with mcp(user, "-p", "notebook", "-p", "shell") as server:
        description = server.ask(request(0, "tools/list"))["result"]["tools"][0]["description"]
        assert "It is live" in description and "pandas" in description and "same files as shell" in description
        server.ask(call(1, code="a = 6"))
        server.ask(call(2, code="a=7", profile="shell"))
        assert "value:\n42" in text_of(server.ask(call(3, code="a * 7")))
        assert server.ask(call(4, code="sleep 9", profile="shell", timeout=0.2))["result"]["structuredContent"]["status"] == "timeout"
        figure = server.ask(call(5, code="import matplotlib.pyplot as plt; plt.plot([a]);"))
        assert [block["type"] for block in figure["result"]["content"]] == ["text", "image"]
        assert text_of(server.ask(call(6, "close_session"))) == "closed"
        assert "NameError" in text_of(server.ask(call(7, code="a")))
        assert text_of(server.ask(call(8, code="echo ${a-gone}", profile="shell"))).endswith("gone\n")
        processes = descendants(server.process.pid)
    assert not any(map(is_alive, processes))


def test_mcp_replaces_an_expired_session_and_says_so(user):
    with mcp(user, "-p", "shell", "-s", "session.idle=300ms") as server:
        server.ask(call(1, code="a=1"))
        time.sleep(1)
        assert "had expired" in text_of(server.ask(call(2, code="echo $a")))


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.slow
def test_analysis_and_shell_task_through_the_official_clients(binary, tmp_path, client):
    steps = json.loads((REPO / "tests/examples/live_tasks.json").read_text())
    done = subprocess.run([*client, binary, "--mcp", "-p", "notebook", "-p", "shell"], text=True, capture_output=True,
                          input=json.dumps([("run_code", arguments) for arguments, _ in steps]),
                          cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, timeout=200, check=True)
    answers = json.loads(done.stdout)["answers"]
    assert [(wanted, answer) for (_, wanted), answer in zip(steps, answers, strict=True)
            if wanted not in "".join(block.get("text", "") for block in answer["content"])] == []
    assert answers[5]["content"][1]["type"] == "image" and not any(answer["structuredContent"]["state_lost"] for answer in answers)


def test_command_in_a_python_session_ends_as_in_a_shell(live, user):
    step = live("notebook")
    assert [step.session.step("-x", program)["exit"] for program in ("nosuch", "/etc/passwd")] == [127, 126]
    piped = user.start("--session", step.id, "-x", "seq", "100000000", stderr=subprocess.PIPE)
    assert piped.stdout.readline() == b"1\n"
    piped.stdout.close()
    assert b"Traceback" not in piped.stderr.read() and piped.wait() != 0
    assert verdict(step("pass")) == ("ok", 0, False)
