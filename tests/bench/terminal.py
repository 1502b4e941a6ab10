"""Benchmarks of -T."""
import os
import pty
import statistics
import subprocess
import time

from measure import report, timed


def echo_ms(*sandbox):
    """The program echoes each key itself, as an editor does."""
    ours, theirs = pty.openpty()
    with subprocess.Popen([*sandbox, "sh", "-c", "stty raw -echo; printf .; exec dd bs=1 count=500 status=none"],
                          stdin=theirs, stdout=theirs, start_new_session=True):
        os.read(ours, 1)
        times = []
        for _ in range(500):
            time.sleep(0.002)
            times.append(timed(lambda: (os.write(ours, b"x"), os.read(ours, 1))))
    os.close(ours)
    os.close(theirs)
    return 1000 * statistics.median(times)


def keystroke(_):
    inside, outside = echo_ms("sbxrun", "-T", "-x"), echo_ms()
    report("added to a keystroke's echo by -T", inside - outside, 1, " ms", f"{inside:.3f} ms, {outside:.3f} ms", bound="<")


BENCHMARKS = [keystroke]
