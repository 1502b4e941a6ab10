"""A job's changes to its work tree come back as a patch (--diff), or are written back (--apply)."""
import json
import os
import random
import shutil
import signal
import stat
import subprocess

import pytest

from harness import PYTHON, descendants, is_alive, parse_result, wait_until

GIT = "git -c user.name=test -c user.email=test@example.test"
APPLY_ALL = ["--apply", "-s", "workdir.apply=*", "-s", "workdir.apply=.*"]


def set_up(caller, script, commit=True):
    """Makes the folder `repo`, and runs the script in it."""
    done = caller.shell(f"set -e; mkdir -p repo; cd repo; {'git init -q;' * commit} {script}\n"
                        + f"git add -A; {GIT} commit -qm first --allow-empty" * commit)
    assert done.returncode == 0, done.stderr
    return caller.folder / "repo"


def run(caller, script, *flags, tree=("-C", "."), cwd="repo"):
    return caller.result("-p", "ci", *tree, *flags, "-x", "bash", "-c", script, cwd=caller.folder / cwd)


def changes(result):
    return {change["path"]: (change["change"], change["applied"]) for change in result["changes"]}


def warnings(result):
    return "\n".join(result["warnings"])


def state(folder):
    """What git would see: each file's content and whether it can be run, and each link's target."""
    found = {}
    for parent, folders, files in os.walk(os.fsencode(folder)):
        folders[:] = [name for name in folders if name != b".git"]
        for path in (os.path.join(parent, name) for name in folders + files):
            name = os.path.relpath(path, os.fsencode(folder))
            if os.path.islink(path):
                found[name] = os.readlink(path)
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    found[name] = file.read(), os.access(path, os.X_OK)
    return found


def git_apply(caller, cwd="repo"):
    done = caller.outside("git", "apply", caller.folder / "patch", cwd=caller.folder / cwd, errors="replace")
    assert done.returncode == 0, done.stderr


def expect(caller, script):
    """The state that the script leaves when it runs outside, on a copy."""
    assert caller.shell(f"cp -a repo expected; cd expected; {script}").returncode == 0
    return state(caller.folder / "expected")


START = r"""seq 100 > text; printf 'a\r\nb\r\n' > crlf; printf 'no end' > open; head -c 3000 /dev/urandom > binary
: > empty; : > empty-gone; echo x | tee gone emptied to-folder to-link run > stop; chmod +x stop
ln -s text link; ln -s text link-gone; ln -s text link-to-file; mkdir to-file real; echo x | tee real/a > to-file/a
ln -s real link-to-folder; echo x | tee 'a b' 'q"\' $'new\nline' $'\xff\xfe' ':(top)x' > ./-n"""
EDIT = r"""sed -i s/^50$/fifty/ text; printf 'a\r\nc\r\n' > crlf; printf ' yet' >> open; printf '\0\1' >> binary
echo x > empty; : > emptied; : > new-empty; rm gone empty-gone link-gone; chmod +x run; chmod -x stop; ln -sf crlf link
rm to-folder; mkdir to-folder; echo y > to-folder/a; rm -r to-file; echo y > to-file; ln -sf /etc/passwd to-link
rm link-to-file link-to-folder; echo y > link-to-file; mkdir link-to-folder; echo y > link-to-folder/a
echo y | tee -a 'a b' 'q"\' $'new\nline' $'\xff\xfe' ':(top)x' ./-n ':!new' '*' $'tab\t' > 'new é '
printf '* -diff filter=x\n' > real/.gitattributes; echo 'diff --git a/.git/x b/.git/x' > real/a"""


@pytest.mark.parametrize("kind", ["repository", "staged", "no repository", "sha256"])
def test_git_takes_the_patch(caller, kind):
    if kind == "sha256":
        caller.env["GIT_DEFAULT_HASH"] = kind
    repo = set_up(caller, START, commit=kind != "no repository")
    before, expected = state(repo), expect(caller, EDIT)
    result = run(caller, EDIT, "--diff", "../patch", tree=["--staged"] if kind == "staged" else ["-C", "."])
    assert (result["exit"], result["warnings"], state(repo)) == (0, [], before)
    assert [changes(result)[name] for name in ("text", "gone", "new-empty", "run")] == [
        ("modified", False), ("deleted", False), ("added", False), ("modified", False)]
    git_apply(caller)
    assert state(repo) == expected


