"""One use of each path through sbxrun, and the judge of what is left when that use has been disturbed."""
import contextlib
import json
import os
import re
import shutil
import signal
import socket
import termios
import time
from pathlib import Path

import images
from harness import quoted, remove, tree
from ports import free_port
from repository import make_repository

# The search for the host's settings makes thousands of calls, so only one scene has it.
COMMON = "-t 5 -s run.settings=never"
WITH_LAYER = "mkdir node_modules; printf 'node_modules\\n.env\\n' > .gitignore; touch node_modules/{1..300}; echo SECRET > .env"

# After a fault, a folder of the host's settings may be left out, and a layer may be copied. So those mounts are not listed.
# A busy batch clones one root for its jobs, whose mounts are in another order, and for root have an id map.
# Its arguments are the host's namespaces, and a file that the job is not given.
PRINT_CONFINEMENT = r"""confinement=$(
    grep -E '^(Uid|Gid|Cap|NoNewPrivs|Seccomp|Sig[BI]|THP)' /proc/self/status
    cat /proc/self/limits /proc/self/oom_score_adj /proc/self/uid_map "$2" .env /proc/1/environ /proc/sys/net/ipv4/tcp_?mem
    echo "cores $(nproc)"; env; hostname; ls /proc/self/fd / /dev /proc/1/task; wc -l < /proc/net/dev
    cut -d ' ' -f 5,6 /proc/self/mountinfo | sed '/^. /s/,idmapped//' | sort |
        grep -Ev '^/(etc|var/lib|usr/lib/jvm)/.* ro,nosuid,nodev|node_modules rw,nosuid,nodev'
    unshare -U echo nested; readlink /proc/self/ns/* | grep -Fx "$1" | cut -d : -f 1
    session=$(cut -d ' ' -f 6 /proc/self/stat); [ "$session" = 1 ] || echo "session $(($$ - session))"
    [ "$ON_HOST_DISK" ] || { stat -f -c %a /tmp; echo $((($(stat -f -c %d /tmp) + 8) / 16)); }
    tr -d '\0' < /proc/1/cmdline
) 2> /dev/null; echo "$confinement end"
"""
WRITE_OUTPUT = 'for i in 1 2 3; do seq 50000 > "$SBXRUN_OUT/$i"; done\n'
CHANGE_TREE = "echo new | tee a b/c > z; mkdir d; seq 50000 > d/added; rm gone; echo new > node_modules/7\n"


def was_cut_short(result):
    causes = ("could not be measured|cannot watch the job|first process was killed|the job's output|the proxy died|publishes ports died|"
              "for new secrets|search of the mounted folders|cannot search .* for secrets|which the job must not read")
    return result["status"] in ("timeout", "disk", "signaled") or re.search(causes, result.get("message") or "")


def differences(made, whole):
    if isinstance(whole, bytes):
        return f"{len(made)} of {len(whole)} bytes"
    return sorted({name for name, _ in made.items() ^ whole.items()})[:9]


