"""What sbxrun reports when files are not delivered, a delivery is interrupted, or a stream is closed."""
import json
import os
import re
import signal
import subprocess
import time

import pytest

from harness import descendants, is_alive, write_outputs, parse_result, tree, wait_until

MANY = ["-t", "60", "-s", "output.max_files=5000", "-s", "limits.disk=1G"]
PING = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'


def count_left_behind(stderr):
    return stderr.count("left behind in the output") + sum(map(int, re.findall(r"and (\d+) more", stderr)))


@pytest.mark.parametrize("code, setting, lost, why", [
    ("touch {1..100}; false", "max_files=4", 96, "output.max_files"),
    ("echo 12 | tee a b c; false", "max_size=4B", 2, "output.max_size"),
    ("touch a.exe; echo { > a.json; false", "allow=*.json", 2, "not valid JSON"),
    ("touch a .b; ln -s a c", "max_files=4", 2, "a link"),
    ("touch {1..9}", "max_files=4", 0, "no file is delivered"),
    ("cd /job; rm out; mkdir out; touch out/a", "max_files=4", 0, "not collected"),
])
def test_quiet_run_reports_undelivered_files(user, code, setting, lost, why):
    done = user.run("-q", "-o", "results", "-s", f"output.{setting}", "-p", "sh", "-c", f"cd /out; {code}")
    assert why in done.stderr and count_left_behind(done.stderr) == lost


def test_quiet_run_reports_a_failed_jobs_refused_delivery_and_nothing_else(user):
    def run():
        return user.run("-q", "-o", "results", "-p", "sh", "-c", "touch out/a; unshare -U true 2>/dev/null").stderr

    assert run() == "" and "no file is delivered: a is already" in run()


@pytest.mark.xdist_group("backends")
@pytest.mark.slow
def test_microvm_counts_every_undelivered_file(with_isolation):
    result = with_isolation("microvm").dash("cd /out; touch $(seq -f %g.txt 100) $(seq -f %g.exe 50) $(seq -f .%g 50); exit 1",
                                            "-o", "results", "-s", "output.max_files=4", "-s", "output.allow=*.txt")
    assert (len(result["files"]), sum(entry["count"] for entry in result["blocked"] if entry["kind"] == "output")) == (4, 196)


@pytest.mark.parametrize("command", [
    "sbxrun --json -x true >&-", "sbxrun -x echo hi >&-", "sbxrun --result /dev/stdout -x true >&-",
    "sbxrun --result /dev/stderr -x true 2>&-", "sbxrun -p sh -c 'echo >&2' >/dev/null 2>&-", "sbxrun --version >&-",
    "sbxrun --explain >&-", """echo '{"code": ""}' | sbxrun -p sh --batch >&-""", f"echo '{PING}' | sbxrun --mcp >&-",
    f"echo '{PING}' | sbxrun --mcp >/dev/full"])
def test_unwritable_stream_is_a_failure(user, command):
    done = user.shell(command)
    assert done.returncode == 125 and ("2>&-" in command or "cannot write" in done.stderr)


@pytest.mark.parametrize("command", ["-x true >&- 2>&-", "-x echo hi >/dev/null 2>&-", "--result /dev/null -x true >&-",
                                     "-p sh -c 'echo >&2' >&- 2>/dev/null"])
def test_closed_stream_that_is_not_used_does_no_harm(caller, command):
    assert caller.shell(f"sbxrun {command}").returncode == 0


def start_delivery(caller, code, *flags):
    """Returns sbxrun, and the output writer: the process that moves the files into place."""
    def reset_signals():
        # These are ignored if the suite runs in the background or under nohup, and sbxrun would inherit that.
        for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)

    running = caller.start("--json", "-o", "results", *flags, "-p", "sh", "-c", f"cd /out; {code}", preexec_fn=reset_signals)
    wait_until(lambda: any((caller.folder / "results").glob(".sbxrun-*")))
    return running, find_output_writer(running.pid)


def find_output_writer(ancestor):
    def leads_session(pid):
        try:
            return os.getsid(pid) == pid and os.readlink(f"/proc/{pid}/ns/pid") == os.readlink("/proc/self/ns/pid")
        except OSError:
            return False

    return next(filter(leads_session, descendants(ancestor)))


def finish(running):
    return parse_result(running.communicate(timeout=20)[0].decode(), running.returncode)


def stop_writer_while_it_moves_files(caller):
    """The first file replaces one of the caller's, and the rest go into new folders."""
    old = caller.write("results/a", "mine")
    running, writer = start_delivery(caller, "echo new > a; mkdir -p b/c; touch b/c/{1..4000}", *MANY, "--overwrite")
    while not (old.parent / "b/c/1").exists():
        assert running.poll() is None
    os.kill(writer, signal.SIGSTOP)
    if (old.parent / "b/c/999").exists():
        running.kill()
        os.kill(writer, signal.SIGCONT)
        wait_until(lambda: not is_alive(writer))
        pytest.skip("the moves ended before they could be stopped")
    return running, writer


