"""Stress tests: many runs, kills at random moments, and injected faults. `make soak` runs them at full size."""
import collections
import concurrent.futures
import ctypes
import json
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import Server, descendants, is_alive, output_of, status_field, tree, wait_until

IS_FULL_SOAK = bool(os.environ.get("SOAK"))
PR_SET_CHILD_SUBREAPER = 36
LIMITS = ["-m", "24M", "-s", "limits.processes=8", "-s", "limits.stream=1M", "-t", "100"]
KINDS = {"ok": "memory 2 disk 1", "timeout": "spin 20000", "memory": "memory 64 sleep 20000", "processes": "children 16 sleep 20000",
         "stream": "print 4"}


@pytest.fixture
def survivors():
    """Makes this process the subreaper, so that it sees every orphan. Gives a function that lists the live descendants."""
    libc, before, mounts = ctypes.CDLL(None), set(descendants(os.getpid())), Path("/proc/self/mountinfo").read_text()

    def alive():
        found = set(descendants(os.getpid())) - before
        for pid in found - set(filter(is_alive, found)):
            try:
                os.waitpid(pid, os.WNOHANG)
            except ChildProcessError:
                pass
        return list(filter(is_alive, found))

    assert libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    yield alive
    libc.prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    assert not alive() and Path("/proc/self/mountinfo").read_text() == mounts


def mixture(seed):
    return random.Random(seed).choices(list(KINDS), k=5000 if IS_FULL_SOAK else 64)


def test_mixed_runs(caller, survivors):
    caller.env["TMPDIR"] = str(caller.folder)
    kinds = mixture(caller.uid)
    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        verdicts = pool.map(lambda kind: caller.hog(KINDS[kind], *LIMITS, *["-t", "0.05"] * (kind == "timeout"))["status"], kinds)
        assert not collections.Counter(pair for pair in zip(kinds, verdicts) if pair[0] != pair[1])
    assert not survivors() and not tree(caller.folder)


def test_mixed_batch(caller, survivors):
    kinds = mixture(caller.uid + 1)
    hog = Path(caller.binary).with_name("hog")
    caller.write("p.ini", f"[run]\ninterpreter = sh -c 'exec /hog \"$@\"'\n[mounts]\nread_only = {hog} -> /hog\n")
    with Server(caller, "--batch", "-j", "32", "-p", "p.ini", *LIMITS) as server, concurrent.futures.ThreadPoolExecutor(1) as pool:
        server.ask({"code": ""})
        descriptors = os.listdir(f"/proc/{server.process.pid}/fd")
        pool.map(server.send, ({"code": "", "args": KINDS[kind].split(), "timeout": 0.05 if kind == "timeout" else 100} for kind in kinds))
        verdicts = [server.receive()["status"] for _ in kinds]
        assert not collections.Counter(pair for pair in zip(kinds, verdicts) if pair[0] != pair[1])
        assert os.listdir(f"/proc/{server.process.pid}/fd") == descriptors and survivors() == [server.process.pid]
    assert list(tree(caller.folder)) == ["p.ini"]


def test_supervisor_killed_at_random_moments(caller, survivors):
    job = "setsid sleep 30 & for i in 1 2 3 4 5 6 7 8; do head -c 300K /dev/zero > /out/$i; done; $0 $!"
    flags = ["-t", "30", "--log", "log", "-o", "results", "-s", "network.allow=a.test:1", "-x", "sh", "-c", job]
    whole = {str(i): bytes(300 << 10) for i in range(1, 9)}
    moments, outcomes, durations = random.Random(caller.uid), set(), []
    for number in range(625 if IS_FULL_SOAK else 40):
        began = time.monotonic()
        # Every fifth run is timed, so that the kills keep up with the machine's load.
        # Some jobs linger, since one that ends by itself would leave nothing even if it outlived the supervisor.
        with caller.start(*flags, "wait" if number % 5 in (1, 2) else "kill") as running:
            if number % 5:
                time.sleep(moments.uniform(0, 1.2 * min(durations[-2:])))
                running.kill()
        durations += [time.monotonic() - began] * (number % 5 == 0)
        wait_until(lambda: not survivors(), 10)
        delivered = tree(caller.folder / "results")
        assert delivered in ({}, whole), list(delivered)
        outcomes.add(len(delivered))
        subprocess.run(["rm", "-rf", caller.folder / "results"], check=True)
    lines = [line for path in (caller.folder / "log").iterdir() for line in path.read_text().splitlines()]
    events = collections.Counter(json.loads(line)["event"] for line in lines if line.endswith("}"))
    assert outcomes == {0, 8} and events["start"] > events["end"] >= 5 and all(line.count('"event"') <= 1 for line in lines)