class Scene:
    """`script` runs in the caller's folder, and prints results. Each of `effects` must be made wholly or not at all."""

    script, effects, results = "", ["results"], 1
    blameless = ["ok", "error", "cancelled", "timeout"]
    may_be_killed = False

    def __init__(self, caller):
        self.caller, self.intact, self.fallbacks = caller, None, []
        self.temporary = Path(caller.env.setdefault("TMPDIR", str(caller.mkdir("tmp"))))
        self.args = ["\n".join(map(os.readlink, Path("/proc/self/ns").iterdir())), str(caller.write("secret", "SECRET"))]
        self.prepare()

    def prepare(self):
        pass

    def job(self, then=""):
        return quoted("-x", "/bin/sh", "-c", PRINT_CONFINEMENT + then, "sh", *self.args)

    def write_requests(self, *requests):
        self.caller.write("requests", "".join(json.dumps({"args": self.args, **request}) + "\n" for request in requests))

    def reset(self):
        shutil.rmtree(self.caller.folder / "results", ignore_errors=True)
        (self.caller.folder / "patch").unlink(missing_ok=True)

    def settle(self):
        """What a caller would do after a run that went wrong."""

    def start(self, *prefix, **options):
        self.reset()
        return self.caller.start_outside(*prefix, "sh", "-c", self.script, text=True, **options)

    def made(self, effect):
        path = self.caller.folder / effect
        if not path.is_dir():
            return path.exists() and path.read_bytes() or {}
        return {name: content for name, content in tree(path).items() if not name.startswith(".git/")}

    def parse(self, exit_status, printed):
        results = [json.loads(line) for line in printed.splitlines(True) if line.endswith("}\n")]
        return [case for result in results for case in result.get("cases", [result])]

    def observe(self, exit_status, printed):
        """The results, each with what its job printed but for the ids of the run; and the effects."""
        results = self.parse(exit_status, printed)
        for result in results:
            result["stdout"] = re.sub(r"\b1879\d{6}\b|/sbxrun-\d+/\w{6}", "per-run", result.get("stdout", ""))
        return results, {effect: self.made(effect) for effect in self.effects}

    def learn(self, *prefix):
        """Runs it undisturbed."""
        self.reset()
        self.before = self.observe(0, "")[1]
        running, began = self.start(*prefix), time.monotonic()
        printed, said = running.communicate(timeout=60)
        self.seconds = time.monotonic() - began
        results, self.after = self.observe(running.returncode, printed)
        assert running.returncode == 0 and [result["status"] for result in results] == ["ok"] * self.results, (printed, said)
        self.intact = results[0]["stdout"]
        assert self.intact.endswith(" end\n") and "Seccomp:\t2" in self.intact and not re.search("nested|SECRET", self.intact), self.intact
        assert all(self.before[effect] != self.after[effect] for effect in self.effects)
        wrong = self.judge(0, printed, said)
        assert not wrong, wrong

    def is_confined(self, result):
        """A job outlives its PID 1 by a moment. It then finds no command line there and cannot fork, but may still print its end."""
        printed = result["stdout"]
        return any(printed == whole or result["status"] != "ok" and whole.startswith(printed.removesuffix(" end\n"))
                   for whole in [self.intact, *self.fallbacks])

    def judge(self, exit_status, printed, said):
        """Says what is wrong."""
        results, effects = self.observe(exit_status, printed)
        wrong = []
        for effect, made in effects.items():
            if isinstance(made, dict) and "remains in" in printed + said:
                effects[effect] = {name: content for name, content in made.items() if not name.startswith(".sbxrun-")}
        for result in results:
            was_killed = self.may_be_killed and result["status"] in ("signaled", "failed") and result["signal"] == signal.SIGKILL
            if result["status"] not in self.blameless and not was_killed:
                wrong.append(f"the job is blamed: {result['status']}, {result['message']}, {result['stderr']}")
            if not self.is_confined(result):
                wrong.append(f"the confinement differs: {set(result['stdout'].splitlines()) ^ set(self.intact.splitlines())}, "
                             f"{result['status']}, {result.get('message')}")
            applied = {change["applied"] for change in result.get("changes", [])}
            if "repo" in effects and applied - {effects["repo"] == self.after["repo"]}:
                wrong.append(f"the report of what is applied is false: {result['changes']}")
        is_success = exit_status == 0 and all(result["status"] == "ok" for result in results)
        if is_success and len(results) != self.results:
            wrong.append(f"{len(results)} results, and exit status 0")
        for effect, made in effects.items():
            # What a job had written before it was cut short comes back, but is never applied.
            if effect != "repo" and any(map(was_cut_short, results)):
                continue
            if made != self.after[effect] and (is_success or made != self.before[effect]):
                wrong.append(f"{effect} is {'lost' if made == self.before[effect] else 'half made'}: "
                             f"{differences(made, self.after[effect])}, exit status {exit_status}, "
                             f"{[(result['message'], result['warnings']) for result in results]} {said}")
        return wrong


class Single(Scene):
    def prepare(self):
        self.script = (f"exec $SBXRUN --json {COMMON} -s limits.cpu_time=9s --log log -o results -s network.allow=a.test:1 "
                       + self.job(WRITE_OUTPUT))

    def learn(self, *prefix):
        super().learn(*prefix)
        # Where the link to the proxy cannot be made, the job has only its loopback.
        self.fallbacks = [self.intact.replace("\n4\n", "\n3\n", 1)]


class Streams(Scene):
    """With the host's settings, no network and no JSON, so that the job's streams are relayed."""

    effects = []

    def prepare(self):
        self.script = f"exec $SBXRUN -t 5 {self.job()}"

    def parse(self, exit_status, printed):
        return [{"status": "error" if exit_status else "ok", "stdout": printed}]


class Terminal(Streams):
    """The caller's terminal must get the job's text, and have its modes back."""

    def prepare(self):
        self.script = f"exec setsid -c $SBXRUN {COMMON} -T " + self.job("echo shown > /dev/tty")

    def start(self, *prefix):
        self.ends = [open(fd, "rb", buffering=0) for fd in os.openpty()]
        self.modes = termios.tcgetattr(self.ends[1])
        os.set_blocking(self.ends[0].fileno(), False)
        return super().start(*prefix, stdin=self.ends[1])

    def judge(self, exit_status, printed, said):
        wrong = super().judge(exit_status, printed, said)
        with self.ends[0] as master, self.ends[1] as slave:
            if termios.tcgetattr(slave) != self.modes:
                wrong.append(f"the terminal's modes are not restored: exit status {exit_status}, {said}")
            if exit_status == 0 and b"shown" not in (shown := master.read(4096) or b""):
                wrong.append(f"the terminal has only {shown}")
        return wrong


