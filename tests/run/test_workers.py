"""The workers of --batch and --mcp: what is in their memory, shortages of resources, and lines that cannot be parsed."""
import collections
import json
import os
import re
import resource
import signal
import time
from pathlib import Path

import pytest

from harness import Caller, Server, as_line, batch, descendants, is_alive, processes_in, status_field, wait_until
from mcp_protocol import call, cancel, mcp, request, sleep_pids, text_of


def memory_of(pid):
    """The process's writable memory, and any memfd that it has mapped."""
    parts = []
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, rights = line.split()[:2]
            if rights.startswith("rw") or "memfd:" in line:
                start, end = (int(number, 16) for number in span.split("-"))
                parts.append(os.pread(memory.fileno(), end - start, start))
    return b"".join(parts)


def own_processes(caller):
    """This test's sbxrun processes. They are found by their environment, since a session server leaves its parent and folder."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(entry / "exe") == caller.binary and is_alive(entry.name):
                found.append(int(entry.name))
        except OSError:
            pass
    return [pid for pid in found if str(caller.folder).encode() in Path(f"/proc/{pid}/environ").read_bytes()]


needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can read these processes, or choose an unused uid")


@needs_root
def test_no_process_holds_another_request(caller):
    requests = [{"code": "echo EARLIER-$((6 * 7)) # EARLIER-CODE"}, {"code": "exec sleep 25 # OWN-CODE"}, {"code": ": LATER-CODE"}]
    with Server(caller, "--batch", "-p", "sh", "-t", "30", "-j", "1", "-s", "network.allow=a.test:1") as server:
        server.send(b"".join(map(as_line, requests)))
        wait_until(lambda: sleep_pids(server))
        held = [memory_of(pid) for pid in descendants(server.process.pid)]
        server.process.terminate()
    assert len(held) == 4 and sum(b"OWN-CODE" in memory for memory in held) >= 2
    assert not any(b"EARLIER-" in memory or b"LATER-" in memory for memory in held)


@needs_root
def test_no_standby_or_session_holds_a_request(caller):
    with mcp(caller, "-s", "run.preload=json", "-j", "1") as server:
        server.ask(call(1, code="print('EARLIER-' + 'RESULT' * 500)  # " + "EARLIER-CODE" * 500))
        server.ask(call(2, "open_session"))
        wait_until(server.standby_pids)
        others = set(own_processes(caller)) - {server.process.pid}
        others |= {child for pid in others for child in descendants(pid)}
        assert len(others) == 5 and not any(b"EARLIER-" in memory_of(pid) for pid in others)


def test_pid_1_does_not_hold_the_input(user):
    with Server(user, "--batch", "-p", "sh", "-t", "30") as server:
        server.send({"code": "exec sleep 25", "stdin": "x" * (15 << 20)})
        first = status_field(wait_until(lambda: sleep_pids(server))[0], "PPid")[0]
        assert int(status_field(first, "VmRSS")[0]) < 6 << 10
        server.process.terminate()


def limited(which, most):
    return lambda: resource.setrlimit(which, (most, most))


@pytest.fixture
def unused_uid_caller(user):
    """A uid with no other process, since the limit on processes counts them all."""
    uid = 500000 + os.getpid()
    os.chown(user.folder, uid, -1)
    return Caller(uid, user.binary, user.folder)


def answers(done):
    results = map(json.loads, done.stdout.splitlines())
    return collections.Counter((result["status"], result["stdout"], result["stderr"]) for result in results)


@needs_root
def test_jobs_have_room_to_fork_under_a_limit_on_processes(unused_uid_caller):
    done = unused_uid_caller.run("--batch", "-p", "sh", "-j", "50", input=as_line({"code": "sleep .1; echo 1"}) * 60,
                                 preexec_fn=limited(resource.RLIMIT_NPROC, 100))
    assert answers(done) == {("ok", "1\n", ""): 60} and done.returncode == 0


def test_batch_waits_for_descriptors(caller):
    done = caller.run("--batch", "-p", "sh", "-j", "60", input=as_line({"code": "echo 1; exec sleep .4"}) * 70,
                      preexec_fn=limited(resource.RLIMIT_NOFILE, 56))
    assert answers(done) == {("ok", "1\n", ""): 70}


def with_few_namespaces(caller, kind, most, *args):
    """The limit is that of a user namespace of the test's own."""
    return caller.start_outside("unshare", "-U", "--map-current-user", "--keep-caps", "sh", "-c",
                                f'echo {most} > /proc/sys/user/max_{kind}_namespaces && '
                                'exec setpriv --ambient-caps -all --inh-caps -all "$@"',
                                "sh", caller.binary, *args, stdin=-1)