def random_tree(chance):
    """Maps paths to a link's target, or to content and a mode. The names are few, so that two trees overlap."""
    names = [b"a", b"b c", b'"', b"\\", b"\n", b"\xff", "é".encode(), b"-", b" ", b"[*]", b"\t"]
    pieces = [b"line\n", b"other\n", b"\r\n", b"\r", b"\0", b"\xfe", b"-- \n", b"@@ -1 +1 @@\n", b"\\ x\n", b"end"]
    tree = {}
    for _ in range(40):
        path = b"/".join(chance.choices(names, k=chance.choice([1, 2, 2, 3])))
        if not any((path + b"/").startswith(other + b"/") or other.startswith(path + b"/") for other in tree):
            content = b"".join(chance.choices(pieces, k=chance.choice([0, 1, 3, 30])))
            tree[path] = b"to " + chance.choice(names) if chance.random() < .15 else (content, chance.random() < .2)
    return tree


BUILD = """import ast, os, sys
os.chdir(sys.argv[1])
os.system("find . -mindepth 1 -maxdepth 1 ! -name .git -exec rm -r {} +")
for path, what in ast.literal_eval(sys.stdin.read()).items():
    os.makedirs(os.path.dirname(path) or b".", exist_ok=True)
    if isinstance(what, bytes):
        os.symlink(what, path)
    else:
        os.write(os.open(path, os.O_WRONLY | os.O_CREAT, 0o755 if what[1] else 0o644), what[0])"""


@pytest.mark.parametrize("seed", range(12))
def test_random_changes(user, seed):
    chance = random.Random(seed)
    before, after = random_tree(chance), random_tree(chance)
    repo = set_up(user, "", commit=seed % 2 == 0)
    user.outside(PYTHON, "-c", BUILD, repo, input=repr(before))
    job = ["-p", "ci", "-C", "repo", "-x", PYTHON, "-c", BUILD, "."]
    result = user.result("--diff", "patch", *job, input=repr(after))
    assert len(result["changes"]) == sum(before.get(path) != after.get(path) for path in {*before, *after})
    git_apply(user)
    assert state(repo) == after

    user.outside(PYTHON, "-c", BUILD, repo, input=repr(before))
    assert user.result(*APPLY_ALL, *job, input=repr(after))["exit"] == 123 and state(repo) == before
    edited = {path: (after[path][0], old[1]) if isinstance(old, tuple) and isinstance(after.get(path), tuple) else old
              for path, old in before.items()}
    assert user.result("--apply", *job, input=repr(edited))["exit"] == 0 and state(repo) == edited


def test_no_change_is_an_empty_patch(caller):
    set_up(caller, "echo x > a; echo 'cat a in/b' > job.sh; mkdir ../in; echo x > ../in/b;"
                   "git diff --no-index --full-index a job.sh > ../patch || true")
    caller.write("loose.sh", "touch a; cp a b; mv b a; mkdir empty; git status")
    for job in "repo/job.sh", "loose.sh":
        result = caller.result("-p", "ci", "-C", "repo", "-i", "in/b", "--diff", "patch", "--apply", job)
        assert (result["exit"], result["changes"], result["warnings"]) == (0, [], [])
    assert (caller.folder / "patch").read_text() == "" and "changes" not in caller.sh("true")


def test_change_that_keeps_size_and_time_is_seen(user):
    set_up(user, "echo x > a")
    assert changes(run(user, "touch -r a /tmp/t; echo y > a; touch -r /tmp/t a", "--apply")) == {"a": ("modified", True)}


def test_patch_for_a_subfolder_applies_anywhere_in_the_repository(user):
    repo = set_up(user, "mkdir sub; echo x > sub/a; echo '*.o' > .gitignore")
    for cwd in "repo", "repo/sub":
        assert list(changes(run(user, "echo y >> a; touch a.o", "--diff", "../patch", tree=["-C", "sub"]))) == ["a"]
        git_apply(user, cwd)
    assert (repo / "sub/a").read_text() == "x\ny\ny\n"


