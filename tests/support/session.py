"""Opens a session with `sbxrun --open`, and runs steps in it."""
import json
import re
from pathlib import Path

from harness import descendants


class Session:
    def __init__(self, caller, *flags, **options):
        done = caller.run("--open", *flags, **options)
        assert re.fullmatch("[0-9a-f]{32}\n", done.stdout), done.stderr
        self.caller, self.id = caller, done.stdout.strip()

    def step(self, *args, **options):
        return self.caller.result("--session", self.id, *args, **options)

    def sh(self, code, *flags):
        return self.step(*flags, "-x", "bash", "-c", code)

    def start(self, code, **options):
        """Returns once the step runs."""
        step = self.caller.start("--session", self.id, "--result", "result", "-x", "bash", "-c", f"echo; {code}", **options)
        assert step.stdout.readline() == b"\n"
        return step

    def facts(self):
        rows = map(json.loads, self.caller.run("--list-sessions", "--json").stdout.splitlines())
        return next((row for row in rows if row["id"] == self.id), None)

    def processes(self):
        """The session server, then the process that keeps the session's file systems mounted."""
        mark = f"HOME={self.caller.folder}\0".encode()
        trees = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if b"--open" in (entry / "cmdline").read_bytes() and mark in (entry / "environ").read_bytes():
                    trees.append([int(entry.name), *descendants(entry.name)])
            except OSError:
                pass
        # The server's forks look like it, and come first once the kernel's pids have wrapped round.
        return max(trees, key=len, default=[])


def is_gone(session):
    result = session.sh("true")
    return (result["status"], result["exit"]) == ("error", 125) and "you have no session" in result["message"]
