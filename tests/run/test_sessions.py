"""Several steps in one sandbox."""
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import PYTHON, code_blocks, descendants, is_alive, manual_page, output_of, parse_result, tree, wait_until
from session import is_gone
from web_server import Server


def test_manuals_example(caller):
    caller.write("data.csv")
    example = next(block for block in code_blocks(manual_page("sbxrun-agents")) if "--open" in block)
    done = caller.shell("set -e\n" + example)
    assert (done.stdout, done.stderr, done.returncode) == ("kept", "", 0)


def test_files_persist_between_steps_and_processes_do_not(caller, open_session):
    session = open_session(caller)
    assert output_of(session.sh("echo 1 > a; echo 2 > /tmp/b; echo 3 > /out/c; setsid sleep 60 & true", "-o", "first")) == ""
    assert output_of(session.sh("cat a /tmp/b; ls /out; pgrep sleep; echo 4 > /out/d", "-o", "second")) == "1\n2"
    assert (tree(caller.folder / "first"), tree(caller.folder / "second")) == ({"c": b"3\n"}, {"d": b"4\n"})
    assert session.facts()["steps"] == 2


def test_nothing_crosses_between_sessions(caller, open_session):
    caller.write("private.txt")
    first, second = open_session(caller, "-i", "private.txt"), open_session(caller)
    look = "find /job /tmp /dev/shm ~ -type f | wc -l"
    output_of(first.sh("touch a /tmp/a /dev/shm/a ~/a"))
    assert [output_of(result) for result in (first.sh(look), second.sh(look), caller.result("-x", "sh", "-c", look))] == ["5", "0", "0"]


def test_inputs_are_added_and_replaced(caller, open_session):
    caller.write("data/a", "1")
    caller.write("b", "2")
    session = open_session(caller, "-i", "data")
    assert output_of(session.sh("cat data/a b", "-i", "b")) == "12"
    caller.write("data/a", "3")
    caller.write("data/c", "4")
    assert output_of(session.sh("cat data/* b", "-i", "data/c")) == "342"
    assert output_of(session.sh("cat data/* b", "-i", "data")) == "342"
    assert output_of(session.sh("for f in b data/a data/new; do echo > $f || echo no; done 2>/dev/null")) == "no\nno\nno"


def test_input_limit_covers_the_session_and_a_refusal_loses_nothing(user, open_session):
    user.write("a", "1" * 3000)
    user.write("b", "2" * 3000)
    session = open_session(user, "-s", "limits.input=4K", "-i", "a")
    assert output_of(session.sh("wc -c < a", "-i", "a")) == "3000"
    assert "limits.input" in session.sh("true", "-i", "b")["message"]
    user.write("a", "1" * 5000)
    assert "limits.input" in session.sh("true", "-i", "a")["message"]
    assert output_of(session.sh("wc -c < a; ls")) == "3000\na\nout" and session.facts()["steps"] == 2


def test_work_tree_and_languages(caller, open_session):
    caller.write("tree/main.py", "ours")
    caller.write("tree/lib/run.py", "print(__file__)")
    caller.write("tree/.env", "secret")
    caller.write("job.js", "console.log(require('fs').readdirSync('.').join())")
    session = open_session(caller, "-p", "python", "-C", "tree")
    assert output_of(session.step("-c", "print(open('main.py').read()); open('new', 'w')")) == "ours"
    assert output_of(session.step("tree/lib/run.py")) == f"{session.caller.folder}/tree/lib/run.py"
    assert output_of(session.step("job.js")) == "job.js,lib,main.py,new,sbxrun-main.py"
    assert session.step("-p", "ci", "-c", "echo $BASH_VERSINFO")["limits"]["memory_bytes"] == 256 << 20


def test_profile_is_the_one_it_was_opened_with(user, open_session):
    user.write("p.ini", "[env]\nA = 1\n")
    session = open_session(user, "-p", "p.ini")
    (user.folder / "p.ini").unlink()
    assert output_of(session.sh("echo $A $B", "-e", "B=2")) == "1 2" and output_of(session.sh("echo $A $B")) == "1"


@pytest.mark.parametrize("setting", ["limits.timeout=31", "limits.memory=257M", "limits.processes=33", "limits.cpus=2", "limits.disk=1G",
                                     "limits.disk=1M", "mounts.read_only=/etc/hostname", "network.allow=a.test:1", "output.allow=*",
                                     "session.max_steps=51", "log.dir=", "log.dir=other", "log.content=hashes"])
