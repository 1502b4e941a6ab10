"""Calls and files that ordinary programs rely on, and that give a job nothing."""
import pytest

from harness import PYTHON, output_of

OWNERSHIP = """
import errno, os
open("file", "w").close()
me = os.getuid()
for call in [lambda: os.chown("file", me, -1), lambda: os.chown("file", 0, 0), lambda: os.lchown("file", -1, 0), lambda: os.setuid(me),
             lambda: os.chown(os.open("file", 0), 65534, -1), lambda: os.chown("file", 0, -1, dir_fd=os.open(".", 0)), lambda: os.setuid(0),
             lambda: os.setgid(0), lambda: os.seteuid(65534), lambda: os.setresuid(me, me, 0), lambda: os.setgroups([0]), *MORE]:
    try:
        print(call())
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


@pytest.mark.parametrize("isolation, more", [("namespace", "[lambda: os.chown('file', 33, 33), lambda: os.setuid(5000)]"),
                                             ("gvisor", "[]")])
def test_ownership_calls_answer_as_for_an_ordinary_user(user, with_isolation, isolation, more):
    code = OWNERSHIP.replace("MORE", more)
    outside = user.outside(PYTHON, "-c", code).stdout.strip()
    assert output_of(with_isolation(isolation).python(code)) == outside and "EPERM" in outside


@pytest.mark.parametrize("isolation", ["namespace", "gvisor"])
def test_affinity_can_be_set_and_not_widened(caller, with_isolation, isolation):
    code = """import os
own = os.sched_getaffinity(0)
for wanted in range(1024), own:
    os.sched_setaffinity(0, wanted)
    print(os.sched_getaffinity(0) == own, len(own))"""
    result = with_isolation(isolation, caller).python(code)
    assert (output_of(result).split(), result["blocked"]) == (["True", "1"] * 2, [])


def test_thread_can_be_pinned_to_one_of_the_jobs_cores(caller):
    code = """import os, threading, time
thread = threading.Thread(target=time.sleep, args=[9], daemon=True)
thread.start()
own = os.sched_getaffinity(0)
os.sched_setaffinity(thread.native_id, [max(own)])
print(os.sched_getaffinity(thread.native_id) == {max(own)}, os.sched_getaffinity(0) == own)"""
    assert output_of(caller.python(code, "-s", "limits.cpus=2")) == "True True"


ANSWERS = """
import ctypes, errno, os, socket, subprocess
libc = ctypes.CDLL(None, use_errno=True)
def checked(outcome):
    if outcome < 0:
        raise OSError(ctypes.get_errno(), "")
def pin_child():
    child, core = subprocess.Popen(["cat"], stdin=subprocess.PIPE), max(os.sched_getaffinity(0))
    os.sched_setaffinity(child.pid, [core])
    return os.sched_getaffinity(child.pid) == {core}
def resize(family, option):
    made = socket.socket(family)
    made.setsockopt(socket.SOL_SOCKET, option, 10000)
    return made.getsockopt(socket.SOL_SOCKET, option)
def no_delay(family):
    made = socket.socket(family)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return made.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
size = ctypes.byref(ctypes.c_int(10000))
for call in [pin_child, lambda: os.sched_setaffinity(2 ** 30, os.sched_getaffinity(0)), lambda: os.sched_setaffinity(0, [1000]),
             lambda: resize(socket.AF_UNIX, socket.SO_SNDBUF), lambda: resize(socket.AF_INET, socket.SO_RCVBUF),
             lambda: checked(libc.setsockopt(99, socket.SOL_SOCKET, socket.SO_SNDBUF, size, 4)),
             lambda: checked(libc.setsockopt(os.pipe()[0], socket.SOL_SOCKET, socket.SO_SNDBUF, size, 4)),
             lambda: no_delay(socket.AF_INET), lambda: no_delay(socket.AF_UNIX),
             lambda: checked(libc.syncfs(99)), lambda: checked(libc.syncfs(os.pipe()[0])), lambda: checked(libc.prctl(41, 1, 0, 0, 0))]:
    try:
        print(call())
    except OSError as error:
        print(errno.errorcode[error.errno])
"""
LARGE_BUFFER = """import socket
made = socket.socket(socket.AF_UNIX)
for size in 8 << 20, -1:
    made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size)
    print(made.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF))"""


def test_calls_answer_as_they_do_outside(caller):
    outside = caller.outside(PYTHON, "-c", ANSWERS).stdout.strip()
    assert output_of(caller.python(ANSWERS, "-s", "limits.cpus=2", "-s", "limits.cgroup=off")) == outside and "ESRCH" in outside


def test_calls_answer_as_they_do_outside_with_landlock(user, make_caller):
    landlock = make_caller("user-landlock")
    assert output_of(landlock.python(ANSWERS, "-s", "limits.cpus=2")) == user.outside(PYTHON, "-c", ANSWERS).stdout.strip()
    assert output_of(landlock.python(LARGE_BUFFER)).split() == ["212992"] * 2


def test_socket_buffer_cannot_grow_past_what_the_watchdog_assumes(caller):
    assert output_of(caller.python(LARGE_BUFFER, "-s", "limits.cgroup=off")).split() == ["212992"] * 2


@pytest.mark.parametrize("index, status", [(0, "ok"), (4, "failed")])
def test_address_sanitizer(user, index, status):
    user.write("a.c", "#include <stdlib.h>\nint main(int n, char **v) { int *p = calloc(4, 4), r = p[atoi(v[1])]; free(p); return r; }")
    assert user.outside("gcc", "-fsanitize=address", "a.c").returncode == 0
    result = user.result("-t", "30", "-a", "-x", "./a.out", index)
    assert (result["status"], "heap-buffer-overflow" in result["stderr"]) == (status, status == "failed")


def test_processor_layout_and_memory_limit_are_the_jobs(user):
    script = """cd /sys/devices/system/cpu; core=$(cat present); taskset -cp $$ | grep -c ": $core$"
                cat online cpu$core/topology/{core_id,*_list} | uniq | grep -vx $core
                cat cpu$core/topology/physical_package_id /sys/fs/cgroup/memory.max /sys/fs/cgroup/cpu.max
                free -m | awk '/Mem/ {print $2}'"""
    assert output_of(user.sh(script, "-m", "100M")).split() == ["1", "0", str(100 << 20), "100000", "100000", "100"]


def test_masks_of_the_cores_are_given(user):
    code = """import os
core, = os.sched_getaffinity(0)
mask = lambda core, name: int(open(f"/sys/devices/system/cpu/cpu{core}/topology/{name}").read().replace(",", ""), 16)
print(mask(core, "core_cpus") == mask(core, "package_cpus") == 1 << core, mask(0, "core_cpus"), *os.listdir("/sys/class/net"))"""
    assert output_of(user.python(code)) == "True 1 lo"


@pytest.mark.parametrize("flags, status", [("-RX", "ok"), ("--mmap-page-zero", "failed")])
def test_personality_for_a_lisp_image(user, flags, status):
    assert user.result("-x", "setarch", flags, "true")["status"] == status