def records(caller):
    return [json.loads(line) for path in (caller.folder / "log").iterdir() for line in path.read_text().splitlines()]


@pytest.mark.parametrize("kind", ["pid", "net"])
def test_batch_waits_for_namespaces_and_runs_each_job_once(user, kind):
    with with_few_namespaces(user, kind, 3, "--batch", "-p", "sh", "-j", "6", "--log", "log") as running:
        results = list(map(json.loads, running.communicate(as_line({"code": "exec sleep .1"}) * 6, 60)[0].splitlines()))
    assert [result["status"] for result in results] == ["ok"] * 6
    for event in "start", "end":
        assert sorted(record["id"] for record in records(user) if record["event"] == event) == sorted(result["id"] for result in results)


@pytest.mark.slow
def test_try_that_meets_a_shortage_after_its_start_is_logged_gets_an_end(user):
    done = user.outside("strace", "-f", "-o", "/dev/null", "-e", "trace=pivot_root", "-e", "inject=pivot_root:error=EMFILE",
                        user.binary, "--batch", "-p", "sh", "--log", "log", input=json.dumps({"code": "true"}))
    ends = {record["id"]: record["result"] for record in records(user) if record["event"] == "end"}
    assert sorted(record["id"] for record in records(user) if record["event"] == "start") == sorted(ends)
    assert ends.pop(json.loads(done.stdout)["id"])["status"] == "error"
    assert ends and all("queued again" in end["message"] and not end["isolation"] for end in ends.values())


def test_shortage_with_nothing_running_is_an_error(user):
    with with_few_namespaces(user, "pid", 0, "--batch", "-p", "sh", "-j", "4", "--log", "log") as running:
        results = list(map(json.loads, running.communicate(as_line({"code": ":"}) * 30, 20)[0].splitlines()))
    assert running.returncode == 125 and len(results) == 30 and all("max_pid_namespaces" in result["message"] for result in results)
    assert sorted(record["id"] for record in records(user)) == sorted(result["id"] for result in results)


def test_step_that_waits_is_counted_once(user):
    server = Server.__new__(Server)
    server.process = with_few_namespaces(user, "net", 1, "--mcp", "-p", "sh", "-j", "2", "-s", "session.max_steps=1")
    with server:
        session = text_of(server.ask(call(0, "open_session")))
        server.send(call(1, code="exec sleep .4"))
        wait_until(lambda: sleep_pids(server))
        server.send(call(2, code="echo x >> a; cat a", session=session))
        replies = [text_of(server.receive()) for _ in range(2)]
    last_step = "warning: this was the session's last step.*\n"
    assert replies[0] == "status: ok" and re.fullmatch(f"status: ok\n{last_step}stdout:\nx\n", replies[1]), replies


def test_standby_is_ended_when_namespaces_run_short(user):
    server = Server.__new__(Server)
    server.process = with_few_namespaces(user, "pid", 1, "--mcp", "-p", "python", "-j", "1", "-s", "run.preload=json")
    with server:
        wait_until(server.standby_pids)
        assert not server.ask(call(0, "open_session"))["result"]["isError"]


