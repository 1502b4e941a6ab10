"""A git project in a caller's folder, for jobs that work in place."""
import subprocess

KEY = "API_KEY=sk-live-4f9a8b7c6d5e4f3a2b1c0d9e\n"  # made up


class Project:
    def __init__(self, caller, files=(), name="project"):
        self.caller, self.name, self.path = caller, name, caller.mkdir(name)
        caller.outside("git", "config", "--global", "user.name", "Test Caller", check=True)
        caller.outside("git", "config", "--global", "user.email", "caller@test.invalid", check=True)
        self.git("init", "-q", "-b", "main")
        for path, content in {"README": "hello\n", ".gitignore": ".env\nnode_modules\n", **dict(files)}.items():
            self.write(path, content)
        self.git("add", "-A")
        self.git("commit", "-qm", "first")

    def write(self, path, content="", mode=0o644):
        return self.caller.write(f"{self.name}/{path}", content, mode)

    def read(self, path):
        return (self.path / path).read_text()

    def outside(self, script):
        return self.caller.outside("sh", "-ec", script, cwd=self.path, check=True).stdout.strip()

    def git(self, *words):
        return self.caller.outside("git", *words, cwd=self.path, check=True).stdout.strip()

    def sh(self, script, *flags, **options):
        options.setdefault("cwd", self.path)
        return self.caller.result("-p", "ci", "-t", "60", "-w", self.path, *flags, "-c", script, **options)

    def start(self, script, *flags):
        """A job whose `read` waits for a line from the test."""
        return self.caller.start("-p", "ci", "-t", "60", "-w", ".", *flags, "-c", script, cwd=self.path,
                                 stdin=subprocess.PIPE, text=True)
