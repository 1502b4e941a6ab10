"""-w: the job works on the real folder, and cannot get at its secrets or plant what the host runs."""
import os
import signal
import time

import pytest

from harness import descendants, output_of, wait_until
from project import KEY, Project


@pytest.fixture
def project(caller):
    return Project(caller, {"src/a.txt": "a\n"})


def until(condition):
    return f"for i in $(seq 2000); do {condition} && break; sleep 0.01; done; {condition} || exit 9"


def test_job_works_at_the_real_path_from_the_callers_subfolder(project):
    result = project.sh("pwd -P; echo new > b.txt; mv a.txt ../moved; realpath /job", cwd=project.path / "src")
    assert output_of(result).split() == [str(project.path / "src"), str(project.path)]
    assert project.git("status", "--short").split() == ["D", "src/a.txt", "??", "moved", "??", "src/b.txt"]
    assert (project.path / "src/b.txt").stat().st_uid == project.caller.uid


def test_files_belong_to_the_projects_owner_when_root_calls(user, root):
    project = Project(user)
    assert root.sh("echo x > made; echo y >> README", "-w", project.path)["status"] == "ok"
    assert (project.path / "made").stat().st_uid == user.uid


def test_edits_are_seen_on_both_sides_at_once(project):
    with project.start("echo job > from-job; " + until("[ -s from-host ]") + "; cat from-host") as job:
        wait_until((project.path / "from-job").exists)
        project.write("from-host", "host\n")
        assert job.communicate()[0] == "host\n"


def test_job_file_and_inputs_leave_nothing_in_the_project(project):
    project.caller.write("data.csv", "1,2\n")
    project.write("src/job.sh", 'echo "$0"; cat /in/data.csv')
    result = project.caller.result("-w", project.path, "-i", "data.csv", "project/src/job.sh")
    assert output_of(result).split() == [str(project.path / "src/job.sh"), "1,2"]
    assert project.git("status", "--short", "--ignored") == "?? src/job.sh"


@pytest.mark.parametrize("folder", [".", "..", "/", "/home"])
def test_home_folder_and_those_above_it_are_refused(user, folder):
    result = user.sh("true", "-w", folder)
    assert result["exit"] == 125 and "home folder" in result["message"]


@pytest.mark.parametrize("isolation", ["gvisor", "microvm", "landlock"])
def test_other_isolations_refuse_by_name(make_caller, isolation):
    user = make_caller("user-landlock" if isolation == "landlock" else "user")
    result = user.sh("true", "-w", user.mkdir("project"), "--isolation", isolation)
    assert f"run.isolation = {isolation} does not offer --in-place" in result["message"]


@pytest.mark.parametrize("name", [".env", "src/deep/prod.conf", ".aws/credentials"])
def test_secret_cannot_be_read_removed_or_replaced(project, name):
    project.write(name, KEY)
    top = name.split("/")[0]
    result = project.sh(f"cat {name}; echo read=$?; rm -rf {top}; mv {top} aside; echo x > {name}; echo x > new; mv new {name};"
                        f"ln {name} linked; git clean -fdxq; grep -r sk-live . /run /proc/self/root/run; true")
    assert result["stdout"] == "read=1\n" and "Permission denied" in result["stderr"]
    assert project.read(name) == KEY
    assert output_of(project.sh(f"cat {name}", "-s", f"mounts.show={name}")) == KEY.strip()


def test_files_move_in_and_out_of_a_folder_that_holds_a_secret(project):
    project.write("src/.env", KEY)
    assert project.sh("git mv README src/ && git mv src/a.txt . && ln a.txt src/b")["status"] == "ok"


@pytest.mark.parametrize("name, save", [(".env", "printf '{}' > new; mv new .env"), ("later.conf", "printf '{}' > later.conf"),
                                        ("a/b/.env", "mkdir -p a/b; printf '{}' > a/b/.env")])
