"""Sessions: which job file a step runs, the limit on steps, and session processes that are stopped with SIGSTOP."""
import hashlib
import json
import os
import signal
import time

import pytest

from harness import Server, is_alive, output_of, tree, wait_until
from mcp_protocol import call
from session import is_gone


def log_records(caller):
    return [json.loads(line) for line in next((caller.folder / "log").iterdir()).read_text().splitlines()]


@pytest.mark.parametrize("flags", [["-C", "."], ["--staged"]], ids=" ".join)
def test_file_of_the_tree_runs_as_it_is_in_the_session(caller, open_session, flags):
    for name in "edited.sh", "deleted.sh", "sub/data":
        caller.write(name, "echo old")
    caller.shell("git init -q; git add .")
    session = open_session(caller, "-p", "sh", "--log", "log", *flags)
    output_of(session.sh("echo 'echo new; echo \\# >> $0' > edited.sh; rm deleted.sh; echo new > sub/data;"
                         "mkdir made; echo echo made > made/a.sh; ln -s /job/made/a.sh link.sh"))
    ran = session.sh("cat edited.sh")["stdout"]
    assert output_of(session.step("edited.sh")) == "new" and session.sh("cat edited.sh")["stdout"] == ran + "#\n"
    assert output_of(session.step("made/a.sh")) == output_of(session.step(caller.folder / "link.sh")) == "made"
    jobs = {record["job"]["name"]: record["job"] for record in log_records(caller) if record.get("job")}
    assert (jobs["edited.sh"]["sha256"], jobs["link.sh"]["code"]) == (hashlib.sha256(ran.encode()).hexdigest(), "echo made\n")
    assert session.step("deleted.sh")["exit"] == 125 and session.step("-a", "-x", "cat", "deleted.sh")["stdout"] == ""
    assert output_of(session.step("-a", "-x", "sh", "-c", 'echo er >> "$0"; cat "$0"', "data", cwd=caller.folder / "sub")) == "new\ner"


def test_file_that_the_session_never_had_comes_from_the_host(user, open_session):
    user.write("tree/a.sh", "echo old")
    (user.folder / "tree/link.sh").symlink_to(user.write("outside.sh", "echo outside"))
    session = open_session(user, "-p", "sh", "-C", "tree")
    for word in "one", "two":
        assert output_of(session.step(user.write("tree/later.sh", f"echo {word}"))) == word
    assert output_of(session.step("outside.sh")) == output_of(session.step("tree/link.sh")) == "outside"
    user.write("tree/a.sh", "echo asked for")
    assert output_of(session.step("-i", "a.sh", "a.sh", cwd=user.folder / "tree")) == "asked for"


@pytest.mark.parametrize("swap", ["mkfifo a.sh", "ln -s /etc/passwd a.sh", "ln -s a.sh a.sh", "ln -s input a.sh", "truncate -s 1T a.sh"])
def test_job_file_that_cannot_be_hashed_is_refused(user, open_session, swap):
    user.write("a.sh", "echo old")
    user.write("input", "echo input")
    session = open_session(user, "-p", "sh", "-C", ".", "-i", "input", "--log", "log")
    output_of(session.sh(f"rm a.sh; {swap}"))
    result = session.step("a.sh", timeout=20)
    assert (result["exit"], result["stdout"]) == (125, "") and "the job file" in result["message"]


def test_files_can_be_collected_after_the_last_step(caller, open_session):
    caller.write("input", "mine")
    session = open_session(caller, "-p", "sh", "-i", "input", "--log", "log", "-s", "session.max_steps=4", "-s", "output.max_files=3",
                           "-s", "output.require=report", "-s", "mounts.read_only=input -> /job/mounted")
    warnings = ["".join(session.step("-c", f"mkdir -p d; echo {i} > d/{i}")["warnings"]) for i in range(4)]
    close_hint = f"sbxrun --close {session.id} -o DIR"
    assert warnings[0] == "" and "2 steps left" in warnings[1] and "1 step left" in warnings[2] and close_hint in warnings[3]
    assert close_hint in session.sh("true")["message"]
    refused = caller.run("--close", session.id, "-o", "work")
    assert refused.returncode == 123 and "still open" in refused.stderr and session.facts()["steps"] == 4
    done = caller.run("--close", session.id, "-o", "work", "-s", "output.max_files=4")
    assert (done.returncode, done.stderr) == (0, "") and is_gone(session)
    assert tree(caller.folder / "work") == {"d": None, **{f"d/{i}": b"%d\n" % i for i in range(4)}}
    last = log_records(caller)[-1]
    assert (last["event"], last["session"]["id"], len(last["result"]["files"])) == ("close", session.id, 4)


def test_mcp_client_is_warned_while_it_has_a_step_left(user):
    with Server(user, "--mcp", "-p", "sh", "-s", "session.max_steps=2") as server:
        session = server.ask(call(1, "open_session"))["result"]["structuredContent"]["session"]
        assert "1 step left" in server.ask(call(2, code="", session=session))["result"]["content"][0]["text"]


def test_opening_with_stdout_closed_leaves_no_session(user):
    profile = user.write(f"{user.folder.name}.ini", "[session]\nidle = 5s\n")
    assert user.shell(f"sbxrun --open -p {profile} >&-").returncode == 125
    assert user.folder.name not in user.run("--list-sessions").stdout


def test_stopped_session_server_blocks_no_command(caller, open_session):
    session = open_session(caller)
    processes, other = session.processes(), open_session(caller)
    session_server, started = processes[0], time.monotonic()
    os.kill(session_server, signal.SIGSTOP)
    try:
        result = session.step("-t", "1", "-x", "true", timeout=5)
        assert result["exit"] == 125 and f"process {session_server}, is stopped" in result["message"]
        listing = caller.run("--list-sessions")
        assert other.id in listing.stdout and f"process {session_server}, is stopped" in listing.stderr
        assert caller.run("--close", session.id).returncode == 0 and time.monotonic() - started < 5
        wait_until(lambda: not any(map(is_alive, processes)))
    finally:
        if is_alive(session_server):
            os.kill(session_server, signal.SIGCONT)


def test_stopped_mount_process_blocks_no_step(caller, open_session):
    session = open_session(caller)
    mount_process = session.processes()[1]
    os.kill(mount_process, signal.SIGSTOP)
    try:
        assert [session.step("-x", "true", timeout=5)["status"] for _ in range(3)] == ["ok"] * 3
    finally:
        os.kill(mount_process, signal.SIGCONT)


def test_waiting_for_a_running_step_does_not_count_as_timeout(user, open_session):
    session = open_session(user)
    with session.start("sleep 1.5"):
        assert session.step("-t", "0.5", "-x", "true")["status"] == "ok"