def test_step_cannot_loosen_the_sessions_settings(user, open_session, setting):
    result = open_session(user, "--log", "log").sh("echo ran", "-s", setting)
    assert (result["exit"], result["stdout"]) == (125, "") and setting.split("=")[0] in result["message"]


def test_session_is_usable_after_a_step_hits_a_limit(caller, open_session):
    session = open_session(caller, "-p", "python", "-s", "limits.disk=8M")
    assert session.sh("echo kept > a; sleep 60", "-t", "0.3")["status"] == "timeout"
    assert session.step("-m", "32M", "-c", "a = bytearray(b'1') * (99 << 20); import time; time.sleep(5)")["status"] == "memory"
    assert session.sh("head -c 5M /dev/zero > b")["status"] == "ok"
    assert session.sh("head -c 5M /dev/zero > /tmp/c")["status"] == "disk"
    assert output_of(session.sh("sleep 0.1; rm /tmp/c; cat a")) == "kept"


def test_full_session_can_be_cleared(caller, open_session):
    caller.write("big", "small")
    session = open_session(caller, "-p", "python", "-s", "limits.disk=1M")
    assert session.sh("echo own > main.py; head -c 900K /dev/zero > big; touch $(seq 300)")["status"] == "disk"
    clear = "import glob, os; [os.remove(f) for f in glob.glob('[0-9]*')]; print(open('main.py').read())"
    assert output_of(session.step("-c", clear)) == "own"
    assert output_of(session.sh("head -c 900K /dev/zero > other; cat big", "-i", "big")) == "small"


def test_step_that_waits_for_its_code_does_not_block_the_session(user, open_session):
    session = open_session(user, "-p", "sh")
    done = user.shell(f"{{ sleep 0.3; sbxrun --session {session.id} -c 'echo echo ran'; }} | sbxrun --session {session.id} -", timeout=20)
    assert done.stdout == "ran\n"


def test_network_budget_covers_the_session(caller, open_session, tmp_path):
    with Server(tmp_path) as server:
        session = open_session(caller, "-s", f"network.allow_internal={server.host}", "-s", "network.max_requests=2")
        assert [session.sh(f"curl -sf http://{server.host}/hello")["stdout"] for _ in range(3)] == ["hello", "hello", ""]


DEFAULT_ACL = "struct.pack('<I' + 3 * 'HHi', 2, 1, 0, -1, 4, 0, -1, 32, 0, -1)"


@pytest.mark.parametrize("leftovers", [
    "ln -s {outside} data; ln -sf {outside}/victim sbxrun-main.py",
    "ln -s /tmp data; mkdir -p sbxrun-main.py/a/b; chmod 0 sbxrun-main.py/a sbxrun-main.py",
    "touch data; mkfifo sbxrun-main.py; chmod 0 /job /out /tmp ~",
    "mkdir -p data/a/deep; ln -s {outside} /out/link; ln -s /usr /tmp/mounted",
    PYTHON + f" -c \"import os, struct; [os.setxattr(f, 'system.posix_acl_default', {DEFAULT_ACL}) for f in ('/job', '/out')]\"",
    PYTHON + " -c 'import os; os.chdir(\"/out\"); [(os.mkdir(\"d\"), os.chdir(\"d\")) for _ in range(5000)]; os.chmod(\".\", 0)'"])
def test_leftovers_cannot_redirect_a_step(caller, open_session, leftovers):
    outside = caller.write("outside/victim", "untouched").parent
    caller.write("data/a", "input")
    session = open_session(caller, "-p", "python", "-s", "mounts.read_only=outside -> /tmp/in/mounted")
    assert session.sh("set -e; mv /tmp/in /tmp/moved; ln -s /job /tmp/in; " + leftovers.format(outside=outside))["exit_code"] == 0
    code = "import os; print(open('data/a').read(), os.listdir('/out'), os.listdir('/tmp/in/mounted')); os.makedirs('/out/a/b')"
    assert output_of(session.step("-i", "data/a", "-o", "results", "-c", code)) == "input [] ['victim']"
    assert tree(outside) == {"victim": b"untouched"}


def test_max_steps(user, open_session):
    session = open_session(user, "-s", "session.max_steps=2")
    assert [session.sh("exit 1")["status"] for _ in range(3)] == ["failed", "failed", "error"]
    assert "session.max_steps" in session.sh("true")["message"]


