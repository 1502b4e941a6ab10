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
os.sched_setaffinity(0, [1000])
print(os.sched_getaffinity(thread.native_id) == {max(own)}, os.sched_getaffinity(0) == own)"""
    assert output_of(caller.python(code, "-s", "limits.cpus=2")) == "True True"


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


def test_masks_of_the_cores_come_with_the_settings(user):
    code = """import os
core, = os.sched_getaffinity(0)
mask = lambda core, name: int(open(f"/sys/devices/system/cpu/cpu{core}/topology/{name}").read().replace(",", ""), 16)
print(mask(core, "core_cpus") == mask(core, "package_cpus") == 1 << core, mask(0, "core_cpus"), *os.listdir("/sys/class/net"))"""
    assert output_of(user.python(code, "-s", "run.settings=always")) == "True 1 lo"


@pytest.mark.parametrize("flags, status", [("-RX", "ok"), ("--mmap-page-zero", "failed")])
def test_personality_for_a_lisp_image(user, flags, status):
    assert user.result("-x", "setarch", flags, "true")["status"] == status
