"""Each limit, with a job just under it and one over it. The watchdog is tested on the host, and cgroups in a QEMU guest."""
import json
import os
import subprocess
import time

import pytest

from cgroup_guest import AS_USER, IN_DELEGATED, GuestCaller
from harness import output_of, parse_result

IN_GUEST = [pytest.mark.slow, pytest.mark.xdist_group("guest")]
MEMORY = ["-m", "64M"]
LANDLOCK = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("root-landlock", "user-landlock")]
LIMITERS = ["root", "user", "root-warm", "user-warm", *LANDLOCK,
            pytest.param("user-cgroup", marks=IN_GUEST), pytest.param("user-guest", marks=IN_GUEST)]
# Leaves out root-cgroup: a cgroup counts memory in the same way for every caller.
EACH_KIND_OF_LIMITER = pytest.mark.parametrize("run_hog", LIMITERS, indirect=True)


@pytest.fixture(params=[*LIMITERS, pytest.param("root-cgroup", marks=IN_GUEST)])
def run_hog(request, make_caller):
    """Runs tests/support/hog.c, and checks that the result names the expected limiter."""
    prefix = {"root-cgroup": "sbxrun -s limits.cgroup=/sys/fs/cgroup/admin",
              "user-cgroup": f"{IN_DELEGATED} {AS_USER} sbxrun", "user-guest": f"{AS_USER} sbxrun"}.get(request.param)
    who = GuestCaller(request.getfixturevalue("guest"), prefix) if prefix else make_caller(request.param)

    def hog(words, *flags):
        result = who.hog(words, *flags, *([] if prefix else ["-s", "limits.cgroup=off"]))
        assert result["enforced_by"]["memory"] == ("cgroup" if "cgroup" in request.param else "watchdog"), result
        if "landlock" in request.param and words.startswith(("memfd", "segments")):
            assert result["exit"] == 3 and "landlock does not offer" in result["warnings"][0]
            pytest.skip("Landlock refuses that kind of memory")
        return result

    return hog


@pytest.fixture(params=["root", "user", *LANDLOCK])
def caller(request, make_caller):
    return make_caller(request.param)


def assert_stopped(result, status, *words):
    assert (result["status"], result["exit"], result["exit_code"]) == (status, 137, None), result
    assert all(word in result["message"] for word in (f"limits.{status}", *words)), result["message"]


@pytest.mark.parametrize("words", [
    "memory 52", "children 3 memory 16", "reserve 4000", "recycle 40", "shared 40", "memfd 40", "segments 40",
    "pipes 16", "sockets 8", "tcp 4", "memory 48 children 6", "memory 48 vfork 300", "memory 48 vforking 4",
])
@EACH_KIND_OF_LIMITER
def test_under_the_memory_limit(run_hog, words):
    result = run_hog(words + " sleep 300", *MEMORY)
    assert result["status"] == "ok" and result["usage"]["peak_memory_bytes"] <= 64 << 20, result


@pytest.mark.parametrize("words", [
    "memory 80", "huge 80", "children 3 memory 30", "memory 40 children 2 sleep 200 rewrite 0", "hide 0 memory 80",
    "children 3 hide 0 memory 30", "shared 400", "memfd 80", "segments 80", "memory 50 pipes 30", "sockets 80",
    "memory 50 tcp 40", "sleep 150 memory 80",
])
@EACH_KIND_OF_LIMITER
def test_over_the_memory_limit(run_hog, words):
    assert_stopped(run_hog(words + " sleep 20000", *MEMORY), "memory", "64M", "peak")


def test_sparse_shared_mapping_counts_only_its_touched_pages(run_hog):
    # The limit is more than other tests can add to the host's shared memory meanwhile.
    assert run_hog("sparse 16000 sleep 100", "-m", "2G")["status"] == "ok"


