"""--apply writes back the whole of a job's change, or nothing, and then says what to do."""
import re
import shlex

import pytest

from harness import tree
from repository import TREES, make_repository, outside

START = r"""printf 'import os\nLIMIT = 5\n\n\ndef main():\n    return LIMIT\n' > a.py; echo one > b; ln -s b link
printf '*.local\n*.bak\nbuild/\n.env\n' > .gitignore; echo 'echo hi' > run; chmod +x run"""
EDIT = "sed -i s/one/two/ b"
MOVE = "grep '^LIMIT' a.py > {0}; sed -i /^LIMIT/d a.py"


def apply(caller, script, *flags):
    return caller.result("-p", "ci", "--apply", *(flags or ["-C", "."]), "-x", "bash", "-ec", script, cwd=caller.folder / "repo")


def said(result):
    return "\n".join([result["message"], *result["warnings"]])


def assert_refused(caller, script, why, *flags):
    before = tree(caller.folder / "repo")
    result = apply(caller, script, *flags)
    assert result["exit"] == 123 and "no change is applied" in said(result) and why in said(result), result
    assert tree(caller.folder / "repo") == before and not any(change["applied"] for change in result["changes"])
    return result


@pytest.mark.parametrize("script", [
    "git stash", "git stash -u", f"{EDIT}; git commit -qam fix", "git commit -qam mine", f"git checkout -qb side; {EDIT}",
    f"{EDIT}; git tag v1", "git checkout -q --detach; git commit -qam mine; git checkout -q HEAD~"])
def test_work_left_in_git(user, script):
    make_repository(user, START)
    outside(user, "echo '# mine' >> a.py")
    assert_refused(user, script, "outside the sandbox")


def test_stash_in_a_submodule_or_a_shown_repository(caller):
    make_repository(caller, "git init -q sub; cd sub; echo x > f; git add f; git commit -qm sub; cd ..; echo x > f")
    outside(caller, "echo mine | tee f > sub/f")
    assert_refused(caller, "git -C sub stash", "sub/.git/refs/stash")
    assert_refused(caller, "git stash", ".git/refs/stash", "-C", ".", "-s", "mounts.show=.git")


@pytest.mark.parametrize("script", [
    "git status; git diff", "git add -A", "git stash; git stash pop", "git checkout main", "git config core.hooksPath .husky",
    "git commit -qam try; git reset -q HEAD~", "git init -q build/fixture; touch build/test.pem"])
def test_git_used_in_passing(user, script):
    repo = make_repository(user, START)
    result = apply(user, f"{EDIT}; {script}")
    assert (result["exit"], (repo / "b").read_text()) == (0, "two\n"), result


@pytest.mark.parametrize("source", TREES)
@pytest.mark.parametrize("name", ["limits.py", "new/limits.py", "it's $(new).py", "limits.local", "build/limits.py"])
def test_moved_line_and_the_advice(user, source, name):
    repo = make_repository(user, START)
    script = f"mkdir -p new build; {MOVE.format(shlex.quote(name))}"
    option = re.search(r"-s '?workdir.apply=[^ ,]+", assert_refused(user, script, name, *source)["message"])[0]
    assert apply(user, script, *source, *shlex.split(option))["exit"] == 0
    assert (repo / name).read_text() == "LIMIT = 5\n" and "LIMIT =" not in (repo / "a.py").read_text()


@pytest.mark.parametrize("script, why", [
    ("touch new", "added new"), (f"{EDIT}; rm a.py", "deleted a.py"), ("mv a.py c.py", "workdir.apply=a.py -s workdir.apply=c.py"),
    (f"{EDIT}; chmod +x a.py", "a.py executable"), ("chmod -x run", "run not executable"), (f"{EDIT}; ln -sf a.py link", "link link"),
    ("sed -i s/one/two/ link", "link link"), ("echo LIMIT=6 > .env; sed -i s/5/None/ a.py", "wrote .env"),
    (f"{EDIT}; d=$(printf 'd/%.0s' {{1..200}}); mkdir -p $d; echo x > $d/f", "too deep")])
def test_part_that_cannot_be_applied(user, script, why):
    make_repository(user, START)
    assert_refused(user, script, why)


def test_renamed_program_does_not_lose_its_mode(user):
    make_repository(user, START)
    assert_refused(user, "mv run go", "go executable", "-C", ".", "-s", "workdir.apply=*")


