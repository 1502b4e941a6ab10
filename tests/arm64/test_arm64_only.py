"""What differs on arm64. test_arm64_guest.py runs these in its guest."""
import os
import struct

import pytest

from harness import output_of

pytestmark = pytest.mark.skipif(os.uname().machine != "aarch64", reason="these run in the arm64 guest")


@pytest.mark.parametrize("isolation", ["landlock", "microvm"])
def test_isolation_that_is_only_for_x86_is_refused_by_name(user, isolation):
    done = user.run("-s", f"run.isolation={isolation}", "-x", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "") and f"run.isolation = {isolation} is only offered on x86-64" in done.stderr


def test_32_bit_program_is_fatal(user):
    start, headers = 0x10000, 52 + 32
    exit_with_7 = struct.pack("<3I", 0xE3A00007, 0xE3A07001, 0xEF000000)  # mov r0, #7; mov r7, #1; svc 0
    size = headers + len(exit_with_7)
    user.write("old", b"\x7fELF\1\1\1".ljust(16, b"\0")
               + struct.pack("<2H5I6H", 2, 40, 1, start + headers, 52, 0, 5 << 24, 52, 32, 1, 0, 0, 0)
               + struct.pack("<8I", 1, 0, start, start, size, size, 5, start) + exit_with_7, 0o755)
    if (outside := user.shell("./old").returncode) == 126:
        pytest.skip("this processor runs no 32-bit code")
    assert (outside, user.result("-t", "30", "-i", "old", "-x", "./old")["signal"]) == (7, 31)


def test_call_that_a_signal_interrupts_is_restarted(user):
    """As in supervise/test_result_accuracy.py, but with a timer that an emulated processor can keep up with."""
    code = """
import ctypes, signal
libc, seen, failed = ctypes.CDLL(None), [], 0
signal.signal(signal.SIGALRM, lambda *_: seen.append(1))
signal.setitimer(signal.ITIMER_REAL, .1, .1)
while len(seen) < 40:
    failed += libc.close(libc.open(b"/dev/null", 0)) != 0
signal.setitimer(signal.ITIMER_REAL, 0)
print(failed, signal.pthread_sigmask(signal.SIG_BLOCK, []))
"""
    assert output_of(user.python(code, "-s", "log.paths=on")) == "0 set()"