@pytest.mark.slow
def test_results_behind_a_slow_request_are_bounded(user):
    large = {"code": "yes aaaaaaaaaaaaaaa | head -c 4M"}
    with Server(user, "--batch", "-p", "sh", "-t", "30", "-j", "2", "-s", "limits.stdout=4M") as server:
        server.send(b"".join(map(as_line, [{"code": "exec sleep 25"}] + [large] * 20)))
        wait_until(lambda: sleep_pids(server))
        idle = collections.deque([False], 40)
        wait_until(lambda: idle.append(len(descendants(server.process.pid)) == 3) or all(idle))
        assert int(status_field(server.process.pid, "VmHWM")[0]) < 64 << 10
        server.process.kill()


@needs_root
def test_slow_open_and_a_stopped_session_server_block_no_other_call(user):
    git = user.write("bin/git", '#!/bin/sh\nuntil [ -e "$HOME/go" ]; do sleep .02; done; exec /usr/bin/git "$@"\n', 0o755)
    user.outside("git", "init", "-q")
    user.env["PATH"] = f"{git.parent}:{user.env['PATH']}"
    user.write("go")
    with mcp(user, "-p", "sh", "--staged") as server:
        server.ask(request(0, "tools/list"))
        (user.folder / "go").unlink()
        opener = user.start_outside("sh", "-c", "sleep .5; touch go")
        for id in 1, 2:
            server.send(call(id, "open_session"))
        server.send(cancel(2))
        assert server.ask(request(3, "tools/list"))["id"] == 3
        session = text_of(server.receive())
        opener.communicate()
        wait_until(lambda: not descendants(server.process.pid))
        assert [line.split()[0] for line in user.run("--list-sessions").stdout.splitlines()].count(session) == 1
        [session_server] = [pid for pid in own_processes(user) if pid != server.process.pid and descendants(pid)]
        os.kill(session_server, signal.SIGSTOP)
        try:
            began = time.monotonic()
            server.send(call(4, "close_session", session=session))
            server.send(request(5, "tools/list"))
            assert server.receive()["id"] == 5 and time.monotonic() - began < 2
        finally:
            os.kill(session_server, signal.SIGCONT)
        assert server.receive()["id"] == 4
    assert not processes_in(user.folder)


def test_ended_session_does_not_count_toward_the_limit(user):
    with mcp(user, "-p", "sh") as server:
        sessions = [text_of(server.ask(call(0, "open_session"))) for _ in range(16)]
        user.run("--close", sessions[3])
        for id in 1, 2:
            server.send(call(id, "open_session"))
        assert {reply["id"]: reply["result"]["isError"] for reply in (server.receive(), server.receive())} == {1: False, 2: True}


def test_line_that_cannot_be_parsed_keeps_its_id(user):
    lines = [{"id": 7, "code": "true", "stdin": "\ud83d"}, {"code": "\ude00", "id": {"k": [1.5]}}, b'{"id": "cut", "code": "tr\n',
             b'{"code": "\xff", "id": "%s"}\n' % (b"x" * 999), {"stdin": "x" * (17 << 20), "id": "long"}, b'{"code": ":", "id": "open"\n',
             b'{"code": ":", "id": 12\n', b'\xef\xbb\xbf{"id": "joined", "code": ":"}\n']
    results, _ = batch(user, lines)
    assert [result["request_id"] for result in results] == [7, {"k": [1.5]}, "cut", "x" * 999, "long", "open", None, "joined"]
    assert [result["status"] for result in results] == ["error"] * 7 + ["ok"] and "emoji" in results[0]["message"]


@pytest.mark.parametrize("mode, encoding", [("--batch", "utf-16"), ("--batch", "utf-16-be"), ("--batch", "utf-16-le"), ("--mcp", "utf-16")])
def test_utf16_gets_one_message(user, mode, encoding):
    done = user.run(mode, "-p", "sh", input=('{"code": ":"}\r\n' * 3).encode(encoding))
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (125, b"", 1) and b"UTF-16" in done.stderr
