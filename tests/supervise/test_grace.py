"""limits.grace: the time between the interrupt and the kill."""
import signal

import pytest

from harness import PYTHON

ENGINES = [pytest.param(name, marks=[pytest.mark.slow, pytest.mark.xdist_group("backends")]) for name in ("gvisor", "microvm")]
# Longer than the second after which the sandbox's first process steps in for the supervisor.
SLOW_TO_STOP = "trap 'sleep 1.5; echo report; exit' INT; sleep 600"


@pytest.mark.parametrize("isolation", ["namespace", *ENGINES])
def test_job_has_its_grace_to_stop(with_isolation, isolation):
    result = with_isolation(isolation).dash(SLOW_TO_STOP, "-s", "limits.grace=60s", "-t", "1" if isolation == "namespace" else "5")
    assert (result["status"], result["stdout"]) == ("timeout", "report\n")


def test_grace_is_short_by_default(user):
    result = user.sh("trap 'sleep 20; echo report' INT; sleep 600", "-t", "300ms")
    assert (result["status"], result["stdout"]) == ("timeout", "")


@pytest.mark.slow
def test_pytest_names_the_test_that_hung(user):
    user.write("app/test_queue.py", "import time, pytest\n@pytest.fixture(scope='session')\ndef broker():\n    yield\n"
               "    time.sleep(.5)\ndef test_hangs(broker): time.sleep(600)\n")
    result = user.result("-p", "ci", "-t", "8", "-C", "app", "-o", "o", "-x", PYTHON, "-m", "pytest", "--junitxml=/out/junit.xml")
    assert result["exit"] == 124 and "test_queue.py:6" in result["stdout"] and (user.folder / "o/junit.xml").exists()


def test_second_interrupt_ends_the_grace(user):
    with user.start("-t", "600", "-s", "limits.grace=600s", "-p", "sh", "-c", "trap echo INT; echo; while :; do sleep .1; done") as running:
        for _ in range(2):
            assert running.stdout.readline() == b"\n"
            running.send_signal(signal.SIGTERM)
        assert running.wait(20) == -signal.SIGTERM


@pytest.mark.slow
def test_job_has_its_grace_under_landlock(make_caller):
    assert make_caller("user-landlock").sh(SLOW_TO_STOP, "-s", "limits.grace=60s", "-t", "1")["stdout"] == "report\n"
