"""Benchmarks of one run."""
import os
import statistics
import subprocess
import time
from pathlib import Path

from measure import BWRAP, UNSHARE, cpu_seconds, in_shell, report, result_of, side_by_side, status_kib

WATCHDOG = ["-t", "60", "-s", "limits.cgroup=off"]


def startup(_):
    ours, theirs, floor = side_by_side([f"{sandbox} /usr/bin/true" for sandbox in ("sbxrun -x", BWRAP, UNSHARE)], 50, 20)
    report("start-up / bubblewrap", ours / theirs, 1, detail=f"{ours:.2f} ms, {theirs:.2f} ms", bound="<")
    report("bare namespaces / bubblewrap", floor / theirs, detail=f"{floor:.2f} ms")


def python_job(_):
    """bubblewrap is given the interpreter itself. sbxrun remembers a manager's answer, so a script can stand in for pyenv."""
    files = {"job/job.py": 'import csv\nprint(sum(int(row[1]) for row in csv.reader(open("data.csv"))))\n',
             "job/data.csv": "".join(f"a,{number}\n" for number in range(1000)),
             "pyenv/libexec/pyenv": '#!/bin/sh\necho "$PYENV_ROOT/versions/3/bin/$2"\n',
             "pyenv/shims/python3": f'#!/bin/sh\nexec "{Path.cwd()}/pyenv/libexec/pyenv" exec python3 "$@"\n'}
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    subprocess.run("python3 -m venv --without-pip pyenv/versions/3 && cp -r job repository && cd repository && "
                   "git init -q && git add .", shell=True, check=True)
    pyenv = Path("pyenv").resolve()
    for name, folder, version in ("", "job", None), (", in a repository", "repository", None), (", pyenv", "job", pyenv / "versions/3"):
        python = f"--ro-bind {version} {version} {version}/bin/python3" if version else "python3"
        path = f"{pyenv}/shims:" * bool(version) + os.environ["PATH"]
        ours, theirs = side_by_side(["sbxrun -i data.csv job.py", f"{BWRAP} --ro-bind . /job --chdir /job {python} job.py"],
                                    5, 20, within=["env", "-C", folder, f"PATH={path}"])
        report(f"Python job with an input{name} / bubblewrap", ours / theirs, 1.1, detail=f"{ours:.1f} ms, {theirs:.1f} ms")


def running(_):
    loop = "python3 -c 'for i in range(30_000_000): pass'"
    ours, native = side_by_side([f"sbxrun -t 60 -x {loop}", loop], 1, 7)
    report("a CPU-bound job / native", ours / native, detail=f"{ours:.0f} ms, {native:.0f} ms")
    ours, plain = side_by_side([in_shell("sbxrun -t 60 -s limits.stream=8G -x hog print 2000 | cat"), in_shell("hog print 2000 | cat")],
                               1, 7)
    report("speed of relayed output / a plain pipe", plain / ours, 0.5, detail=f"2000 MiB in {ours:.0f} ms, {plain:.0f} ms", bound=">=")


def piped_input(_):
    Path("input").write_bytes(bytes(300 << 20))
    ours, plain = side_by_side([in_shell("cat input | sbxrun -t 60 -x wc -c"), in_shell("cat input | wc -c")], 3, 5)
    Path("input").unlink()
    report("piped input / a plain pipe", ours / plain, 2, detail=f"300 MiB in {ours:.0f} ms, {plain:.0f} ms")


def resident(_):
    for mode in [], ["--json"]:
        with subprocess.Popen(["sbxrun", *mode, "-q", "-t", "60", "-s", "limits.stream=8G", "-x", "hog", "print", "2000",
                               "sleep", "60000"], stdout=subprocess.DEVNULL) as running:
            time.sleep(4)
            assert int(Path(f"/proc/{running.pid}/io").read_text().split()[1]) > 2000 << 20
            report(f"supervisor's peak, 2000 MiB {'captured' if mode else 'relayed'}",
                   status_kib(running.pid, "VmHWM") / 1024, 4, " MiB")
            running.terminate()


