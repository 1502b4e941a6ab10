"""Kills a run in place or an undo, fails their calls, and fills the disk. Nothing of the project may be lost."""
import collections
import contextlib
import os
import random
import re
import signal
import time

import pytest

from harness import wait_until
from stress import scaled
from test_disturbed_runs import NEVER_FAIL, ONLY_LOOK, call_names, is_sbxrun
from undo import UndoProject, differences

pytestmark = pytest.mark.soak
JOB = ("echo x >> README; rm -r old; mkdir -p new/deep; seq 60000 > new/deep/large; ln -s README link; chmod 700 kept; "
       "rm swap; mkdir swap; echo > swap/f; git update-ref refs/heads/other HEAD")
RUN = ["-p", "sh", "-t", "30", "-s", "run.settings=never", "-w", ".", "-c", JOB]
PARTS = scaled(8, 1)  # so that the workers share the calls


class Trial:
    def __init__(self, caller, survivors):
        self.caller, self.survivors = caller, survivors
        self.project = UndoProject(caller, {"old/a": "a", "old/sub/b": "b" * 300000, "kept/c": "c", "swap": "file"})
        self.before = self.project.picture()
        self.run_seconds = self.timed(*RUN)
        self.after = self.project.picture()
        self.undo_seconds = self.timed("--undo")

    def timed(self, *words):
        began, done = time.monotonic(), self.project.run(*words)
        assert done.returncode == 0, done.stderr
        return time.monotonic() - began

    def settle(self):
        wait_until(lambda: not self.survivors())

    def is_like(self, wanted):
        """A reflog has the time of the run."""
        return not [path for path in differences(wanted, self.project.picture()) if "/logs/" not in path]

    def recover(self):
        """One more --undo must give back the tree, however far the run or the undo got."""
        self.settle()
        done = self.project.run("--undo")
        assert done.returncode == 0 or "no run to undo" in done.stderr, done.stderr
        self.project.check(self.before)
        assert "no run to undo" in self.project.run("--undo").stderr


def test_killed_at_a_random_moment(caller, survivors, record_property):
    trial, chance, kills = Trial(caller, survivors), random.Random(caller.uid), collections.Counter()
    while kills.total() < scaled(250, 6):
        stage = "undo" if kills["undo"] < kills["run"] else "run"
        if stage == "undo":
            trial.run_seconds = trial.timed(*RUN)
        # Some runs have to make the store.
        elif chance.random() < 0.2:
            trial.timed("--forget")
        with caller.start(*(RUN if stage == "run" else ["--undo"]), cwd=trial.project.path) as running:
            time.sleep(chance.uniform(0, trial.run_seconds if stage == "run" else trial.undo_seconds))
            victims = [running.pid] if stage == "undo" else [pid for pid in survivors(running.pid) if is_sbxrun(pid, caller)]
            for victim in victims and chance.choice([victims, [min(victims)], [chance.choice(victims)]]):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(victim, signal.SIGKILL)
            running.communicate()
        kills[stage] += running.returncode != 0
        if stage == "undo" and running.returncode == 0:
            trial.undo_seconds *= 0.9
        elif stage == "undo":
            trial.undo_seconds *= 1.02
        trial.recover()
    record_property("kills of a run in place or an undo", kills.total())


