"""The work trees of a repository share git's folder. An undo in one leaves what was done in another meanwhile."""
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from undo import UndoProject

NEW_GIT = "/usr/local/share/sbxrun/runtimes/git/bin"
COMMIT = "echo mine > mine; git add mine; git commit -qm mine"
STATE = "git status -sb; git reflog; git log --oneline --exclude=job --branches --not job; git stash list; git fsck --no-dangling"


def run_beside(caller, is_linked, script, work, setup="true"):
    """Returns the project of the job, and a way to run a script in the other work tree."""
    project = UndoProject(caller)
    project.outside(setup)
    project.git("worktree", "add", "-q", "../linked")
    other = project.path if is_linked else caller.folder / "linked"
    if is_linked:
        project.name, project.path = "linked", caller.folder / "linked"
    project.git("checkout", "-qb", "job")

    def beside(commands):
        project.outside(f"cd {other}; ({commands}) > ../seen")
        return (caller.folder / "seen").read_text()

    with ThreadPoolExecutor() as pool:
        job = pool.submit(project.job, f"touch began; until [ -e go ]; do sleep .02; done; git rm -q README; git commit -qm job; {script}")
        wait_until((project.path / "began").exists)
        beside(work)
        project.write("go", "")
        job.result()
    return project, beside


each_work = pytest.mark.parametrize("work", [
    COMMIT, f"git checkout -qb my/own; {COMMIT}; git checkout -q -; echo >> README; git stash -q",
    f"git worktree add -q ../third; cd ../third; {COMMIT}", "git commit -q --allow-empty -m mine"],
    ids=["commit", "switch", "add", "empty"])


@pytest.mark.parametrize("is_linked", [False, True])
@each_work
def test_work_in_another_stays(caller, is_linked, work):
    project, beside = run_beside(caller, is_linked, "git branch extra job~", work)
    state = f"{STATE}; [ ! -d ../third ] || git -C ../third status -sb"
    wanted = beside(state)
    project.undo()
    assert "mine" in wanted and beside(state) == wanted
    project.outside('test -f README; test -z "$(git status -s; git branch -l extra)"')
    project.undo(project.history()[0]["id"])
    assert beside(state) == wanted and not (project.path / "README").exists()


def test_work_in_the_main_trees_submodule_stays(caller):
    setup = "git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add $PWD/../origin sub"
    work = f"cd sub; git config user.name me; git config user.email me@example.com; {COMMIT}"
    project, beside = run_beside(caller, True, "true", work, setup)
    project.undo()
    assert beside("cd sub; git log -1 --format=%s; git status -s") == "mine\n"


def test_the_jobs_change_to_anothers_branch_is_undone(caller):
    project, beside = run_beside(caller, False, "git update-ref refs/heads/linked job", "git status")
    project.undo()
    assert "job" not in beside("git log --format=%s; git status -s")


def test_a_commit_that_was_packed_is_not_taken_back(caller):
    project, beside = run_beside(caller, False, "git pack-refs --all", COMMIT)
    assert "commit to it once more" in project.refusal()
    beside("git commit -q --allow-empty -m more")
    project.undo()
    assert beside("git log -2 --format=%s; git status -s") == "more\nmine\n" and (project.path / "README").exists()


def test_a_soft_reset_in_the_main_tree_stays(caller):
    project, beside = run_beside(caller, True, "true", "git reset -q --soft $(git commit-tree -p HEAD -m mine HEAD^{tree})")
    project.undo()
    assert beside("git log --format=%s") == "mine\nfirst\n" and (project.path / "README").exists()


@pytest.fixture
def reftable(caller):
    if not os.path.exists(NEW_GIT):
        pytest.skip("needs the git that `make setup` fetches from conda-forge")
    caller.env.update(PATH=f"{NEW_GIT}:{caller.env['PATH']}", GIT_DEFAULT_REF_FORMAT="reftable")


@pytest.mark.slow
@pytest.mark.parametrize("is_linked", [False, True])
@each_work
def test_work_in_another_stays_in_a_reftable(caller, reftable, is_linked, work):
    project, beside = run_beside(caller, is_linked, "true", work)
    state = f"{STATE}; [ ! -d ../third ] || git -C ../third status -sb"
    wanted = beside(state)
    done = project.undo()
    assert "mine" in wanted and beside(state) == wanted
    assert "git's refs stay" in done.stdout + done.stderr and (project.path / "README").exists()


@pytest.mark.slow
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_reftable_is_taken_back_if_the_others_were_idle(caller, reftable, is_linked):
    project, _ = run_beside(caller, is_linked, "git branch extra", "git log")
    project.undo()
    assert project.git("rev-parse", "--show-ref-format") == "reftable"
    assert project.outside("git log --all --format=%s; git branch -l extra; git status -s") == "first"


@pytest.mark.slow
def test_a_removed_reftable_is_brought_back(caller, reftable):
    project, _ = run_beside(caller, False, "rm .git/reftable/*", COMMIT)
    project.undo()
    assert project.outside("git log --format=%s; git status -s") == "first"
