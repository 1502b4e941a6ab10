"""--close with -o loses neither the caller's work nor the session's."""
import pytest

from harness import output_of, tree
from repository import TREES, make_repository, outside
from session import is_gone

START = "mkdir sub; echo old | tee edited removed sub/fixed .dotfile run > tool; chmod 750 run tool"


def close(session, *flags):
    return session.caller.run("--close", session.id, *flags)


@pytest.mark.parametrize("source", TREES)
def test_only_the_sessions_changes_go_back_to_the_tree(caller, open_session, source):
    make_repository(caller, START, ".")
    session = open_session(caller, "-p", "sh", *source)
    output_of(session.sh("touch -r run /tmp/t; echo new | tee sub/fixed run > added; touch -r /tmp/t run; cp edited e; mv e edited"))
    outside(caller, "echo mine > edited; rm removed", ".")
    assert "(--overwrite)" in close(session, "-o", ".").stderr
    done = close(session, "-o", ".", "--overwrite", "-s", "output.max_files=3")
    assert (done.returncode, done.stderr) == (0, "") and is_gone(session)
    assert outside(caller, "cat edited sub/fixed run added; test ! -e removed; stat -c %a run tool", ".").split() == [
        "mine", "new", "new", "new", "750", "750"]


@pytest.mark.parametrize("name, meanwhile", [
    ("edited", "echo mine > edited"), ("edited", "rm edited"), ("added", "echo mine > added"), ("key.pem", "true")])
def test_file_that_both_changed_is_refused(user, open_session, name, meanwhile):
    repo = make_repository(user, f"{START}; echo secret > key.pem")
    session = open_session(user, "-p", "sh", "-C", "repo")
    session.sh(f"echo new | tee run > {name}")
    outside(user, meanwhile)
    before = tree(repo)
    done = close(session, "-o", "repo", "--overwrite")
    assert done.returncode == 123 and name in done.stderr and "another folder" in done.stderr and tree(repo) == before
    assert close(session, "-o", "other").returncode == 0
    assert [(user.folder / "other" / path).read_text() for path in (name, "tool")] == ["new\n", "old\n"]


def test_same_change_on_both_sides_is_no_obstacle(user, open_session):
    make_repository(user, START)
    session = open_session(user, "-p", "sh", "-C", "repo")
    output_of(session.sh("echo same | tee edited > added"))
    outside(user, "echo same | tee edited > added")
    assert close(session, "-o", "repo", "--overwrite").returncode == 0


def test_inputs_of_live_steps_do_not_undo_edits(caller, open_session):
    outside(caller, f"{START}; echo true > job.sh", ".")
    session = open_session(caller, "-p", "sh", "--live")
    output_of(session.step("-i", "edited", "-i", "sub", "job.sh"))
    outside(caller, "echo newer > run", ".")
    output_of(session.sh("echo new >> run", "-i", "run"))
    outside(caller, "echo mine | tee edited sub/fixed > job.sh", ".")
    assert close(session, "-o", ".", "--overwrite").returncode == 0
    assert outside(caller, "cat edited sub/fixed job.sh run; test -x run", ".").split() == ["mine"] * 3 + ["newer", "new"]


def test_collect_into_the_tree_leaves_what_the_job_did_not_write(caller):
    repo = make_repository(caller, START)
    outside(caller, "echo mine > edited")
    result = caller.sh("echo new > run", "--staged", "--collect", "*", "-o", ".", "--overwrite", cwd=repo)
    assert [file["path"] for file in result["files"]] == ["run"]
    assert outside(caller, "cat edited run; test -x run; test -x tool").split() == ["mine", "new"]
