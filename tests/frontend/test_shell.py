"""sbxrun-sh: its arguments, its project, its session, and npm, make and GitHub Actions as its callers."""
import json
import os
import shutil
import signal
import socket
import subprocess
from hashlib import sha256

import pytest

from harness import wait_until
from registries import add_npm_package
from shell import ShellProject
from web_server import Server

TOKEN = "npm_Zx8Qw3Er5Ty7Ui9Op1As2Df4Gh6Jk8Lm0Nb2V"


@pytest.fixture
def project(caller):
    caller.write("private", "home secret\n")
    with ShellProject(caller, {"sub/a": "a\n", "args.sh": 'echo "$0|$1"\n'}) as made:
        yield made


def refusal(done):
    assert (done.returncode, done.stdout) == (125, ""), done
    return done.stderr


def test_each_form_of_call(project):
    outside = project.caller.write("outside.sh", 'echo "$0|$1"; false; echo on')
    assert project.call("-c", 'echo "$0|$1|$#"', "name", "a b", "-c").stdout == "name|a b|2\n"
    assert project.call("echo lone; echo string").stdout == "lone\nstring\n"
    assert project.call("/bin/pwd").stdout == f"{project.path}\n"
    assert project.call("args.sh", "x").stdout == "args.sh|x\n"
    assert project.call(outside, "x").stdout == f"{outside}|x\non\n"
    assert project.call("-e", "-o", "pipefail", outside).stdout == f"{outside}|\n"
    for options in (["-"], ["--"], ["--rcfile", "/dev/null"], ["-oo", "nounset", "pipefail"]):
        assert project.call(*options, outside, "x").stdout == f"{outside}|x\non\n"
    assert project.outside(f"bash -c '{project.shell} <(echo echo piped)'") == "piped"
    assert project.call(input="echo $((6 * 7))").stdout == "42\n"
    assert project.call("-ec", "false; echo on").returncode == 1
    assert project.call("../missing.sh", "x").returncode == 127
    assert [project.call("-c", code).returncode for code in ("exit 7", "no-such-command", "kill $$")] == [7, 127, 143]


def test_streams_may_be_a_socket_and_one_appended_file(project):
    log = project.caller.write("log", "before\n")
    ours, theirs = socket.socketpair()
    with ours, theirs, open(log, "a") as both:
        ours.send(b"typed\n")
        project.call("read line; echo $line; echo 2 >&2; echo 3", stdin=theirs, stdout=both, stderr=both)
    assert log.read_text() == "before\ntyped\n2\n3\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_signal_ends_the_command_and_not_the_session(project, number):
    project.output("touch /tmp/kept")
    with project.caller.start_outside(project.shell, "-c", "echo up; sleep 77", cwd=project.path) as call:
        call.stdout.readline()
        call.send_signal(number)
        assert call.wait() == -number
    wait_until(lambda: project.output("ls /tmp/kept; pgrep -x sleep; true") == "/tmp/kept")


def test_first_calls_at_once_share_one_session(project):
    calls = [project.caller.start_outside(project.shell, "-c", f"touch /tmp/own-{i}", cwd=project.path / ("sub" * (i % 2)))
             for i in range(6)]
    assert [(*call.communicate(), call.returncode) for call in calls] == [(b"", b"", 0)] * 6
    assert project.output("ls /tmp/own-* | wc -l") == "6"
    assert len(project.sessions()) == 1


def test_server_outlasts_its_command_until_the_session_is_idle(project):
    project.output("python3 -m http.server 8000 >/dev/null 2>&1 &")
    assert project.output("curl -s --retry 20 --retry-connrefused --retry-delay 1 http://127.0.0.1:8000/README") == "hello"
    first = project.sessions()
    project.caller.write(".config/sbxrun/profiles/brief.ini", "[profile]\nextends = dev\n[session]\nidle = 1s\n")
    project.output("true", env={"SBXRUN_PROFILE": "brief"})
    wait_until(lambda: project.sessions() == first)


def test_forget_ends_every_session_and_its_commands(project):
    project.output("true", env={"SBXRUN_PROFILE": "ci"})
    with project.caller.start_outside(project.shell, "-c", "touch made; echo up; sleep 77", cwd=project.path) as call:
        call.stdout.readline()
        assert len(opened := project.sessions()) == 2
        project.caller.run("--forget", cwd=project.path, check=True)
        assert call.wait(20) != 0
    assert not [session for session in opened if session in project.caller.run("--list-sessions").stdout]
    assert not list(project.caller.folder.glob(".local/state/sbxrun/project-*"))