def test_file_that_is_already_there_needs_no_name(user):
    repo = make_repository(user, START)
    outside(user, "echo same > generated")
    assert apply(user, f"{EDIT}; echo same > generated", "--staged")["exit"] == 0 and (repo / "b").read_text() == "two\n"


@pytest.mark.parametrize("script", [
    "sed -i.bak /import/d a.py", "mkdir build; cp a.py build; sed -i /import/d a.py",
    "mkdir build; (echo import os; seq 9) > build/out.py; sed -i /import/d a.py",
    "(cat a.py; echo more) > a.local; sed -i -z 's/:\\n   /:/' a.py"])
def test_ignored_copy_is_no_move(user, script):
    repo = make_repository(user, START)
    result = apply(user, script)
    assert result["exit"] == 0 and outside(user, "git status -s --ignored") == "M a.py", (result, tree(repo))


CACHES = """python3 -c 'import a'; mkdir -p .ruff_cache/1 .cache other; echo x | tee .eslintcache .ruff_cache/1/x .cache/x.pem > other/x
echo 'Signature: 8a477f597d28d172789f06886806bc55' > other/CACHEDIR.TAG"""


@pytest.mark.parametrize("has_git", [True, False])
@pytest.mark.parametrize("flags", [[], ["-s", "workdir.apply=*"]])
def test_cache_is_no_part_of_the_change(user, has_git, flags):
    repo = make_repository(user, START)
    outside(user, "echo old > .eslintcache" + "; rm -rf .git" * (not has_git))
    before = tree(repo)
    result = apply(user, f"{CACHES}; {EDIT}", "-C", ".", "--diff", "../patch", *flags)
    assert (result["exit"], result["warnings"], tree(repo)) == (0, [], {**before, "b": b"two\n"})
    assert (user.folder / "patch").read_text().count("diff --git") == 1


def test_cache_that_is_tracked_or_named_comes_back(user):
    repo = make_repository(user, f"{START}; mkdir .cache; echo old > .cache/kept")
    assert apply(user, "echo new | tee .cache/kept .eslintcache", "-C", ".", "-s", "workdir.apply=.eslintcache")["exit"] == 0
    assert (repo / ".cache/kept").read_text() == (repo / ".eslintcache").read_text() == "new\n"


def formatter(body):
    return "python3 -c " + shlex.quote(f"import json, sys\nold = open('a.py').read()\nf = open('a.py', 'w')\n{body}")


@pytest.mark.parametrize("script", [
    formatter("1 / 0"), formatter("f.write(old[:25]); 1 / 0"), formatter("f.write(old[:-3]); sys.exit(123)"),
    formatter("f.write(old.replace('os', 'sys')[:23]); 1 / 0"), formatter("f.write('# new\\n'); 1 / 0"),
    formatter("json.dump({'a': 1, 'b': f}, f)"), "absent a.py > a.py", "sh -c 'kill -SEGV $$' > a.py; true"])
def test_crashed_formatter(user, script):
    make_repository(user, START)
    assert_refused(user, f"{EDIT}; {script}", "a.py has lost its end")


@pytest.mark.parametrize("old, new", [
    ("a = 1  \nb = 2\n\n\n", "a = 1\nb = 2\n"), ("\n\n", ""), ("x", "x\n"), ("import os\nx = 1\n", "x = 1\n"),
    ("b\nc\na\nc\n", "a\nb\nc\n"),
    ("f(\n  'a',\n)\n", 'f("a")\n'), ("unformatted\n", "fixed\n"), ("y = 0\nz = 1\nreturn 0\n", "z = 1\nreturn 0\n"),
    ("import six\nprint(u'x')\n", "print('x')\n"), ("a\r\nb\r\n", "a\nb\n")])
def test_fixer_that_fails_is_applied(user, old, new):
    path = user.write("repo/a", old)
    result = apply(user, f"printf %s {shlex.quote(new)} > a; exit 1")
    assert (result["exit"], result["warnings"], path.read_bytes()) == (1, [], new.encode())


def test_job_that_succeeds_may_empty_a_file(user):
    path = user.write("repo/a", "text\n")
    assert apply(user, ": > a")["exit"] == 0 and path.read_text() == ""