def test_killed_delivery_is_undone(caller):
    running, writer = stop_writer_while_it_moves_files(caller)
    os.kill(writer, signal.SIGKILL)
    result = finish(running)
    assert (result["exit"], result["files"]) == (125, []) and "no file is delivered" in result["message"]
    assert tree(caller.folder / "results") == {"a": b"mine"}


def test_files_that_cannot_be_rolled_back_are_listed(user):
    running, writer = stop_writer_while_it_moves_files(user)
    (user.folder / "results/b/c").chmod(0o555)
    os.kill(writer, signal.SIGKILL)
    result = finish(running)
    there = {f"b/c/{name}" for name in os.listdir(user.folder / "results/b/c")}
    assert {file["path"] for file in result["files"]} == there and f"{len(there)} of the files" in result["message"]
    assert (user.folder / "results/a").read_text() == "mine"


def assert_cancels(running, writer, number):
    running.send_signal(number)
    try:
        running.wait(2)
    finally:
        if is_alive(writer):
            os.kill(writer, signal.SIGKILL)
    result = finish(running)
    assert (result["status"], result["files"]) == ("cancelled", []) and result["exit"] in (-number, 128 + number)


def test_cancel_while_files_are_moved_delivers_nothing(caller):
    assert_cancels(*stop_writer_while_it_moves_files(caller), signal.SIGTERM)
    assert tree(caller.folder / "results") == {"a": b"mine"}


@pytest.mark.parametrize("number, end", [(signal.SIGINT, "true"), (signal.SIGTERM, "false"), (signal.SIGHUP, "true"),
                                         (signal.SIGQUIT, "true")])
def test_cancel_during_the_copy_delivers_nothing(user, number, end):
    assert_cancels(*start_delivery(user, f"truncate -s 1G big; {end}", "-s", "output.max_size=1G"), number)
    assert not os.listdir(user.folder / "results")


def test_batch_that_is_killed_during_the_copy_delivers_nothing(user):
    with user.start("--batch", "-p", "sh", "-o", "results", "-s", "output.max_size=1G", stdin=subprocess.PIPE) as batch:
        batch.stdin.write(b'{"id": "a", "code": "truncate -s 1G out/big"}\n')
        batch.stdin.flush()
        wait_until(lambda: any(user.folder.glob("results/a/.sbxrun-*")))
        processes, killed = descendants(batch.pid), time.monotonic()
        batch.kill()
    wait_until(lambda: not any(map(is_alive, processes)))
    assert not os.listdir(user.folder / "results/a") and time.monotonic() - killed < 2


def test_second_run_warns_of_files_from_the_first(caller):
    def run(code, *flags):
        return caller.run("-o", "reports", *flags, "-p", "sh", "-c", f"echo started >&2; {code}").stderr

    assert run("echo pass > out/report") == "started\n"
    before, after = run("echo fail > out/report; false").split("started\n")
    assert "reports is not empty" in before and "--overwrite" in before and "such as report, are from an earlier run" in after
    for code in "true", "false", "touch out/log; false":
        before, after = run(code, "--overwrite").split("started\n")
        assert before == "" and "such as report, are from an earlier run" in after
    assert "earlier run" in run("", "-i", "absent") and "earlier run" in run("touch out/report", "-q")
    assert run("touch out/report out/log; false", "--overwrite") == "started\n"
    assert "earlier run" not in run("touch out/other")


def test_no_warning_for_the_current_folder_or_sbxruns_own_files(user):
    user.write("job.sh", "touch out/$1")
    user.write("reports/.gitkeep")
    assert user.run("-o", ".", "job.sh", "a").stderr == user.run("-o", ".", "-x", "false").stderr == ""
    assert user.shell("sbxrun -o reports --result reports/r --log reports/log -x true > reports/stdout").stderr == ""


def test_batch_says_which_subfolders_are_old(user):
    user.write("results/old/report", "pass")
    done = user.run("--batch", "-p", "sh", "-o", "results", input='{"id": "old", "code": "false"}\n{"id": "new", "code": ""}\n')
    old, new = map(json.loads, done.stdout.splitlines())
    assert "earlier run" in old["warnings"][0] and new["warnings"] == []
    assert re.findall(r"\w+(?= is not empty)", done.stderr) == ["old"]


@pytest.mark.parametrize("name, encoding, cause", [
    ("a.json", "utf-8-sig", "byte-order mark"), ("a.json", "utf-16", "UTF-16"), ("a.json", "utf-16-be", "UTF-16"),
    ("a.csv", "utf-16", "UTF-16"), ("a.txt", "utf-32", "UTF-32")])
def test_refused_encoding_is_named(user, name, encoding, cause):
    result = write_outputs(user, {name: "[1]".encode(encoding)}, "-s", "output.allow=*")
    assert result["exit"] == 123 and cause in result["message"] and "NaN" not in result["message"]
