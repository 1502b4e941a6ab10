"""Runs the suites of public projects outside, in a copy (`-C .` and `--staged`) and in place (`-w .`), and compares the results.

Then plants a bug in each project, and requires that every run finds it.
"""
import argparse
import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from account import Account
from catalog import EXTRA_PROJECTS, LANDLOCK_WALLS, PROJECTS, WALLS
from debian import Debian, SetupError
from landlock_host import landlock_prefix
from results import FAILED, OUTCOMES, PASSED
from setups import Setup

ORDINARY_UID = 4242
WAYS = {"outside": None, "-C": ["-p", "ci", "-C", "."], "--staged": ["-p", "ci", "--staged"], "-w": ["-p", "dev", "-w", "."]}


class Run(NamedTuple):
    status: int
    tests: list
    seconds: float
    log: Path

    def count(self, outcome):
        return sum(found == outcome for found, _ in self.tests)

    def ending(self):
        return "timed out" if self.status is None else f"exit {self.status}"

    def __str__(self):
        counts = "/".join(str(self.count(outcome)) for outcome in OUTCOMES) if self.tests else self.ending()
        return f"{counts} {self.seconds:.0f}s"


def progress(text):
    print(text, file=sys.stderr, flush=True)


def plant(bug, account):
    path = account.tree / bug.path
    text = path.read_text()
    if bug.right not in text:
        raise SetupError(f"the bug cannot be planted: {bug.path} does not have {bug.right!r}")
    path.write_text(text.replace(bug.right, bug.wrong, 1))
    account.git("add", bug.path)


def run_suite(project, account, sbxrun, way, with_bug):
    progress(f"{project.name}: {way}{', with the bug' * with_bug}")
    command = shlex.split(project.command)
    flags = project.staged_flags if way == "--staged" else ()
    command = [*sbxrun, *WAYS[way], *flags, "-x", *command] if WAYS[way] else account.without_network(command)
    log = account.logs / f"{way.strip('-')}{'-bug' * with_bug}.log"
    log.unlink(missing_ok=True)
    account.restore()
    try:
        if with_bug:
            plant(project.bug, account)
        start = time.monotonic()
        status = account.run(command, log)
        seconds = time.monotonic() - start
    finally:
        account.restore()
    text = re.sub(r"\x1b\[[0-9;]*m", "", log.read_text(errors="replace"))
    return Run(status, project.read(text), seconds, log)


def describe(tests):
    words = [f"{name} {outcome}" if name else f"{count} more {outcome}" for (outcome, name), count in tests.items()]
    return ", ".join(words[:20] + ["..."] * (len(words) > 20)) or "nothing more"


def failures(run):
    return Counter(name for outcome, name in run.tests if outcome == FAILED)


def difference(outside, inside, walled):
    """Says how a run inside differs from the one outside, or returns None."""
    if not inside.tests:
        return f"no test ran ({inside.ending()})"
    expected, found = (Counter((outcome if name not in walled else "reported", name) for outcome, name in run.tests)
                       for run in (outside, inside))
    if expected != found:
        return f"outside {describe(expected - found)}; inside {describe(found - expected)}"
    # Only a listed test can have failed on one side alone, and then the exit status differs too.
    if inside.status is None or (inside.status != outside.status and failures(inside) == failures(outside)):
        return f"{inside.ending()}, and outside {outside.ending()}"
    return None


def walls_of(name, options):
    return [wall for wall in WALLS + LANDLOCK_WALLS * options.landlock if wall.project == name and not (wall.only_for_root and os.getuid())]


def check(project, account, sbxrun, options):
    """Returns the cells of the project's row, and a sentence for each problem."""
    ways = ["outside"] if options.outside else ["outside", "-w"] if options.in_place else list(WAYS)
    if options.landlock:
        ways = [way for way in ways if way != "-w"]
    walled = {wall.test for wall in walls_of(project.name, options)}
    clean = {way: run_suite(project, account, sbxrun, way, False) for way in ways}
    buggy = {way: run_suite(project, account, sbxrun, way, True) for way in ways}
    problems = []
    if clean["outside"].status is None or not clean["outside"].count(PASSED):
        problems.append(f"outside: the suite did not run ({clean['outside'].ending()}); see {clean['outside'].log}")
    for way in ways[1:]:
        if text := difference(clean["outside"], clean[way], walled):
            problems.append(f"{way}: {text}; see {clean[way].log}")
    cells = [str(clean[way]) if way in ways else "-" for way in WAYS]
    # A run that cannot start fails too, so the exit status proves nothing. A test must fail that the bug also breaks outside.
    broken = failures(buggy["outside"]) - failures(clean["outside"])
    marks = []
    for way in ways:
        run = buggy[way]
        found = run.status and (failures(run) - failures(clean[way])) & broken
        marks.append("yes" if found else "PASSED" if run.status == 0 else "no")
        # If no test runs without the bug either, that has been said.
        if not found and (clean[way].tests or run.status == 0):
            problems.append(f"{way}: no test failed because of the planted bug ({run.ending()}); see {run.log}")
    return [*cells, " ".join(marks)], problems


