"""The job gets only the git objects that its refs and its index reach."""
import shutil

import pytest

from harness import output_of
from repository import TREES, ci, inside, make_repository, outside

COUNT = "git cat-file --batch-all-objects --batch | grep -ac 'SECRE[T]' || true"
OBJECTS = "git cat-file --batch-all-objects --batch-check='%(objectname)' | sort"
HISTORY = "for n in $(seq 40); do echo $n > file; git add file; git commit -qm $n; done; git tag -a v1 -m v1 HEAD~2"
SLIPS = {
    "reset": "git add .; git reset -q",
    "stash": "git stash -qu; git stash pop -q",
    "stashed": "git stash -qu",
    "packed": "git add .; git commit -qm slip; git gc -q; git reset -q HEAD~",
    "snapshot": "git add .; git update-ref refs/snapshots/1 $(git write-tree); git reset -q",
    "worktree": "git worktree add -q ../other; cp .env ../other; git -C ../other add .",
}


@pytest.mark.parametrize("flags", TREES, ids=["workdir", "staged"])
@pytest.mark.parametrize("slip", SLIPS)
def test_secret_that_was_never_committed_is_out_of_reach(user, flags, slip):
    make_repository(user, "echo a > file")
    outside(user, f"echo SECRET > .env; {SLIPS[slip]}")
    assert (outside(user, COUNT), inside(user, f"git fsck --no-progress; {COUNT}", *flags)) == ("1", "0")


@pytest.mark.slow
def test_objects_follow_the_refs_from_run_to_run(caller):
    make_repository(caller, HISTORY)
    reached = "git rev-list --objects --no-object-names --all --indexed-objects | sort -u"
    for change in ["", "echo SECRET > .env; git add .", "git commit -qm slip", "git tag -a v2 -m v2; git reset -q HEAD~", "git tag -d v2",
                   "mkdir many; for n in $(seq 1700); do echo n$n > many/$n; done; git add many; git commit -qm many",
                   "git commit -q --amend -m again", "git tag -d v1; git reset -q --hard HEAD~35; git gc -q --prune=now",
                   "mkdir -p a/b; echo new > a/b/c; git add a; git write-tree"]:
        outside(caller, change)
        assert inside(caller, f"git fsck --no-progress; {OBJECTS} | md5sum", "-C", ".") == outside(caller, reached + " | md5sum"), change


def test_merge_in_progress_has_its_objects(user):
    make_repository(user, "echo a > file")
    outside(user, """git checkout -qb side; echo b > file; git commit -qam b; git checkout -q main; echo c > file; git commit -qam c
                     git merge side || git branch -D side""")
    assert inside(user, "git show :2:file :3:file MERGE_HEAD:file", "-C", ".").split() == ["c", "b", "b"]


def test_second_run_packs_nothing(user):
    repo = make_repository(user, HISTORY)

    def packs():
        user.outside("strace", "-f", "-e", "execve", "-o", "../calls", user.binary, "-p", "ci", "-C", ".", "--explain", "-x", "true",
                     cwd=repo)
        return (user.folder / "calls").read_text().count('"pack-objects"')

    assert packs() > 0 and packs() == 0
    outside(user, "git commit -q --allow-empty --amend -m amended")
    assert [packs(), packs()] == [1, 0]


@pytest.mark.slow
def test_what_git_said_of_the_objects_is_kept_until_it_may_differ(user):
    repo = make_repository(user, HISTORY)
    outside(user, "echo SECRET > staged; git add staged; sleep 3")

    def run():
        done = user.outside("strace", "-f", "-e", "execve", "-o", "../calls", user.binary, "-p", "ci", "-C", ".", "-x", "sh", "-c", COUNT,
                            cwd=repo)
        return done.stdout.strip(), '"rev-list"' in (user.folder / "calls").read_text()

    assert [run(), run(), run()][::2] == [("1", True), ("1", False)]
    outside(user, "echo public > staged; git add staged")
    assert run() == ("0", True)
    outside(user, "echo SECRET > staged; git commit -qam slip; sleep 3")
    assert run() == ("1", True)
    outside(user, "git update-ref HEAD HEAD~; git read-tree HEAD")
    assert run() == ("0", True)


