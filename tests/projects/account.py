"""A developer's account for one project: a home folder with the work tree in it, and the environment of a shell."""
import json
import os
import pwd
import shutil
import signal
import stat
import subprocess
from pathlib import Path

from debian import SetupError, output_of

TIMEOUT = 900
# Large, and no suite writes to them, so they are neither saved nor restored.
TOOLCHAINS = (".rustup", ".nvm", "sdk")
# What a package client needs to get through to its registry. Only the setup has these.
NETWORK_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS")

# The passwd entry gives the uid its home, which Java and libuv read from there and not from HOME.
# The hosts file names both loopback addresses, as most machines' does.
# A /tmp of its own keeps what a suite leaves there from the next run.
NO_NETWORK = """
set -e
PATH=$PATH:/usr/sbin:/sbin ip link set lo up
mount --bind "$1/passwd" /etc/passwd
mount --bind "$1/hosts" /etc/hosts
case $HOME in /tmp/*) ;; *) mount -t tmpfs tmpfs /tmp ;; esac
shift
exec setpriv --inh-caps=-all --ambient-caps=-all "$@"
"""


class Account:
    def __init__(self, folder, name, uid):
        self.folder, self.uid = folder, uid
        self.home, self.saved, self.logs = folder / "home", folder / "saved", folder / "logs"
        self.tree = self.home / "src" / name
        # Written last, so it also says that the setup is complete.
        self.env_file = folder / "env.json"
        self.env = json.loads(self.env_file.read_text()) if self.is_ready() else {}

    def is_ready(self):
        return self.env_file.exists()

    def create(self):
        if self.folder.exists():
            output_of("chmod", "-R", "u+rwX", self.folder)
            shutil.rmtree(self.folder)
        self.tree.mkdir(parents=True)
        self.logs.mkdir()
        self.env = {"HOME": str(self.home), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8",
                    "USER": "developer", "LOGNAME": "developer", "SHELL": "/bin/bash"}
        others = [":".join(map(str, user)) + "\n" for user in pwd.getpwall() if user.pw_uid != self.uid]
        gid = os.getgid() if self.uid == os.getuid() else self.uid
        (self.folder / "passwd").write_text("".join(others) + f"developer:x:{self.uid}:{gid}::{self.home}:/bin/bash\n")
        (self.folder / "hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")
        (self.home / ".gitconfig").write_text("[user]\nname = Developer\nemail = developer@example.com\n")

    def prepend_path(self, folder):
        self.env["PATH"] = f"{folder}:{self.env['PATH']}"

    def without_network(self, command):
        return ["unshare", "--user", "--map-current-user", "--keep-caps", "--net", "--mount",
                "sh", "-c", NO_NETWORK, "sh", self.folder, *command]

    def run(self, command, log, env=()):
        """Runs a command in the work tree, and appends its output to the log. Returns its exit status, or None if it timed out."""
        identity = {} if self.uid == os.getuid() else {"user": self.uid, "group": self.uid, "extra_groups": []}
        with log.open("ab") as output:
            process = subprocess.Popen([str(word) for word in command], cwd=self.tree, env={**self.env, **dict(env)},
                                       stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **identity)
        try:
            return process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            return None
        finally:
            try:
                os.killpg(process.pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
            process.wait()

    def do(self, *command, **env):
        """One step of the setup, which must succeed."""
        log = self.logs / "setup.log"
        with log.open("a") as output:
            print("$", *command, file=output)
        if self.uid != os.getuid():
            output_of("chown", "-R", "-h", f"{self.uid}:{self.uid}", self.folder)
        network = {name: os.environ[name] for name in NETWORK_VARIABLES if name in os.environ}
        if self.run(command, log, {**network, **env}) != 0:
            raise SetupError(f"{command[0]} failed; see {log}")

    def git(self, *args):
        return output_of("git", *args, cwd=self.tree, env=self.env)

    def commit(self, tag, ignored):
        with (self.tree / ".gitignore").open("a") as file:
            print("", *ignored, sep="\n", file=file)
        self.do("git", "init", "--quiet", "--initial-branch=main")
        self.do("git", "add", "--all")
        self.do("git", "commit", "--quiet", "--message", f"Release {tag}")
        self.do("git", "tag", "--annotate", "--message", tag, tag)

    def save(self):
        self.saved.mkdir()
        self.do("cp", "--archive", *[path for path in self.home.iterdir() if path.name not in TOOLCHAINS], self.saved)
        self.env_file.write_text(json.dumps(self.env, indent=1))

    def restore(self):
        """Makes the home folder what it was after the setup, with the same modification times."""
        restore_folder(self.saved, self.home, TOOLCHAINS)
        if changes := self.git("status", "--porcelain"):
            raise SetupError(f"the work tree is not clean:\n{changes}")


def signature(path):
    status = path.lstat()
    return "folder" if stat.S_ISDIR(status.st_mode) else (status.st_mode, status.st_size, status.st_mtime_ns)


def restore_folder(saved, live, keep=()):
    wanted = {path.name: signature(path) for path in saved.iterdir()}
    present = {path.name: signature(path) for path in live.iterdir() if path.name not in keep}
    for name, found in present.items():
        if found == wanted.get(name):
            if found == "folder":
                restore_folder(saved / name, live / name)
        elif found == "folder":
            output_of("chmod", "-R", "u+rwX", live / name)
            shutil.rmtree(live / name)
        else:
            Path(live, name).unlink()
    if missing := [saved / name for name in wanted if wanted[name] != present.get(name)]:
        output_of("cp", "--archive", *missing, live)