def overshoot(_):
    for name, words in [("one process", "memory 1000"), ("one process, huge pages", "huge 1000"),
                        ("one process, after a sleep", "memory 200 sleep 300 memory 800"), ("three processes", "children 3 memory 300"),
                        ("memfd", "memfd 1000")]:
        results = [result_of(*WATCHDOG, "-x", "hog", *words.split(), "sleep", 9000) for _ in range(20)]
        assert {result["status"] for result in results} == {"memory"}
        over = [100 * (result["usage"]["peak_memory_bytes"] / (256 << 20) - 1) for result in results]
        report(f"worst overshoot of 256M, {name}", max(over), 10, "%", f"median {statistics.median(over):.1f}%")


def watchdog(_):
    """The median of five seconds, because one of them may hold a rare walk of the page tables."""
    for name, words in [("one busy process", "memory 50 spin 9000"), ("idle at 240M of 256M", "memory 240 sleep 9000"),
                        ("30 processes sharing 100M", "memory 100 children 29 sleep 9000")]:
        with subprocess.Popen(["sbxrun", "-q", *WATCHDOG, "-x", "hog", *words.split()]) as running:
            time.sleep(1)
            shares = []
            for _ in range(5):
                before = cpu_seconds(running.pid)
                time.sleep(1)
                shares.append((cpu_seconds(running.pid) - before) * 100)
            report(f"watchdog's share of a core, {name}", statistics.median(shares), 2, "%", f"mean {statistics.mean(shares):.1f}%")
            running.terminate()


def collection(_):
    def collecting(words, runs):
        """The run with -o, less the same run without it."""
        job = f"--result /dev/null -q -t 60 -s output.max_files=10000 -p sh -c '{words}'"
        return [f"sbxrun -o results {job}", f"sbxrun {job}"], runs

    source = Path(f"/dev/shm/sbxrun-bench-{os.getpid()}")
    source.write_bytes(b"0123456789,abcde\n" * ((64 << 20) // 17))
    try:
        commands, runs = collecting("yes 0123456789,abcde | head -c 64M > out/a.csv", 4)
        with_output, without, plain = side_by_side([*commands, in_shell(f"cp {source} results && sha256sum results")],
                                                   runs, prepare="rm -rf results")
    finally:
        source.unlink()
    report("collecting 64 MiB / cp and sha256sum", (with_output - without) / plain, 1.2,
           detail=f"{with_output - without:.0f} ms, {plain:.0f} ms")

    each = []
    for count in 1000, 10000:
        commands, runs = collecting(f"cd out; for i in {{1..{count}}}; do echo $i > $i; done", 2)
        with_output, without = side_by_side(commands, runs, 3, prepare="rm -rf results")
        each.append((with_output - without) * 1000 / count)
    report("time for each file, 10,000 files / 1,000", each[1] / each[0], 1.5, detail=f"{each[1]:.0f} us, {each[0]:.0f} us")

    peaks = [int(subprocess.run(["time", "-f", "%M", "sbxrun", "--result", "/dev/null", "--overwrite", "-o", "results",
                                 "-x", "truncate", "-s", size, "/out/a"], capture_output=True, check=True).stderr)
             for size in ("1M", "64M")]
    report("peak memory, collecting 64 MiB / 1 MiB", peaks[1] / peaks[0], 1.2, detail=f"{peaks[1]} KiB, {peaks[0]} KiB")


def logging(_):
    logged, plain = side_by_side(["sbxrun --log log -p sh -c true", "sbxrun -p sh -c true"], 50, 8)
    report("added by the audit log", logged - plain, None, " ms", f"{logged:.2f} ms, {plain:.2f} ms")


BENCHMARKS = [startup, python_job, running, piped_input, resident, overshoot, watchdog, collection, logging]
