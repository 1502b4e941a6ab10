"""--undo, --history and --forget, and the changes that a run in place lists."""
import os
import random
import re

import pytest

from harness import wait_until
from undo import UndoProject, picture, random_project, random_script

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZW\n" * 4 + \
    "-----END OPENSSH PRIVATE KEY-----\n"
SMALL = ("-s", "workdir.undo_size=3M")


@pytest.fixture
def project(caller):
    return UndoProject(caller, {"src/a.c": "a\n", "src/b.c": "b\n", ".gitignore": ".env\nnode_modules\n*.log\n"})


def changes(entry):
    return {change["path"]: change["change"] for change in entry["changes"]}


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEEDS", 4))))
def test_random_changes_are_undone_to_the_byte(caller, seed):
    rng = random.Random(seed)
    project = random_project(caller, rng)
    pictures = [project.picture()]
    for number in range(3):
        project.job(f"echo {number} > run{number}\n" + random_script(rng, 15) + f"\necho > end{number}")
        pictures.append(project.picture())
    for wanted in pictures[-2::-1]:
        project.undo()
        project.check(wanted)
    for entry, wanted in zip(project.history(), pictures[1:]):
        project.undo(entry["id"])
        project.check(wanted)


def test_changes_are_listed(project):
    result = project.job("echo x >> src/a.c; rm src/b.c; mkdir -p new/empty; echo > new/c; chmod +x README; git add -A")
    wanted = {"src/a.c": "modified", "src/b.c": "deleted", "new/c": "added", "new/empty": "added", "README": "modified"}
    [entry] = project.history()
    assert changes(result) == changes(entry) == wanted and entry["id"] == result["id"] and entry["git"]
    assert "M src/a.c" in project.run("--history", cwd=project.path / "src").stdout


def test_it_says_what_stays(project):
    project.job("mkdir node_modules; echo > node_modules/m; rm README")
    assert "node_modules stays" in project.undo().stderr and project.read("node_modules/m") == "\n"


def test_what_is_gone_is_not_said_to_stay(project):
    project.job("mkdir node_modules; echo > node_modules/m; rm README")
    project.job("rm -r node_modules; touch junk")
    assert "has to be rebuilt" in project.undo().stderr
    done = project.undo()
    assert (done.returncode, "stays" in done.stderr, (project.path / "README").exists()) == (0, False, True)


def test_the_store_of_a_project_that_is_left_expires(project):
    project.job("rm README", "-s", "workdir.undo_retain=1d")
    store = project.store
    os.utime(store / "history", (0, 0))
    UndoProject(project.caller, name="other").job("true")
    assert not (store / "objects").exists() and project.history() == []


def test_the_list_is_bounded(project):
    before, result = project.picture(), project.job("seq 1100 | xargs touch")
    assert (len(result["changes"]), result["changes_unlisted"]) == (1000, 100)
    project.undo()
    project.check(before)


@pytest.mark.parametrize("script", ["git reset --hard", "git clean -fdx", "rm -rf * .git/*; true", "git commit -qam x",
                                    "chmod 0 src/a.c src .git/HEAD", "rm -r src; ln -s .. src",
                                    "git init -q --template= sub", "mkfifo pipe", "rm src/a.c; chmod 0 .", "mv src node_modules"])
def test_it_takes_back(project, script):
    project.write("src/a.c", "unstaged\n")
    project.write("run.log", "ignored\n")
    before = project.picture()
    project.sh(script)  # the guard may stop a job that closes a folder
    assert len(project.history()) == 1
    done = project.caller.run("--undo", "-w", project.path)
    assert done.returncode == 0, done.stderr
    project.outside("rm -rf node_modules")
    project.check(before)


@pytest.mark.parametrize("levels, width", [(30, 200), (300, 1)])
def test_deep_folders_do_not_block_it(project, levels, width):
    project.sh(f"rm -r src; for i in $(seq {levels}); do d=$(printf %0{width}d 0); mkdir $d; cd -P $d; done; echo > f")
    project.undo()
    assert project.read("src/a.c") == "a\n"
    project.outside("rm -rf 0*")