def test_version_managers_choice_picks_another_session(project):
    caller = project.caller
    manager = caller.write(".pyenv/libexec/pyenv", '#!/bin/sh\necho "${PYENV_VERSION-$(cat "$PYENV_ROOT/version")}"', 0o755)
    caller.mkdir(".pyenv/versions")
    shim = caller.write(".pyenv/shims/chosen", f'#!/bin/sh\nexec "{manager}" exec chosen', 0o755)
    env = {"PATH": f"{shim.parent}:/usr/bin:/bin"}
    for version in "12":
        caller.write(".pyenv/new", version).rename(caller.folder / ".pyenv/version")
        assert project.output("chosen", env=env) == version
    assert project.output("chosen", env={**env, "PYENV_VERSION": "3"}) == "3"


def test_ended_session_is_opened_again_whoever_has_its_name(project):
    project.output("touch /tmp/old")
    [old] = project.sessions()
    name = f"\0sbxrun/session/{project.caller.uid}/{sha256(old.encode()).hexdigest()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
        probe.connect(name)
        os.kill(probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED), signal.SIGKILL)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as squatter:
        wait_until(lambda: not project.sessions())
        if project.caller.uid != os.getuid():
            squatter.bind(name)
            squatter.listen()
        assert project.output("test -e /tmp/old || echo new") == "new"


def test_only_what_changes_the_sandbox_picks_another_session(project):
    caller, probe = project.caller, "cat /tmp/mark 2>/dev/null || echo other"
    project.output("echo same > /tmp/mark", env={"TZ": "Asia/Tokyo"})
    project.write("bin/ls", "#!/bin/sh\necho own", 0o755)
    assert project.output(f"{probe}; ls; echo ${{TZ-none}}", env={"PATH": f"{project.path}/bin:/usr/bin:/bin"}) == "same\nown\nnone"
    path = {"PATH": f"{caller.write('tools/one', '#!/bin/sh', 0o755).parent}:/usr/bin:/bin"}
    assert project.output(f"one; {probe}", env=path) == "other"
    caller.write("tools/two", "#!/bin/sh\necho two", 0o755)
    assert project.output("two", env=path) == "two"
    for value in "12":
        caller.write(".config/sbxrun/profiles/dev.ini", f"[profile]\nextends = dev\n[env]\nV = {value}\n")
        assert project.output("echo $V") == value


def test_profile_is_never_the_projects_and_nothing_runs_without_one(project):
    own = project.write("dev.ini", "[profile]\nextends = dev\n[env]\nV = planted\n")
    assert project.output("echo ${V-none}") == "none"
    project.caller.write(".config/sbxrun/profiles/child.ini", f"[profile]\nextends = {own}\n")
    for name in "dev.ini", str(own), "child":
        assert "is in the project" in refusal(project.call("-c", "echo ran", env={"SBXRUN_PROFILE": name}))
    assert "no profile" in refusal(project.call("-c", "echo ran", env={"SBXRUN_PROFILE": "missing"}))


def test_job_cannot_choose_the_next_project(project):
    other = project.caller.mkdir("other")
    project.call(f"git init -q sub; ln -s {other} link; ln -s ../private script; touch /tmp/mark", check=True)
    assert project.output("ls /tmp/mark ../README", cwd=project.path / "sub") == "../README\n/tmp/mark"
    assert "by a link" in refusal(project.call("-c", "pwd", cwd=other, env={"PWD": str(project.path / "link")}))
    npm = {"npm_lifecycle_event": "install", "npm_config_local_prefix": str(project.path)}
    assert "is not in the project" in refusal(project.call("-c", "pwd", cwd=other, env=npm))
    assert "secret" not in project.call("-v", "script").stderr
    assert project.call("git init -q inner; pwd", cwd=other).stdout == f"{other}\n"
    assert "could have made its .git" in refusal(project.call("-c", "pwd", cwd=other / "inner"))
    assert project.output("ls ..", cwd=other / "inner", env={"SBXRUN_PROJECT": str(other / "inner")}) == "inner"


def test_home_folder_is_never_the_project(project):
    project.caller.outside("git", "init", "-q", check=True)
    assert "home folder" in refusal(project.call("-c", "pwd", cwd=project.caller.folder))
    assert project.output("cat ../private 2>/dev/null; echo ran", cwd=project.caller.mkdir("plain")) == "ran"


def test_folder_comes_back_to_claude_code_only_within_the_project(project):
    file = project.caller.folder / "claude-1a2b-cwd"
    for command, expected in [("cd /usr", None), ("ln -s /usr link; pwd() { echo $PWD/link; }", None),
                              ("cd sub", f"{project.path}/sub\n")]:
        assert project.call(f"eval '{command}' && pwd -P >| {file}").returncode == 0
        assert (file.read_text() if file.exists() else None) == expected