def test_tree_within_an_ignored_folder(user):
    set_up(user, "mkdir -p build/tree; echo x > build/tree/a; echo build > .gitignore")
    for tree in "build/tree", "build":
        result = run(user, "find -name a | xargs sed -i s/x/y/; touch b", "--diff", "../patch", tree=["-C", tree])
        assert len(result["changes"]) == 2, result


def test_patch_has_standard_output_to_itself(caller):
    set_up(caller, "echo x > a")
    for name in "-", "/dev/stdout":
        done = caller.run("-C", "repo", "--diff", name, "-x", "sh", "-c", "echo 'diff --git forged'; echo y > a")
        assert done.stderr == "diff --git forged\n" and done.stdout.startswith("diff --git a/a b/a\n")
    shown = caller.shell(r"""script -qc "sbxrun -C repo --diff - -x sh -c 'printf \"\\033]0;t\\a\" > a'" /dev/null""").stdout
    assert "+\\x1b]0;t\\x07" in shown


@pytest.mark.parametrize("command, why", [
    ("--diff patch -x true", "needs a work tree"), ("--apply -x true", "needs a work tree"),
    ("-C . --diff - --json -x true", "cannot both"), ("-C . --diff - --result /dev/stdout -x true", "cannot both"),
    ("-C . --diff same --result same -x true", "of its own"), ("-C . --diff job.sh job.sh", "would overwrite"),
    ("-C . --diff no/patch -x true", "cannot write"), ("-C . --diff /dev/full job.sh", "no patch is written"),
    ("-C . --apply --batch", "with --batch"), ("-C . --diff patch --mcp", "with --mcp"),
    ("-C . --apply --open", "with --open"), ("--session 1 --apply -x true", "--apply takes no job"),
    ("-C . --apply -s run.isolation=microvm -x true", "does not offer --diff or --apply"),
    ("-C . --apply -s workdir.apply=../x -x true", "relative path")])
def test_refusals(user, command, why):
    user.write("job.sh", "touch a")
    done = user.run(*command.split())
    assert done.returncode == 125 and why in done.stdout + done.stderr


def test_nothing_of_the_repositorys_is_run(user):
    spy = user.write("spy", f"#!/bin/sh\ntouch {user.folder}/ran; cat", 0o755)
    set_up(user, "echo x > a; echo '* filter=spy diff=spy' > .gitattributes")
    for key in "filter.spy.clean", "filter.spy.smudge", "diff.spy.textconv", "diff.external", "core.fsmonitor":
        user.shell(f"git config --global {key} {spy}; git -C repo config {key} {spy}")
    user.shell(f"git config --global diff.noprefix true; git config --global core.hooksPath {user.mkdir('hooks')}")
    (user.folder / "hooks/reference-transaction").symlink_to(spy)
    user.env.update(GIT_EXTERNAL_DIFF=str(spy), TMPDIR=str(user.mkdir("tmp")))
    assert len(run(user, "echo y | tee a > b", "--diff", "../patch", "--apply")["changes"]) == 2
    assert not (user.folder / "ran").exists() and not os.listdir(user.folder / "tmp")
    assert "--- a/a\n" in (user.folder / "patch").read_text()


@pytest.mark.parametrize("tree", [["-C", "."], ["--staged"]])
def test_apply_writes_content_and_keeps_modes(caller, tree):
    repo = set_up(caller, "echo x | tee a > run; chmod 640 a; chmod 755 run")
    result = run(caller, "echo y | tee a > new; mv new run; exit 3", "--apply", tree=tree)
    assert result["exit"] == 3 and changes(result) == {"a": ("modified", True), "run": ("modified", True)}
    assert caller.shell("git -C repo diff --summary; git -C repo status -s").stdout == " M a\n M run\n"
    assert (repo / "a").read_text() == "y\n" and stat.S_IMODE((repo / "a").stat().st_mode) == 0o640
    assert "stay executable" in warnings(result)