def test_a_folder_that_is_no_repository(project):
    project.outside("rm -rf .git")
    before = project.picture()
    project.job("rm -r src; git init -q --template=; git add -A; git commit -qm x")
    project.undo()
    assert project.picture() == before


def test_a_linked_worktree(project):
    project.git("worktree", "add", "-q", "../linked")
    linked, before = project.caller.folder / "linked", project.picture()
    assert project.caller.result("-p", "ci", "-w", linked, "-c", "git rm -q README; git commit -qm x")["status"] == "ok"
    assert project.run("--undo", cwd=linked).returncode == 0 and (linked / "README").exists()
    project.check(before)


@pytest.mark.parametrize("is_linked", [False, True])
def test_nothing_outside_the_project_and_its_repository_is_saved(project, is_linked):
    wanted = {project.path}
    if is_linked:
        project.git("worktree", "add", "-q", "../linked")
        wanted = {project.path / ".git", project.caller.folder / "linked"}
        project.name, project.path = "linked", project.caller.folder / "linked"
    project.write(".env", "TOKEN=made-up-value\n")
    project.job("rm README")
    project.undo()
    # Only a snapshot's top listing has absolute names.
    objects = b"".join(path.read_bytes() for path in (project.store / "objects").iterdir())
    assert set(re.findall(rb"\0(/[ -~]+)\0", objects)) & {b"/etc", *map(bytes, wanted)} == set(map(bytes, wanted))


def test_an_index_refresh_is_no_change(project):
    project.job("echo x >> src/a.c; git add -A")
    project.outside("touch -d 2001-01-01 README; git status")
    index = (project.path / ".git/index").read_bytes()
    assert project.job("touch -d 2002-01-01 README; git status")["changes"] == []
    assert index != (project.path / ".git/index").read_bytes() and len(project.history()) == 1
    project.undo()
    assert project.git("status", "--porcelain") == ""


def test_a_change_that_keeps_size_and_time_is_seen(project):
    project.job("sleep 0.05")
    assert changes(project.job("cp -p README /tmp/r; echo HELLO > README; touch -r /tmp/r README")) == {"README": "modified"}


def test_a_later_edit_is_never_overwritten(project):
    first = project.job("echo 1 > README; echo 1 > src/a.c")
    project.write("README", "mine\n")
    assert "README has changed since" in project.refusal()
    project.write("README", "1\n")
    second = project.job("echo 2 > README")
    project.write("src/b.c", "mine\n")
    assert f"--undo={second['id'][:12]}" in project.refusal(f"--undo={first['id']}")
    project.undo()
    project.undo()
    assert [project.read(name) for name in ("README", "src/a.c", "src/b.c")] == ["hello\n", "a\n", "mine\n"]
    assert "no run to undo" in project.refusal() and "undone already" in project.refusal(f"--undo={first['id']}")


def test_objects_stay_for_later_commits(project):
    project.job("echo shared > one; git hash-object -w one")
    project.outside("echo shared > two; git add two; git commit -qm two")
    project.undo()
    assert project.git("show", "HEAD:two") == "shared" and not (project.path / "one").exists()


def test_hidden_files_are_neither_stored_nor_deleted(project):
    project.write(".env", "TOKEN=made-up-value\n")
    project.write("notes", "plain\n")
    project.job(f"mkdir new; printf %s '{KEY}' | tee notes > new/key", "-q")
    assert b"made-up-value" not in project.stored() and KEY.encode() not in project.stored()
    project.undo()
    assert project.read("notes") == "plain\n" and project.read(".env") == "TOKEN=made-up-value\n"
    assert project.read("new/key") == next(project.path.glob("notes.sbxrun-*")).read_text() == KEY


def test_a_job_cannot_end_the_saving_of_a_folder(caller):
    project = UndoProject(caller, {"vendor/x.go": "x\n", "src/y": "y\n"})
    project.write("node_modules/m/index.js", "rebuildable\n")
    project.job("git rm -qr --cached vendor src; touch src/pyvenv.cfg src/CACHEDIR.TAG")
    project.job("rm vendor/x.go src/y node_modules/m/index.js")
    project.undo()
    assert (project.read("vendor/x.go"), project.read("src/y")) == ("x\n", "y\n") and b"rebuildable" not in project.stored()


