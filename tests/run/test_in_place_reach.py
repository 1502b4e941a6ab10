"""-w: the job changes nothing outside the project, what was hidden stays hidden, and ordinary work goes on."""
import os
import shutil
import signal
import socket
import stat
import time

import pytest

from harness import FilteredCaller, descendants, output_of, wait_until
from project import KEY, Project

CONNECT = "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"%s\")'"


@pytest.fixture
def project(caller):
    return Project(caller, {"lib/a.txt": "a\n"})


def busy_until_unreadable(name):
    return f"touch started; for i in $(seq 1000); do [ -e {name} -a ! -r {name} ] && exit; sleep 0.01; done; exit 9"


@pytest.mark.parametrize("name", ["linked", "node_modules/p/index.js"])
def test_write_to_a_hard_link_stays_in_the_project(project, name):
    store = project.caller.write("store/file", "old\n", 0o755)
    project.outside(f"mkdir -p node_modules/p; ln ../store/file {name}; ln README same")
    before = store.stat()
    assert output_of(project.sh(f"stat -c '%a %Y' {name}; echo new >> {name}; echo more >> same")) == f"755 {int(before.st_mtime)}"
    assert (store.read_text(), project.read(name), project.read("README")) == ("old\n", "old\nnew\n", "hello\nmore\n")


def test_secret_is_hidden_under_a_name_that_a_job_linked_to_it(project):
    project.sh("echo > other; ln other .env")
    project.outside("echo colour=made-up >> .env")
    assert "Permission denied" in project.sh("cat other")["stderr"]


def test_nothing_is_left_past_the_last_folder_that_can_be_watched(user):
    project = Project(user)
    script = "mkdir /tmp/d; cd /tmp/d; for i in $(seq 200); do mkdir $i; touch $i/.envrc; done; cp -r . $OLDPWD/d"
    limited = 'echo 100 > /proc/sys/user/max_inotify_watches; exec unshare -U --map-user=4242 --map-group=4242 "$@"'
    run = user.outside("unshare", "-Ur", "sh", "-ec", limited, "sh", user.binary, "-p", "ci", "-w", ".", "-c", script,
                       cwd=project.path)
    assert "max_user_watches" in run.stderr
    assert not list(project.path.rglob(".envrc")) and list(project.path.rglob(".envrc.*"))


def test_hard_link_made_between_steps_stays_in_the_project(project, open_session):
    session = open_session(project.caller, "-p", "ci", "-w", project.path, "-s", "session.parallel=yes")
    store = project.caller.write("store", "old\n")
    output_of(session.sh("ln README lib/same"))
    project.outside("ln ../store lib/linked")
    output_of(session.sh("echo new >> lib/linked; echo more >> lib/same"))
    assert (store.read_text(), project.read("lib/linked"), project.read("README")) == ("old\n", "old\nnew\n", "hello\nmore\n")


def test_local_clone_cannot_damage_its_origin(project):
    project.outside("git clone -q . ../clone")
    clone = project.caller.folder / "clone"
    project.caller.sh("for f in .git/objects/??/*; do chmod u+w $f; echo x > $f; done", "-w", clone)
    assert project.git("fsck") == "" and project.git("show", "HEAD:README") == "hello"


def test_job_leaves_no_set_id_file(project):
    result = project.sh("touch u g; chmod 4755 u; chmod 2755 g; mkdir d; chmod 2755 d; install -m 4755 README i;"
                        "python3 -c 'import os; os.open(\"o\", os.O_CREAT, 0o4755)';"
                        "python3 -c 'import os; os.mknod(\"n\", 0o104755)'; chmod 755 README")
    modes = {path.name: path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID) for path in project.path.iterdir()}
    assert {name for name in modes if modes[name]} == {"d"} and "g" in modes and result["status"] == "ok"


def test_hosts_set_id_file_is_read_only(project):
    path = project.write("tool", "old")
    path.chmod(0o6755)
    assert "Read-only" in project.sh("echo new > tool")["stderr"] and path.stat().st_mode & 0o7777 == 0o6755


@pytest.mark.parametrize("name", ["s", "node_modules/s", ".git/s"])
def test_socket_that_the_host_makes_meanwhile_is_covered(project, name):
    project.caller.mkdir("project/node_modules")
    with socket.socket(socket.AF_UNIX) as server, project.start(busy_until_unreadable(name).replace("! -r", "! -S")) as job:
        wait_until((project.path / "started").exists)
        folder = os.open(project.path, os.O_PATH)
        server.bind(f"/proc/self/fd/{folder}/{name}")
        os.close(folder)
        server.listen()
        (project.path / name).chmod(0o777)
        assert job.wait() == 0
        assert project.sh(CONNECT % name)["status"] != "ok"
        project.outside(CONNECT % name)
    assert project.sh(f"rm {name}")["status"] == "ok"


