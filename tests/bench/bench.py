"""Measures sbxrun against its targets, as an ordinary user. See README.md here."""
import argparse
import os
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

import agents
import engines
import growth
import image
import in_place
import many
import measure
import network
import single
import terminal
import trees
import warm

REPO = Path(__file__).resolve().parents[2]
ORDINARY_UID = 4242


def main():
    benchmarks = {benchmark.__name__: benchmark
                  for module in [single, image, terminal, trees, in_place, many, growth, warm, network, agents, engines]
                  for benchmark in module.BENCHMARKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="any of: " + ", ".join(benchmarks))
    parser.add_argument("--corpus", type=lambda path: Path(path).read_bytes(), help="HumanEval.jsonl.gz")
    parser.add_argument("--requests", type=int, default=10_000, help="how many each flatness benchmark sends")
    options = parser.parse_args()
    for name in set(options.names) - set(benchmarks):
        parser.error(f"no benchmark is named {name}; the names are {', '.join(benchmarks)}")

    with tempfile.TemporaryDirectory(prefix="sbxrun-bench-") as folder:
        os.mkdir(f"{folder}/bin")
        for program in "sbxrun", "build/hog":
            shutil.copy(REPO / program, f"{folder}/bin")
        os.chdir(folder)
        if os.getuid() == 0:
            for path in folder, f"{folder}/bin":
                os.chown(path, ORDINARY_UID, ORDINARY_UID)
            os.setgroups([])
            os.setgid(ORDINARY_UID)
            os.setuid(ORDINARY_UID)
        os.environ.clear()
        os.environ.update(PATH=f"{folder}/bin:/usr/bin:/bin", HOME=folder, LANG="C.UTF-8")
        for name in options.names or benchmarks:
            try:
                print(f"{name} took {measure.timed(lambda: benchmarks[name](options)):.0f} s\n", flush=True)
            except Exception:
                traceback.print_exc()
                measure.misses.append(f"{name}, which failed to run")
                os.chdir(folder)
    for miss in measure.misses:
        print("missed:", miss)
    return 1 if measure.misses else 0


if __name__ == "__main__":
    sys.exit(main())