def test_what_is_too_large_is_read_only(project):
    project.write("data.bin", bytes(400000))
    result = project.sh("echo x > data.bin", *SMALL)
    assert result["status"] == "failed" and (project.path / "data.bin").stat().st_size == 400000
    assert any("workdir.undo_size" in hint and "data.bin" in hint for hint in result["hints"]), result
    project.job("echo x > data.bin")


def test_a_large_write_pushes_out_no_earlier_run(project):
    before = project.picture()
    project.job("rm -r src", *SMALL)
    project.job("for i in $(seq 40); do head -c 150000 /dev/urandom > f$i; done; head -c 4M /dev/urandom > big", *SMALL)
    assert len(project.stored()) < 3 << 20
    project.undo()
    project.undo()
    project.outside("rm f* big")
    project.check(before)


def test_a_file_too_large_to_save_is_never_deleted(project):
    project.job("rm src/a.c", *SMALL)
    project.job("mkdir new; head -c 400000 /dev/zero > new/large", *SMALL)
    project.job("head -c 400000 /dev/zero > README", *SMALL)
    assert "README.sbxrun-" in project.undo().stderr and "new/large stays" in project.undo().stderr
    assert project.read("new/large") == next(project.path.glob("README.sbxrun-*")).read_text() == "\0" * 400000
    assert project.read("README") == "hello\n" and not (project.path / "src/a.c").exists()


@pytest.mark.parametrize("before, write, logs", [("", ">", ["up\nmore\n"]), ("old\n", ">>", ["old\nup\nmore\n"]),
                                                 ("old\n", ">", ["old\n", "up\nmore\n"])])
def test_a_log_that_has_grown_is_kept_and_blocks_nothing(project, before, write, logs):
    if before:
        project.write("server.log", before)
    project.job(f"echo up {write} server.log; echo job >> README")
    project.outside("echo more >> server.log; echo mine >> README")
    assert "README has changed" in project.refusal()
    project.write("README", "hello\njob\n")
    assert "server.log" in project.undo().stderr and project.read("README") == "hello\n"
    assert [path.read_text() for path in sorted(project.path.glob("server.log*"))] == logs


@pytest.mark.parametrize("made, removal, planted, path", [
    ("git init -q --bare --template= n", "rm n/HEAD", "printf '[core]\\npager = planted\\n' >> n/config", "n/config"),
    ("git init -q --bare --template= n", "rm n/HEAD", "mkdir n/hooks; echo planted > n/hooks/update", "n/hooks/update"),
    ("ln -s x .config", "rm .config*", "mkdir -p x/mise; echo planted > x/mise/a.toml", ".config/mise/a.toml")])
def test_undo_out_of_order_brings_back_nothing_that_the_host_runs(project, made, removal, planted, path):
    project.job(made, "-s", "workdir.unprotect=.config/mise")
    middle = project.job(removal, "-s", "workdir.unprotect=.config/mise")
    project.job(planted)
    told = project.undo(middle["id"]).stderr
    assert project.outside(f"grep -s planted {path} || true") == "" and "sbxrun-untrusted" in told


def test_undo_leaves_the_persons_own_settings(project):
    project.outside("mkdir .vscode; echo {} > .vscode/tasks.json; touch .git/hooks/pre-commit; git init -q n;"
                    "git -C n config core.pager less; git config alias.s status")
    before, result = project.picture(), project.job("rm -rf ./* .git/*; true")
    assert project.undo(result["id"]).stderr == ""
    project.check(before)


@pytest.mark.slow
def test_the_store_keeps_to_its_size_and_time(project):
    for _ in range(8):
        project.job("for i in 1 2 3 4; do head -c 180000 /dev/urandom > f$i; done", *SMALL)
    assert len(project.stored()) < 3.3 * 2**20 and 2 <= len(project.history()) < 8
    wait_until(lambda: project.job("true", "-s", "workdir.undo_retain=1s") and not project.history())
    assert len(project.stored()) < 2**20


