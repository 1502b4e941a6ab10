"""The work trees of a repository share git's folder. An undo in one leaves what was done in another meanwhile."""
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from undo import UndoProject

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


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize("work", [COMMIT, f"git checkout -qb my/own; {COMMIT}; git checkout -q -; echo >> README; git stash -q",
                                  f"git worktree add -q ../third; cd ../third; {COMMIT}"], ids=["commit", "switch", "add"])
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
