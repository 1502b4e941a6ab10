"""Benchmarks of --warm against Python with no sandbox, two jobs at a time on both sides."""
import gzip
import json
import resource
import statistics
import subprocess
import threading
from pathlib import Path

from measure import descriptor_count, report, status_kib, timed

USUAL_MODULES = "typing collections itertools functools math re string random copy hashlib".split()

PANDAS_JOB = """import pandas
frame = pandas.DataFrame({{"key": list("abab"), "value": [{0}, 1, 2, 3]}})
assert frame.groupby("key")["value"].sum()["a"] == {0} + 2
"""

# Two such processes share the jobs. A fork has no sandbox and no supervisor, and finalizes nothing.
BARE_FORKS = """import gc, os, sys
for name in sys.argv[2:]:
    __import__(name)
gc.freeze()
paths = sorted(entry.path for entry in os.scandir(sys.argv[1]))
other = os.fork()
for path in paths[bool(other)::2]:
    child = os.fork()
    if not child:
        exec(compile(open(path).read(), path, "exec"), {"__name__": "__main__"})
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
os.wait() if other else os._exit(0)
"""


def cost(script):
    """Seconds of the clock, and of CPU time in processes that were waited for."""
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = cpu()
    return timed(lambda: subprocess.run(script, shell=True, check=True, stdout=subprocess.DEVNULL)), cpu() - before


def compare(name, programs, modules, target, rounds, cold_count):
    """Each side's time includes its start. Only `cold_count` of the programs are run cold, since each takes as long."""
    Path(name).mkdir()
    Path("bare_forks.py").write_text(BARE_FORKS)
    Path("requests").write_text("".join(json.dumps({"code": code}) + "\n" for code in programs))
    for i, code in enumerate(programs):
        Path(f"{name}/{i}.py").write_text(code)
    preloads = " ".join(f"-s run.preload={module}" for module in modules)
    sides = [(f"sbxrun --batch --warm -j 2 -p python {preloads} < requests > answers", len(programs)),
             (f"ls {name}/* | head -n {cold_count} | xargs -P 2 -n 1 python3", cold_count),
             (f"python3 bare_forks.py {name} {' '.join(modules)}", len(programs))]
    taken = [[[seconds * 1000 / count for seconds in cost(script)] for script, count in sides] for _ in range(rounds)]
    ours, cold, floor = ([statistics.median(figures) for figures in zip(*side)] for side in zip(*taken))
    statuses = [json.loads(line)["status"] for line in open("answers")]
    report(f"{name} jobs that pass with --warm", statuses.count("ok"), len(programs), bound=">=")
    report(f"{name} jobs a second, --warm / no sandbox", cold[0] / ours[0], target, bound=">=",
           detail=f"{1000 / ours[0]:.0f}, {1000 / cold[0]:.1f}; CPU ms a job: {ours[1]:.1f}, {cold[1]:.1f}")
    report("bare forks, the same", cold[0] / floor[0], detail=f"{1000 / floor[0]:.0f}; CPU ms a job: {floor[1]:.1f}")


def warm_humaneval(options):
    if not options.corpus:
        print("warm_humaneval: skipped; give --corpus HumanEval.jsonl.gz")
        return
    programs = [f"{task['prompt']}{task['canonical_solution']}\n{task['test']}\ncheck({task['entry_point']})"
                for task in map(json.loads, gzip.decompress(options.corpus).splitlines())]
    compare("HumanEval", programs, USUAL_MODULES, 2.2, rounds=3, cold_count=len(programs))


def warm_pandas(_):
    compare("pandas", [PANDAS_JOB.format(i) for i in range(500)], ["pandas"], 20, rounds=1, cold_count=20)


def warm_flatness(options):
    def family(pid):
        return [pid, *(one for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split() for one in family(child))]

    with subprocess.Popen("sbxrun --batch --warm -j 2 -p python -s run.preload=colorsys".split(), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as batch:
        def use(count):
            def send():
                for i in range(count):
                    print(json.dumps({"code": f"import sys; print({i}, 'colorsys' in sys.modules)"}), file=batch.stdin, flush=True)

            threading.Thread(target=send).start()
            right = sum(json.loads(batch.stdout.readline())["stdout"] == f"{i} True\n" for i in range(count))
            return sum(status_kib(pid, "VmRSS") for pid in family(batch.pid)), descriptor_count(batch.pid), right

        early, late = use(options.requests // 10), use(options.requests - options.requests // 10)
    report("forked jobs with the right result", early[2] + late[2], options.requests, bound=">=")
    report("memory with the template, at the end / after a tenth", late[0] / early[0], 1.1, detail=f"{late[0]} KiB, {early[0]} KiB")
    report("descriptors, the same", late[1] / early[1], 1, detail=f"{late[1]}, {early[1]}")


BENCHMARKS = [warm_humaneval, warm_pandas, warm_flatness]
