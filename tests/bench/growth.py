"""How CPU time and memory grow with ten times the work. Each kind of work fills the current folder, and returns a script."""
import ctypes
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import report

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
import images  # noqa: E402

PR_SET_CHILD_SUBREAPER = 36
SHORT_MS = 1000  # noise matters more in what is shorter, so that is run twice

# As the job, with a port: opens all the connections, and then uses each. Outside: answers them.
CONNECTIONS = """import socket, subprocess, sys
count = int(sys.argv[1])
if sys.argv[2:]:
    servers = [socket.create_connection(("127.0.0.1", int(sys.argv[2]))) for _ in range(count)]
    for _ in range(10):
        assert all(server.send(b"?") for server in servers) and all(server.recv(1) for server in servers)
    sys.exit()
listener = socket.create_server(("127.0.0.1", 0), backlog=count)
port = str(listener.getsockname()[1])
socket.setdefaulttimeout(60)
listener.settimeout(60)
job = subprocess.Popen(["sbxrun", "-p", "ci", "-s", "network.allow_internal=127.0.0.1:" + port,
                        "-a", "-x", "python3", "-S", *sys.argv, port])
for client in [listener.accept()[0] for _ in range(count)] * 10:
    client.send(client.recv(1))
sys.exit(job.wait())
"""


def write_files(names, content="x\n", mode=0o644):
    for name in map(Path, names):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.write_text(content)
        name.chmod(mode)


def make_repository(count):
    """Every tenth source file has an ignored one beside it, and every hundredth has a hidden name."""
    write_files(f"tree/src/{i // 100}/{i // 10}/{i}.{'c' if i % 100 else 'pem'}" for i in range(count))
    write_files(f"tree/src/{i // 100}/{i // 10}/cache/{i}.o" for i in range(0, count, 10))
    write_files(["tree/.gitignore"], "cache\n")
    subprocess.run("git init -q && git add -A", shell=True, cwd="tree", check=True)


def mounts(count):
    write_files(f"files/{i}" for i in range(count))
    write_files(["p.ini"], "[mounts]\n" + "".join(f"read_only = files/{i} -> /m/{i}\n" for i in range(count)))
    return "sbxrun -p p.ini -x true"


def inputs(count):
    write_files(f"files/{i}" for i in range(count))
    return "sbxrun -a -x true files/*"


def outputs(count):
    return f"sbxrun -t 60 -s output.max_files=9999 -o results$$ -x sh -c 'cd /out; touch $(seq {count})'"


def profile_lines(count):
    write_files(["p.ini"], "[env]\n" + "".join(f"V{i} = {i}\n" for i in range(count)))
    return "sbxrun -p p.ini -x true"


def files_in_a_folder(count):
    make_repository(count)
    return "sbxrun -p ci -C tree -x true"


def files_in_an_index(count):
    make_repository(count)
    return "cd tree; sbxrun -p ci --staged -x true"


def changing(count, flags):
    make_repository(count)
    return f"sbxrun -p ci -C tree {flags} -x sh -c 'for file in src/*/*/*.c; do echo >>$file; done'"


def changes_in_a_patch(count):
    return changing(count, "--diff patch") + f"; test $(grep -c ^diff patch) = {count - count // 100}"


def changes_applied(count):
    return changing(count, "--apply") + "; test $(wc -l <tree/src/0/0/1.c) -gt 1"


def cases(count):
    write_files(["request"], json.dumps({"code": "", "cases": [{"stdin": "x" * 1000}] * count}))
    return "sbxrun --batch -s run.interpreter=/usr/bin/true <request"


def stepping(count, flags):
    return (f"id=$(sbxrun --open -p sh -t 60 -s session.max_steps={count} {flags})\n"
            f'for i in $(seq {count}); do sbxrun -q --session $id -c "echo >$i"; done; sbxrun --close $id')


def steps(count):
    return stepping(count, "")


def live_steps(count):
    return stepping(count, "--live")


def files_in_place(count):
    make_repository(count)
    return ("cd tree; for turn in 1 2; do sbxrun -p dev -w . -x sh -c 'sed -i s/^/y/ src/*/*/*1.c'; done\n"
            "sbxrun --undo; sbxrun --undo; test $(cat src/0/0/1.c) = x; sbxrun --forget")


