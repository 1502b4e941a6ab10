"""session.parallel: steps run at once in one sandbox, each with its own streams, status and timeout."""
import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import is_alive, output_of, wait_until
from stress import scaled

PARALLEL = ("-s", "session.parallel=yes", "-s", "session.max_steps=100000")


@pytest.fixture
def parallel(user, open_session):
    return lambda *flags, caller=user: open_session(caller, "-p", "sh", *PARALLEL, *flags)


def sleepers(session):
    return sorted(output_of(session.sh("cat /proc/[0-9]*/cmdline 2>&- | tr '\\0' ' ' | grep -o 'slee[p] [0-9]*'; true")).split("\n"))


def test_step_runs_beside_another_with_its_own_streams_and_variables(parallel, caller):
    session = parallel(caller=caller)
    waiting = session.start("until [ -e /tmp/go ]; do sleep 0.02; done; echo first $A; exit 3")
    second = session.step("-e", "A=2", "-c", "cat; echo $A >&2; touch /tmp/go", input="second ")
    assert (second["status"], second["stdout"], second["stderr"]) == ("ok", "second ", "2\n")
    assert (waiting.communicate()[0], waiting.returncode) == (b"first\n", 3)
    assert session.sh("kill -TERM $$")["status"] == "signaled"
    assert session.step("-x", "no-such-command")["exit"] == 127


def test_server_outlasts_its_step_and_others_call_list_and_stop_it(parallel, caller):
    session = parallel(caller=caller)
    assert session.sh("echo hello > page; /usr/bin/python3 -m http.server 8000 &")["status"] == "ok"
    fetch = ("until exec 3<>/dev/tcp/127.0.0.1/8000; do sleep 0.05; done 2>/dev/null; "
             "printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&3; tail -1 <&3")
    assert [output_of(session.sh(fetch)) for _ in range(2)] == ["hello", "hello"]
    stop = "p=$(grep -l 'http[.]server' /proc/[0-9]*/cmdline | cut -d/ -f3); kill $p; while [ -e /proc/$p ]; do sleep 0.02; done"
    assert session.sh(stop)["status"] == "ok"


@pytest.mark.parametrize("ending", ["timeout", signal.SIGTERM, signal.SIGKILL])
def test_stopping_a_step_ends_all_that_it_started_and_nothing_else(parallel, ending):
    session = parallel()
    session.sh("sleep 701 &")
    beside = session.start("exec sleep 702")
    code = "(setsid sleep 703 &); trap '' INT; sleep 704"
    if ending == "timeout":
        assert session.sh(code, "-t", "300ms")["status"] == "timeout"
    else:
        step = session.start(code)
        wait_until(lambda: {"sleep 703", "sleep 704"} <= set(sleepers(session)))
        step.send_signal(ending)
        step.communicate()
    wait_until(lambda: sleepers(session) == ["sleep 701", "sleep 702"])
    assert beside.poll() is None
    session.caller.run("--close", session.id)
    beside.communicate()
    assert json.loads((session.caller.folder / "result").read_text())["status"] == "cancelled"


def test_limit_binds_the_session_and_each_running_step_is_told(parallel, caller):
    session = parallel("-m", "100M", caller=caller)
    hold = "/usr/bin/python3 -c 'import time; a = b\"x\" * (60 << 20); open(\"held\", \"w\"); time.sleep(99)'"
    first = session.start(hold)
    second = session.sh(f"until [ -e held ]; do sleep 0.02; done; {hold}")
    first.communicate()
    assert (second["status"], second["state_lost"]) == ("memory", True)
    assert json.loads((caller.folder / "result").read_text())["status"] == "memory"
    assert output_of(session.sh("ls held")) == "held"


def test_step_has_the_limits_and_descriptors_of_a_single_run(parallel, user):
    session, code = parallel(), "cat /proc/self/limits; ls /proc/self/fd; grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status"
    session.sh("sleep 60 &")
    assert output_of(session.sh(code)) == output_of(user.sh(code))


def test_step_that_kills_its_reaper_ends_with_it(parallel):
    session = parallel()
    assert session.sh("sleep 701 & kill -KILL $PPID; sleep 702")["status"] != "ok"
    wait_until(lambda: sleepers(session) == [""])


def test_deadline_holds_while_the_steps_sbxrun_is_stopped(parallel):
    session = parallel()
    with session.caller.start("--session", session.id, "-t", "1", "-s", "limits.grace=100ms", "-c", "echo; exec sleep 701") as step:
        step.stdout.readline()
        step.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: sleepers(session) == [""])
        finally:
            step.send_signal(signal.SIGCONT)
    assert step.returncode == 124


def test_code_of_a_step_is_not_written_through_a_link(parallel, user):
    session, outside = parallel(), user.write("outside", "mine")
    output_of(session.sh(f"for i in 1 2 3; do ln -s {outside} sbxrun-step-$i.sh; done"))
    assert output_of(session.step("-c", "echo ${0##*/}")) == "sbxrun-step-2.sh" and outside.read_text() == "mine"


def test_step_delivers_its_files_and_can_be_in_another_language(parallel, user):
    session = parallel()
    result = session.step("-p", "python", "-o", "got", "-c", "open('/out/a.txt', 'w').write('a')")
    assert (result["status"], (user.folder / "got/a.txt").read_text()) == ("ok", "a")


@pytest.mark.parametrize("setting, named", [("run.isolation=gvisor", "does not offer session.parallel"),
                                            ("session.live=yes", "session.parallel cannot go with session.live")])
def test_what_cannot_run_steps_at_once_is_refused_by_name(user, setting, named):
    done = user.run("--open", "-p", "sh", *PARALLEL, "-s", setting)
    assert (done.returncode, named in done.stderr) == (125, True)


@pytest.mark.soak
def test_many_steps_with_cancellations_and_kills_each_get_their_own_result(parallel, record_property):
    session = parallel("-s", "limits.processes=256", "-s", "limits.memory=1G")

    def run_one(number):
        chance = random.Random(number)
        ending = chance.choice([None, None, None, None, signal.SIGTERM, signal.SIGKILL, "killed inside"])
        if ending == "killed inside":
            result = session.sh(f"echo {number}; kill -KILL $$")
            assert (result["status"], result["signal"], result["stdout"]) == ("signaled", signal.SIGKILL, f"{number}\n")
            return
        code = f"echo {number}; " + ("sleep 800 & sleep 801" if ending else f"echo e{number} >&2; exit {number % 7}")
        step = session.caller.start("--session", session.id, "-q", "-x", "sh", "-c", code)
        if ending and chance.random() < 0.5:
            assert step.stdout.readline() == f"{number}\n".encode()
        if ending:
            step.send_signal(ending)
        out, err = step.communicate()
        if ending:
            assert (step.returncode, out in (b"", f"{number}\n".encode())) == (-ending, True)
        else:
            assert (step.returncode, out, err) == (number % 7, f"{number}\n".encode(), f"e{number}\n".encode())

    count = scaled(1000, 40)
    record_property("parallel steps", count)
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(run_one, range(count)))
    wait_until(lambda: sleepers(session) == [""])
    session.sh("sleep 802 &")
    processes = session.processes()
    session.caller.run("--close", session.id)
    assert len(processes) >= 5
    wait_until(lambda: not any(map(is_alive, processes)))
