"""Kills a process of sbxrun's, or fails one of its system calls. No wall may be missing, no process left, and no change half made."""
import collections
import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time

import pytest

from harness import tree, wait_until
from scenes import Apply, Cases, Image, Landlock, Live, Parallel, Published, Single, StagedDiff, Streams, Terminal, Warm
from stress import describe_all, kill_all, scaled

pytestmark = pytest.mark.soak
# For each of two callers, and 1,000 in all. The supervisor's own test, test_undo_kills.py and test_live_sessions.py add to that.
KILLS = {Single: 70, Streams: 30, Apply: 70, StagedDiff: 30, Warm: 40, Cases: 30, Live: 40, Landlock: 50,
         Parallel: 50, Terminal: 30, Published: 30, Image: 30}
# The kernel never fails these, and libc aborts if a futex fails.
NEVER_FAIL = set("""arch_prctl brk exit exit_group futex getegid geteuid getgid getpid getppid gettid getuid rt_sigreturn
                    set_tid_address setfsgid setfsuid umask""".split())
# To die before one of these leaves the same as to die before the next call that changes something.
ONLY_LOOK = set("""access faccessat faccessat2 fstat fstatfs getdents64 getrandom lseek madvise mmap mprotect mremap munmap newfstatat
                   pread64 read readlink readlinkat statx""".split())


def each_scene(kinds):
    return pytest.mark.parametrize("kind, caller", [
        pytest.param(kind, who + "-landlock" * (kind is Landlock), id=f"{kind.__name__}-{who}",
                     marks=[pytest.mark.slow] * (kind is not Apply))
        for kind in kinds for who in ("root", "user")], indirect=["caller"])


def never_ended(survivors, seconds):
    """Describes and kills the processes that are left after that time."""
    with contextlib.suppress(AssertionError):
        wait_until(lambda: not survivors(), seconds)
        return []
    left = survivors()
    names = describe_all(left)
    kill_all(left)
    return names


def conclude(scene, running, survivors):
    """Returns what is wrong, once every process has ended."""
    give_up_at = time.monotonic() + 60
    while time.monotonic() < give_up_at:
        with contextlib.suppress(subprocess.TimeoutExpired):
            printed, said = running.communicate(timeout=0.1)
            break
        # As init would. A template's PID namespace cannot end while an orphan of it is a zombie.
        survivors(running.pid)
    else:
        left = never_ended(survivors, 0)
        running.communicate()
        return [f"the caller was kept waiting by {left}"]
    scene.settle()
    if left := never_ended(survivors, 15):
        return [f"these never ended: {left}"]
    return scene.judge(running.returncode, printed, said)


def is_sbxrun(pid, caller):
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/exe") == caller.binary


@each_scene(KILLS)
def test_process_killed_at_a_random_moment(kind, caller, survivors, record_property):
    scene, chance, wrong, kills, statuses = kind(caller), random.Random(caller.uid), [], 0, collections.Counter()
    # Until its exec, the job's own process is one of sbxrun's.
    scene.may_be_killed = True
    while kills < scaled(KILLS[kind], 8) or set(statuses) == {0}:
        # Timed again and again, so that the kills keep up with the machine's load.
        if sum(statuses.values()) % 8 == 0:
            scene.learn()
        running = scene.start()
        time.sleep(chance.uniform(0, scene.seconds))
        # The first is the one that the caller started.
        victims = [pid for pid in survivors(running.pid) if is_sbxrun(pid, caller)]
        victim = victims and chance.choice([min(victims), chance.choice(victims)])
        with contextlib.suppress(ProcessLookupError):
            kills += bool(victim) and not os.kill(victim, signal.SIGKILL)
        wrong += conclude(scene, running, survivors)
        statuses[running.returncode] += 1
    record_property("kills", kills)
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)


def test_supervisor_killed_at_a_random_moment(caller, survivors, record_property):
    job = "setsid sleep 30 & for i in 1 2 3 4 5 6 7 8; do head -c 300K /dev/zero > /out/$i; done; $0 $!"
    flags = ["-t", "30", "--log", "log", "-o", "results", "-s", "network.allow=a.test:1", "-x", "sh", "-c", job]
    whole = {str(i): bytes(300 << 10) for i in range(1, 9)}
    moments, outcomes, durations = random.Random(caller.uid), set(), []
    for number in range(runs := scaled(250, 40)):
        began = time.monotonic()
        # Every fifth run is timed, so that the kills keep up with the machine's load.
        # Some jobs linger, since one that ends by itself would leave nothing even if it outlived the supervisor.
        with caller.start(*flags, "wait" if number % 5 in (1, 2) else "kill") as running:
            if number % 5:
                time.sleep(moments.uniform(0, 1.2 * min(durations[-2:])))
                running.kill()
        durations += [time.monotonic() - began] * (number % 5 == 0)
        assert not (left := never_ended(survivors, 10)), left
        delivered = tree(caller.folder / "results")
        assert delivered in ({}, whole), list(delivered)
        outcomes.add(len(delivered))
        subprocess.run(["rm", "-rf", caller.folder / "results"], check=True)
    lines = [line for path in (caller.folder / "log").iterdir() for line in path.read_text().splitlines()]
    events = collections.Counter(json.loads(line)["event"] for line in lines if line.endswith("}"))
    record_property("kills", runs - len(durations))
    assert outcomes == {0, 8} and events["start"] > events["end"] >= 5 and all(line.count('"event"') <= 1 for line in lines)