def test_shared_memory_of_a_host_process_is_not_charged(caller, binary):
    words = "recycle 40 print 1 spin 1500"
    running = caller.start(*MEMORY, "-s", "limits.cgroup=off", "-t", "60", "-x", binary.with_name("hog"), *words.split())
    assert len(running.stdout.read(1 << 20)) == 1 << 20
    with open(os.memfd_create("neighbour"), "wb", buffering=0) as neighbour:
        neighbour.write(bytes(56 << 20))
        for _ in range(200):
            neighbour.write(bytes(64 << 10))
            time.sleep(0.002)
        _, errors = running.communicate()
    assert running.returncode == 0, errors


# These two are in the guest, where no other test changes the host's shared memory.
@pytest.mark.slow
@pytest.mark.xdist_group("guest")
def test_sleeping_job_is_not_charged_for_a_host_process(guest):
    text, _ = guest.shell(f"""{AS_USER} sbxrun -q --result slept -t 60 -m 32M -x hog sparse 4000 print 1 sleep 60000 2>&1 |
        {{ head -c 1048576 >/dev/null; job=$(pidof hog); sleep 1; hog memfd 48 sleep 2000 && kill $job 2>&-; cat; }}; cat slept""")
    result = json.loads(text)
    assert (result["status"], result["signal"], result["enforced_by"]["memory"]) == ("signaled", 15, "watchdog"), result["message"]


@pytest.mark.slow
@pytest.mark.xdist_group("guest")
def test_deleted_file_is_not_counted_as_a_shared_mapping(guest):
    assert GuestCaller(guest, f"{AS_USER} sbxrun").hog("sparse 4000 scratch 100 sleep 300", "-m", "32M")["status"] == "ok"


def test_mapped_input_is_not_counted_as_shared_memory(caller):
    caller.write("big", bytes(100 << 20))
    code = """import mmap, time
for _ in range(128): mmap.mmap(-1, 1 << 20).close()
with open("big") as big: print(mmap.mmap(big.fileno(), 0, prot=mmap.PROT_READ).find(b"x"))
"""
    assert output_of(caller.python(code, *MEMORY, "-i", "big", "-s", "limits.cgroup=off")) == "-1"


@pytest.mark.slow
def test_short_lived_children_do_not_hide_their_parents_pages(caller):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("this test needs two cores")
    code = """import os, time
wait, go = os.pipe()
if not os.fork():
    os.read(wait, 1)
    held = [(b"1" * (1 << 20), time.sleep(0.003)) for _ in range(150)]
    time.sleep(0.3)
    os._exit(0)
held, end = b"1" * (190 << 20), time.time() + 20
os.write(go, b".")
while time.time() < end:
    os.waitpid(os.fork() or os._exit(0), 0)
"""
    for _ in range(4):
        result = caller.python(code, "-s", "limits.cpus=2", "-s", "limits.cgroup=off")
        assert_stopped(result, "memory")
        assert result["usage"]["peak_memory_bytes"] < 320 << 20


def test_shared_pages_are_counted_once_while_children_come_and_go(caller):
    code = """import os, subprocess, time
held, end = b"1" * (100 << 20), time.time() + 1
for _ in range(3):
    if not os.fork(): break
while time.time() < end: subprocess.run("true")
"""
    assert caller.python(code, "-s", "limits.cgroup=off")["status"] == "ok"


def test_pipe_cannot_grow(caller):
    code = """import fcntl, os
end = os.pipe()[1]
for size in 4096, 65536, 65537, 1 << 20:
    try: print(fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, size))
    except PermissionError: print("refused")
"""
    assert output_of(caller.python(code, "-s", "limits.cgroup=off")).split() == ["4096", "65536", "refused", "refused"]


@pytest.mark.slow
def test_mapping_that_keeps_moving_is_counted(caller):
    for _ in range(12):
        assert_stopped(caller.hog("moving 600", *MEMORY, "-s", "limits.cgroup=off"), "memory")


def test_peak_memory_is_reported(run_hog):
    assert_stopped(run_hog("memory 80 sleep 20000", *MEMORY), "memory", "64M", "peak")
    assert 40 << 20 <= run_hog("memory 40 sleep 300")["usage"]["peak_memory_bytes"] <= 48 << 20


