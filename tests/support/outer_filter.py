"""Runs a command under a system call filter, as a container runtime does.

Usage: outer_filter.py listener|PROFILE.json COMMAND...
With "listener", the filter allows every call that matters, and holds the seccomp listener, as WSL2 does.
"""
import ctypes
import json
import os
import signal
import sys

ALLOW, ERRNO, NOTIFY = 0x7FFF0000, 0x00050000, 0x7FC00000
OPERATORS = {"SCMP_CMP_NE": 1, "SCMP_CMP_LT": 2, "SCMP_CMP_EQ": 4, "SCMP_CMP_GT": 6, "SCMP_CMP_MASKED_EQ": 7}
LISTENER = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["acct"], "action": "SCMP_ACT_NOTIFY"}]}


class Comparison(ctypes.Structure):
    _fields_ = [("index", ctypes.c_uint), ("operator", ctypes.c_int), ("first", ctypes.c_uint64), ("second", ctypes.c_uint64)]


def action(name, number):
    return ctypes.c_uint32({"SCMP_ACT_ALLOW": ALLOW, "SCMP_ACT_NOTIFY": NOTIFY, "SCMP_ACT_ERRNO": ERRNO | number}[name])


def load(profile):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(action(profile["defaultAction"], profile.get("defaultErrnoRet", 1))))
    for rule in profile["syscalls"]:
        tests = [(test["index"], OPERATORS[test["op"]], test["value"], test.get("valueTwo", 0)) for test in rule.get("args", [])]
        for name in rule["names"]:
            # Like a container runtime, it skips the names that this libseccomp or this processor lacks.
            number = seccomp.seccomp_syscall_resolve_name(name.encode())
            assert number < 0 or seccomp.seccomp_rule_add_array(context, action(rule["action"], rule.get("errnoRet", 1)), number,
                                                                len(tests), (Comparison * len(tests))(*tests)) == 0, name
    assert seccomp.seccomp_load(context) == 0


if __name__ == "__main__":
    load(LISTENER if sys.argv[1] == "listener" else json.load(open(sys.argv[1])))
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    # An exec would close the listener.
    if sys.argv[1] == "listener":
        sys.exit(os.spawnvp(os.P_WAIT, sys.argv[2], sys.argv[2:]))
    os.execvp(sys.argv[2], sys.argv[2:])
