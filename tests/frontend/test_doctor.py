"""--selftest and --doctor. Each cause of failure is made in a namespace or process of the test's own."""
import json
import os

import pytest

PROBES = ["timeout", "memory", "processes", "disk", "stream", "network", "file", "variable", "state"]
# The self-test fills each limit, so small ones make it quick.
SMALL_LIMITS = ["-m", "32M", "-s", "limits.disk=16M", "-s", "limits.stream=1M"]

# Runs a command under a filter that refuses user namespaces, as a container's default one does.
OUTER_FILTER = """
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <unistd.h>
int main(int argc, char **argv) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                     SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER));
    return seccomp_load(filter) || execvp(argv[1], argv + 1);
}
"""


def test_selftest_passes(caller):
    done = caller.run("-p", "python", "--selftest", "--json")
    report = json.loads(done.stdout)
    assert [(check["name"], check["held"]) for check in report["checks"]] == [(name, True) for name in PROBES]
    assert (done.returncode, report["held"]) == (0, True)


@pytest.mark.parametrize("opening, wall", [("mounts.read_only=canaries", "file"),
                                           ("env.SBXRUN_SELFTEST_CANARY=x", "variable")])
def test_selftest_fails_with_a_wall_opened(caller, opening, wall):
    canaries = caller.mkdir("canaries")
    done = caller.run("-s", opening, *SMALL_LIMITS, "--selftest", env={"TMPDIR": str(canaries)})
    assert [line.split()[2] for line in done.stdout.splitlines() if line.startswith("NOT HELD")] == [wall]
    assert done.returncode == 1 and list(canaries.iterdir()) == []


def test_doctor_on_a_working_host(caller):
    done = caller.run("-s", "limits.cgroup=off", "--doctor")
    assert done.returncode == 0
    for words in "sandbox     works", "enforced by: watchdog", "Delegate=yes", "python: /usr/bin/python3":
        assert words in done.stdout


@pytest.mark.parametrize("cause, fix", [
    ("unshare -r sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; {}'", "sysctl -w user.max_user_namespaces="),
    ("unshare -r sh -c 'echo 0 > /proc/sys/user/max_net_namespaces; {}'", "sysctl -w user.max_net_namespaces="),
    ("unshare -rm sh -c 'mount --bind /dev/null /proc/uptime; {}'", "masked (/proc/uptime)"),
    ("cc filter.c -lseccomp && ./a.out {}", "docker-seccomp.json"),
    ("setarch --uname-2.6 unshare -r sh -c 'echo 0 > /proc/sys/user/max_pid_namespaces; {}'", "Upgrade it to 5.14"),
    # The restriction is only imitated: a sysctl file of that name, over a /proc that can then not be mounted.
    ("unshare -rm sh -c 'mount -t tmpfs none /proc/sys/kernel; echo 1 > /proc/sys/kernel/"
     "apparmor_restrict_unprivileged_userns; mount --rbind / root; chroot root {}'", "userns,"),
], ids=["user quota", "net quota", "masked proc", "outer filter", "old kernel", "apparmor"])
def test_each_cause_of_failure_gets_its_own_fix(user, cause, fix):
    user.write("filter.c", OUTER_FILTER)
    user.mkdir("root")
    env = {"PATH": f"{os.path.dirname(user.binary)}:/usr/bin:/usr/sbin"}
    ordinary, doctor = (user.shell(cause.format(f"sbxrun {args}"), env=env) for args in ("-x echo ran", "--doctor"))
    assert (ordinary.returncode, ordinary.stdout, doctor.returncode) == (125, "", 125), ordinary.stderr
    assert fix in ordinary.stderr and fix in doctor.stdout
