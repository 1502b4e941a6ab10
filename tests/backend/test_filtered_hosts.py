"""The namespace backend under a system call filter of the host's: one that holds the seccomp listener, and a container's."""
import json

import pytest

from harness import REPO, FilteredCaller, blocked, output_of

DOCKER_PROFILE = json.loads((REPO / "src/packaging/docker-seccomp.json").read_text())
SMALL = ["-m", "64M", "-s", "limits.disk=16M", "-s", "limits.stream=1M", "-s", "limits.cgroup=off"]
CALLS = """
import ctypes, mmap, os
libc = ctypes.CDLL(None, use_errno=True)
print(libc.unshare(0x10000000), ctypes.get_errno())
mmap.mmap(-1, 4096)[0] = 1
assert libc.sched_setaffinity(0, 8, b"\\xff" * 8) == -1
print(len(os.sched_getaffinity(0)))
"""


@pytest.fixture
def without_listener(caller):
    return FilteredCaller(caller, "listener")


def test_walls_hold_without_the_listener(without_listener):
    assert without_listener.run(*SMALL, "--selftest").returncode == 0
    result = without_listener.python(CALLS)
    assert output_of(result).split() == ["-1", "1", "1"]
    assert not blocked(result, "syscall") and "not listed" in result["warnings"][0]
    assert without_listener.run("-x", "true").stderr == ""


@pytest.mark.parametrize("words, status", [("shared 40 sleep 300", "ok"), ("shared 400 sleep 20000", "memory"),
                                           ("segments 80 sleep 20000", "memory"), ("children 32 sleep 20000", "processes")])
def test_limits_hold_without_the_listener(without_listener, words, status):
    assert without_listener.hog(words, *SMALL)["status"] == status


def test_memory_that_cannot_be_counted_without_the_listener_is_refused(without_listener):
    assert "Function not implemented" in without_listener.python("import os; os.memfd_create('x')", *SMALL)["stderr"]


@pytest.mark.parametrize("setting", ["log.paths=on", "run.isolation=gvisor"])
def test_what_needs_the_listener_is_refused_by_name(user, setting):
    done = FilteredCaller(user, "listener").run("--log", "log", "-s", setting, "-x", "true")
    assert done.returncode == 125 and setting.replace("=", " = ") in done.stderr and "listener" in done.stderr


def test_docker_profile_is_enough(caller):
    profile = caller.write("profile.json", json.dumps(DOCKER_PROFILE))
    assert FilteredCaller(caller, profile).run(*SMALL, "--selftest").returncode == 0


# setns is used only when a second core is free.
@pytest.mark.parametrize("call", [call for call in DOCKER_PROFILE["syscalls"][0]["names"] if call != "setns"])
def test_docker_profile_adds_nothing_needless(user, call):
    added, *default = DOCKER_PROFILE["syscalls"]
    rules = [{**added, "names": [name for name in added["names"] if name != call]}, *default]
    if call == "clone":
        rules.append({**added, "names": ["clone"], "args": [{"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 0x7E020000}]})
    done = FilteredCaller(user, user.write("profile.json", json.dumps({**DOCKER_PROFILE, "syscalls": rules}))).run("-x", "true")
    assert done.returncode == 125 and "docker-seccomp.json" in done.stderr, done.stderr
