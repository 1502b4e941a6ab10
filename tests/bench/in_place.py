"""Benchmarks of sbxrun-sh, in a project and a home folder of their own."""
import os
import shutil
import subprocess
from pathlib import Path

import peers
from measure import report, side_by_side, timed
from trees import make_repository, make_tree


def in_place(_):
    top, shell = Path("project").absolute(), Path("bin/sbxrun-sh").absolute()
    shell.symlink_to(shutil.which("sbxrun"))
    make_repository(top, 5000, lambda: 1500)
    ours, bare = f"env -C {top} sbxrun-sh -c 'git status'", f"env -C {top} git status"
    try:
        inside, codex, srt, outside = side_by_side([ours, peers.codex(top, "git status"), peers.sandbox_runtime(top, "git status"), bare],
                                                   5, 3)
        report("git status on 5,000 files: sbxrun-sh / Codex", inside / codex, 0.6,
               detail=f"{inside:.0f} ms, {codex:.0f} ms; {outside:.0f} ms bare; load {os.getloadavg()[0]:.1f}")
        report("the same / sandbox-runtime", inside / srt, detail=f"{srt:.0f} ms")
        make_tree(top)
        inside, outside, listing = side_by_side([ours, bare, f"find {top} -name none"], 5, 3)
        report("the same with 100,000 ignored files", inside / 1000, 0.3, " s", f"load {os.getloadavg()[0]:.1f}", bound="<")
        report("the same / a find of the project", inside / listing, 1, detail=f"{listing:.0f} ms; {outside:.0f} ms bare")
        (top / "node_modules").rename(top / "data")
        (top / ".gitignore").write_text("data\n")
        first = timed(lambda: subprocess.run(ours, shell=True, stdout=subprocess.DEVNULL, check=True))
        inside, listing = side_by_side([ours, f"find {top} -name none"], 5, 3)
        report("the same if those files are saved for --undo", inside / 1000, 0.3, " s",
               f"{inside / listing:.1f} times a find; {first:.1f} s the first time", bound="<")
    finally:
        subprocess.run(["sbxrun", "--forget"], cwd=top, check=True)
        subprocess.run(["rm", "-rf", top, shell], check=True)


BENCHMARKS = [in_place]
