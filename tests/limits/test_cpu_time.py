"""limits.cpu_time, and that usage.cpu_ms counts every process."""
import pytest

from cgroup_guest import AS_USER, IN_DELEGATED, GuestCaller
from harness import Server, wait_until

BURN = """import ctypes, os, signal, subprocess, sys, time
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
def tell():
    os.write(2, b'%f ' % time.process_time())
def child(seconds, then=0):
    done, held = os.pipe()
    if not os.fork():
        burn(seconds)
        tell()
        then and (os.close(held), time.sleep(then))
        os._exit(0)
    os.close(held)
    os.read(done, 1)
    os.close(done)
"""
IGNORE = "signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
# In glibc's struct sigaction, the flags follow the handler and 128 bytes of mask.
NO_WAIT = "ctypes.CDLL(None).sigaction(signal.SIGCHLD, (ctypes.c_long * 19)(*[0] * 17, 2), None)\n"
SHORT_CHILDREN = "for _ in range(200): child(.003)\n"
# Each uses 0.6s, and more to start and end its processes.
JOBS = {
    "alone": "burn(.6)",
    "waited": "for _ in range(200): child(.003); os.wait()",
    "ignored": IGNORE + SHORT_CHILDREN,
    "ignored_long": IGNORE + "child(.3); child(.3)",
    "no_wait": NO_WAIT + SHORT_CHILDREN,
    "no_wait_inherited": NO_WAIT + "if os.fork():\n try: os.wait()\n except OSError: pass\nelse:\n " + SHORT_CHILDREN,
    "waits_again": NO_WAIT + "child(.1); time.sleep(.1); signal.signal(signal.SIGCHLD, signal.SIG_DFL); child(.5); os.wait()",
    "ignored_and_spawned": IGNORE + "for _ in range(6): subprocess.run([sys.executable, '-Sc', "
                                    "'import os, time\\nwhile time.process_time() < .1: pass\\n"
                                    "os.write(2, b\"%f \" % time.process_time())'])",
    "orphans": "for _ in range(3):\n if not os.fork(): child(.2); tell(); os._exit(0)\n os.wait()",
    "killed_at_the_end": "child(.6, then=60)",
    "ignored_and_killed": IGNORE + "child(.3, then=60); child(.3, then=60)",
}
ROOT_LANDLOCK, USER_LANDLOCK = (pytest.param(kind, marks=pytest.mark.slow) for kind in ("root-landlock", "user-landlock"))


@pytest.fixture(params=["root", "user", ROOT_LANDLOCK, USER_LANDLOCK])
def caller(request, make_caller):
    return make_caller(request.param)


@pytest.fixture(params=["user", USER_LANDLOCK])
def each_backend(request, make_caller):
    return make_caller(request.param)


def limit(time):
    return "-s", f"limits.cpu_time={time}"


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.slow
def test_every_process_is_counted_once(each_backend, name):
    result = each_backend.python(BURN + JOBS[name] + "\ntell(); os._exit(0)")
    told = 1000 * sum(map(float, result["stderr"].split()))
    # What it costs to start a process depends on the machine and its load, and is in what they told. To end one costs
    # less than that. Counting them twice would add at least 600.
    starting = told - 600
    assert result["status"] == "ok" and 570 <= result["usage"]["cpu_ms"] < told + starting + 200
    assert result["limits"]["cpu_time_ms"] is None


@pytest.mark.parametrize("name", ["alone", "waited", "ignored", "no_wait", "orphans"])
def test_job_is_stopped_at_the_limit(caller, name):
    result = caller.python(BURN + JOBS[name] + "\nprint('finished')", *limit("200ms"))
    assert (result["status"], result["exit"], result["exit_code"], result["stdout"]) == ("cpu_time", 137, None, "")
    assert 200 < result["usage"]["cpu_ms"] < 450 and result["limits"]["cpu_time_ms"] == 200
    assert "limits.cpu_time" in result["message"]


def test_waiting_costs_nothing(each_backend):
    assert each_backend.sh("sleep .5", *limit("200ms"))["status"] == "ok"


@pytest.mark.slow
def test_status_agrees_with_the_usage_at_the_last_moment(each_backend):
    for milliseconds in range(94, 108):
        result = each_backend.python(f"import os, time\nwhile time.process_time() < {milliseconds / 1000}: pass\nos._exit(0)",
                                     *limit("100ms"))
        assert result["status"] == ("cpu_time" if result["usage"]["cpu_ms"] > 100 else "ok")
    assert result["status"] == "cpu_time"


def test_hint_can_be_followed(user):
    [hint] = user.python(BURN + "burn(.2)", *limit("100ms"))["hints"]
    assert user.python(BURN + "burn(.2)", *limit("100ms"), *hint.split(" add ")[1].split())["status"] == "ok"


def test_limit_can_be_turned_off_and_zero_is_refused(user):
    assert user.sh(":", *limit("1ms"), *limit("off"))["limits"]["cpu_time_ms"] is None
    assert "from 1ms to 30d, or off" in user.sh(":", *limit("0"))["message"]


def test_preloading_does_not_count(user):
    user.write("lib/slow.py", BURN + "burn(.4)")
    flags = "-p", "python", "-t", "30", "-i", "lib", "-e", "PYTHONPATH=/job/lib", "-s", "run.preload=slow", *limit("200ms")
    with Server(user, "--batch", "-j", "1", *flags) as server:
        for code, status in ("import slow", "ok"), ("while True: pass", "cpu_time"):
            wait_until(server.standby_pids)
            assert server.ask({"code": code})["status"] == status


@pytest.mark.parametrize("isolation", ["gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def test_with_an_engine(with_isolation, isolation):
    caller = with_isolation(isolation)
    assert caller.dash("sleep 1.2", *limit("1s"))["status"] == "ok"
    result = caller.dash("(while :; do :; done) & sleep 50", *limit("1s"))
    assert (result["status"], result["exit"]) == ("cpu_time", 137) and 1000 < result["usage"]["cpu_ms"] < 1500


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
def test_with_a_cgroup(guest):
    caller = GuestCaller(guest, f"{IN_DELEGATED} {AS_USER} sbxrun")
    result = caller.result("-t", "60", *limit("500ms"), "-x", "sh", "-c", "while :; do :; done")
    assert (result["status"], result["enforced_by"]["memory"]) == ("cpu_time", "cgroup")
    assert 500 < result["usage"]["cpu_ms"] < 1000 and caller.hog("sleep 800", *limit("500ms"))["status"] == "ok"


@pytest.mark.parametrize("isolation", ["namespace", "gvisor"])
@pytest.mark.slow
def test_each_live_step_has_the_limit(user, open_session, isolation):
    session = open_session(user, "-p", "notebook", "-s", f"run.isolation={isolation}", *limit("1500ms"))
    assert session.step("-c", BURN)["status"] == "ok"
    if isolation == "namespace":
        assert [session.step("-c", "burn(.6)")["status"] for _ in range(3)] == ["ok"] * 3
    stopped = session.step(*limit("200ms"), "-c", "while True: pass")
    assert (stopped["status"], stopped["exit"], stopped["state_lost"]) == ("cpu_time", 137, True)
    assert 200 < stopped["usage"]["cpu_ms"] < 500 and "200ms" in stopped["message"]
    assert "can only lower" in session.step(*limit("off"), "-c", "1")["message"]
    assert session.step("-c", "while True: pass")["status"] == "cpu_time"