@pytest.mark.parametrize("words", ["children 7 sleep 300", "threads 7 sleep 100"])
def test_at_the_process_limit(run_hog, words):
    assert run_hog(words, "-s", "limits.processes=8")["status"] == "ok"


@pytest.mark.parametrize("words", ["children 8 sleep 20000", "threads 8", "children 200 sleep 20000",
                                   "children 3 children 3 children 3 sleep 20000", "children 4 threads 1 sleep 20000"])
def test_over_the_process_limit(run_hog, words):
    assert_stopped(run_hog(words, "-s", "limits.processes=8"), "processes", "8")


@pytest.mark.parametrize("under, over", [("disk 20", "disk 21"), ("files 1280", "files 1281")])
def test_disk_is_one_budget(run_hog, under, over):
    assert run_hog(under, "-s", "limits.disk=20M")["status"] == "ok"
    assert_stopped(run_hog(over, "-s", "limits.disk=20M"), "disk", "20M")


def test_disk_and_memory_are_counted_separately(run_hog):
    flags = [*MEMORY, "-s", "limits.disk=128M"]
    assert run_hog("memory 50 disk 100 sleep 200", *flags)["status"] == "ok"
    assert_stopped(run_hog("disk 100 memory 80 sleep 20000", *flags), "memory")


def test_stream_limit(run_hog):
    flags = ["-s", "limits.stream=2M", "-s", "limits.stdout=0"]
    assert run_hog("print 2", *flags)["stdout_bytes"] == 2 << 20
    assert_stopped(run_hog("print 1000", *flags), "stream", "2M")


@pytest.mark.parametrize("cpus, most", [("1", 1.15), ("0.25", 0.4)])
@pytest.mark.slow
def test_cpus(run_hog, cpus, most):
    result = run_hog("children 3 spin 2000", "-s", f"limits.cpus={cpus}")
    assert result["status"] == "ok" and 0 < result["usage"]["cpu_ms"] <= most * result["usage"]["wall_ms"], result


def test_default_memory_limit_covers_all_processes_together(caller):
    assert_stopped(caller.hog("children 3 memory 150 sleep 20000"), "memory", "256M")
    assert caller.hog("memory 200 disk 400")["status"] == "ok"


@pytest.mark.xdist_group("timers")
def test_job_that_resumes_itself_while_throttled_is_stopped(caller):
    """The cases take turns: under Landlock, all timers of the uid count towards the job's 1,024 queued signals."""
    result = caller.hog("wake 900 spin 6300", "-s", "limits.cpus=0.02", "-s", "limits.cgroup=off")
    assert_stopped(result, "cpus")
    assert result["enforced_by"]["cpus"] == "watchdog"


def test_threads_that_end_with_the_job_are_counted(caller):
    code = "import threading, time\nfor _ in range(99): threading.Thread(target=time.sleep, args=[9], daemon=True).start()"
    assert_stopped(caller.python(code), "processes")


@pytest.mark.slow
def test_concurrent_runs_do_not_share_a_process_limit(caller):
    code = "for i in {1..5}; do sleep 60 & done; echo; read; true"
    runs = [caller.start("-t", "60", "-s", "limits.processes=8", "--result", f"{i}.json", "-p", "sh", "-c", code,
                         stdin=subprocess.PIPE) for i in range(20)]
    assert [run.stdout.readline() for run in runs] == [b"\n"] * 20
    for i, run in enumerate(runs):
        run.communicate()
        assert parse_result((caller.folder / f"{i}.json").read_text(), None)["status"] == "ok"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="this machine has one core")
class TestCores:
    def test_job_sees_its_own_count_and_cannot_widen_it(self, caller):
        code = ("import os, subprocess\ntry: os.sched_setaffinity(0, range(1024))\nexcept OSError: pass\n"
                "print(os.cpu_count(), len(os.sched_getaffinity(0)), subprocess.getoutput('node -p os.cpus\\(\\).length'))")
        assert output_of(caller.python(code)) == "1 1 1"
        assert output_of(caller.python(code, "-s", "limits.cpus=2")) == "2 2 2"

    def test_parallel_runs_get_different_cores(self, user):
        """In a network namespace of its own, so that it does not see the cores that other tests' runs have claimed."""
        job = "sbxrun -p sh -c 'grep Cpus_allowed_list /proc/self/status; sleep 2'"
        user.write("spread.sh", f"for i in 1 2; do {job} & done; wait")
        assert len(set(user.shell("unshare -rn sh spread.sh").stdout.splitlines())) == 2


