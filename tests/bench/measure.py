"""Ways to measure, shared by the benchmarks."""
import json
import operator
import os
import shlex
import statistics
import subprocess
import time
from pathlib import Path

BWRAP = ("bwrap --unshare-all --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib "
         "--symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp")

# The same seven namespaces, with no mount, filter or supervisor.
UNSHARE = "unshare --user --map-root-user --mount --pid --fork --ipc --uts --net --cgroup"

BOUNDS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}
misses = []


def report(what, value, target=None, unit="", detail="", bound="<="):
    """Prints one figure, and records a miss if it has a target that it does not meet."""
    met = target is None or BOUNDS[bound](value, target)
    if not met:
        misses.append(what)
    goal = "" if target is None else f"{bound} {target}{unit} {'met' if met else 'MISSED'}"
    print(f"{what:54} {value:8.2f}{unit:4} {goal:20} {detail}", flush=True)


def side_by_side(commands, runs, rounds=5, prepare=None, within=()):
    """Median milliseconds of each command. They take turns, so that a change in the machine's load affects them all."""
    times = [[] for _ in commands]
    for turn in range(rounds):
        subprocess.run([*within, "hyperfine", "-N", "--style=none", "--warmup", str((turn == 0) + runs // 20), "--runs", str(runs),
                        "--export-json", Path("times.json").resolve(), *(["--prepare", prepare] if prepare else []), *commands],
                       check=True, stderr=subprocess.DEVNULL)
        for kept, result in zip(times, json.loads(Path("times.json").read_text())["results"]):
            kept += result["times"]
    return [statistics.median(kept) * 1000 for kept in times]


def in_shell(script):
    return f"sh -c {shlex.quote(script)}"


def result_of(*args):
    return json.loads(subprocess.run(["sbxrun", "--json", *map(str, args)], stdout=subprocess.PIPE).stdout)


def status_kib(pid, field):
    return next(int(line.split()[1]) for line in open(f"/proc/{pid}/status") if line.startswith(field + ":"))


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def descriptor_count(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started