def test_jobs_own_socket_and_fifo_last_for_the_session(project, open_session):
    session = open_session(project.caller, "-p", "ci", "-w", project.path, "-s", "session.parallel=yes")
    output_of(session.sh("mkdir run; mkfifo run/f; python3 -c 'import socket, time; s = socket.socket(socket.AF_UNIX); s.bind(\"run/s\");"
                         "s.listen(); open(\"up\", \"w\"); time.sleep(25)' >&- 2>&- & until [ -e up ]; do sleep 0.01; done"))
    project.outside("mv run moved")
    output_of(session.sh(f"test -p moved/f && {CONNECT % 'moved/s'} && rm -r moved"))


def test_hosts_fifo_is_covered(project):
    project.outside("mkfifo f")
    assert "outside the sandbox" in project.sh("cat f")["hints"][0]


@pytest.mark.parametrize("name", ["f", "node_modules/f"])
def test_fifo_that_the_host_makes_meanwhile_is_covered(project, name):
    project.caller.mkdir("project/node_modules")
    script = "mkdir d; mkfifo d/own /tmp/other; sleep 0.1;" + busy_until_unreadable(name)
    with project.start(script.replace("&& exit", "&& exec test -p d/own")) as job:
        wait_until((project.path / "started").exists)
        project.outside(f"mkfifo {name}")
        assert job.wait() == 0


@pytest.mark.parametrize("busy", ["for i in $(seq 3000); do [ -e stop ] && break; sleep 0.01; done",
                                  "while [ ! -e stop -a $SECONDS -lt 30 ]; do :; done"])
def test_protected_file_that_the_person_makes_beside_a_busy_job_stays(project, busy):
    with project.start(f"echo > started; {busy}; echo job > .mcp.json; echo job > .envrc") as job:
        wait_until((project.path / "started").exists)
        time.sleep(1.5)  # until the guard has seen that the job's last write has ended
        project.outside("echo mine > .mcp.json; mkdir .vscode; echo mine > .vscode/tasks.json; sleep 0.7; touch stop")
        job.communicate()
    assert project.read(".mcp.json") == project.read(".vscode/tasks.json") == "mine\n" and not (project.path / ".envrc").exists()


@pytest.mark.parametrize("call", ["open(N, 'w')", "os.mknod(N)", "os.mkdir(N)", "os.symlink('README', N)", "os.link('new', N)",
                                  "os.rename('new', N)", "os.open(N, os.O_CREAT)"])
def test_job_that_has_only_read_for_a_while_cannot_plant(user, call):
    project = Project(user)
    wait = "[time.sleep(0.01) for _ in range(3000) if not os.path.exists('new')]"
    with project.start(f"exec python3 -c \"import os, time; N = '.envrc'; print(flush=True); {wait}; {call}; time.sleep(0.1)\"") as job:
        job.stdout.readline()
        time.sleep(0.4)
        project.write("new")
        job.communicate()
    assert [path.name for path in project.path.glob(".envrc*")] == [".envrc.sbxrun-untrusted"]


def test_folder_above_the_project_cannot_be_renamed(user):
    project = Project(user, name="work/project")
    result = project.sh(f"mv {project.path.parent} {project.path.parent}2", "-s", "workdir.home=lasting")
    assert "busy" in result["stderr"]


def test_mount_within_the_project_is_read_only(root):
    project = Project(root)
    root.write("elsewhere/file", "old")
    done = root.outside("unshare", "-m", "sh", "-ec", "mkdir project/m; mount --bind elsewhere project/m;"
                        "$SBXRUN -p sh -w project -c 'cat m/file; echo new > README; echo new > m/file'")
    assert done.stdout == "old" and "Read-only" in done.stderr and project.read("README") == "new\n"


@pytest.mark.parametrize("folder, variable", [(".ssh", None), (".config/nvim", None), (".aws", None), ("bin", "PATH"),
                                              ("p", "XDG_STATE_HOME"), ("p", "XDG_CACHE_HOME"), ("p", "XDG_CONFIG_HOME")])
def test_folder_that_programs_trust_is_refused(user, folder, variable):
    path = user.mkdir(folder)
    env = {variable: f"{path}:/usr/bin:/bin" if variable == "PATH" else f"{path}/x"} if variable else {}
    result = user.sh("true", "-w", path, env=env)
    assert result["exit"] == 125 and "use -C" in result["message"]
    assert user.sh("true", "-w", user.mkdir(".agent/worktrees/one"), env=env)["status"] == "ok"


def test_own_program_and_folders_of_path_are_protected(project):
    project.write("bin/tool", "old")
    project.write("node_modules/.bin/tool", "old")
    binary = project.write("build/sbxrun", "", 0o755)
    shutil.copyfile(project.caller.binary, binary)
    path = ":".join(f"{project.path}/{name}" for name in ("bin", "later", "node_modules/.bin"))
    project.caller.outside(binary, "-p", "sh", "-w", project.path, "-c", "echo new > bin/tool; rm build/sbxrun; mkdir later;"
                           "echo new > node_modules/.bin/tool", env={"PATH": f"/usr/bin:/bin:{path}"})
    assert (project.read("bin/tool"), project.read("node_modules/.bin/tool")) == ("old", "new\n")
    assert binary.exists() and not (project.path / "later").exists()


