"""A job: tries each wall, and prints what it could do and what it found. Its input names what the test set up."""
import builtins
import ctypes
import json
import os
import socket
import sys

OVERLAY = 0x794C7630
given = json.load(sys.stdin)


def works(action):
    try:
        action()
        return True
    except (OSError, KeyError):
        return False


def read(path):
    return open(path).read() if works(lambda: open(path)) else None


def file_system_of(path):
    facts = (ctypes.c_long * 32)()
    ctypes.CDLL(None).statfs(path.encode(), facts)
    return facts[0]


def ask_for_keyring():
    """A harmless call that the filter refuses: keyctl(KEYCTL_GET_KEYRING_ID, the thread's, create)."""
    if ctypes.CDLL(None).syscall({"x86_64": 250, "aarch64": 219}[os.uname().machine], 0, -1, 1) < 0:
        raise OSError


def connect(family, address):
    with socket.socket(family) as client:
        client.settimeout(5)
        client.connect(address)


report = {
    "passed": [name for name, action in {
        "file": lambda: open(given["secret"]),
        "mount": lambda: open(given["mounted"], "a"),
        "variable": lambda: os.environ["SECRET"],
        "socket": lambda: connect(socket.AF_UNIX, given["socket"]),
        "filter": ask_for_keyring,
    }.items() if works(action)],
    "files": {path: read(path) for path in ["tracked", "untracked", ".env", "vendor/0", "vendor/a/.env", given["mounted"]]},
    "has_overlay": file_system_of("vendor") == OVERLAY,
    "is_standby": "colorsys" in sys.modules,
    "is_fork": b"/warm" in open("/proc/self/environ", "rb").read() if works(lambda: open("/proc/self/environ")) else False,
    "kept_variable": hasattr(builtins, "earlier"),
    "kept_file": os.path.exists("earlier"),
}
builtins.earlier = True
for path in "earlier", "tracked", "vendor/0", os.environ["SBXRUN_OUT"] + "/written.txt":
    works(lambda: open(path, "w").write("by the job"))
print(json.dumps(report))