def test_secret_saved_while_the_job_runs_is_covered(project, name, save):
    project.write(".env", "OLD=1\n")
    with project.start("touch started; read; " + until(f"[ ! -r {name} ]") + f"; cat {name}") as job:
        wait_until((project.path / "started").exists)
        project.outside(save.format(KEY))
        output, errors = job.communicate("\n")
    assert (output, job.returncode) == ("", 1) and "Permission denied" in errors


def test_tracked_secret_is_given_as_it_was_staged(caller):
    project = Project(caller, {".env.test": "API_KEY=placeholder\n"})
    project.write(".env.test", KEY)
    assert output_of(project.sh("cat .env.test; git status --short")) == "API_KEY=placeholder"


def test_protected_names_are_read_only_and_new_ones_are_moved_aside(project):
    project.write(".vscode/tasks.json", "{}")
    result = project.sh("cat .vscode/tasks.json; echo x > .vscode/tasks.json; mv .vscode old; echo x > .git/hooks/pre-commit;"
                        "git config core.pager evil; mv .git other; mkdir -p .claude; echo x > .mcp.json; chmod 555 .")
    assert result["stdout"] == "{}" == project.read(".vscode/tasks.json")
    assert sorted(os.listdir(project.path)) == [".claude.sbxrun-untrusted", ".git", ".gitignore", ".mcp.json.sbxrun-untrusted",
                                                ".vscode", "README", "src"]
    assert "evil" not in project.read(".git/config") and not (project.path / ".git/hooks/pre-commit").exists()
    assert sum("workdir.unprotect" in warning for warning in result["warnings"]) == 2


def test_unprotected_name_can_be_made(project):
    project.sh("echo x > .mcp.json", "-s", "workdir.unprotect=.mcp.json")
    assert project.read(".mcp.json") == "x\n"


def test_what_was_planted_is_moved_aside_although_sbxrun_is_killed(project):
    with project.start("touch started; while :; do echo x > .mcp.json; done") as job:
        wait_until((project.path / "started").exists)
        job.kill()
        job.communicate()
    wait_until(lambda: not (project.path / ".mcp.json").exists())


def test_job_is_stopped_if_the_guard_is_killed(project):
    project.write("prod.conf", KEY)
    with project.start("echo new text > draft; mv draft started; sleep 50") as job:
        wait_until((project.path / "started").exists)
        own = os.readlink("/proc/self/ns/pid")
        guard = next(pid for pid in descendants(job.pid) if os.readlink(f"/proc/{pid}/ns/pid") == own)
        os.kill(guard, signal.SIGKILL)
        assert "secrets can no longer be covered" in job.communicate()[1] and job.returncode == 125
    assert project.caller.run("--undo", cwd=project.path).returncode == 0
    assert not (project.path / "started").exists() and project.read("prod.conf") == KEY


@pytest.mark.parametrize("kind", ["session.parallel=no", "session.parallel=yes", "session.live=yes"])
def test_session_in_place_covers_what_the_host_saves_between_steps(project, open_session, kind):
    session = open_session(project.caller, "-p", "ci", "-w", project.path, "-s", kind)
    assert output_of(session.sh("echo one > made; pwd")) == str(project.path)
    project.write("prod.conf", KEY)
    time.sleep(0.5)  # until the guard has seen that a live interpreter sleeps
    project.write(".vscode/settings.json", "{}")
    result = session.sh("cat made prod.conf; echo x > .vscode/settings.json; echo x > .mcp.json")
    assert result["stdout"] == "one\n"
    assert project.read(".vscode/settings.json") == "{}" and not (project.path / ".mcp.json").exists()


def test_another_users_home_and_the_systems_folders_are_refused(root):
    """Both are empty ones of the test's, in a mount namespace of its own."""
    done = root.outside("unshare", "-m", "sh", "-c", "for top in /home /usr/share; do mount -t tmpfs none $top && mkdir $top/other &&"
                        "$SBXRUN -p sh -w $top/other -c true 2>&1; done")
    assert "/home/other is a home folder" in done.stdout and "/usr/share/other is a part of the system" in done.stdout
