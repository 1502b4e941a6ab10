"""A project whose commands run through sbxrun-sh."""
import json
from pathlib import Path

from project import Project


class ShellProject(Project):
    def __init__(self, caller, *args, **options):
        super().__init__(caller, *args, **options)
        self.shell = Path(caller.binary).with_name("sbxrun-sh")

    def call(self, *words, **options):
        return self.caller.outside(self.shell, *words, **{"cwd": self.path, **options})

    def output(self, script, **options):
        done = self.call("-c", script, **options)
        assert (done.returncode, done.stderr) == (0, ""), done
        return done.stdout.strip()

    def sessions(self):
        """The ids of those that are open, for any project of this caller's home."""
        own = {str(link.readlink()) for link in self.caller.folder.glob(".local/state/sbxrun/*/sessions/*") if link.is_symlink()}
        return own & {json.loads(row)["id"] for row in self.caller.run("--list-sessions", "--json").stdout.splitlines()}

    def __enter__(self):
        return self

    def __exit__(self, *args):
        for session in self.sessions():
            self.caller.run("--close", session)
