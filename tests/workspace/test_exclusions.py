"""Secrets stay hidden whichever option brings files in. Also files that change while they are copied or mounted."""
import json
import os
import shutil
import threading

import pytest

from harness import PYTHON, output_of

TREES = pytest.mark.parametrize("tree", [["-C", "."], ["--staged"]], ids=["workdir", "staged"])
CREDENTIAL = ("[network]\nallow = a.test:443\n[credential a]\nhost = a.test:443\nheader = Key\nfrom_file = repo/token\n")


@pytest.fixture
def project(caller):
    """A git repository that looks like an installation (bin, lib, share) and has secrets in it."""
    top = caller.folder / "repo"
    caller.write("repo/bin/check", f'#!/bin/sh\necho staged; cat {top}/lib/data; cat {top}/conf/.env {top}/share/id_rsa 2>&-; :', 0o755)
    caller.write("repo/lib/data", "data\n")
    assert caller.shell("git init -q; git add .", cwd=top).returncode == 0
    for name in "conf/.env", "share/id_rsa":
        caller.write(f"repo/{name}", "secret")
    return top


@TREES
@pytest.mark.parametrize("by_path", [False, True])
def test_program_in_the_tree_is_the_sandboxs_own_copy(caller, project, tree, by_path):
    check = project / "bin/check"
    check.write_text(check.read_text().replace("staged", "unstaged"))
    result = caller.result("-p", "ci", *tree, "-x", "check" if by_path else check, cwd=project, env={"PATH": f"{project}/bin:/usr/bin"})
    assert output_of(result).split() == ["staged" if tree == ["--staged"] else "unstaged", "data"]


def test_program_in_a_sessions_tree_is_the_sessions(caller, project):
    id = caller.run("--open", "-p", "sh", "--staged", cwd=project).stdout.strip()
    caller.run("--session", id, "-c", "sed -i s/staged/edited/ bin/check")
    done = caller.run("--session", id, "-x", project / "bin/check")
    assert caller.run("--close", id).returncode == 0 and done.stdout.split() == ["edited", "data"]


def test_project_that_looks_like_an_installation_keeps_its_secrets(caller, project):
    assert output_of(caller.result("-x", project / "bin/check")).split() == ["staged", "data"]
    assert "secret" in output_of(caller.result("-s", "mounts.hide=", "-x", project / "bin/check"))


@TREES
def test_untracked_program_runs_and_a_hidden_one_does_not(caller, project, tree):
    tool = caller.write("repo/bin/tool", f"#!/bin/sh\necho ran; cat {project}/conf/.env 2>&-; :", 0o755)
    assert output_of(caller.result(*tree, "-x", tool, cwd=project)) == "ran"
    refused = caller.result(*tree, "-s", "mounts.hide=tool", "-x", tool, cwd=project)
    assert refused["exit"] == 126 and "mounts.hide" in refused["message"]


@TREES
def test_venv_in_the_tree_works_without_its_secrets(caller, project, tree):
    caller.outside(PYTHON, "-m", "venv", "--without-pip", "--copies", ".venv", cwd=project)
    packages = next(project.glob(".venv/lib/python*/site-packages"))
    caller.write(packages / "mine.py", "value = 42")
    caller.write(packages / ".ssh/key", "secret")
    caller.write("repo/.venv/bin/tool", f"#!{project}/.venv/bin/python\nimport mine, os\n"
                 f"print(mine.value, os.path.exists('{packages}/.ssh/key'))", 0o755)
    assert output_of(caller.result(*tree, "-x", "tool", cwd=project, env={"PATH": f"{project}/.venv/bin:/usr/bin"})) == "42 False"


def test_tree_within_an_installation_is_a_copy(caller):
    tool = caller.write("prefix/bin/tool", '#!/bin/sh\nls -A "$1"; echo new > "$1/a"; cat /job/a', 0o755)
    for name in "a", ".env":
        caller.write(f"prefix/lib/app/{name}", "old")
    app = caller.folder / "prefix/lib/app"
    assert output_of(caller.result("-C", app, "-x", tool, app)).split() == ["a", "new"] and (app / "a").read_text() == "old"