def test_globs_let_files_be_added_and_deleted(caller):
    repo = set_up(caller, "mkdir gen; echo x | tee gen/old > kept; echo '*.o' > .gitignore; echo x > gen/a.o")
    script = "rm gen/old; mkdir -p gen/new; echo y | tee gen/new/.a gen/a.o gen/b.o > c.o; chmod 4644 gen/b.o"
    assert "without --apply" in warnings(run(caller, script, "-s", "workdir.apply=gen"))
    result = run(caller, script, "--apply", "-s", "workdir.apply=gen")
    assert result["exit"] == 0 and "git ignores do not come back (workdir.apply): c.o" in warnings(result)
    assert state(repo) == {b".gitignore": (b"*.o\n", False), b"kept": (b"x\n", False),
                           **{name: (b"y\n", False) for name in (b"gen/new/.a", b"gen/a.o", b"gen/b.o")}}


def test_ignored_files_are_left_out(user):
    set_up(user, "printf '*.log\\n!keep.log\\ncache/\\n' > .gitignore; echo x | tee old.log > tracked.log; git add -f tracked.log")
    result = run(user, "echo y | tee old.log tracked.log new.log keep.log; mkdir cache; touch cache/{1..999}; : > .gitignore",
                 "--diff", "../patch", "-s", "output.max_files=3")
    assert list(changes(result)) == [".gitignore", "keep.log", "tracked.log"] and "and 998 more" in warnings(result)


def test_git_that_dies_does_not_pass_for_a_tree_with_no_repository(user):
    repo = set_up(user, "echo '*.log' > .gitignore; echo x > old.log")
    git = user.write("bin/git", "#!/bin/sh\nkill -9 $$", 0o755)
    result = user.result("-C", ".", "--apply", "-x", "sh", "-c", "echo y > old.log", cwd=repo, env={"PATH": f"{git.parent}:/usr/bin"})
    assert (result["status"], (repo / "old.log").read_text()) == ("error", "x\n") and "cannot tell what git ignores" in result["message"]


def test_submodule_has_its_own_ignore_rules(user):
    repo = set_up(user, f"echo '*.a' > .gitignore; git init -q sub; cd sub; echo '*.b' > .gitignore; echo x > f; git add .; "
                        f"{GIT} commit -qm sub; cd ..")
    for tree in ["--staged"], ["-C", "."]:
        assert list(changes(run(user, "cd sub; echo y | tee f 1.a 1.b", "--diff", "../patch", tree=tree))) == ["sub/1.a", "sub/f"]
    git_apply(user)
    assert (repo / "sub/f").read_text() == "y\n"


@pytest.mark.parametrize("tree", [["-C", "."], ["--staged"]])
def test_large_ignored_folder(user, tree):
    repo = set_up(user, "echo node_modules > .gitignore; mkdir node_modules; touch node_modules/{1..6000}")
    assert run(user, "true", "--apply", tree=tree)["warnings"] == []
    result = run(user, "echo y > node_modules/1", "--apply", tree=tree)
    assert result["changes"] == [] and "node_modules" in warnings(result)
    result = run(user, "echo y > node_modules/1", "--apply", "-s", "workdir.apply=*/1", tree=tree)
    assert changes(result) == {"node_modules/1": ("modified", True)} and (repo / "node_modules/1").read_text() == "y\n"


@pytest.mark.parametrize("flags", [[], ["-s", "mounts.hide="]])
def test_never_git(caller, flags):
    repo = set_up(caller, "mkdir sub; touch sub/a")
    config = (repo / ".git/config").read_text()
    result = run(caller, r"""echo x >> .git/config; echo x > .git/hooks/pre-commit; cd sub; ln -s a .gitmodules
                 for name in .git .GIT '.git. ' git~1 .git:x $'.g\xe2\x80\x8cit' 'a\.git'; do mkdir "$name"; touch "$name/config"; done""",
                 "--diff", "../patch", *APPLY_ALL, *flags)
    assert result["changes"] == [] and "git's own files never come back" in warnings(result) and "and 7 more" in warnings(result)
    assert os.listdir(repo / "sub") == ["a"] and (repo / ".git/config").read_text() == config
    assert not (repo / ".git/hooks/pre-commit").exists() and (caller.folder / "patch").read_text() == ""