def runs_in_the_history(count):
    write_files(["tree/first"])
    return (f'cd tree; for i in $(seq {count}); do sbxrun -p sh -w . -c "echo $$ $i >last"; done\n'
            f"test $(sbxrun --history | grep -c '>last') = {count}; sbxrun --undo; sbxrun --forget")


def parallel_steps(count):
    """All run at once: each waits for a lock, which the first holds until it has heard from them."""
    return f"""id=$(sbxrun --open -p dev -s session.parallel=yes); trap 'sbxrun --close $id' EXIT
        step() {{ sbxrun --session $id -t 60 -x sh -c "$1"; }}
        step 'mkfifo here; exec 8<>here 9>lock; flock 9; echo; head -n {count} <&8 >&8' | {{
            read -r held; for i in $(seq {count}); do step 'echo >here; flock -s lock echo ran' & done; wait
        }} | grep -c ran | grep -qx {count}"""


def connections(count):
    write_files(["connect.py"], CONNECTIONS)
    return f"python3 -S connect.py {count}"


def layers(count):
    """Each adds 50 files, and deletes one of the layer below. The cache starts empty."""
    added = ([images.file(f"data/{i - 1}/.wh.0"), *(images.file(f"data/{i}/{j}", "x") for j in range(50))] for i in range(1, count))
    images.oci_layout(Path("image"), [images.busybox(), *added])
    return f"XDG_CACHE_HOME=$PWD/cache$$ sbxrun --root image -x sh -c 'test -f /data/{count - 1}/0 -a ! -e /data/1/0'"


def path_entries(count):
    write_files((f"tools/{i}/bin/tool{i}-{j}" for i in range(count) for j in range(20)), "#!/bin/sh\n", 0o755)
    path = ":".join(f"$PWD/tools/{i}/bin" for i in range(count))
    return f"PATH=$PATH:{path} sbxrun -p sh -t 60 -c tool{count - 1}-0"


USUAL = {mounts: 80, inputs: 300, outputs: 256, profile_lines: 900, files_in_a_folder: 3000, files_in_an_index: 3000,
         changes_in_a_patch: 1000, changes_applied: 1000, cases: 100, steps: 50, live_steps: 50, path_entries: 30,
         files_in_place: 1000, runs_in_the_history: 25, parallel_steps: 20, connections: 50, layers: 20}
# A size that is past the limit, and the words that say so.
TOO_LARGE = {mounts: (9000, "more than 900 mounts"), inputs: (50_001, "more than 50000 inputs"), profile_lines: (60_000, "20000 keys"),
             cases: (10_000, "more than 1000 cases"), path_entries: (800, "too many mounts")}


def cost_of(script):
    """CPU ms of all its processes, detached ones too; and KiB of the largest, which `time` tells apart from our own."""
    started = subprocess.Popen(["time", "-o", "peak", "-f", "%M", "sh", "-ec", script], stdout=subprocess.DEVNULL)
    seconds = 0
    while True:
        try:
            pid, status, usage = os.wait4(-1, 0)
        except ChildProcessError:
            return seconds * 1000, int(Path("peak").read_text())
        seconds += usage.ru_utime + usage.ru_stime
        if pid == started.pid:
            started.returncode = status
            assert status == 0, script[:300]


def least_cost(work, count, refusal=None):
    """The folder stays until the end, because ext4 is slow to make files just after many were deleted."""
    os.chdir(tempfile.mkdtemp(dir="."))
    script = f"({work(count)}) 2>&1 | grep -c '{refusal}'" if refusal else work(count)
    costs = [cost_of(script)]
    if costs[0][0] < SHORT_MS:
        costs.append(cost_of(script))
    os.chdir("..")
    return map(min, zip(*costs))


def scaling(_):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for work, usual in USUAL.items():
        (few_ms, few_kib), (many_ms, many_kib) = least_cost(work, usual), least_cost(work, 10 * usual)
        report(f"CPU time, {10 * usual:,} {work.__name__.replace('_', ' ')} / {usual:,}", many_ms / few_ms, 12,
               detail=f"{many_ms:.0f} ms, {few_ms:.1f} ms")
        report("memory, the same", many_kib / few_kib, 12, detail=f"{many_kib} KiB, {few_kib} KiB")
    for work, (count, refusal) in TOO_LARGE.items():
        cpu_ms, _ = least_cost(work, count, refusal)
        report(f"CPU time to refuse {count:,} {work.__name__.replace('_', ' ')}", cpu_ms / 1000, 3, " s")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


BENCHMARKS = [scaling]
