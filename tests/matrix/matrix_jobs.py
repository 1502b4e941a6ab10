"""Jobs that end in each way, with the verdict that every cell of the matrix must give. Each is bounded."""
from collections import namedtuple

MIB = 1 << 20
# The same guest size for every job, so that the microVM boots once. Later flags win.
LIMITS = ["-t", "60", "-m", "64M", "-s", "limits.disk=16M", "-s", "limits.input=16M", "-s", "limits.stream=1M",
          "-s", "limits.processes=8", "-s", "output.max_size=40M", "-s", "output.max_files=20"]
IMPORTS = "import os, sys, time\n"
# In a live or parallel session /out lasts, and each job expects an empty one.
EMPTY_OUT = """
def empty(folder):
    os.chmod(folder, 0o755)
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False): empty(entry.path); os.rmdir(entry.path)
        else: os.remove(entry.path)
empty("/out")
"""
EXIT_STATUS = {"ok": 0, "output_rejected": 123, "timeout": 124}

# `files` has the size of each file that is delivered. A job with `flags` gets a session or a server to itself.
Job = namedtuple("Job", "code status fields files flags", defaults=[{}, {}, None])


def filling(path, mib):
    return f"""
try:
    with open({path!r}, "wb", buffering=0) as file:
        for _ in range({mib}): file.write(bytes({MIB}))
except OSError: pass
"""


def sparse(path, size):
    return f"open({path!r}, 'w').truncate({size})\n"


def threads(count):
    return f"""
import _thread
lock = _thread.allocate_lock()
lock.acquire()
def wait():
    with lock: pass
try:
    for _ in range({count}): _thread.start_new_thread(wait, ())
except RuntimeError: pass
"""


KEPT = "open('/out/kept', 'w').write('1')\n"
JOBS = {
    "exit status of a limit": Job(KEPT + "print('a'); print('b', file=sys.stderr); sys.exit(124)", "failed",
                                  {"exit_code": 124, "stdout": "a\n", "stderr": "b\n", "timed_out": False}, {"kept": 1}),
    "crash": Job(KEPT + "print('a'); os.kill(os.getpid(), 11)", "signaled", {"signal": 11, "stdout": "a\n"}, {"kept": 1}),
    "own SIGKILL": Job("os.kill(os.getpid(), 9)", "signaled", {"signal": 9}),
    "memory": Job(KEPT + f"held = b'x' * {160 * MIB}; time.sleep(20)", "memory", files={"kept": 1}),
    "memory, at the last moment": Job(f"held = b'x' * {96 * MIB}; os._exit(0)", "memory"),
    "processes": Job(threads(20) + "time.sleep(20)", "processes"),
    "processes, at the last moment": Job(threads(20) + "os._exit(0)", "processes"),
    "all that the limits allow": Job(threads(7) + f"sys.stdout.write('x' * {MIB}); lock.release()" + filling("/out/all", 15), "ok",
                                     {"stdout_bytes": MIB}, {"all": 15 * MIB}, flags=[]),
    "stream, by the last byte": Job(f"sys.stdout.write('x' * {MIB}); sys.stderr.write('x')", "stream"),
    "full disk, at the last moment": Job(filling("/tmp/full", 20) + "os._exit(0)", "disk", flags=[]),
    "full disk, in a deleted file": Job("held = open('/tmp/full', 'w'); os.remove('/tmp/full')\ntry:\n"
                                        f"    for _ in range(20): os.write(held.fileno(), bytes({MIB}))\nexcept OSError: pass\n"
                                        "time.sleep(20)", "disk", flags=[]),
    "too many files, at the last moment": Job("try:\n    for i in range(1100): os.mkdir(f'/tmp/{i}')\nexcept OSError: pass",
                                              "disk", flags=[]),
    "sparse files larger than the disk": Job(sparse("/tmp/hole", 1024 * MIB) + sparse("/out/hole", 32 * MIB), "ok",
                                             files={"hole": 32 * MIB}),
    "sparse file larger than the output": Job(KEPT + sparse("/out/hole", 1024 * MIB), "output_rejected", {"exit_code": 0}),
    "the same, from a job that fails": Job(KEPT + sparse("/out/hole", 1024 * MIB) + "sys.exit(1)", "failed", files={"kept": 1}),
    "hard links larger than the disk": Job(filling("/out/a", 9) + "os.link('/out/a', '/out/b')", "ok",
                                           files={"a": 9 * MIB, "b": 9 * MIB}),
    "one output too many": Job("for i in range(21): open(f'/out/{i}', 'w')", "output_rejected"),
    "output that is locked, or left behind": Job(
        "os.mkdir('/out/d'); open('/out/d/f', 'w').write('1'); os.chmod('/out/d/f', 0); os.chmod('/out/d', 0)\n"
        "os.symlink('/etc/passwd', '/out/link'); os.makedirs('/out/.dot/d')", "ok", files={"d/f": 1}),
    "output that is too deep": Job("os.makedirs('/out' + '/d' * 18); open('/out' + '/d' * 18 + '/f', 'w')", "output_rejected"),
    "far too many outputs": Job("for i in range(1200): open(f'/out/{i}', 'w')", "output_rejected", flags=["-s", "limits.disk=32M"]),
    "many empty folders": Job(KEPT + "for i in range(1200): os.mkdir(f'/out/{i}')", "ok", files={"kept": 1},
                              flags=["-s", "limits.disk=32M"]),
    "read-only output": Job("os.mkdir('/out/r'); open('/out/r/f', 'w'); os.chmod('/out/r', 0o555); os.chmod('/out', 0o555)", "ok",
                            files={"r/f": 0}),
    "no output, after all those": Job("", "ok", {"blocked": []}),
    "missing output": Job(KEPT, "output_rejected", flags=["-s", "output.require=absent"]),
    "process left running": Job("if not os.fork(): time.sleep(20); os._exit(0)", "ok", flags=[]),
    "large file that is not allowed": Job(sparse("/out/a", 30 * MIB) + sparse("/out/b.bin", 30 * MIB) + sparse("/out/c", 30 * MIB)
                                          + "sys.exit(1)", "failed", files={"b.bin": 30 * MIB}, flags=["-s", "output.allow=*.bin"]),
    "timeout, answered with success": Job("try: time.sleep(20)\nexcept KeyboardInterrupt: os._exit(0)", "timeout", {"timed_out": True},
                                          flags=["-t", "300ms"]),
    "CPU time": Job("while time.process_time() < 20: pass", "cpu_time", flags=["-s", "limits.cpu_time=300ms"]),
}