def test_never_a_repository_by_another_name(user):
    set_up(user, "git init -q --separate-git-dir store", commit=False)
    result = run(user, "echo x >> store/config", "--apply")
    assert result["changes"] == [] and "store/config" in warnings(result)


def test_never_a_hidden_name(caller):
    repo = set_up(caller, "echo x > tracked.pem")
    caller.write("repo/.env", "secret")
    result = run(caller, "mkdir -p .ssh log; echo y | tee .env .ssh/config mine tracked.pem log/forged", "--diff", "../patch",
                 *APPLY_ALL, "-s", "mounts.hide=mine", "--log", "log")
    assert list(changes(result)) == ["tracked.pem"] and "hidden names never come back (mounts.hide): .env" in warnings(result)
    assert (repo / ".env").read_text() == "secret" and not any(repo.glob("**/forged")) and not (repo / "mine").exists()
    assert "secret" not in (caller.folder / "patch").read_text()


def test_never_sbxruns_own_files(user):
    set_up(user, "")
    for option in "--diff", "--result":
        result = run(user, f"echo forged > {option[2:]}", *APPLY_ALL, option, option[2:])
        assert result["exit"] == 123 and not (user.folder / "repo" / option[2:]).read_text().startswith("forged")


def test_never_through_a_link(caller):
    outside = caller.write("outside/a", "x\n")
    repo = set_up(caller, "ln -s ../outside folder; ln -s ../outside/a link; ln ../outside/a hard")
    assert run(caller, "echo y > hard", *APPLY_ALL)["exit"] == 0
    assert run(caller, "rm link; echo y > link", *APPLY_ALL)["exit"] == 123
    result = run(caller, "rm folder; mkdir folder; echo y > folder/a; echo z > hard", *APPLY_ALL)
    assert result["exit"] == 123 and "changed the link folder" in result["message"]
    (repo / "untracked").symlink_to("../outside")
    result = run(caller, "mkdir untracked; echo y > untracked/a", *APPLY_ALL, tree=["--staged"])
    assert result["exit"] == 123 and "would go through a link" in result["message"]
    assert (outside.read_text(), (repo / "hard").read_text(), os.listdir(outside.parent)) == ("x\n", "y\n", ["a"])


def test_never_a_mode_or_an_owner(root):
    repo = set_up(root, "echo x | tee a b > c; chown 4242:4243 a; chmod 600 a; chmod 555 b; chmod 4755 c")
    assert run(root, "chmod 666 a; chmod 600 b; echo y | tee a b; chmod 0 b", "--apply")["exit"] == 0
    assert root.shell("cd repo; stat -c '%a %u %g' a b; cat a b").stdout == "600 4242 4243\n555 0 0\ny\ny\n"
    assert "set-user-ID" in run(root, "echo y > c", "--apply")["message"] and (repo / "c").read_text() == "x\n"


def test_extended_attributes_stay(user):
    path = set_up(user, "echo x > a") / "a"
    try:
        os.setxattr(path, "user.note", b"mine")
    except OSError:
        pytest.skip("the file system has no user attributes")
    run(user, "echo y > a", "--apply")
    assert (path.read_text(), os.getxattr(path, "user.note")) == ("y\n", b"mine")


def start(caller, script, *flags):
    """Returns once the script has run. The job ends when its input does."""
    running = caller.start("-p", "ci", "-C", "repo", "--result", "result", *flags, "-x", "bash", "-c", f"{script}; echo; cat",
                           stdin=subprocess.PIPE)
    running.stdout.readline()
    return running


def finish(caller, running):
    running.communicate(timeout=60)
    return parse_result((caller.folder / "result").read_text(), running.returncode)


@pytest.mark.parametrize("meanwhile", [
    "touch -r sub/b ../t; echo z > sub/b; touch -r ../t sub/b", "rm sub/b", "rm sub/b; mkfifo sub/b", "echo z > gone", "echo z > new",
    "mv sub/b ../b; ln -s ../../b sub/b", "mv sub ..; ln -s ../sub sub"])
