"""workdir.git: git inside agrees with git outside, and has nothing of the caller's but the history."""
import pytest

from repository import TREES, ci, inside, make_repository, outside

EACH_TREE = pytest.mark.parametrize("flags", TREES, ids=["workdir", "staged"])
QUESTIONS = """git ls-files; git describe --tags --always --dirty; git log --format='%H %s'; git status --porcelain
               git diff --cached; git rev-parse --abbrev-ref HEAD --is-shallow-repository; git tag"""
HISTORY = """echo one > a; ln -s a link; echo '*.log' > .gitignore; git add -A; git commit -qm zero; git tag -a v1 -m v1
             echo two > 'b é'"""
SUBMODULE = "git -c protocol.file.allow=always submodule -q"


@EACH_TREE
@pytest.mark.parametrize("make", ["cp -a repo it", "git -C repo worktree add -q ../it -b other",
                                  "git clone -q --depth 1 file://$PWD/repo it",
                                  "cp -a repo it; cd it; git checkout -q --detach; git gc -q; git update-index --split-index"],
                         ids=["plain", "worktree", "shallow", "detached"])
def test_git_agrees(caller, flags, make):
    make_repository(caller, HISTORY)
    outside(caller, make, ".")
    outside(caller, "echo more >> a; git add a; touch x.log", "it")
    result = ci(caller, QUESTIONS, *flags, folder="it")
    assert (result["stdout"].strip(), result["stderr"], result["warnings"]) == (outside(caller, QUESTIONS, "it"), "", [])


def test_status_agrees_on_what_the_caller_ignores_and_has_changed(user):
    make_repository(user, HISTORY)
    user.write(".config/git/ignore", "*.swp\n")
    outside(user, "touch 'x [1].swp' mine new; echo mine >> .git/info/exclude; echo changed > a; git status")
    script = "git diff-index --name-only HEAD; git status --porcelain"
    assert inside(user, script, "-C", ".") == outside(user, script) == "a\n M a\n?? new"


def test_repository_with_no_commit_or_with_sha256(user):
    outside(user, "git init -q --object-format=sha256 repo; cd repo; touch a; git add a", ".")
    assert inside(user, "git status --porcelain; git commit -qm first; git rev-parse HEAD | wc -c", "--staged").split() == ["A", "a", "65"]


@EACH_TREE
def test_nothing_of_the_callers_comes_in_and_nothing_goes_out(caller, flags):
    make_repository(caller, HISTORY, "MARK-origin")
    outside(caller, """git clone -q MARK-origin repo; cd repo; git fetch -q; git config user.email MARK@example.test
                       git config http.extraHeader 'Authorization: MARK'; git remote add up https://me:MARK@example.test/r
                       echo '# MARK' | tee .git/hooks/pre-commit .git/info/exclude > .git/objects/info/http-alternates
                       echo stashed > a; git stash -q -m MARK; git config --global alias.x MARK""", ".")
    before = outside(caller, QUESTIONS + "; git count-objects")
    script = """! grep -rs MARK /job/ /run/ $HOME; git log --all --oneline | grep -c MARK || true; git remote
                echo new > c; git add c; git commit -qm inside; git tag -d v1 > /dev/null; git gc -q --prune=now; git log -1 --format=%s"""
    assert inside(caller, script.replace("MARK", "M[A]RK"), *flags).split() == ["0", "inside"]
    assert outside(caller, QUESTIONS + "; git count-objects") == before


@pytest.mark.parametrize("make", [
    'echo "gitdir: $OTHER" > .git',
    'ln -s $OTHER .git',
    'git init -q; echo $OTHER > .git/commondir; echo $PWD/.git > .git/gitdir',
    'git init -q; rm -r .git/objects; ln -s $OTHER/objects .git/objects',
    'git init -q; echo $OTHER/objects > .git/objects/info/alternates',
])
def test_hostile_tree_cannot_bring_another_repository(user, make):
    other = make_repository(user, "echo SECRET > file", "other")
    user.mkdir("repo")
    outside(user, f"OTHER={other}/.git; {make}")
    script = "git cat-file --batch-all-objects --batch 2>/dev/null | grep -ac SECRET || true"
    result = ci(user, script, "-C", ".")
    assert (outside(user, script), result["stdout"]) == ("1", "0\n")
    assert len(result["warnings"]) == 1 and "git" in result["warnings"][0]


def test_hostile_tree_runs_nothing_outside(user):
    repo = make_repository(user, "echo '* filter=x' > .gitattributes; mkdir bin")
    outside(user, f"""printf '#!/bin/sh\\ntouch {user.folder}/ran\\n' > bin/git; chmod +x bin/git; touch .gitattributes
                      for key in core.fsmonitor core.pager filter.x.clean core.alternateRefsCommand; do git config $key $PWD/bin/git; done
                      ln -s {user.write("secret", "SECRET")} .git/MERGE_HEAD""")
    done = user.run("-p", "ci", "-C", ".", "-x", "/usr/bin/ls", ".git", cwd=repo, env={"PATH": f"{repo}/bin:/usr/bin"})
    assert "index" in done.stdout and "MERGE_HEAD" not in done.stdout and not (user.folder / "ran").exists()


def test_part_of_a_repository_gets_none_and_is_told(user):
    make_repository(user, "mkdir part; touch part/a.pem")
    result = ci(user, "ls -A", "-C", "part")
    assert result["stdout"] == "a.pem\n" and "give the top folder" in result["warnings"][0]


def test_git_can_be_turned_off(user):
    make_repository(user, "touch a")
    assert inside(user, "ls -A", "-C", ".", "-s", "workdir.git=no") == "a"


@EACH_TREE
def test_submodules(caller, flags):
    make_repository(caller, "echo deep > file", "inner")
    make_repository(caller, f"echo first > file; touch test.key; {SUBMODULE} add ../inner inner", "lib")
    make_repository(caller, f"{SUBMODULE} add ../lib lib; {SUBMODULE} update --init --recursive")
    script = "cat lib/file lib/inner/file lib/test.key; git status --porcelain; git -C lib log --format=%H; " \
        "git ls-files --recurse-submodules"
    assert inside(caller, script, *flags) == outside(caller, script)


def test_staged_has_the_submodules_staged_commit(user):
    make_repository(user, "echo first > file", "lib")
    make_repository(user, f"{SUBMODULE} add ../lib lib")
    outside(user, """echo staged > lib/file; git -C lib commit -qam second; git add lib
                     echo later > lib/file; git -C lib commit -qam third; echo SECRET > lib/untracked""")
    assert inside(user, "cat lib/*", "--staged") == "staged"


def test_hook_in_a_linked_worktree_sees_the_commit_being_made(user):
    repo = make_repository(user, "echo one > a; echo one > b")
    user.write(repo / ".git/hooks/pre-commit", f"#!/bin/sh\nexec {user.binary} -p ci --staged -x git diff --cached --name-only", 0o755)
    script = "git worktree add -q ../linked; cd ../linked; echo two | tee a > b; git commit -qm second b 2>&1"
    assert outside(user, script) == "b"


def test_session_keeps_the_repository_and_says_once_what_is_hidden(caller, open_session):
    repo = make_repository(caller, HISTORY)
    outside(caller, "touch .env")
    session = open_session(caller, "-p", "ci", "-C", repo)
    first, second = session.sh("git commit -q --allow-empty -m step"), session.sh("git log --format=%s")
    assert (second["stdout"].split(), second["warnings"]) == (["step", "first", "zero"], [])
    assert ".env" in first["warnings"][0]
