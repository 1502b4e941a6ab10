"""Benchmarks of work trees that are copied."""
import random
import subprocess
from pathlib import Path

import peers
from measure import report, side_by_side, timed

FILES, FILES_IN_FOLDER, FILE_BYTES = 100_000, 10, 2000


def make_repository(top, count, size_of):
    """Commits that many files. They are then old enough for git and sbxrun to trust their times."""
    text = b"".join(b"int value%d;\n" % number for number in range(100_000))
    for number in range(count):
        path = top / f"src/part{number // 250}/unit{number // 10}/{number}.c"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"// %d\n" % number + text[:size_of()])
    # With these settings, git writes the files straight into one pack.
    subprocess.run("git init -q && git -c core.bigFileThreshold=1 -c core.compression=0 add -A && "
                   "git -c user.name=A -c user.email=a@test.invalid -c gc.auto=0 commit -qm first && sleep 2 && git status -s && sleep 3",
                   shell=True, cwd=top, check=True)


def source_sizes():
    """Half are under 2K, and the mean is 10K, much as in git's own tree."""
    numbers = random.Random(1)
    return lambda: int(numbers.lognormvariate(7.5, 1.87))


def status_in(top, flags):
    return f"env -C {top} sbxrun -p ci {flags} -x git status"


def work_tree(_):
    top = Path("tree").absolute()
    for kind, sizes in ("small files", lambda: 1500), ("files, 50 MB", source_sizes()):
        make_repository(top, 5000, sizes)
        copy, staged, codex = side_by_side([status_in(top, "-C ."), status_in(top, "--staged"), peers.codex(top, "git status")], 3, 5)
        report(f"git status on 5,000 {kind}: -C / Codex", copy / codex, 1.25, detail=f"{copy:.0f} ms, {codex:.0f} ms")
        report(f"git status on 5,000 {kind}: --staged / -C", staged / copy, 1.3, detail=f"{staged:.0f} ms")
        subprocess.run(["rm", "-rf", top], check=True)


def tracked_files(_):
    top = Path("tree").absolute()
    make_repository(top, 80_000, source_sizes())
    first = timed(lambda: subprocess.run(status_in(top, "-C .").split(), stdout=subprocess.DEVNULL, check=True))
    report("80,000 tracked files: the first run, which packs them", first, unit=" s")
    for flags in "-C .", "--staged":
        ours, bare = side_by_side([status_in(top, flags), f"git -C {top} status"], 3, 1)
        own, copies = megabytes_at_start(top, flags.split(), "src/part0/unit0/0.c")
        report(f"git status on 80,000 files, {flags}", ours / 1000, unit=" s", detail=f"{bare:.0f} ms bare")
        report(f"sbxrun's own memory for them, {flags}", own, 100, " MB", f"the copy takes {copies:.0f} MB", bound="<")
    subprocess.run(["rm", "-rf", top], check=True)


def make_tree(top):
    for number in range(FILES):
        path = top / f"node_modules/package{number // 100}/lib{number // FILES_IN_FOLDER}/{number}.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"x" * FILE_BYTES)
    (top / ".gitignore").write_text("node_modules\n")
    subprocess.run("git init -q && git add -A", shell=True, cwd=top, check=True)


def megabytes_at_start(top, flags, file):
    """The supervisor's peak, and what the sandbox's writable file system holds when the job starts."""
    done = subprocess.run(["time", "-f", "%M", "sbxrun", "-p", "ci", *flags, "-x", "sh", "-c",
                           f"test -f {file} && df --output=used,iused -k /job"],
                          cwd=top, capture_output=True, check=True, text=True)
    kib, inodes = map(int, done.stdout.split()[-2:])
    return int(done.stderr.split()[-1]) * 1024 / 1e6, (kib + inodes) * 1024 / 1e6


def large_tree(_):
    top = Path("tree")
    make_tree(top)
    for flags in ["-C", "."], ["--staged"]:
        ours, listing = side_by_side([f"env -C {top} sbxrun -p ci {' '.join(flags)} -x true", f"find {top} -name none"], 3, 3)
        report(f"start with 100,000 ignored files, {flags[0]}", ours / 1000, 0.5, " s", f"{ours / listing:.1f} times a find", bound="<")
        memory = sum(megabytes_at_start(top, flags, "node_modules/package0/lib0/0.js"))
        report(f"memory with 100,000 ignored files, {flags[0]}", memory, 50, " MB", bound="<")
    subprocess.run(["rm", "-rf", top], check=True)


BENCHMARKS = [work_tree, tracked_files, large_tree]
