"""Benchmarks of a work tree with many ignored files."""
import subprocess
from pathlib import Path

from measure import report, side_by_side

FILES, FILES_IN_FOLDER, FILE_BYTES = 100_000, 10, 2000


def make_tree(top):
    for number in range(FILES):
        path = top / f"node_modules/package{number // 100}/lib{number // FILES_IN_FOLDER}/{number}.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"x" * FILE_BYTES)
    (top / ".gitignore").write_text("node_modules\n")
    subprocess.run("git init -q && git add -A", shell=True, cwd=top, check=True)


def megabytes_at_start(top, flags):
    """The supervisor's peak, and what the sandbox's writable file system holds when the job starts."""
    done = subprocess.run(["time", "-f", "%M", "sbxrun", "-p", "ci", *flags, "-x", "sh", "-c",
                           "test -f node_modules/package0/lib0/0.js && df --output=used,iused -k /job"],
                          cwd=top, capture_output=True, check=True, text=True)
    kib, inodes = map(int, done.stdout.split()[-2:])
    return (int(done.stderr.split()[-1]) + kib + inodes) * 1024 / 1e6


def large_tree(_):
    top = Path("tree")
    make_tree(top)
    for flags in ["-C", "."], ["--staged"]:
        ours, listing = side_by_side([f"env -C {top} sbxrun -p ci {' '.join(flags)} -x true", f"find {top} -name none"], 3, 3)
        report(f"start with 100,000 ignored files, {flags[0]}", ours / 1000, 0.5, " s", f"{ours / listing:.1f} times a find", bound="<")
        report(f"memory with 100,000 ignored files, {flags[0]}", megabytes_at_start(top, flags), 50, " MB", bound="<")
    subprocess.run(["rm", "-rf", top], check=True)


BENCHMARKS = [large_tree]
