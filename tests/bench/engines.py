"""Benchmarks of the Landlock, gVisor and microVM backends."""
import json
import os
from pathlib import Path

from measure import report, side_by_side

THROWAWAY = (Path(__file__).parent.parent / "support/throwaway.sh").read_text()


def landlock(_):
    Path("throwaway.sh").write_text(THROWAWAY)
    Path("a.c").write_text("#include <stdio.h>\nint main(void) { puts(\"a\"); }\n")
    within = ["env", f"TMPDIR={os.getcwd()}", "sh", "throwaway.sh", os.getcwd(), str(os.getuid())]
    for name, command, runs, target in [("python3 -c pass", "python3 -c pass", 20, 1.75),
                                        ("a CPU-bound loop", "python3 -c 'sum(range(10**8))'", 1, None),
                                        ("import pandas", "python3 -c 'import pandas'", 1, None), ("a compile", "cc -O2 a.c", 4, None)]:
        inputs = "-i a.c" if "a.c" in command else ""
        ours, bare = side_by_side([f"sbxrun -q --isolation landlock -t 60 {inputs} -x {command}", command], runs, within=within)
        report(f"Landlock / no sandbox, {name}", ours / bare, target, detail=f"{ours:.0f} ms, {bare:.0f} ms")


def gvisor(_):
    root = Path("bundle/root").absolute()
    (root / "usr").mkdir(parents=True)
    for name in "bin", "lib", "lib64":
        (root / name).symlink_to(f"usr/{name}")
    Path("bundle/config.json").write_text(json.dumps({
        "ociVersion": "1.0.0", "root": {"path": str(root), "readonly": True},
        "process": {"args": ["/usr/bin/true"], "cwd": "/", "user": {"uid": 0, "gid": 0}},
        "mounts": [{"destination": "/usr", "source": "/usr", "type": "bind", "options": ["rbind", "ro"]}],
        "linux": {"namespaces": [{"type": kind} for kind in ["pid", "mount", "ipc", "uts"]]}}))
    ours = "sbxrun -s run.isolation=gvisor -x /usr/bin/true"
    bare = f"runsc --root={os.getcwd()}/state --rootless --ignore-cgroups --network=none run --bundle=bundle job"
    ours, bare, pinned = side_by_side([ours, bare, f"taskset -c {min(os.sched_getaffinity(0))} {bare}"], 2, 10)
    report("gVisor / a bare runsc run", ours / bare, detail=f"{ours:.0f} ms, {bare:.0f} ms")
    report("the same, with runsc held to one core as the job is", ours / pinned, detail=f"{pinned:.0f} ms")


def microvm(_):
    command = "sbxrun -q -s run.isolation=microvm -x /usr/bin/true"
    cold, restored = side_by_side([f"sh -c 'rm -rf cold; XDG_CACHE_HOME=$PWD/cold exec {command}'", command], 1, 2)
    report("microVM, a cold boot / restored", cold / restored, 5, detail=f"{cold:.0f} ms, {restored:.0f} ms", bound=">=")


BENCHMARKS = [landlock, gvisor, microvm]