def test_never_a_file_that_changed_meanwhile(caller, meanwhile):
    set_up(caller, "mkdir sub; echo x | tee a gone > sub/b")
    running = start(caller, "echo y | tee a new > sub/b; rm gone", *APPLY_ALL, "--diff", "patch")
    caller.shell(f"cd repo; {meanwhile}")
    before = state(caller.folder)
    result = finish(caller, running)
    assert result["exit"] == 123 and result["message"].startswith("no change is applied")
    assert {name for name, now in state(caller.folder).items() if before.get(name) != now} == {b"patch", b"result"}
    assert not any(change["applied"] for change in result["changes"])
    assert (caller.folder / "patch").read_text().count("\n-x\n") == 3


def test_staged_changes_are_relative_to_the_index(user):
    repo = set_up(user, "echo x | tee a > b")
    user.write("repo/b", "unstaged\n")
    result = run(user, "echo y | tee a > b", "--apply", "--diff", "../patch", tree=["--staged"])
    assert result["exit"] == 123 and "b is not the same in the work tree" in result["message"]
    assert (repo / "a").read_text() == "x\n" and "unstaged" not in (user.folder / "patch").read_text()
    for _ in range(2):
        assert changes(run(user, "echo y > a", "--apply", tree=["--staged"])) == {"a": ("modified", True)}
    assert "no change is applied" in warnings(run(user, "echo y > b; exit 1", "--apply", tree=["--staged"]))


@pytest.mark.parametrize("end, flags", [("sleep 60", ["-t", "2"]), ("kill -9 $$", []), ("yes", ["-s", "limits.stream=1K"])])
def test_job_that_is_cut_short_applies_nothing(user, end, flags):
    repo = set_up(user, "echo x > a")
    result = run(user, f"echo half > a; {end}", "--apply", "--diff", "../patch", *flags)
    assert changes(result) == {"a": ("modified", False)} and "half written" in warnings(result)
    assert (repo / "a").read_text() == "x\n" and "+half" in (user.folder / "patch").read_text()


def test_cancelled_run_brings_nothing_back(user):
    repo = set_up(user, "echo x > a")
    running = start(user, "echo y > a", "--apply", "--diff", "patch")
    running.terminate()
    assert finish(user, running)["changes"] == []
    assert ((repo / "a").read_text(), (user.folder / "patch").read_text()) == ("x\n", "")


def test_stalled_reader_does_not_hold_up_a_cancellation(user):
    set_up(user, "")
    with user.start("-t", "60", "-C", "repo", "--diff", "-", "-x", "sh", "-c", "seq 200000 > a") as running:
        running.stdout.read(1)
        running.terminate()
        assert running.wait(20) == -signal.SIGTERM


@pytest.mark.parametrize("script, why", [
    ("truncate -s 100T a", "output.max_size"), ("truncate -s 600M b; ln b c", "output.max_size"),
    ("touch {1..10}", "output.max_files")])
def test_changes_are_bounded(user, script, why):
    repo = set_up(user, "echo x | tee a > z")
    result = run(user, f"echo y > z; {script}", "--diff", "../patch", *APPLY_ALL, "-s", "output.max_files=10")
    assert result["exit"] == 123 and why in result["message"] and (repo / "z").read_text() == "x\n"


def test_odd_entries_are_named_and_spoil_nothing(caller):
    repo = set_up(caller, "mkdir shut; echo x > shut/a")
    result = run(caller, "mkfifo pipe; mkdir -p $(printf 'd/%.0s' {1..200}); echo y > shut/a; chmod 0 shut/a shut .", "--apply")
    assert "FIFOs and devices never come back: pipe" in warnings(result) and "too deep" in warnings(result)
    assert (repo / "shut/a").read_text() == "y\n"


def test_failure_half_way_is_undone(user):
    repo = set_up(user, "mkdir shut; echo x | tee a gone > shut/b; chmod 555 shut")
    before = state(repo)
    result = run(user, "mkdir new; echo y | tee a new/c > shut/b; rm gone", *APPLY_ALL)
    assert result["exit"] == 125 and "cannot put shut/b in the work tree" in result["message"]
    assert state(repo) == before and sorted(os.listdir(repo)) == [".git", "a", "gone", "shut"]


