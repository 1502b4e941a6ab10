"""The work tree and the home folder have the paths that they have outside."""
import json

import pytest

from harness import as_line, output_of
from repository import TREES, ci, inside, make_repository

WHERE = 'pwd -P; echo $HOME; realpath /job /home/sandbox; getent passwd sandbox | cut -d: -f6; ls -A ~; echo x > ~/made'


def places(caller):
    repo, home = f"{caller.folder}/repo", str(caller.folder)
    return [repo, home, repo, home, home, "repo"]


@pytest.mark.parametrize("flags", TREES, ids=["workdir", "staged"])
def test_tree_and_home_are_at_their_own_paths(caller, flags):
    repo = make_repository(caller, "touch file")
    caller.write("private")
    assert output_of(caller.result(*flags, "-x", "sh", "-ec", WHERE, cwd=repo)).split() == places(caller)
    assert not (caller.folder / "made").exists()


@pytest.mark.parametrize("kind", ["user-landlock", "root-landlock"])
def test_under_landlock(make_caller, kind):
    caller = make_caller(kind)
    caller.write("repo/file")
    assert output_of(caller.result("-C", "repo", "-x", "sh", "-ec", WHERE)).split() == places(caller)


@pytest.mark.slow
@pytest.mark.parametrize("isolation", ["gvisor", "microvm"])
def test_in_a_guest(with_isolation, isolation):
    caller = with_isolation(isolation)
    caller.write("repo/file", "text\n"), caller.write("tools/given", "given\n")
    result = caller.result("-C", "repo", "-s", "mounts.read_only=tools", "-p", "sh", "-c", WHERE + "; cat file ~/tools/given")
    assert output_of(result).split() == [*places(caller), "tools", "text", "given"]


@pytest.mark.parametrize("flags", [(), ("--warm",)], ids=["fresh", "warm"])
def test_in_a_batch(user, flags):
    user.write("repo/lib.py")
    code = "import os, lib; print(os.getcwd(), os.path.dirname(lib.__file__), os.environ['HOME'])"
    done = user.run("--batch", "-p", "python", "-C", "repo", *flags, input=(as_line({"code": code}) * 3))
    assert [json.loads(line)["stdout"].split() for line in done.stdout.splitlines()] == [
        [f"{user.folder}/repo", f"{user.folder}/repo", str(user.folder)]] * 3


@pytest.mark.parametrize("flags", [(), ("-s", "session.live=yes")], ids=["files", "live"])
def test_in_a_session(user, open_session, flags):
    user.write("repo/job.py", "import os; print(__file__, os.getcwd(), os.environ['HOME'])")
    session = open_session(user, "-p", "python", "-C", "repo", *flags)
    for _ in range(2):
        assert user.run("--session", session.id, "repo/job.py").stdout.split() == [
            f"{user.folder}/repo/job.py", f"{user.folder}/repo", str(user.folder)]


def test_no_tree_no_change(user):
    assert output_of(user.sh("pwd -P; realpath ~")).split() == ["/job", "/home/sandbox"]


def test_tree_that_is_the_home_folder_gets_a_home_apart(user):
    user.write("file")
    assert output_of(user.sh("pwd -P; realpath ~; ls -A ~; ls file", "-C", ".")).split() == [
        str(user.folder), "/home/sandbox", "file"]


def test_home_through_a_link(user):
    make_repository(user, "touch file")
    done = user.shell("mkdir real; ln -s real link; HOME=$PWD/link sbxrun -C repo -x sh -c 'echo $HOME; touch ~/a; realpath ~/a'")
    assert done.stdout.split() == [f"{user.folder}/link", f"{user.folder}/real/a"]


def test_tree_within_a_mount_is_still_the_copy(user):
    repo = make_repository(user, "echo old > file; echo SECRET > .env; echo .env > .gitignore", "src/repo")
    user.write("src/beside", "beside\n")
    script = "pwd -P; echo new > file; cat ../beside; test ! -e .env"
    assert inside(user, script, "-C", ".", "-s", "mounts.read_only=..", folder="src/repo").split() == [str(repo), "beside"]
    assert (repo / "file").read_text() == "old\n"


def test_tree_whose_path_is_taken_says_so(user):
    make_repository(user, "touch file")
    result = ci(user, "pwd -P", "-C", ".", "-s", f"mounts.read_only={user.folder}/repo")
    assert result["stdout"] == "/job\n" and "the work tree is at /job" in result["warnings"][0]
