"""Verdicts, the deadline, cancelling, and what is left afterwards."""
import os
import random
import signal
import subprocess
import time

import pytest

from harness import descendants, is_alive, parse_result, processes_in, status_field, wait_until

IGNORES_SIGNALS = "trap '' INT TERM HUP; setsid sleep 60 & (sleep 60 &); echo ready; while :; do sleep 60; done"
FIELDS = {"version", "id", "status", "message", "exit_code", "signal", "timed_out", "stdout", "stdout_bytes",
          "stdout_clipped", "stderr", "stderr_bytes", "stderr_clipped", "usage", "files", "blocked", "warnings", "hints",
          "value", "state_lost", "stage", "killed",
          "network", "limits", "isolation", "accelerator", "enforced_by", "exit"}


def verdict(result):
    assert set(result) == FIELDS
    return result["status"], result["exit_code"], result["signal"], result["exit"]


@pytest.mark.parametrize("code, expected", [
    ("exit 0", ("ok", 0, None, 0)),
    ("exit 124", ("failed", 124, None, 124)),
    ("exit 137", ("failed", 137, None, 137)),
    ("kill -9 $$", ("signaled", None, 9, 137)),
    ("kill -SEGV $$", ("signaled", None, 11, 139)),
    ("nonesuch", ("failed", 127, None, 127)),
])
def test_verdict(caller, code, expected):
    assert verdict(caller.sh(code)) == expected
    assert caller.run("-p", "sh", "-c", code).returncode == expected[3]


@pytest.mark.parametrize("args, status, words", [
    (["-x", "nonesuch"], 127, "not found on PATH"),
    (["-x", "./nonesuch"], 127, "No such file"),
    (["-x", "/etc/passwd"], 126, "not an executable"),
    (["-i", "text", "-x", "./text"], 126, "Permission denied"),
    (["-s", "run.interpreter=nonesuch", "text"], 127, "run.interpreter"),
    (["missing.py"], 125, "missing.py"),
    (["text"], 125, "choose one with -p"),
    (["-c", "1"], 125, "-p python"),
    (["--timeuot", "1", "text"], 125, "did you mean '--timeout'"),
    (["--time=1", "text"], 125, "unknown option"),
    (["-t"], 125, "needs TIME"),
    (["-t", "soon", "-x", "true"], 125, "not a time"),
    (["-e", "=VALUE", "-x", "true"], 125, "not a variable name"),
    (["-p", "pyhton", "text"], 125, "did you mean 'python'"),
    ([], 125, "nothing to run"),
])
def test_sbxruns_own_failure_gives_a_result(user, args, status, words):
    user.write("text")
    result = user.result(*args)
    assert (result["status"], result["exit_code"], result["exit"]) == ("error", None, status)
    assert set(result) == FIELDS and words in result["message"]
    assert user.run(*args).stderr.startswith("sbxrun: ")


def test_result_claims_nothing_when_nothing_ran(user):
    result = user.result("-i", "missing", "-x", "true")
    assert result["isolation"] is None and set(result["enforced_by"].values()) == {None}


def test_options_end_at_the_first_operand(user):
    user.write("-job.py", "import sys; print(sys.argv)")
    assert user.run("--", "-job.py", "--json", "", "-t").stdout == "['/job/-job.py', '--json', '', '-t']\n"
    assert user.run("-p", "sh", "-c", 'echo "$@"', "--json", "--").stdout == "--json --\n"
    assert user.run("-x", "echo", "--help", "-q").stdout == "--help -q\n"


def test_timeout_shows_where_python_was(caller):
    result = caller.python("print('step 1')\nwhile True: pass", "-t", "1")
    assert verdict(result)[::3] == ("timeout", 124) and result["timed_out"]
    assert result["message"] == "stopped after 1s (limits.timeout)"
    assert result["stdout"] == "step 1\n" and "line 2" in result["stderr"]


def test_job_that_answers_the_interrupt_with_success_still_timed_out(caller):
    assert verdict(caller.sh("trap 'exit 0' INT; sleep 60", "-t", "500ms"))[:2] == ("timeout", None)


def test_deadline_kills_the_whole_tree(caller):
    with caller.start("-t", "1", "-p", "sh", "-c", IGNORES_SIGNALS) as running:
        running.stdout.readline()
        inside = descendants(running.pid)
        # Stop PID 1, so that its own deadline, a second later, cannot hide a failure of the supervisor's.
        os.kill(inside[0], signal.SIGSTOP)
        try:
            assert running.wait(20) == 124
        finally:
            running.kill()
    assert len(inside) >= 4 and not any(map(is_alive, inside))


