"""The fixtures that the stress tests share."""
import collections
import ctypes
import os
import subprocess
from pathlib import Path

import pytest

from harness import all_descendants, is_alive
from stress import SHARE, deadline

PR_SET_CHILD_SUBREAPER = 36


def pytest_terminal_summary(terminalreporter):
    """Adds up what the tests gave to record_property."""
    totals = collections.Counter()
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for name, number in report.user_properties if report.when == "call" and "soak" in report.keywords else []:
            totals[name] += number
    for name, number in sorted(totals.items()) if SHARE else []:
        terminalreporter.write_line(f"{number:7,} {name}")


@pytest.fixture
def survivors(caller):
    """Makes this process the subreaper, so that it sees every orphan. Gives a function that lists the live descendants.

    It comes after the caller, so that it leaves out the processes that hold a Landlock caller's namespaces. It also sets the deadline.
    """
    libc, before, mounts = ctypes.CDLL(None), set(all_descendants(os.getpid())), Path("/proc/self/mountinfo").read_text()

    def alive(awaited=None):
        """Reaps those that have ended, but for the one whose exit status is awaited."""
        found = set(all_descendants(os.getpid())) - before
        for pid in found - set(filter(is_alive, found)) - {awaited}:
            try:
                os.waitpid(pid, os.WNOHANG)
            except ChildProcessError:
                pass
        return list(filter(is_alive, found))

    assert libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        with deadline():
            yield alive
    finally:
        libc.prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    assert not alive() and Path("/proc/self/mountinfo").read_text() == mounts


@pytest.fixture(scope="session")
def fail_call(binary):
    if os.uname().machine != "x86_64":
        pytest.skip("fail_call.c is for x86-64")
    program = binary.with_name("fail_call")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-O1", "-o", program, Path(__file__).with_name("fail_call.c")], check=True)
    program.chmod(0o755)
    return program