@pytest.mark.slow
def test_idle_session_ends_by_itself(user, open_session):
    session = open_session(user, "-s", "session.idle=1.5s")
    processes = session.processes()
    assert len(processes) == 2 and session.sh("sleep 2")["status"] == session.sh("true")["status"] == "ok"
    wait_until(lambda: not any(map(is_alive, processes)))
    assert is_gone(session) and not session.facts()


@pytest.mark.parametrize("end", ["lifetime", "close", "server", "mounts"])
def test_end_of_the_session_stops_its_step(caller, open_session, end):
    session = open_session(caller, "-s", "session.lifetime=" + ("2s" if end == "lifetime" else "1h"))
    step = session.start("sleep 25")
    processes = session.processes() + descendants(step.pid)
    if end == "close":
        assert caller.run("--close", session.id).returncode == 0
    elif end != "lifetime":
        os.kill(processes[end == "mounts"], signal.SIGKILL)
    step.communicate(timeout=20)
    result = parse_result((caller.folder / "result").read_text(), step.returncode)
    assert (result["status"], result["exit"]) == ("cancelled", 125) and "the session ended" in result["message"]
    wait_until(lambda: not any(map(is_alive, processes)))
    assert is_gone(session) and not session.facts()


def test_steps_queue_and_go_on_when_the_running_one_is_killed(caller, open_session):
    session = open_session(caller)
    first = session.start("while true; do echo >> ticks; done")
    waiting = [caller.start("--session", session.id, "-t", "5", "-x", "bash", "-c",
                            "mkdir lock && a=$(wc -c < ticks) && sleep 0.1 && test $a = $(wc -c < ticks) && rmdir lock") for _ in range(3)]
    time.sleep(0.3)
    assert session.facts()["busy"] and all(step.poll() is None for step in waiting)
    first.kill()
    assert [(step.communicate()[1], step.returncode) for step in [first, *waiting]][1:] == [(b"", 0)] * 3


def test_another_uid_is_shut_out(root, user, open_session):
    for owner, other in (root, user), (user, root):
        session = open_session(owner)
        assert session.id not in other.run("--list-sessions").stdout and session.id not in Path("/proc/net/unix").read_text()
        assert session.id in owner.run("--list-sessions").stdout
        for refused in other.run("--session", session.id, "-x", "true"), other.run("--close", session.id):
            assert refused.returncode == 125 and "you have no session" in refused.stderr
        assert session.sh("true")["status"] == "ok"
    name = subprocess.run(["sha256sum"], input=session.id, text=True, capture_output=True).stdout[:64]
    ask = ("import socket; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)\n"
           f"s.connect('\\0sbxrun/session/{user.uid}/{name}')\n"
           "try: s.send(b'?'); print(len(s.recv(999)) > 0)\nexcept OSError: print(False)")
    assert [who.outside(PYTHON, "-c", ask).stdout for who in (user, root)] == ["True\n", "False\n"]


def test_socket_of_another_uid_is_not_trusted_as_a_session_server(root, user):
    name = subprocess.run(["sha256sum"], input="abc", text=True, capture_output=True).stdout[:64]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as impostor:
        impostor.bind(f"\0sbxrun/session/{user.uid}/{name}")
        impostor.listen()
        assert "you have no session" in user.run("--session", "abc", "-x", "true").stderr
        with impostor.accept()[0] as connection:
            assert connection.recv(99) == b""


def test_every_step_is_logged(caller, open_session):
    caller.write("a", "1")
    session = open_session(caller, "--log", "log", "-i", "a")
    ids = [session.step("-x", "true", env={"SBXRUN_LOG": "elsewhere"})["id"] for _ in range(2)]
    opening, *records = map(json.loads, next((caller.folder / "log").iterdir()).read_text().splitlines())
    assert (opening["event"], opening["id"], opening["inputs"][0]["name"]) == ("open", session.id, "a")
    assert [(record["id"], record["session"]) for record in records[::2]] == [(ids[i], {"id": session.id, "step": i + 1}) for i in (0, 1)]
    assert [record["result"]["id"] for record in records[1::2]] == ids


@pytest.mark.parametrize("flags, cause",
                         [(["-i", "absent"], "absent"), (["-s", "run.interpreter=absent"], "absent"), (["--log", "/proc/no"], "/proc/no")])
def test_failed_open_names_its_cause(user, flags, cause):
    done = user.run("--open", *flags)
    assert done.returncode in (125, 127) and done.stdout == "" and cause in done.stderr