def test_run_ends_with_its_main_process(caller):
    assert caller.run("-t", "60", "-p", "sh", "-c", f"exec -a {caller.folder} sleep 60 & echo done", timeout=20
                      ).stdout == "done\n"
    assert processes_in(caller.folder) == []


def test_orphans_are_reaped(caller):
    assert caller.sh("for i in {1..100}; do (true &); sleep .002; done")["status"] == "ok"


@pytest.mark.parametrize("joined", [False, True])
def test_stalled_reader_does_not_delay_the_kill(caller, joined):
    with caller.start("-t", "500ms", "-x", "yes", stderr=subprocess.STDOUT if joined else subprocess.PIPE) as running:
        assert running.wait(20) == 124


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_cancel(caller, number):
    with caller.start("--result", "r.json", "-t", "60", "-p", "sh", "-c", IGNORES_SIGNALS,
                      preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as running:
        running.stdout.readline()
        inside = descendants(running.pid)
        running.send_signal(number)
        assert running.wait(20) == -number
    result = parse_result((caller.folder / "r.json").read_text(), None)
    assert (result["status"], result["stdout"]) == ("cancelled", "ready\n")
    assert not any(map(is_alive, inside))


def test_interrupt_stops_a_shell_loop(user):
    script = f"for i in 1 2 3; do {user.binary} -t 60 -p sh -c 'echo $1; sleep 60' $i; done"
    with subprocess.Popen(["env", "--default-signal", "bash", "-c", script], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, start_new_session=True) as loop:
        assert loop.stdout.readline() == b"1\n"
        os.killpg(loop.pid, signal.SIGINT)
        assert (loop.wait(20), loop.stdout.read()) == (-signal.SIGINT, b"")


def test_nohup_is_respected(user):
    with user.start("-p", "sh", "-c", "echo; sleep .5; exit 7",
                    preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as running:
        running.stdout.readline()
        running.send_signal(signal.SIGHUP)
        assert running.wait(20) == 7


def test_suspending_sbxrun_suspends_the_job(caller):
    with caller.start("-t", "30", "-p", "sh", "-c", "echo; read; exit 7", stdin=subprocess.PIPE) as running:
        running.stdout.readline()
        job = descendants(running.pid)[-1]
        running.send_signal(signal.SIGTSTP)
        wait_until(lambda: status_field(job, "State")[0] == status_field(running.pid, "State")[0] == "T")
        running.send_signal(signal.SIGCONT)
        running.stdin.close()
        assert running.wait(20) == 7


def test_deadline_holds_while_the_supervisor_is_stopped(caller):
    with caller.start("-t", "1", "-p", "sh", "-c", IGNORES_SIGNALS) as running:
        running.stdout.readline()
        inside = descendants(running.pid)
        assert len(inside) >= 4
        running.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: not any(map(is_alive, inside)))
        finally:
            running.send_signal(signal.SIGCONT)
        assert running.wait(20) == 124


def test_killed_at_any_moment_leaves_nothing(caller):
    moments = random.Random(1)
    mounts = open("/proc/self/mountinfo").read()
    for number in range(100):
        with caller.start("-t", "60", "-p", "sh", "-c", f"echo; exec -a {caller.folder} sleep 60",
                          env={"TMPDIR": str(caller.folder)}) as running:
            if number:
                time.sleep(moments.uniform(0, 0.008))
            else:  # on a slow machine, no other kill may come as late as the job
                assert running.stdout.readline() == b"\n"
            inside = descendants(running.pid)
            running.kill()
        assert running.returncode == -signal.SIGKILL
        wait_until(lambda: not any(map(is_alive, inside)) and not processes_in(caller.folder))
    assert list(caller.folder.iterdir()) == [] and open("/proc/self/mountinfo").read() == mounts


def test_process_substitution_gets_time_to_flush(caller):
    assert caller.sh("exec > >(sleep .01; cat); echo one")["stdout"] == "one\n"


@pytest.mark.parametrize("caller", ["user", "user-landlock"], indirect=True)
def test_no_process_of_a_killed_job_acts_on_the_death_of_another(caller):
    """strace holds the supervisor back after each signal, as a busy host can."""
    job = """for i in {1..6}; do (sleep 60; echo after a child) & sleep 60 | { read; echo after a pipe; } & done 2>&-
        head -c 200M /dev/zero | tail -n 1 > /dev/null; wait"""
    done = caller.outside("strace", "-o", "/dev/null", "--trace=pidfd_send_signal", "--inject=pidfd_send_signal:delay_exit=5ms",
                          caller.binary, "--json", "-p", "sh", "-t", "30", "-m", "64M", "-s", "limits.processes=64", "-c", job)
    result = parse_result(done.stdout, done.returncode)
    assert (result["status"], result["stdout"]) == ("memory", "")