@pytest.mark.parametrize("profile, code", [
    ("node", "console.log(require('v8').getHeapStatistics().heap_size_limit)"),
    ("java", "class A { public static void main(String[] a) { System.out.print(Runtime.getRuntime().maxMemory()); } }"),
])
def test_heap_fits_the_memory_limit(user, profile, code):
    assert 256 << 20 < int(output_of(user.result("-t", "60", "-m", "512M", "-p", profile, "-c", code))) <= 512 << 20


def test_memory_that_the_watchdog_cannot_measure_is_refused(caller):
    code = ("import ctypes, mmap\nlibc = ctypes.CDLL(None)\nprint(libc.msgget(0, 0o600), libc.semget(0, 1, 0o600))\n"
            "print(open('/dev/zero', 'rb').read(2))\nmmap.mmap(open('/dev/zero', 'r+b', 0).fileno(), 4096)")
    result = caller.python(code, "-s", "limits.cgroup=off")
    assert result["stdout"] == "-1 -1\nb'\\x00\\x00'\n" and "OSError" in result["stderr"]


def test_open_files_limit(caller):
    assert output_of(caller.sh("ulimit -Sn; ulimit -Hn", "-s", "limits.open_files=99")).split() == ["99", "99"]


@pytest.mark.parametrize("caller", ["root", "user"], indirect=True)
def test_process_limit_is_also_set_as_an_rlimit(caller):
    # One more for PID 1, and one by which the supervisor sees that the job went over.
    assert output_of(caller.sh("ulimit -Su; ulimit -Hu", "-s", "limits.processes=8", "-s", "limits.cgroup=off")).split() == ["10", "10"]


def test_enforce_kernel_refuses_the_watchdog(caller):
    result = caller.sh("echo ran", "-s", "limits.enforce=kernel", "-s", "limits.cgroup=off")
    assert (result["exit"], result["stdout"]) == (125, "") and "watchdog" in result["message"]


def test_cgroup_path_that_is_not_a_cgroup_stops_the_run(caller):
    result = caller.sh("echo ran", "-s", f"limits.cgroup={caller.folder}")
    assert (result["exit"], result["stdout"]) == (125, "") and "cgroup v2" in result["message"]


@pytest.mark.parametrize("make", ["socket.socket()", "socket.socketpair()[0]",
                                  "(s := socket.socket(), s.connect_ex(('127.0.0.1', 1)))"])
def test_idle_sockets_are_not_counted_as_memory(caller, make):
    code = f"import socket, time; kept = [{make} for _ in range(600)]; time.sleep(.3)"
    assert caller.python(code, "-m", "64M")["status"] == "ok"


def test_full_disk_is_seen_though_the_job_cleans_up(caller):
    code = "import tempfile\nwith tempfile.TemporaryFile() as f:\n    for _ in range(200): f.write(bytes(1 << 20))"
    assert_stopped(caller.python(code, "-s", "limits.disk=128M"), "disk")


@pytest.mark.slow
def test_cpu_fraction_applies_to_short_lived_processes(caller):
    code = "end=$((${EPOCHREALTIME/.} + 1250000)); for i in {1..4}; do while ((${EPOCHREALTIME/.} < end)); do /bin/true; done & done; wait"
    # A busy machine keeps a job under the larger share by itself.
    for cpus, most in (1.05, 1.3), (0.1, 0.3):
        result = caller.sh(code, "-s", f"limits.cpus={cpus}", "-s", "limits.cgroup=off")
        assert result["status"] == "ok" and 0 < result["usage"]["cpu_ms"] <= most * result["usage"]["wall_ms"], result
