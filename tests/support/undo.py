"""What the tests of --undo share: exact pictures of a tree, and random trees and changes."""
import json
import os
import re
import shlex
import stat

from project import Project

NAMES = ["a", "b", "c.txt", "d e", "-f", "g\nh", "é", "*", "i" * 200]


def picture(top):
    """Each path's mode, owner and content. Git's objects are apart, since an undo leaves the new ones."""
    found = {}

    def visit(path, own):
        status = os.lstat(path)
        mode = status.st_mode
        content = open(path, "rb").read() if stat.S_ISREG(mode) else os.readlink(path) if stat.S_ISLNK(mode) else None
        found[own] = (oct(mode), status.st_uid, content)
        for name in os.listdir(path) if stat.S_ISDIR(mode) else []:
            visit(f"{path}/{name}", f"{own}/{name}")

    visit(str(top), "")
    return found


def is_object(path):
    return re.search(r"/\.git/objects/([0-9a-f]{2}|pack/pack-)", path)


def differences(wanted, found):
    return sorted(path for path in {*wanted, *found}
                  if wanted.get(path) != found.get(path) and (path in wanted or not is_object(path)))


class UndoProject(Project):
    def run(self, *words, **options):
        return self.caller.run(*words, **{"cwd": self.path, **options})

    def job(self, script, *flags):
        result = self.sh(script, *flags)
        assert result["status"] == "ok", result
        return result

    def undo(self, run_id=None):
        done = self.run(f"--undo={run_id}" if run_id else "--undo")
        assert done.returncode == 0, done.stderr
        return done

    def refusal(self, word="--undo"):
        before, done = self.picture(), self.run(word)
        assert done.returncode == 125, done
        self.check(before)
        return done.stderr

    def history(self):
        done = self.run("--history", "--json")
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def picture(self):
        return picture(self.path)

    def check(self, wanted):
        assert not (wrong := differences(wanted, self.picture())), wrong

    @property
    def store(self):
        return next(self.caller.folder.glob(".local/state/sbxrun/project-*/undo"))

    def stored(self):
        return b"".join(path.read_bytes() for path in self.store.rglob("*") if path.is_file() and path.name != "reserve")


def random_script(rng, steps):
    def path():
        return shlex.quote("./" + "/".join(rng.choices(NAMES[:rng.choice([2, 4, len(NAMES)])], k=rng.randint(1, 3))))

    def step():
        one, other, number = path(), path(), rng.randrange(10**6)
        make = f'mkdir -p "$(dirname {one})"'
        return rng.choice([
            *[f"{make}; echo {number} > {one}"] * 5, f"echo {number} >> {one}", f"{make}; seq {number % 90000} > {one}",
            f"true > {one}", f"mkdir -p {one}", f"rm -rf {one}", f"mv {one} {other}", f"rm -rf {one}; ln -s {other} {one}",
            f"ln -s nowhere {one}", f"ln {one} {other}", f"rm -rf {one}; echo {number} > {one}",
            f"rm -f {one}; mkdir {one}", f"chmod {rng.choice(['700', '750', '755', '777'])} {one}",
            "git add -A", f"git add -A; git commit -qm {number}", "git stash -qu", "git stash pop -q",
            f"git checkout -qb b{number}", "git reset -q --hard HEAD~", "git clean -qfdx", f"git tag t{number}",
            "git pack-refs --all", rng.choice(["git gc -q", "rm -rf ./*", "rm -rf ./* .git/*", "git status"])])

    return "exec >/dev/null 2>&1\n" + "\n".join(step() for _ in range(steps)) + "\ntrue"


def random_project(caller, rng, name="project"):
    project = UndoProject(caller, name=name)
    project.outside("set +e\n" + random_script(rng, 40).replace(" .git/*", "") + "\nexit 0")
    return project