def set_up(project, account, debian):
    progress(f"{project.name}: setting up in {account.tree}")
    account.create()
    scratch = account.folder / "scratch"
    scratch.mkdir()
    project.set_up(Setup(project, account, debian, scratch))
    shutil.rmtree(scratch)
    account.save()


def open_store(store):
    store.mkdir(parents=True, exist_ok=True)
    if store.stat().st_uid != os.getuid():
        sys.exit(f"{store} belongs to another user; choose a folder with --store")
    return store.resolve()


def lock(path):
    """Holds a lock until the file that it returns is closed."""
    file = path.open("w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        progress(f"waiting for another run, which holds {path}")
        fcntl.flock(file, fcntl.LOCK_EX)
    return file


def print_table(rows):
    rows = [["project", "kind", *WAYS, "bug found", "result"], *rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())
    print("\nCounts are passed/failed/skipped. 'bug found' has a word for each way; PASSED is an exit 0 with the bug in.")


def parse_arguments():
    known = {project.name: project for project in PROJECTS + EXTRA_PROJECTS}
    parser = argparse.ArgumentParser(description=__doc__, epilog="SBXRUN names the binary; the default is ./sbxrun.")
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help=", ".join(known))
    parser.add_argument("--store", type=Path, default=Path(f"/var/tmp/sbxrun-projects-{os.getuid()}"),
                        help="where the projects are kept between runs (default: %(default)s)")
    parser.add_argument("--root", action="store_true", help=f"when started as root, stay root, and do not become uid {ORDINARY_UID}")
    parser.add_argument("--outside", action="store_true", help="leave out the runs in sbxrun")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--in-place", action="store_true", help="leave out the runs in a copy")
    only.add_argument("--landlock", action="store_true", help="run sbxrun with Landlock, under a filter like Docker's; it has no -w")
    parser.add_argument("--fresh", action="store_true", help="set the projects up again")
    parser.add_argument("--shell", action="store_true", help="start bash in one project's work tree, with sbxrun on its PATH")
    options = parser.parse_args()
    if unknown := [name for name in options.projects if name not in known]:
        parser.error(f"no project is called {unknown[0]}; there are {', '.join(known)}")
    if options.shell and len(options.projects) != 1:
        parser.error("--shell takes one project")
    if options.shell and options.landlock:
        parser.error("--shell does not take --landlock")
    if options.root and os.getuid():
        parser.error("--root needs to be started as root")
    # Always in the same order, which is also that of the locks.
    options.projects = [project for name, project in known.items() if name in options.projects] or PROJECTS
    return options


def shell(project, account, binary):
    account.restore()
    progress(f"The suite: sbxrun -p ci -C . -x {project.command}\nChanges are undone at the next run.")
    account.prepend_path(binary.parent)
    return subprocess.call(["bash", "--norc"], cwd=account.tree, env={**account.env, "TERM": os.environ.get("TERM", "dumb")})


def main():
    options = parse_arguments()
    os.umask(0o022)
    try:
        program = b"" if options.outside else Path(os.environ.get("SBXRUN", "sbxrun")).read_bytes()
    except OSError as error:
        sys.exit(f"cannot read the sbxrun binary: {error}")
    uid = os.getuid() or (0 if options.root else ORDINARY_UID)
    store = open_store(options.store)
    debian = Debian(store / "downloads")
    accounts, problems, locks = {}, {}, []
    for project in options.projects:
        locks.append(lock(store / f"{project.name}-{uid}.lock"))
        account = accounts[project.name] = Account(store / f"{project.name}-{uid}", project.name, uid)
        try:
            if options.fresh or not account.is_ready():
                with lock(store / "downloads.lock"):
                    set_up(project, account, debian)
        except (SetupError, OSError) as error:
            problems[project.name] = [f"not set up: {error}"]

    # The setup needed the caller's toolchains. Nothing from here on does.
    if uid != os.getuid():
        os.setgroups([])
        os.setgid(uid)
        os.setuid(uid)
    rows = []
    with tempfile.TemporaryDirectory(prefix="sbxrun-projects-") as folder:
        binary = Path(folder, "sbxrun")
        binary.write_bytes(program)
        binary.chmod(0o755)
        sbxrun = [*landlock_prefix(Path(folder)), binary] if options.landlock else [binary]
        for project in options.projects:
            cells, account = ["-"] * (len(WAYS) + 1), accounts[project.name]
            try:
                if project.name not in problems:
                    if options.shell:
                        return shell(project, account, binary)
                    cells, problems[project.name] = check(project, account, sbxrun, options)
            except (SetupError, OSError) as error:
                problems[project.name] = [str(error)]
            rows.append([f"{project.name} {project.version}", project.kind, *cells, "FAILED" if problems[project.name] else "ok"])

    print_table(rows)
    for name in accounts:
        for wall in [] if options.outside else walls_of(name, options):
            print(f"{name}: {wall.test} is not compared: {wall.reason}")
        for text in problems[name]:
            print(f"{name}: {text}")
    failed = sum(map(bool, problems.values()))
    print(f"{len(rows) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