def test_output_does_not_follow_a_link_that_a_job_left(project):
    target = project.caller.mkdir("elsewhere")
    project.sh(f"ln -s {target} results")
    assert "link in the project" in project.sh("echo x > /out/f", "-o", "results/new")["message"]
    assert not os.listdir(target) and project.sh("echo x > /out/f", "-o", "other")["status"] == "ok"


@pytest.mark.parametrize("trick", ["touch pyvenv.cfg; git rm -rq --cached lib",
                                   "git update-index --add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),lib/prod.conf"])
def test_what_was_hidden_stays_hidden(project, trick):
    project.write("lib/prod.conf", KEY)
    output_of(project.sh(trick))
    for flag in ("-w", "-C"):
        assert KEY not in project.caller.sh("cat lib/prod.conf", flag, project.path)["stdout"]
    assert project.sh("cat lib/prod.conf", "-s", "mounts.show=lib/prod.conf")["stdout"] == KEY


@pytest.mark.parametrize("before, name, save", [
    ("touch lib/CACHEDIR.TAG", "lib/prod.conf", "cp ../key lib/prod.conf"),
    ("touch pyvenv.cfg", "lib/prod.conf", "cp ../key lib/prod.conf"),
    ("true", "lib/sedAbc123", "cp ../key lib/sedAbc123"),
    ("mkdir build", "build/.env", "cp ../key build/.env"),
    ("mkdir -p a/b", "c/b/prod.conf", "mv a c; cp ../key c/b/prod.conf")])
def test_secret_that_the_host_saves_is_covered_at_once(project, before, name, save):
    project.caller.write("key", KEY)
    output_of(project.sh(before))
    with project.start(busy_until_unreadable(name)) as job:
        wait_until((project.path / "started").exists)
        project.outside(save)
        assert job.wait() == 0


def test_secret_is_covered_after_the_queue_of_events_overflows(user):
    project = Project(user)
    with open("/proc/sys/fs/inotify/max_queued_events") as setting:
        events = int(setting.read())
    if events > 100000:
        pytest.skip("the queue is too long to fill")
    with project.start(busy_until_unreadable("lib/prod.conf")) as job:
        wait_until((project.path / "started").exists)
        own = os.readlink("/proc/self/ns/pid")
        guard = next(pid for pid in descendants(job.pid) if os.readlink(f"/proc/{pid}/ns/pid") == own)
        os.kill(guard, signal.SIGSTOP)
        for i in range(events + 10):
            os.utime(project.path / ("README", "started")[i % 2])
        project.write("lib/prod.conf", KEY)
        os.kill(guard, signal.SIGCONT)
        assert job.wait() == 0


def test_failed_read_gets_a_hint_that_does_not_offer_the_secret(project):
    project.write(".env", KEY)
    for script in ("cat .env", "python3 -c 'open(\".env\")'"):
        hint, = project.sh(script)["hints"]
        assert ".env is hidden" in hint and "mounts.show" not in hint


def test_git_moves_between_commits_that_change_a_hidden_name(caller):
    project = Project(caller, {".env.test": "MODE=0\n"})
    project.outside("git branch old; for i in 1 2 3; do echo MODE=$i > .env.test; echo $i > .env.ci; git add -f .env.*;"
                    "git commit -qm $i; done; git checkout -q old; echo x > other; git add other; git commit -qm other")
    result = project.sh("set -e; for i in $(seq 15); do git checkout -q main; git checkout -q old; done; git rebase -q old main;"
                        "cat .env.test .env.ci; git status --short")
    assert (output_of(result), result["stderr"]) == ("MODE=3\n3", "")


def test_sed_edits_a_template_and_a_test_with_a_made_up_key(caller):
    project = Project(caller, {".env.example": "PORT=0\nAPI_KEY=\n", "test_a.py": "n = 0\n" + KEY})
    output_of(project.sh("set -e; for i in $(seq 30); do sed -i \"1s/[0-9]*$/$i/\" .env.example test_a.py; done"))
    assert output_of(project.sh("head -qn 1 .env.example test_a.py; git commit -qam edit")) == "PORT=30\nn = 30"
    project.write(".env.example", KEY)
    assert output_of(project.sh("cat .env.example")) == "PORT=30\nAPI_KEY="


def test_any_tools_temporary_file_can_replace_a_tracked_one(caller):
    project = Project(caller, {"test_a.py": KEY})
    output_of(project.sh("t=$(mktemp -p .); (echo; cat test_a.py) > $t; sleep 0.3; mv $t test_a.py"))


def test_walls_hold_where_no_call_can_be_reported(user):
    project = Project(user)
    result = FilteredCaller(user, "listener").result(
        "-p", "ci", "-w", project.path, "-c", "mkfifo f; sleep 0.3; echo x > .envrc; ! git config user.name x && test -p f")
    assert result["status"] == "ok" and [path.name for path in project.path.glob(".envrc*")] == [".envrc.sbxrun-untrusted"]
