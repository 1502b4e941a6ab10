"""Where a cgroup is made, and that it is removed. All in the guest."""
import json

import pytest

from cgroup_guest import AS_USER, IN_DELEGATED, GuestCaller
from harness import ORDINARY_UID

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("guest")]

LEFTOVERS = "find /sys/fs/cgroup -name 'sbxrun*'"
AWAIT_JOB = "for i in $(seq 100); do pidof hog >/dev/null && break; sleep .1; done"
AWAIT_CLEAN = f"for i in $(seq 100); do [ -z \"$({LEFTOVERS} 2>&1)\" ] && break; sleep .1; done; {LEFTOVERS}; pidof hog"
SCOPE = "/sys/fs/cgroup/own.scope"
ALONE = f"mkdir -p {SCOPE}; chown -R {ORDINARY_UID} {SCOPE}; sh -c 'echo $$ > {SCOPE}/cgroup.procs; exec {AS_USER} \"$@\"' -"


def test_limits_are_written_and_the_cgroup_is_removed(guest):
    text, _ = guest.shell(f"""{IN_DELEGATED} {AS_USER} sbxrun -t 60 -m 64M -s limits.cpus=0.5 -x hog sleep 5000 &
        {AWAIT_JOB}; cd /sys/fs/cgroup/user/sbxrun-*; cat memory.max memory.swap.max pids.max cpu.max; cd /
        wait; {LEFTOVERS}""")
    memory, *rest = text.splitlines()
    assert 64 << 20 <= int(memory) <= (64 << 20) * 1.1 and rest == ["0", "33", "50000 100000"]


def test_kernel_enforces_the_memory_limit_while_the_supervisor_is_stopped(guest):
    text, _ = guest.shell(f"""{IN_DELEGATED} {AS_USER} sbxrun --json -t 60 -m 32M -x hog sleep 3000 memory 200 &
        {AWAIT_JOB}; kill -STOP $!; sleep 6; cat /sys/fs/cgroup/user/sbxrun-*/memory.peak; kill -CONT $!; wait""")
    peak, result = text.splitlines()
    assert int(peak) <= (32 << 20) * 1.1 and json.loads(result)["status"] == "memory"


@pytest.mark.parametrize("start", [f"{IN_DELEGATED} {AS_USER}", ALONE], ids=["beside", "alone"])
def test_cgroup_is_removed_after_a_kill(guest, start):
    text, _ = guest.shell(f"""{start} sbxrun -t 60 -s limits.enforce=kernel -x hog sleep 60000 &
        {AWAIT_JOB}; grep -c sbxrun- /proc/$(pidof hog)/cgroup; kill -9 $!; wait 2>/dev/null; {AWAIT_CLEAN}""")
    assert text == "1\n"


def test_cgroup_is_used_when_sbxrun_is_alone_in_a_delegated_scope(guest):
    result = GuestCaller(guest, f"{ALONE} sbxrun").hog("sleep 1", "-s", "limits.enforce=kernel")
    assert result["enforced_by"] == {"memory": "cgroup", "processes": "cgroup", "cpus": "cgroup", "disk": "tmpfs"}
    assert guest.shell(f"{LEFTOVERS}; cat {SCOPE}/cgroup.subtree_control")[0].strip() == ""


def test_build_and_run_each_get_a_cgroup(guest):
    command = "hog memory 64 sleep 1000"
    text, _ = guest.shell(f"""{ALONE} sbxrun --json -t 60 -m 32M -s limits.enforce=kernel \
        -s 'run.build=sh -c "{command}"' -s 'run.interpreter=sh -c "{command}"' -c ''; {LEFTOVERS}""")
    result = json.loads(text)
    assert (result["stage"], result["status"], result["enforced_by"]["memory"]) == ("run", "memory", "cgroup")


def test_root_takes_no_cgroup_that_it_was_not_given(guest):
    assert GuestCaller(guest, f"{IN_DELEGATED} sbxrun").hog("sleep 1")["enforced_by"]["memory"] == "watchdog"


def test_limits_on_the_callers_own_cgroup_are_not_escaped(guest):
    guest.shell("cd /sys/fs/cgroup/user; echo +pids > cgroup.subtree_control; mkdir capped; echo 99 > capped/pids.max")
    caller = GuestCaller(guest, f"echo $$ > /sys/fs/cgroup/user/capped/cgroup.procs; {AS_USER} sbxrun")
    assert caller.hog("sleep 1")["enforced_by"]["memory"] == "watchdog"


def test_someone_elses_cgroup_stops_the_run(guest):
    result = GuestCaller(guest, f"{AS_USER} sbxrun").hog("sleep 1", "-s", "limits.cgroup=/sys/fs/cgroup/admin")
    assert result["exit"] == 125 and "Permission denied" in result["message"]


@pytest.mark.parametrize("start", [AS_USER, ALONE], ids=["watchdog", "cgroup"])
def test_selftest_passes_on_the_guests_kernel(guest, start):
    text, status = guest.shell(f"{start} sbxrun -m 32M -s limits.disk=16M -s limits.stream=1M --selftest; {LEFTOVERS}")
    assert status == 0 and [line.split()[0] for line in text.splitlines()] == ["held"] * 9, text


@pytest.mark.parametrize("name", ["kernel.unprivileged_userns_clone", "user.max_user_namespaces"])
def test_doctor_names_the_sysctl(guest, name):
    text, _ = guest.shell(f"""old=$(sysctl -n {name}); sysctl -qw {name}=0
        {AS_USER} sbxrun --doctor; sysctl -qw {name}=$old""")
    assert f"sysctl -w {name}=" in text


def test_files_from_earlier_steps_do_not_count_as_memory(guest):
    prefix = f"{IN_DELEGATED} {AS_USER} sbxrun"
    id = guest.shell(f"{prefix} --open -t 120 -m 32M")[0].strip()
    session = GuestCaller(guest, f"{prefix} --session {id}")
    steps = [session.result("-x", "dd", "if=/dev/zero", f"of={name}", "bs=1M", "count=48") for name in ("a", "a", "b")]
    steps += [session.hog("memory 20 sleep 200"), session.hog("memory 60 sleep 20000")]
    assert guest.shell(f"{prefix} --close {id}")[1] == 0 and steps[0]["enforced_by"]["memory"] == "cgroup"
    assert [step["status"] for step in steps] == ["ok", "ok", "ok", "ok", "memory"]


def test_oom_kill_by_an_enclosing_cgroup_is_an_error_not_the_jobs_limit(guest):
    guest.shell("cd /sys/fs/cgroup; mkdir small; echo 40M > small/memory.max; echo 0 > small/memory.swap.max")
    result = GuestCaller(guest, "sbxrun -s limits.cgroup=/sys/fs/cgroup/small").hog("memory 100", "-m", "200M")
    assert result["status"] == "error" and "enclosing cgroup" in result["message"], result
    assert result["usage"]["peak_memory_bytes"] < 64 << 20