class Published(Scene):
    def prepare(self):
        self.port = free_port()
        self.script = f"exec $SBXRUN --json {COMMON} --publish {self.port}:3000 --publish auto -o results {self.job(WRITE_OUTPUT)}"

    def judge(self, exit_status, printed, said):
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
            return ["the port is still open"]
        return super().judge(exit_status, printed, said)


class Image(Scene):
    """Each run has to unpack the image. What it leaves in the cache must not spoil the next."""

    def prepare(self):
        files = [images.file(f"data/{i}", f"{i}\n") for i in range(100)]
        self.image = images.docker_archive(self.caller.folder / "image.tar", [images.busybox(), [images.folder("data"), *files]])
        self.script = f"exec $SBXRUN --json {COMMON} --root {self.image} -o results {self.job(WRITE_OUTPUT)}"

    def reset(self):
        super().reset()
        remove(self.caller.mkdir(".cache"))

    def judge(self, exit_status, printed, said):
        later = images.in_image(self.caller, self.image, "cat /data/* | wc -l")
        return super().judge(exit_status, printed, said) + [f"the next run gave {later}"] * (later["stdout"] != "100\n")


class Landlock(Scene):
    # Its tracer takes a folder that it cannot measure to be full.
    blameless = [*Scene.blameless, "disk"]

    def prepare(self):
        self.script = f"exec $SBXRUN --json {COMMON} -s run.isolation=landlock -e ON_HOST_DISK=1 -o results {self.job(WRITE_OUTPUT)}"

    def is_confined(self, result):
        """The tracer makes the job's view as it is used, so the job may find a part missing. It must find nothing new."""
        lines = set(result["stdout"].splitlines()) - {"PWD="}
        return lines <= set(self.intact.splitlines()) and (result["status"] != "ok" or result["stdout"].endswith(" end\n"))


class Apply(Scene):
    effects, flags = ["repo"], "-C . --apply -s workdir.apply=gone -s workdir.apply=d/added"
    FILES = ["a", "b/c", "gone", "z"]

    def prepare(self):
        self.repo = make_repository(self.caller, f"{WITH_LAYER}; mkdir b; echo old | tee {quoted(*self.FILES)}")
        self.script = f"cd repo; exec $SBXRUN --json -p ci {COMMON} -e PATH=/usr/bin {self.flags} {self.job(CHANGE_TREE)}"

    def reset(self):
        super().reset()
        for folder in self.repo / "d", *self.repo.glob(".sbxrun-*"):
            shutil.rmtree(folder, ignore_errors=True)
        self.caller.write("repo/node_modules/7")
        # So that no answer of git's is remembered. A run that starts fewer processes would give the others new places.
        os.utime(self.repo / ".git/objects/pack")
        for name in self.FILES:
            self.caller.write(f"repo/{name}", "old\n")

    def is_confined(self, result):
        """If the cache cannot be used, git's objects are copied and not mounted."""
        self.fallbacks = [re.sub(r"^(run|/run/git/.*)\n", "", self.intact, flags=re.M)]
        return super().is_confined(result)


class StagedDiff(Apply):
    effects, flags = ["patch", "results"], "--staged --diff ../patch --collect '**/[ac]*' -o ../results"


class Warm(Scene):
    effects, results = [], 2

    def prepare(self):
        self.write_requests(*[{"code": f"import os, sys; os.execvp('sh', ['sh', '-c', {PRINT_CONFINEMENT!r}, 'sh', *sys.argv[1:]])"}] * 2)
        self.script = f"exec $SBXRUN --batch -j 1 {COMMON} -p python < requests"
        # A job whose fork fails is run cold.
        self.learn()
        self.fallbacks = [self.intact]
        self.script = self.script.replace("--batch", "--batch --warm")
        self.learn()
        assert self.intact not in self.fallbacks


class Cases(Scene):
    effects, results = [], 2

    def prepare(self):
        self.write_requests({"cases": [{}, {}], "code": "int execl(const char *, const char *, ...); int main(int n, char **args) "
                             f'{{ execl("/bin/sh", "sh", "-c", {json.dumps(PRINT_CONFINEMENT)}, "sh", args[1], args[2], (char *)0); }}'})
        self.script = f"exec $SBXRUN --batch -j 1 {COMMON} -s limits.build_timeout=10s -p c < requests"


class Live(Scene):
    def prepare(self):
        self.script = (f"set -e; $SBXRUN --open --live -p sh {COMMON} -e PATH=/usr/bin -s session.idle=5s > id; read id < id\n"
                       f"$SBXRUN --session $id --json {self.job('seq 50000 | tee 1 > 2')}; exec $SBXRUN --close $id -o results")

    def settle(self):
        self.caller.run("--close", (self.caller.folder / "id").read_text().strip() if (self.caller.folder / "id").exists() else "")


class Parallel(Live):
    """An earlier step's process runs beside the job."""

    def prepare(self):
        super().prepare()
        self.script = self.script.replace("--live", "-s session.parallel=yes").replace("\n", "\n$SBXRUN --session $id -c 'sleep 30 &'\n", 1)