@TREES
def test_job_file_that_links_to_a_secret_is_refused(caller, project, tree):
    (project / "job.sh").symlink_to("conf/.env")
    result = caller.result(*tree, "job.sh", cwd=project)
    assert result["exit"] == 125 and "mounts.hide" in result["message"] and "secret" not in result["stderr"]


@pytest.mark.parametrize("way", [["-C", "."], ["--staged"], ["-i", "."], ["-a"], ["-s", "mounts.read_only=."]], ids=lambda way: way[0])
def test_credential_file_comes_by_no_way(caller, project, way):
    caller.write("repo/token", "secret")
    caller.shell("git add token", cwd=project)
    result = caller.result("-p", caller.write("p.ini", CREDENTIAL), *way, "-x", "cat", "token", cwd=project)
    assert (result["exit"], result["stdout"]) == (125, "") and "could read" in result["message"]


def test_credential_file_under_another_name_and_untracked(caller, project):
    os.link(caller.write("repo/token", "secret"), caller.mkdir("other") / "name")
    profile = caller.write("p.ini", CREDENTIAL)
    assert "could read" in caller.result("-p", profile, "-C", "other", "-x", "cat", "name")["message"]
    assert output_of(caller.result("-p", profile, "--staged", "-x", "ls", cwd=project)).split() == ["bin", "lib"]


@pytest.mark.parametrize("way", ["-C .", "--staged", "-i .", "-a", "-s 'mounts.read_only=. -> /tmp/m'"], ids=lambda way: way[:8])
def test_log_and_output_folder_come_by_no_way(caller, project, way):
    names = ["lib/data", "log/sbxrun-2100-01-01.jsonl", "results/1/old"]
    for name in names[1:]:
        caller.write(f"repo/{name}", "secret\n")
    request = json.dumps({"code": 'cd /tmp/m 2>&-; cat "$@" 2>&-', "args": names})
    done = caller.shell(f"git add .; sbxrun -p sh --batch {way} --log log -o results", cwd=project, input=request)
    assert json.loads(done.stdout)["stdout"] == "data\n"


def while_changing(change, action):
    is_done = threading.Event()

    def keep_changing():
        while not is_done.is_set():
            change()

    changer = threading.Thread(target=keep_changing)
    changer.start()
    try:
        return action()
    finally:
        is_done.set()
        changer.join()


@pytest.mark.parametrize("way", [["-C", "top"], ["-i", "top"], ["-s", "mounts.read_only=top -> /job/top"]], ids=lambda way: way[0])
@pytest.mark.slow
def test_entry_that_vanishes_is_skipped(caller, way):
    top = caller.write("top/kept", "kept").parent

    def change():
        for i in range(20):
            (top / str(i)).mkdir()
            (top / f"link{i}").symlink_to("kept")
        for i in range(20):
            shutil.rmtree(top / str(i))
            (top / f"link{i}").unlink()

    results = while_changing(change, lambda: [caller.sh("cat kept top/kept 2>&-; :", *way) for _ in range(25)])
    assert {(result["message"], result["stdout"]) for result in results} == {("", "kept")}


def test_mounted_file_that_is_replaced_during_set_up(caller):
    mounted = caller.write("settings", "whole")
    results = while_changing(lambda: caller.write("new", "whole").rename(mounted),
                             lambda: [caller.result("-s", "mounts.read_only=settings -> /s", "-x", "cat", "/s") for _ in range(40)])
    assert {(result["message"], result["stdout"]) for result in results} == {("", "whole")}


@pytest.mark.parametrize("call", ["newfstatat", "readlink"])
def test_log_folder_that_cannot_be_examined_stops_the_run(user, call):
    user.write("data/log/earlier", "another run's")
    log = user.folder / "data/log"
    log.chmod(0o700)
    command = [user.binary, "-s", f"mounts.read_only={log.parent} -> /data", "-s", f"log.dir={log}", "-x", "grep", "-r", "", "/data"]
    clean = user.outside(*command)
    assert clean.returncode in (1, 2) and not clean.stdout, clean.stderr
    outcomes = [user.outside("strace", "-o", "/dev/null", "-P", log, "-e", f"inject={call}:error=EIO:when={n}", *command)
                for n in (1, 2, 3)]
    assert not any(done.stdout for done in outcomes)
    assert any(done.returncode == 125 and f"cannot examine {log}" in done.stderr for done in outcomes)
