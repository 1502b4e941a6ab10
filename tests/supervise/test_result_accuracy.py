"""The result's figures are accurate, and observing a job's system calls does not change their outcome."""
import json
import os
import shutil
import signal
import subprocess

import pytest

from harness import REPO, Server, blocked, descendants, is_alive, output_of, parse_result, status_field, wait_until

WATCHDOG = ["-s", "limits.cgroup=off"]

CALLS = """
import ctypes, mmap, os, signal, socket, time
libc = ctypes.CDLL(None, use_errno=True)
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 0))
def connect():
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.connect(server.getsockname())
        return client.getpeername()
def open_file():
    return libc.close(libc.open(b"/dev/null", 0)) == 0
calls = [lambda: mmap.mmap(-1, 4096), lambda: os.path.exists("/usr"), connect, open_file,
         lambda: not os.close(os.memfd_create("m")), lambda: libc.shmctl(libc.shmget(0, 4096, 0o600), 0, 0) == 0]
seen = []
def handle(*_): seen.append(1)
def try_calls():
    while len(seen) < 100:
        assert all(call() for call in calls)
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []), flush=True)
    os._exit(0)
def send(name):
    signal.signal(name, handle)
    parent = os.getpid()
    if not os.fork():
        try:
            while True: time.sleep(.001), os.kill(parent, name)
        except ProcessLookupError: os._exit(0)
def timer():
    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, .001, .001)
"""


@pytest.mark.parametrize("source", ["timer()", "signal.signal(signal.SIGPROF, handle); signal.setitimer(signal.ITIMER_PROF, .001, .001)",
                                    "send(signal.SIGUSR1)", "send(signal.SIGTERM)", "send(signal.SIGRTMIN)",
                                    "signal.signal(signal.SIGALRM, handle)\nif os.fork(): os._exit(os.wait()[1] > 0)\n"
                                    "signal.setitimer(signal.ITIMER_REAL, .001, .001)"],
                         ids=["timer", "profiler", "user", "term", "real-time", "inherited"])
def test_signals_do_not_fail_the_calls_that_are_watched(caller, source):
    assert output_of(caller.python(f"{CALLS}{source}\ntry_calls()", *WATCHDOG, "-s", "log.paths=on")) == "set()"


def test_signal_still_ends_a_watched_call_that_blocks(caller):
    code = CALLS + """
timer()
os.mkfifo("fifo")
print({(libc.open(b"fifo", 0), ctypes.get_errno()) for _ in range(50)})
signal.setitimer(signal.ITIMER_REAL, 0)
try: socket.create_connection(("127.0.0.1", 1))
except OSError: pass
"""
    result = caller.python(code, "-s", "log.paths=on")
    assert output_of(result) == "{(-1, 4)}" and blocked(result, "network") == ["127.0.0.1:1"]


def test_only_a_process_with_a_timer_signal_handler_is_traced(caller):
    def traced():
        return {status_field(pid, "Name")[0]: status_field(pid, "TracerPid") != ["0"] for pid in descendants(running.pid)}

    code = "import os, signal; signal.signal(signal.SIGALRM, print); os.fork() or os.execlp('cat', 'cat'); print(); os.wait()"
    with caller.start("-t", "30", "-p", "python", "-c", code, stdin=subprocess.PIPE) as running:
        running.stdout.readline()
        wait_until(lambda: traced() == {"sbxrun": False, "python3": True, "cat": False})
    assert running.returncode == 0


@pytest.mark.parametrize("rule, outcome", [('{NOTIFY("prlimit64", CALL_CONNECT)},', "refused"),
                                           ('{NOTIFY("fcntl", CALL_CONNECT)},', "no build")])
def test_rule_that_observes_a_call_does_not_lift_its_refusal(user, rule, outcome):
    top = user.folder / "source"
    shutil.copytree(REPO / "src", top / "src")
    rules = next(top.glob("src/**/rules.h"))
    rules.write_text(rules.read_text().replace("observations[] = {", "observations[] = {" + rule))
    objects = [path for path in (REPO / "build").glob("src/**/*.o") if (REPO / path.relative_to(REPO / "build")).with_suffix(".c").exists()]
    objects += [REPO / "build" / name for name in ("sbxrun.o", "profiles.o", "forker.o")]
    built = subprocess.run(["make", "-s", "-f", REPO / "Makefile", "-I", REPO, "sbxrun", "OBJECTS=build/filters.o",
                            f"LDFLAGS={' '.join(map(str, objects))}"],
                           cwd=top, capture_output=True, text=True)
    if outcome == "no build":
        assert "cannot give two answers to fcntl" in built.stderr
        return
    assert built.returncode == 0, built.stderr
    user.binary = str(top / "sbxrun")
    result = user.python("import resource as r; r.prlimit(0, r.RLIMIT_NOFILE); print('own'); r.prlimit(1, r.RLIMIT_NOFILE)")
    assert result["stdout"] == "own\n" and blocked(result, "syscall") == ["prlimit64"]


def test_peak_holds_none_of_sbxruns_own_memory(caller):
    assert caller.result(*WATCHDOG, "-x", "true")["usage"]["peak_memory_bytes"] < 1 << 20
    with Server(caller, "--batch", "-m", "8M", "-s", "run.interpreter=true", *WATCHDOG) as server:
        result = server.ask({"code": "", "stdin": "x" * (15 << 20)})
    assert result["status"] == "ok" and result["usage"]["peak_memory_bytes"] < 1 << 20


def test_memory_excess_while_sbxrun_was_stopped_is_reported(caller):
    code = "import time; print(); time.sleep(.5); b'1' * (150 << 20)"
    with caller.start("--result", "r", "-t", "30", "-m", "64M", *WATCHDOG, "-p", "python", "-c", code) as running:
        running.stdout.readline()
        job = descendants(running.pid)[1]
        running.send_signal(signal.SIGSTOP)
        wait_until(lambda: not is_alive(job))
        running.send_signal(signal.SIGCONT)
    result = json.loads((caller.folder / "r").read_text())
    assert (running.returncode, result["status"]) == (137, "memory") and 140 << 20 < result["usage"]["peak_memory_bytes"] < 170 << 20


def test_result_reports_the_effective_limits(caller):
    core = min(os.sched_getaffinity(0))
    done = caller.shell(f"ulimit -n 256 -u 900; taskset -c {core} sbxrun --json --log log -p ci -c 'ulimit -n; ulimit -u; nproc'")
    result = parse_result(done.stdout, done.returncode)
    assert output_of(result).split() == ["256", "900", "1"]
    assert [result["limits"][name] for name in ("open_files", "processes", "cpus")] == [256, 898, 1]
    assert json.loads(next((caller.folder / "log").iterdir()).read_text().splitlines()[0])["limits"] == result["limits"]