def test_full_disk_changes_nothing(user):
    done = user.shell("""mkdir repo; unshare -rm sh -c 'mount -t tmpfs -o size=64k none repo; echo x | tee repo/a > repo/b
        unshare --map-user=9 --map-group=9 sbxrun -C repo --apply -x sh -c "echo y > a; seq 99999 > b"; echo $?; ls -A repo; cat repo/*'""")
    assert done.stdout == "125\na\nb\nx\nx\n" and "No space left" in done.stderr


def stop_writer_half_way(caller, also="true"):
    repo = set_up(caller, "for i in {1000..3999}; do echo x > $i; done", commit=False)
    running = start(caller, f"for i in ????; do echo y > $i; done; {also}", *APPLY_ALL)
    running.stdin.close()
    running.stdin = None
    wait_until(lambda: any(repo.glob(".sbxrun-*")))
    writer = next(pid for pid in descendants(running.pid) if is_alive(pid) and os.getsid(pid) == pid)
    while (repo / "1003").read_text() == "x\n":
        assert running.poll() is None
    os.kill(writer, signal.SIGSTOP)
    if (repo / "3999").read_text() != "x\n":
        os.kill(writer, signal.SIGCONT)
        finish(caller, running)
        pytest.skip("the moves ended before they could be stopped")
    return repo, running, writer


def contents(repo):
    return {content for content, _ in state(repo).values()}


def test_apply_is_finished_if_the_supervisor_is_killed(user):
    repo, running, writer = stop_writer_half_way(user)
    running.kill()
    running.wait()
    os.kill(writer, signal.SIGCONT)
    running.communicate()
    wait_until(lambda: not is_alive(writer))
    assert contents(repo) == {b"y\n"} and len(os.listdir(repo)) == 3000


def test_apply_is_undone_if_the_writer_is_killed(user):
    repo, running, writer = stop_writer_half_way(user)
    os.kill(writer, signal.SIGKILL)
    assert finish(user, running)["exit"] == 125 and contents(repo) == {b"x\n"} and len(os.listdir(repo)) == 3000


@pytest.mark.parametrize("victim, number", [("writer", signal.SIGKILL), ("supervisor", signal.SIGTERM)])
def test_undo_keeps_what_was_edited_meanwhile(user, victim, number):
    repo, running, writer = stop_writer_half_way(user, "echo y > 0-added; echo y > 0-plain; rm 1001")
    for name in "0-added", "1000", "1001", "saved":
        (repo / name).write_text("z\n")
    (repo / "saved").rename(repo / "1002")
    os.kill(writer if victim == "writer" else running.pid, number)
    result = finish(user, running)
    edited = {name.decode() for name, (content, _) in state(repo).items() if content != b"x\n"}
    assert edited == {"0-added", "1000", "1001", "1002"} == {path for path, (_, applied) in changes(result).items() if applied}
    assert contents(repo) == {b"x\n", b"z\n"} and "2.old was 1000, 3.old was 1001, 4.old was 1002" in warnings(result)


def test_edit_during_the_moves_is_kept(user):
    repo, running, writer = stop_writer_half_way(user)
    (repo / "3999").write_text("mine")
    os.kill(writer, signal.SIGCONT)
    assert "3999 has changed on the host" in finish(user, running)["message"] and contents(repo) == {b"x\n", b"mine"}


def test_log_of_hashes_has_no_names(user):
    set_up(user, "echo x > private-a; chmod u+s private-a")
    run(user, "echo y | tee priv*; mkfifo $(ls)-b", "--apply", "--log", "../log", "-s", "log.content=hashes")
    text = next((user.folder / "log").glob("*.jsonl")).read_text()
    assert "private" not in text and set(json.loads(text.splitlines()[-1])["result"]["changes"][0]) == {"path_sha256", "change", "applied"}


@pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is not installed")
@pytest.mark.xdist_group("backends")
def test_gvisor(caller, with_isolation):
    repo = set_up(caller, "echo x | tee a > gone")
    result = run(with_isolation("gvisor", caller), "echo y | tee a > new; rm gone", "--diff", "../patch", *APPLY_ALL,
                 "--collect", "new", "-o", "../results")
    assert changes(result) == {"a": ("modified", True), "gone": ("deleted", True), "new": ("added", True)}
    assert (repo / "a").read_text() == (caller.folder / "results/new").read_text() == "y\n"
