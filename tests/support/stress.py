"""The size and the deadline of a stress test. SOAK is "full", or a share of that such as 0.1. Without it, the tests are only a sample."""
import contextlib
import os
import re
import signal
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import pytest

from harness import all_descendants, is_alive, status_field

SHARE = 1.0 if os.environ.get("SOAK") == "full" else float(os.environ.get("SOAK") or 0)
STALL_SECONDS = 240 + 900 * SHARE


def scaled(full, least):
    return max(round(full * SHARE), least)


def backtrace(pid):
    """Empty without gdb."""
    done = subprocess.run(["timeout", "20", "gdb", "-nx", "-batch", "-ex", "bt 12", "-p", str(pid)], capture_output=True, text=True)
    return " < ".join(re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+)", done.stdout, re.M))


def describe(pid, with_stack=True):
    """A process, and what it waits for."""
    try:
        command, place, call = (Path(f"/proc/{pid}/{name}").read_text(errors="replace") for name in ("cmdline", "wchan", "syscall"))
        state, parent = (status_field(pid, name)[0] for name in ("State", "PPid"))
    except OSError as error:
        return f"{pid}: {error}"
    words = command.split("\0")
    stack = backtrace(pid) if with_stack and "sbxrun" in Path(words[0]).name else ""
    return f"{pid} (child of {parent}) {state} in {place}, call {call.split()[0]}: {' '.join(words)[:60]}; {stack}"


def describe_all(pids):
    return [describe(pid, number < 12) for number, pid in enumerate(pids)]


def kill_all(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def deadline(seconds=STALL_SECONDS):
    """Bounds every wait within it. When the time is up, it kills the processes started since, and fails with what each was doing."""
    before, has_ended, report = set(all_descendants(os.getpid())), threading.Event(), []

    def started():
        return [pid for pid in all_descendants(os.getpid()) if pid not in before and is_alive(pid)]

    def watch():
        if has_ended.wait(seconds):
            return
        stacks = {"".join(traceback.format_stack(frame, 6)) for frame in sys._current_frames().values()}
        report.extend([f"stalled: not done after {seconds:.0f} s", *describe_all(started()), *stacks])
        while not has_ended.wait(0.1):
            kill_all(started())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        has_ended.set()
        watcher.join()
        if report:
            pytest.fail("\n".join(report))
