"""Runs the sbxrun binary as a given user, and inspects processes, folders and results."""
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
ORDINARY_UID = 4242
PYTHON = "/usr/bin/python3"


class Caller:
    """A user with a folder of their own, which is also the current folder."""

    Process = subprocess.Popen
    has_namespaces = True  # whether its jobs do
    runtimes = None  # see the fixture

    def __init__(self, uid, binary, folder):
        self.uid, self.binary, self.folder = uid, str(binary), folder
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "LANG": "C.UTF-8", "SBXRUN": self.binary}

    def _words(self, command, options):
        """Popen can change the user only after a full fork of pytest, which costs as much as a small job."""
        if self.uid != os.getuid() and "preexec_fn" not in options:
            command = ["/usr/bin/setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups", *command]
        return [str(word) for word in command]

    def _options(self, options):
        options["env"] = {**self.env, **options.get("env", {})}
        options.setdefault("cwd", self.folder)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        if self.uid != os.getuid() and "preexec_fn" in options:
            options.update(user=self.uid, group=self.uid, extra_groups=[])
        return options

    def outside(self, *command, **options):
        """Runs any command as this caller, with no sandbox."""
        options.setdefault("timeout", 120)
        options.setdefault("text", not isinstance(options.get("input"), bytes))
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        return subprocess.run(self._words(command, options), **self._options(options))

    def run(self, *args, **options):
        return self.outside(self.binary, *args, **options)

    def start(self, *args, **options):
        return self.start_outside(self.binary, *args, **options)

    def start_outside(self, *command, **options):
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        return self.Process(self._words(command, options), **self._options(options))

    def result(self, *args, **options):
        """The JSON result, with sbxrun's exit status added as "exit"."""
        done = self.run("--json", *args, **options)
        return parse_result(done.stdout, done.returncode)

    def python(self, code, *flags, **options):
        return self.result("-p", "python", "-t", "30", *flags, "-c", code, **options)

    def sh(self, code, *flags, **options):
        return self.result("-p", "sh", "-t", "30", *flags, "-c", code, **options)

    def shell(self, script, **options):
        """Runs a script outside, in which `sbxrun` is the binary."""
        path = f"{Path(self.binary).parent}:{self.env['PATH']}"
        return self.outside("bash", "-c", script, env={"PATH": path, **options.pop("env", {})}, **options)

    def hog(self, words, *flags):
        """Runs hog.c, a job that uses given amounts of memory, disk and so on."""
        return self.result("-t", "60", *flags, "-x", Path(self.binary).with_name("hog"), *words.split())

    def drop_outer_filter(self):
        """For a test of sbxrun's own filter, where a container's would answer first."""

    @contextmanager
    def serving(self, code):
        """Runs Python code outside, and keeps the sockets that it makes. Gives what it printed."""
        with self.start_outside(PYTHON, "-ISc", f"import os, socket\n{code}\nprint(flush=True)\nos.read(0, 1)",
                                stdin=subprocess.PIPE, stderr=None) as server:
            yield server.stdout.readline().decode().strip()

    def mkdir(self, name):
        path = self.folder / name
        if not path.exists():
            self.mkdir(path.parent)
            path.mkdir()
            os.chown(path, self.uid, -1)
        return path

    def write(self, name, content="", mode=0o644):
        path = self.folder / name
        self.mkdir(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        os.chown(path, self.uid, -1)
        path.chmod(mode)
        return path


def parse_result(text, exit_status):
    assert text.endswith("\n") and len(text.splitlines()) == 1, text
    return {**json.loads(text), "exit": exit_status}


def output_of(result):
    """The standard output of a job that must have succeeded."""
    assert (result["status"], result["stderr"]) == ("ok", ""), result
    return result["stdout"].strip()


def blocked(result, kind):
    return [attempt["detail"] for attempt in result["blocked"] if attempt["kind"] == kind]


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return value


def processes_in(folder):
    """The live processes whose command line or current folder shows that they came from this test."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if str(folder).encode() in (entry / "cmdline").read_bytes() or os.readlink(entry / "cwd") == str(folder):
                found.append(int(entry.name))
        except OSError:
            pass
    return found


def all_descendants(pid):
    children = []
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            children += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    except OSError:
        pass
    return children + [grandchild for child in children for grandchild in all_descendants(child)]


def is_mount_watcher(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text() == "sbxrun watcher\n"
    except OSError:
        return False


def descendants(pid):
    """Without the mount watcher, which comes at a moment that depends on the machine's speed."""
    return [found for found in all_descendants(pid) if not is_mount_watcher(found)]


def status_field(pid, name):
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(name + ":"):
            return line.split()[1:]


def is_alive(pid):
    try:
        return status_field(pid, "State")[0] not in "ZX"
    except OSError:
        return False


def tree(folder):
    """Every path under the folder, with a file's content."""
    return {str(path.relative_to(folder)): path.read_bytes() if path.is_file() and not path.is_symlink() else None
            for path in sorted(folder.rglob("*"))}


def quoted(*words):
    return shlex.join(map(str, words))


def manual_page(name):
    return next((REPO / "man").glob(f"{name}.?.scd")).read_text()


def code_blocks(text, language=""):
    return [body for kind, body in re.findall(r"^```(\w*)\n(.*?)^```$", text, re.S | re.M) if kind == language]


class Server:
    """sbxrun in a mode that answers JSON lines."""

    def __init__(self, caller, *args):
        self.process = caller.start(*args, stdin=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stderr = self.process.communicate(timeout=60)[1].decode()
        finally:
            self.process.kill()

    def send(self, message):
        self.process.stdin.write((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, message):
        self.send(message)
        return self.receive()

    def standby_pids(self):
        """The interpreters of the standby sandboxes, which are stopped until they get a job."""
        found = []
        for pid in descendants(self.process.pid):
            try:
                found += [pid] * (status_field(pid, "State")[0] in "Tt")  # "t" if traced, as Node is
            except OSError:
                pass
        return found


def as_line(request):
    return request if isinstance(request, bytes) else json.dumps(request).encode() + b"\n"


def batch(caller, requests, *flags):
    done = caller.run("--batch", "-t", "30", *(flags or ["-p", "sh"]), input=b"".join(map(as_line, requests)))
    assert done.stderr == b""
    return [json.loads(line) for line in done.stdout.splitlines()], done.returncode


def write_outputs(caller, files, *flags, then=""):
    """Runs a job that writes `files` to /out and then runs the Python code `then`."""
    code = ("import os\nos.chdir('/out')\n"
            f"for name, data in {files!r}.items():\n"
            "    os.makedirs(os.path.dirname(name) or '.', exist_ok=True)\n"
            "    open(name, 'wb').write(data)\n")
    return caller.python(code + then, "-o", "results", *flags)


def remove(folder):
    subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
    shutil.rmtree(folder)


class FilteredCaller(Caller):
    """A caller who runs sbxrun under a system call filter. See outer_filter.py."""

    def __init__(self, caller, profile):
        super().__init__(caller.uid, caller.binary, caller.folder)
        self.prefix = ["python3", "-c", (REPO / "tests/support/outer_filter.py").read_text(), profile, self.binary]

    def run(self, *args, **options):
        return self.outside(*self.prefix, *args, **options)


class IsolatedCaller(Caller):
    """A caller whose every run sets run.isolation."""

    def __init__(self, caller, isolation, cache):
        super().__init__(caller.uid, caller.binary, caller.folder)
        self.isolation, self.flags = isolation, ["-s", f"run.isolation={isolation}"]
        self.env["XDG_CACHE_HOME"] = f"{cache}/{self.uid}"

    def run(self, *args, **options):
        return super().run(*self.flags, *args, **options)

    def start(self, *args, **options):
        return super().start(*self.flags, *args, **options)

    def dash(self, code, *flags, **options):
        return self.result("-t", "60", *flags, "-x", "sh", "-c", code, **options)


class ImageCaller(Caller):
    """A caller whose every run has that image."""

    def __init__(self, caller, image, cache):
        super().__init__(caller.uid, caller.binary, caller.folder)
        self.image = image
        self.env["XDG_CACHE_HOME"] = f"{cache}/{self.uid}"

    def run(self, *args, **options):
        return super().run(*["--root", self.image] * {"--session", "--close", "--undo"}.isdisjoint(args), *args, **options)

    def start(self, *args, **options):
        return super().start("--root", self.image, *args, **options)


class WarmCaller(Caller):
    """A caller whose Python, shell and hog jobs are forks of a template. The last two start with an exec from Python."""

    def __init__(self, caller):
        super().__init__(caller.uid, caller.binary, caller.folder)

    def python(self, code, *flags, **options):
        request = {"code": "assert 'colorsys' in __import__('sys').modules, 'not a fork'; " + code}
        done = self.run("--batch", "--warm", "-p", "python", "-s", "run.preload=colorsys", "-t", "30", *flags,
                        input=json.dumps(request), **options)
        result = json.loads(done.stdout)
        assert done.stderr == "" or result["status"] == "error", done.stderr
        return {**result, "exit": 137 if result["exit_code"] is None else result["exit_code"]}

    def execute(self, words, *flags, **options):
        return self.python(f"import os; os.execv({words[0]!r}, {words!r})", *flags, **options)

    def sh(self, code, *flags, **options):
        return self.execute(["/bin/bash", "-c", code], *flags, **options)

    def hog(self, words, *flags):
        hog = str(Path(self.binary).with_name("hog"))
        return self.execute([hog, *words.split()], "-t", "60", "-s", f"mounts.read_only={hog}", *flags)
