"""A caller on a host like a default Docker container, where sbxrun has only run.isolation = landlock."""
import ctypes
import json
import os
import subprocess

from harness import PYTHON, REPO, Caller, descendants

LANDLOCK_ABI = ctypes.CDLL(None).syscall(444, None, 0, 1) if os.uname().machine == "x86_64" else 0
SHIPPED = json.loads((REPO / "src/packaging/docker-seccomp.json").read_text())
# Docker's default: the shipped profile without its additions, and clone without the flags for namespaces.
DOCKER = {**SHIPPED, "syscalls": [*SHIPPED["syscalls"][1:], {
    "names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 0x7E020000}]}]}

# They are copied, because another user may be unable to read the checkout.
HOST_FILES = {"docker.json": json.dumps(DOCKER),
              **{name: (REPO / "tests/support" / name).read_text() for name in ("outer_filter.py", "throwaway.sh")}}


class Entered(subprocess.Popen):
    """A command that nsenter started. `pid` is nsenter's, which ends as the command does."""

    def send_signal(self, number):
        if self.poll() is None:
            os.kill((descendants(self.pid) or [self.pid])[0], number)


class LandlockCaller(Caller):
    """All of this caller's commands, `outside` too, share one set of namespaces from throwaway.sh, which lasts until `close`.

    There only `folder` and $TMPDIR can be written, and the loopback is its own: start a server with `start_outside`.
    """

    Process = Entered
    has_namespaces = False

    def __init__(self, caller):
        caller.folder.chmod(0o755)
        super().__init__(caller.uid, caller.binary, caller.mkdir("home"))
        self.temporary = caller.mkdir("tmp")
        self.env.update(SBXRUN_ISOLATION="auto", TMPDIR=str(self.temporary))
        files = {name: caller.write(name, text) for name, text in HOST_FILES.items()}
        self.filter = [PYTHON, "-IS", files["outer_filter.py"]]
        self.prefix = [*self.filter, files["docker.json"]]
        self.holder = subprocess.Popen(["sh", files["throwaway.sh"], caller.folder, str(os.getuid()), "cat"],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/", bufsize=0)
        self.holder.stdin.write(b".")
        assert self.holder.stdout.read(1) == b".", "throwaway.sh failed"
        self.first_process = descendants(self.holder.pid)[0]

    def drop_outer_filter(self):
        self.prefix = []
        self.env["SBXRUN_ISOLATION"] = "landlock"

    def close(self):
        """Ends every process in the namespaces."""
        self.holder.communicate()

    def _words(self, command, options):
        user = [f"--setuid={self.uid}", f"--setgid={self.uid}"] if os.getuid() == 0 else ["--user", "--preserve-credentials"]
        enter = ["nsenter", f"--target={self.first_process}", "--pid", "--mount", "--net", "--ipc", *user]
        return list(map(str, [*enter, f"--wdns={options.get('cwd', self.folder)}", *self.prefix, *command]))

    def _options(self, options):
        return {name: value for name, value in super()._options(options).items() if name not in ("user", "group", "extra_groups")}
