"""Benchmarks of many files and many runs."""
import gzip
import json
import subprocess
import threading
from pathlib import Path

from measure import BWRAP, UNSHARE, descriptor_count, in_shell, report, side_by_side, status_kib, timed


def input_args(_):
    names = [f"dir {i % 50}/é {i}.txt" for i in range(5000)]
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("x" * 2000)
    seconds = sorted(timed(lambda: subprocess.run(["sbxrun", "-a", "-x", "true", *names], check=True)) for _ in range(5))
    report("-a with 5,000 files", seconds[2], 1, " s")


def humaneval(options):
    if not options.corpus:
        print("humaneval: skipped; give --corpus HumanEval.jsonl.gz")
        return
    Path("programs").mkdir()
    with open("requests", "w") as requests:
        for i, task in enumerate(map(json.loads, gzip.decompress(options.corpus).splitlines())):
            code = f"{task['prompt']}{task['canonical_solution']}\n{task['test']}\ncheck({task['entry_point']})"
            Path(f"programs/{i}.py").write_text(code)
            print(json.dumps({"id": task["task_id"], "code": code}), file=requests)
    ours, theirs = side_by_side([
        in_shell("sbxrun --batch -j 2 -p python < requests > answers"),
        in_shell(f"ls programs | xargs -P 2 -I @ {BWRAP} --ro-bind programs/@ /job.py python3 -u /job.py")], 1, 5)
    statuses = [json.loads(line)["status"] for line in open("answers")]
    report("HumanEval solutions that pass", statuses.count("ok"), len(statuses), bound=">=")
    report("HumanEval, -j 2 / bubblewrap two at a time", ours / theirs, detail=f"{ours:.0f} ms, {theirs:.0f} ms")


def flatness(options):
    with subprocess.Popen(["sbxrun", "--batch", "-j", "2", "-s", "run.interpreter=/usr/bin/true"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as batch:
        def use(count):
            def send():
                batch.stdin.write(b'{"code": ""}\n' * count)
                batch.stdin.flush()

            threading.Thread(target=send).start()
            assert all(json.loads(batch.stdout.readline())["status"] == "ok" for _ in range(count))
            return status_kib(batch.pid, "VmRSS"), descriptor_count(batch.pid)

        early, late = use(options.requests // 10), use(options.requests - options.requests // 10)
    report(f"memory after {options.requests:,} requests / after a tenth", late[0] / early[0], 1.1,
           detail=f"{late[0]} KiB, {early[0]} KiB")
    report("descriptors, the same", late[1] / early[1], 1, detail=f"{late[1]}, {early[1]}")


def throughput(_):
    Path("trivial").write_text('{"code": ""}\n' * 300)
    ours, theirs, floor = side_by_side([in_shell("sbxrun --batch -j 2 -s run.interpreter=/usr/bin/true < trivial"),
                                        *(in_shell(f"seq 300 | xargs -P 2 -n 1 {other} /usr/bin/true") for other in (BWRAP, UNSHARE))], 1)
    report("trivial jobs a second, -j 2 / bubblewrap", theirs / ours, detail=f"{300e3 / ours:.0f}, {300e3 / theirs:.0f}")
    report("bare namespaces, the same", theirs / floor, detail=f"{300e3 / floor:.0f}")


def cases(_):
    code = "#include <iostream>\n#include <vector>\nint main() { long a, b; std::cin >> a >> b; std::cout << a + b; }"
    inputs = [{"stdin": f"{i} 1"} for i in range(50)]

    def seconds_for(requests):
        def grade():
            done = subprocess.run(["sbxrun", "--batch", "-j", "2", "-p", "cpp"], input="\n".join(map(json.dumps, requests)), text=True,
                                  stdout=subprocess.PIPE, check=True)
            results = map(json.loads, done.stdout.splitlines())
            assert [run["stdout"] for result in results for run in result.get("cases", [result])] == [str(i + 1) for i in range(50)]

        return timed(grade)

    together = sorted(seconds_for([{"code": code, "cases": inputs}]) for _ in range(3))[1]
    apart = seconds_for([{"code": code, **case} for case in inputs])
    report("50 C++ requests, -j 2 / one with 50 cases", apart / together, 10, detail=f"{apart:.1f} s, {together:.2f} s", bound=">=")


BENCHMARKS = [input_args, humaneval, throughput, cases, flatness]