@pytest.mark.parametrize("harm", ["rm -r sbxrun", "chmod -R a-w sbxrun", "chmod 777 sbxrun", "rm -r sbxrun; touch sbxrun",
                                  "chmod -R u+w .; for f in $(find . -name '*.pack'); "
                                  "do printf X | dd of=$f bs=1 seek=40 conv=notrunc; done",
                                  "for f in $(find . -name chain); do printf X | dd of=$f bs=1 seek=90 conv=notrunc; done"])
@pytest.mark.slow
def test_result_is_the_same_whatever_happened_to_the_cache(user, harm):
    make_repository(user, HISTORY)
    script = f"git fsck --no-progress; {OBJECTS}"
    first = inside(user, script, "-C", ".")
    outside(user, harm, ".cache")
    result = ci(user, script, "-C", ".", "-s", "limits.input=3K")
    assert (output_of(result), result["warnings"]) == (first, [])


def test_session_keeps_its_history_while_other_runs_change_the_cache(caller, open_session):
    repo = make_repository(caller, "echo first > file")
    session = open_session(caller, "-p", "ci", "-C", repo)
    outside(caller, "echo second > file; git commit -qa --amend -m second")
    assert inside(caller, "git show HEAD:file", "-C", ".") == "second"
    assert output_of(session.sh("git show HEAD:file")) == "first"


def test_runs_at_once_share_the_cache(user):
    repo = make_repository(user, HISTORY)
    jobs = [user.start("-p", "ci", "-C", repo, "-x", "git", "rev-list", "--count", "HEAD") for _ in range(6)]
    assert [job.communicate(timeout=120) for job in jobs] == [(b"41\n", b"")] * 6


@pytest.mark.parametrize("has_cache", [True, False])
@pytest.mark.parametrize("setting", ["mounts.hide=prod.key", "workdir.tracked=hide"])
def test_hidden_tracked_file_is_not_in_the_history(user, setting, has_cache):
    make_repository(user, "echo SECRET1 > old; echo a > a")
    if not has_cache:
        user.write(".cache")
    assert inside(user, COUNT, "-C", ".", "-s", setting) == "1"
    outside(user, """mkdir d; git mv old d/prod.key; git commit -qm moved; echo SECRET2 > d/prod.key; git commit -qam changed
                     echo SECRET3 > d/prod.key; git add d""")
    assert inside(user, COUNT, "-C", ".") == "3"
    for flags in TREES:
        assert inside(user, f"({COUNT}) 2> /dev/null; git log --format=%s; git show HEAD:a", *flags, "-s", setting).split() == [
            "0", "changed", "moved", "first", "a"]


@pytest.mark.parametrize("has_cache", [True, False])
def test_hidden_file_is_not_in_the_history_under_an_earlier_name(user, has_cache):
    make_repository(user, "(seq 50; echo SECRET1) > first; echo a > a")
    if not has_cache:
        user.write(".cache")
    flags = ["-C", ".", "-s", "mounts.hide=prod.conf"]
    assert inside(user, COUNT, *flags) == "1"
    outside(user, """git mv first second; echo SECRET2 >> second; git commit -qam moved
                     git checkout -qb side; echo b > b; git add b; git commit -qm side; git checkout -q -
                     git mv second prod.conf; git mv a c; echo SECRET3 >> prod.conf; git commit -qam again
                     git merge -q --no-edit side; echo public > first; git add first; git commit -qm reused""")
    assert inside(user, f"({COUNT}) 2> /dev/null; git show HEAD:first HEAD:c", *flags).split() == ["0", "public", "a"]


def test_link_among_the_objects_brings_no_other_repository(user):
    other = make_repository(user, "echo SECRET > file; git add .; git commit -qm a; git gc -q", "other")
    repo = make_repository(user, "")
    shutil.rmtree(repo / ".git/objects/pack")
    outside(user, f"ln -s {other}/.git/objects/pack .git/objects/pack; git -C {other} rev-parse HEAD~ > .git/refs/heads/theirs")
    result = ci(user, f"({COUNT}) 2>&-", "-C", ".")
    assert (outside(user, COUNT), result["stdout"]) == ("1", "0\n") and "no regular file" in result["warnings"][0]


def test_borrowed_objects_come_once_they_are_allowed(user):
    other = make_repository(user, "echo text > file", "other")
    outside(user, "git clone -q --shared other repo", ".")
    assert "mounts.read_only" in ci(user, "true", "-C", ".")["warnings"][0]
    assert inside(user, "git show HEAD:file", "-C", ".", "-s", f"mounts.read_only={other}/.git/objects") == "text"
