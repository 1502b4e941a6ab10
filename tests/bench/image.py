"""The benchmark of a start from an image."""
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from measure import report, side_by_side

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
import images  # noqa: E402

CRUN = "crun --root crun --cgroup-manager=disabled run --bundle bundle benchmark"


def crun_runs():
    """With its own settings for an ordinary user, which have no filter, overlay or limit."""
    try:
        subprocess.run(["crun", "spec", "--rootless"], cwd="bundle", check=True)
        config = json.loads(Path("bundle/config.json").read_text())
        config["process"].update(terminal=False, args=["/bin/true"])
        Path("bundle/config.json").write_text(json.dumps(config))
        return subprocess.run(CRUN.split()).returncode == 0
    except FileNotFoundError:
        return False


def image(_):
    os.mkdir("bundle")
    images.busybox_folder(Path("bundle/rootfs"))
    images.docker_archive(Path("busybox.tar"), [images.busybox()])
    time.sleep(3)  # an archive that has just changed is checked again at the next start
    commands = ["sbxrun --root busybox.tar -x true", "sbxrun --root bundle/rootfs -x true", "sbxrun -x busybox true"]
    archive, folder, host, *crun = side_by_side(commands + [CRUN] * crun_runs(), 10, 10)
    report("start from an archive / the host's system", archive / host, 1.5, detail=f"{archive:.2f} ms, {host:.2f} ms")
    report("start from a folder / the host's system", folder / host, 1.5, detail=f"{folder:.2f} ms")
    for theirs in crun:
        report("start from an archive / crun run", archive / theirs, 1, detail=f"{theirs:.2f} ms", bound="<")
    if not crun:
        print("crun does not run here")


BENCHMARKS = [image]