def test_success_is_silent_and_a_warning_comes_once(project):
    env = {"NODE_ENV": "two words"}
    assert project.output("true", env=env) == ""
    said = [project.call("-c", "false", env=env).stderr for _ in range(2)]
    assert "does not get NODE_ENV" in said[0] and said[1] == ""
    assert ".mcp.json" in project.call("-c", "echo {} > .mcp.json", env=env).stderr


def test_limit_is_named_and_the_next_command_runs(project):
    project.caller.write(".config/sbxrun/profiles/dev.ini", "[profile]\nextends = dev\n[limits]\nmemory = 64M\n")
    done = project.call("python3 -c 'import time; a = b\"x\" * 200_000_000; time.sleep(9)'")
    assert done.returncode == 137 and "limits.memory" in done.stderr and "profiles/dev.ini" in done.stderr
    assert project.output("echo again") == "again"


def test_make(project):
    project.write("Makefile", "export MADE := by make\nall: one two\n\t@+$(MAKE) -s -C sub\n"
                  'one two:\n\t@echo "$$MADE $${CALLERS-hidden}" > $@; ! cat ../private 2>/dev/null\n')
    project.write("sub/Makefile", "all: x y\nx y:\n\t@echo $(GIVEN) $(MAKELEVEL)\n")
    done = project.caller.outside("make", "-j2", f"SHELL={project.shell}", "GIVEN=a b", cwd=project.path, env={"CALLERS": ""})
    assert (done.returncode, done.stdout, done.stderr) == (0, "a b 1\na b 1\n", "")
    assert project.read("two") == "by make hidden\n"


def test_shell_that_is_named_again_inside_is_the_sandboxs_own(project):
    shutil.copy(project.shell, project.path / "sbxrun-sh")
    assert project.output("touch /tmp/mark; ./sbxrun-sh -c 'ls /tmp/mark'") == "/tmp/mark"


def test_github_actions(project):
    files = {name: project.caller.write(f"_temp/{name}") for name in ("GITHUB_ENV", "GITHUB_PATH")}
    env = {"GITHUB_ACTIONS": "true", "CI": "true", "GITHUB_SHA": "4f" * 20, "GITHUB_TOKEN": TOKEN, **files}
    script = project.caller.write("_temp/step", 'echo $CI $GITHUB_SHA $GITHUB_TOKEN\necho A=1 >> "$GITHUB_ENV"\necho /x >> "$GITHUB_PATH"')
    done = project.call(script, env=env)
    assert (done.returncode, done.stdout) == (1, f"true {'4f' * 20}\n")
    assert [file.read_text() for file in files.values()] == ["", ""]
    assert "GITHUB_ENV" in refusal(project.call(script, env={**env, "GITHUB_ENV": project.path / "env"}))


@pytest.mark.slow
@pytest.mark.parametrize("is_sandboxed", [True, False], ids=["sandboxed", "control"])
def test_npm_install_scripts_build_and_get_no_secret(project, is_sandboxed):
    caller, registry = project.caller, project.caller.mkdir("registry")
    install = "echo $npm_package_name $npm_config_flavour > built; { env; cat ~/private ~/.npmrc; } > seen; true"
    with Server(registry) as server:
        for name in "one", "two":
            add_npm_package(registry, server.url, name, scripts={"install": install})
        caller.write(".npmrc", f"registry={server.url}\n//{server.host}/:_authToken={TOKEN}\nflavour=mint\n")
        project.write("package.json", json.dumps({"scripts": {"outer": "npm run -s inner", "inner": "echo $npm_lifecycle_event"}}))
        npm = [shutil.which("npm"), *["--script-shell", project.shell] * is_sandboxed]
        env = {"PATH": f"{os.path.dirname(npm[0])}:/usr/bin:/bin", "npm_config__auth": TOKEN, "npm_config_deploy": TOKEN,
               "NPM_TOKEN": TOKEN}
        caller.outside(*npm, "install", "--no-audit", "one", "two", cwd=project.path, env=env, check=True)
    assert [project.read(f"node_modules/{name}/built") for name in ("one", "two")] == ["one mint\n", "two mint\n"]
    seen = project.read("node_modules/one/seen")
    assert [TOKEN in seen, "home secret" in seen] == [not is_sandboxed] * 2
    assert caller.outside(*npm, "run", "-s", "outer", cwd=project.path, env=env, stderr=subprocess.STDOUT).stdout == "inner\n"
    project.output("true", env={"PATH": env["PATH"]})
    assert len(project.sessions()) == 1