def call_names():
    header = subprocess.check_output(["cc", "-E", "-dM", "-include", "sys/syscall.h", "-"], input="", text=True)
    return {number: name for name, number in re.findall(r"#define __NR_(\w+) (\d+)", header)}


def list_calls(scene, fail_call):
    """Each call as (place, number, count, name), under its context: its name, and those of the calls just before it."""
    names, earlier, calls, serving = call_names(), collections.defaultdict(list), collections.defaultdict(list), set()
    scene.learn()  # the first run fills the cache, and so makes calls that no later one does
    scene.learn(fail_call, scene.caller.folder / "calls", "list", "-", "-", "-")
    for place, number in map(str.split, (scene.caller.folder / "calls").read_text().splitlines()):
        earlier[place].append(names[number])
        # Landlock's tracer has finished the set-up once it waits. After that, it makes the job's own calls.
        if isinstance(scene, Landlock) and place != "0." and names[number] in ("wait4", "waitid"):
            serving.add(place)
        if names[number] not in NEVER_FAIL and place not in serving:
            calls[tuple(earlier[place][-3:])].append((place, number, earlier[place].count(names[number]), names[number]))
    return calls


def disturb_each(scene, action, calls, fail_call, survivors, record_property, sample=6, least_stopped=0):
    """Short of full size, it goes on past the sample until enough runs were stopped. A call that depends on timing may not come again."""
    log, wrong, tried, reached, stopped = scene.caller.folder / "calls", [], 0, 0, 0
    for place, number, count, name in random.Random(scene.caller.uid).sample(calls, len(calls)):
        if tried >= scaled(len(calls), sample) and stopped > least_stopped:
            break
        running = scene.start(fail_call, log, action, place, number, count)
        faults = conclude(scene, running, survivors) + re.findall("crashed.*", log.read_text())
        wrong += [f"{place} {name} ({number}) {count}: {fault}"[:2000] for fault in faults]
        tried, reached, stopped = tried + 1, reached + bool(log.read_text()), stopped + bool(running.returncode)
    record_property({"fail": "calls failed", "kill": "kills at a chosen call"}[action], reached)
    record_property("chosen calls that did not come again", tried - reached)
    if wrong:
        pytest.fail("\n".join(wrong), pytrace=False)
    # Root's are chosen for differing from a user's, so more of them depend on timing.
    assert stopped > least_stopped and (tried < 100 or reached > tried / (2 if scene.caller.uid else 10))


@each_scene([Single, Streams, Apply, StagedDiff, Warm, Cases, Live, Landlock])
def test_call_failed(kind, caller, make_caller, fail_call, survivors, record_property):
    """Every call of a user's single run. In the other scenes, one of each context that it lacks: a user's first, and root's last.

    Root leaves out what would only repeat the user's.
    """
    scene = kind(caller)
    calls = whole = list_calls(scene, fail_call)
    if caller.uid == 0 and kind is not Landlock:
        users = list_calls(kind(make_caller("user")), fail_call)
        calls = {context: alike[-1:] if context in users else alike for context, alike in calls.items()
                 if len(alike) != len(users.get(context, [])) or len(alike) > 1 and kind is not Single}
    if kind is Single:
        # The process that traces the job starts after the set-up, and a fault in it can hold the job until its timeout.
        tracers = {call[0] for context, alike in whole.items() if context[-1] == "ptrace" for call in alike} - {"0."}
        every_call = [call for alike in calls.values() for call in alike if call[0] not in tracers or call is alike[0]]
        disturb_each(scene, "fail", every_call, fail_call, survivors, record_property, sample=40, least_stopped=5)
    else:
        known = list_calls(Single(make_caller("user" if caller.uid else "root")), fail_call)
        # The kernel never fails a kill of one's own child either.
        chosen = sorted(alike[0 if caller.uid else -1] for context, alike in calls.items()
                        if context not in known and context[-1] != "kill")
        disturb_each(scene, "fail", chosen, fail_call, survivors, record_property)


@pytest.mark.parametrize("action", ["fail", "kill"])
@pytest.mark.parametrize("caller", [pytest.param("root", marks=pytest.mark.slow), "user"], indirect=True)
def test_apply_stopped_at_each_call_of_its_writer(caller, action, fail_call, survivors, record_property):
    scene = Apply(caller)
    calls = sorted(call for alike in list_calls(scene, fail_call).values() for call in alike)
    writer, = {place for place, _, _, name in calls if name == "linkat"}
    chosen = [call for call in calls if call[0] == writer and (action == "fail" or call[3] not in ONLY_LOOK)]
    disturb_each(scene, action, chosen, fail_call, survivors, record_property)