PRINT_CONFINEMENT = r"""confinement=$(
    grep -E '^(Uid|Gid|Cap|NoNewPrivs|Seccomp|Sig[BI]|THP)' /proc/self/status
    cat /proc/self/limits /proc/self/oom_score_adj /proc/self/uid_map
    nproc; env; hostname; ls /proc/self/fd / /dev; wc -l < /proc/net/dev; cat /proc/sys/net/ipv4/tcp_?mem; stat -f -c '%b %c' /tmp
    cut -d ' ' -f 5,6 /proc/self/mountinfo | grep -v '^/etc/.* ro,nosuid,nodev'
    cut -d ' ' -f 6 /proc/self/stat; tr -d '\0' < /proc/1/cmdline
    cat /proc/1/environ; ls /proc/1/task; unshare -U echo nested; readlink /proc/self/ns/* | grep -Fx "$1" | cut -d : -f 1
) 2> /dev/null; echo "$confinement end"
"""


# libc aborts if one of these fails, and a traced PID 1 cannot die of that.
NEVER_FAIL = {"exit", "exit_group", "futex"}


def is_paused(supervisor, init):
    try:
        states = [status_field(pid, "State")[0] for pid in (supervisor, init)]
        return Path(f"/proc/{init}/oom_score_adj").read_text() == "1000\n" and states == ["t", "S"]
    except OSError:
        return False


class Injector:
    """Runs a job that prints how it is confined, with strace on the supervisor, on all, or on PID 1 and what that starts."""

    def __init__(self, caller):
        self.caller = caller
        self.job = ["sh", "-c", PRINT_CONFINEMENT, "sh", "\n".join(map(os.readlink, Path("/proc/self/ns").iterdir()))]

    def run(self, where, *flags, seconds=30):
        command = [self.caller.binary, "-t", seconds, "-x", *self.job]
        strace = ["strace", "-o", "trace", *flags]
        if where != "init":
            return self.caller.outside(*strace, *["-f", "-b", "execve"] * (where == "all"), *command)
        held = self.caller.start_outside("strace", "-o", "/dev/null", "-e", "trace=write", "-e", "inject=write:signal=STOP:when=1",
                                         *command, text=True)
        supervisor, init = wait_until(lambda: len(found := descendants(held.pid)) == 2 and is_paused(*found) and found)
        with subprocess.Popen([*strace, "-f", "-b", "execve", "-p", str(init)], cwd=self.caller.folder, stderr=subprocess.PIPE) as attached:
            assert b"attached" in attached.stderr.readline()
            os.kill(supervisor, signal.SIGCONT)
            output = held.communicate(timeout=60)
        return subprocess.CompletedProcess(held.args, held.returncode, *output)

    def calls(self, where):
        """How often each call is made, by the process that makes it most."""
        self.run(where)
        made = collections.Counter(re.findall(r"^(\d* *)(\w+)\(", (self.caller.folder / "trace").read_text(), re.M))
        os.unlink(self.caller.folder / "trace")
        return {name: count for (_, name), count in sorted(made.items(), key=lambda item: item[1]) if name not in NEVER_FAIL}


def without_per_run_ids(confinement):
    return re.sub(r"\b1879\d{6}\b", "spare", confinement)


def test_no_failed_call_leaves_a_wall_out(caller, survivors):
    injector = Injector(caller)
    intact = without_per_run_ids(injector.run("supervisor").stdout)
    assert intact.endswith(" end\n") and "nested" not in intact and "Seccomp:\t2" in intact
    own = injector.calls("supervisor")
    places = {"supervisor": own, "all": {name: count for name, count in injector.calls("all").items() if name not in own},
              "init": {name: count for name, count in injector.calls("init").items() if name in own}}
    faults = [(where, name, number) for where, calls in places.items() for name, count in calls.items() for number in range(1, count + 1)]
    stopped, breaches = 0, []
    for where, name, number in faults if IS_FULL_SOAK else random.Random(caller.uid).sample(faults, 40):
        # Some faults leave the job waiting until its deadline.
        done = injector.run(where, "-e", f"trace={name}", "-e", f"inject={name}:error=EIO:when={number}", seconds=2)
        (caller.folder / "trace").unlink()
        stopped += not done.stdout
        if without_per_run_ids(done.stdout) != intact and (done.stdout or done.returncode == 0):
            difference = set(without_per_run_ids(done.stdout).splitlines()) ^ set(intact.splitlines())
            breaches.append(f"{where} {name} {number}: {difference}"[:200])
        wait_until(lambda: not survivors(), 10)
    print(f"{len(faults)} faults, of which {stopped} stopped the run")
    assert not breaches and stopped > 5, "\n".join(breaches)


def test_many_mounts_inputs_and_outputs(caller):
    """tests/bench/many.py measures how the time and the memory grow."""
    mounts = [f"read_only = {caller.write(f'm/{i}', 'm')} -> /m/{i}" for i in range(300)]
    caller.write("p.ini", "\n".join(["[output]\nmax_files = 2560\n[mounts]", *mounts, "[env]", *(f"V{i} = {i}" for i in range(1000))]))
    inputs = [word for i in range(1000) for word in ("-i", caller.write(f"i/{i}", "i").relative_to(caller.folder))]
    job = "cat /m/* i/* | wc -c; echo $V999; cd /out; touch $(seq 2560)"
    result = caller.result("-t", "60", "-p", "p.ini", "-o", "results", *inputs, "-x", "sh", "-c", job)
    assert output_of(result) == "1300\n999" and len(result["files"]) == 2560