@pytest.mark.parametrize("content, words", [(b"sbxrun undo 2\n", "another version"), (b"sbxrun undo 1\nx", "damaged")])
def test_no_job_runs_without_a_snapshot(project, content, words):
    project.job("true")
    (project.store / "history").write_bytes(content)
    result = project.sh("touch ran")
    assert result["status"] == "error" and words in result["message"] and not (project.path / "ran").exists()
    assert project.run("--forget").returncode == 0 and not list(project.caller.folder.glob(".local/state/sbxrun/project-*"))
    project.job("true")


def test_a_history_with_one_changed_byte_is_refused(project):
    project.job("rm README")
    history = project.store / "history"
    history.write_bytes(history.read_bytes().replace(b"rm README", b"rm READMF"))
    assert "damaged" in project.refusal()


def test_an_edit_between_the_check_and_the_rename_is_kept(user):
    """strace holds the undo at its first rename, which follows the check."""
    project = UndoProject(user)
    project.job("echo job > README")
    slowed = f"strace -o /dev/null -e trace=renameat2 -e inject=renameat2:delay_enter=1s:when=1 {user.binary} --undo 2>&1"
    edit = "for i in $(seq 3000); do [ -e .sbxrun-undo-* ] && break; sleep 0.01; done; echo mine > README"
    assert "is being changed" in project.outside(f"({edit}) & {slowed} || true") and project.read("README") == "mine\n"


def test_a_damaged_object_changes_nothing(project):
    project.job("rm -r README src")
    next(path for path in (project.store / "objects").iterdir() if path.read_bytes() == b"b\n").write_bytes(b"c\n")
    assert "damaged" in project.refusal()


def test_no_link_is_followed(project):
    outside = project.caller.mkdir("outside")
    project.job("rm src/a.c")
    project.outside("rm -r src; ln -s ../outside src")
    project.refusal()
    assert list(picture(outside)) == [""]


def test_root_restores_the_owner(root):
    project = UndoProject(root, {"src/a": "a\n"})
    project.outside("chown -R 4343:4343 .")
    before = project.picture()
    project.job("rm -r src README")
    project.undo()
    project.check(before)


def test_a_killed_run(project):
    before = project.picture()
    with project.start("rm -r src; echo ready; read x") as job:
        job.stdout.readline()
        job.kill()
    wait_until(lambda: project.history())
    project.write("mine", "mine\n")
    project.undo()
    (project.path / "mine").unlink()
    project.check(before)


def test_two_runs_at_once(project):
    before = project.picture()
    with project.start("echo 1 > one; echo ready; read x; echo 3 > three") as job:
        job.stdout.readline()
        assert changes(project.job("echo 2 > two")) == {"two": "added"}
        job.communicate("\n")
    assert [sorted(changes(entry)) for entry in project.history()] == [["one", "three"], ["two"]]
    project.undo()
    project.undo()
    project.check(before)


def test_what_a_background_process_changes_has_an_entry(project):
    session = project.run("-p", "ci", "-w", ".", "-s", "session.parallel=yes", "--open").stdout.strip()
    try:
        project.run("--session", session, "-c", "echo 1 > README; (until [ -e go ]; do sleep .02; done; rm README) >&- 2>&- &")
        project.write("go")
        wait_until(lambda: not (project.path / "README").exists())
        refusal, [between, _] = project.refusal(), project.history()
        assert between["kind"] == "between" and between["id"][:12] in refusal
        project.undo(between["id"])
        project.undo()
        assert project.read("README") == "hello\n" and len(project.history()) == 4
    finally:
        project.run("--close", session)


def test_apply_is_undone(project):
    before = project.picture()
    assert project.run("-p", "ci", "-C", ".", "--apply", "-s", "workdir.apply=**", "-c",
                       "echo x > README; rm src/a.c; mkdir n; echo > n/f").returncode == 0
    assert [(entry["kind"], len(entry["changes"])) for entry in project.history()] == [("apply", 3)]
    project.undo()
    project.check(before)