def writers_calls(log):
    names = call_names()
    made, calls = collections.Counter(), []
    for place, number in map(str.split, log.read_text().splitlines()):
        made[place, number] += 1
        calls += [(place, number, made[place, number])] * (names[number] not in NEVER_FAIL)
    writer, = {place for place, number, _ in calls if names[number] == "copy_file_range" and (place, "73") in made}
    return [call for call in calls if call[0] == writer]


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("action", ["fail", "kill"])
@pytest.mark.parametrize("stage", ["run", "undo"])
@pytest.mark.parametrize("caller", ["user"], indirect=True)
def test_stopped_at_each_call(caller, stage, action, part, fail_call, survivors, record_property):
    trial, log, names = Trial(caller, survivors), caller.folder / "calls", call_names()
    project = trial.project

    def disturb(*how):
        trial.timed(*RUN if stage == "undo" else ["--forget"])
        return caller.outside(fail_call, log, *how, caller.binary, *RUN if stage == "run" else ["--undo"],
                              cwd=project.path)

    disturb("list", "-", "-", "-")
    calls = [call for call in writers_calls(log) if action == "fail" or names[call[1]] not in ONLY_LOOK][part::PARTS]
    trial.recover()
    chosen = random.Random(1).sample(calls, scaled(len(calls), 4))
    reached = 0
    for call in chosen:
        done = disturb(action, *call)
        reached += bool(log.read_text())
        assert "crashed" not in log.read_text(), (call, names[call[1]])
        if stage == "undo" and action == "fail" and "finishes the rest" not in done.stderr:
            assert trial.is_like(trial.before) or (done.returncode and trial.is_like(trial.after)), (call, done.stderr)
        trial.recover()
    record_property({"fail": "calls failed", "kill": "kills at a chosen call"}[action], reached)
    assert reached >= len(chosen) / 2


def test_a_full_disk(root):
    """The project and the store share a small file system, in a mount namespace of the test's."""
    script = """
        mount -t tmpfs -o size=6M none disk; export XDG_STATE_HOME=$PWD/disk/state; mkdir disk/p; cd disk/p
        seq 50000 > kept; job() { sbxrun -q -p sh -w . -c "$1" 2>&1; }
        cat /dev/zero > ../filler; job 'touch ran' | grep -c 'did not run.*No space'; rm ../filler
        job 'rm kept; cat /dev/zero > large' > /dev/null
        cat /dev/zero > ../filler; sbxrun --undo 2>&1 | grep -c 'No space'; ls -A
        rm large; sbxrun -q --undo; ls -A; seq 50000 | cmp - kept"""
    root.mkdir("disk")
    done = root.shell('unshare -m bash -c "$SCRIPT"', env={"SCRIPT": script})
    assert (done.stdout.split(), done.returncode) == (["1", "1", "large", "kept"], 0), done


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("stage", ["run", "undo"])
def test_disk_fills_at_each_call(root, stage, part, fail_call, record_property):
    """Each trial has a small file system, in a mount namespace of its own. What had no room in the store may stay."""
    script = """
        mount -t tmpfs -o size=6M none disk || exit; export XDG_STATE_HOME=$PWD/disk/state FILLER=$PWD/disk/filler
        mkdir -p disk/p/{old/sub,kept}; cd disk/p; echo a | tee README old/a kept/c > swap; seq 50000 > old/sub/b
        list() { { find . -printf '%p %y %m %l\\n'; find . -type f -exec md5sum {} +; } | sort; }
        run=(-q -p sh -t 30 -s run.settings=never -w . -c "$JOB"); before=$(list)
        [ $STAGE = run ] || { sbxrun "${run[@]}"; run=(--undo); }
        "$FAIL_CALL" ~/calls $HOW "$SBXRUN" "${run[@]}" >&2; rm -f $FILLER
        sbxrun --undo >&2; comm -3 <(echo "$before") <(list)"""
    root.mkdir("disk")

    def disturb(*how):
        done = root.shell('unshare -m bash -c "$SCRIPT"', env={
            "SCRIPT": script, "STAGE": stage, "JOB": JOB.split("; git")[0], "FAIL_CALL": str(fail_call), "HOW": " ".join(map(str, how))})
        lines = done.stdout.splitlines()
        assert done.returncode == 0 and "crashed" not in (root.folder / "calls").read_text(), (how, done)
        assert not [line for line in lines if not line.startswith("\t") or ".sbxrun-undo" in line], (how, done)
        assert not lines or (stage == "run" and re.search("stays, since|so it is now", done.stderr)), (how, done)

    disturb("list", "-", "-", "-")
    names = call_names()
    calls = [call for call in writers_calls(root.folder / "calls") if names[call[1]] not in ONLY_LOOK][part::PARTS]
    chosen = random.Random(1).sample(calls, scaled(len(calls), 4))
    reached = 0
    for call in chosen:
        disturb("fill", *call)
        reached += bool((root.folder / "calls").read_text())
    record_property("disks filled at a chosen call", reached)
    assert reached >= len(chosen) / 2
