"""A secret that the host saves in a tool's folder while a sandbox runs."""
import contextlib
import os
import signal
import subprocess

import pytest

from harness import descendants, output_of, wait_until

TOKEN = "ghp_" + "Zq7Lm2Xv9Rt4Kp8Wn3Bd6Hy1Fc5Gs0JaUeTo"
# It reads each file that it is sent the name of, and ends its answer with a full stop.
READER = 'while read -r name; do cat "$name" 2>&-; echo .; done'


@pytest.fixture
def tool(caller):
    caller.write("conda/conda-meta/history")
    caller.write("conda/ssl/npmrc", "fund=false\n")
    caller.write("conda/ssl/client.key", "first\n")
    caller.write("conda/bin/activate", f"echo active\nexport API_TOKEN={TOKEN}\n")
    return caller.write("conda/bin/tool", "#!/bin/sh\n", 0o755)


@contextlib.contextmanager
def reader(caller, *flags, **options):
    with caller.start("-p", "sh", "-t", "60", *flags, "-c", READER, stdin=subprocess.PIPE, text=True, **options) as job:
        def read(path):
            print(path, file=job.stdin, flush=True)
            return "".join(iter(lambda: job.stdout.readline() or ".\n", ".\n"))
        yield job, read


def save(caller, how, name, text):
    path = caller.folder / name
    if how == "renamed":
        caller.write("new", text).rename(path)
    else:
        caller.write(name, text)
    return path


SECRETS = [("written", "conda/ssl/state", f'{{"env_vars": {{"GITHUB_TOKEN": "{TOKEN}"}}}}\n'),
           ("written", "conda/ssl/npmrc", f"//registry.example/:_authToken={TOKEN}\n"),
           ("written", "conda/ssl/.aws/credentials", f"{TOKEN}\n"),
           ("renamed", "conda/ssl/client.key", f"{TOKEN}\n"),
           ("renamed", "conda/bin/activate", f"echo active\nexport API_TOKEN={TOKEN}\n")]


def test_running_job_loses_sight_of_it_and_goes_on(caller, tool):
    with reader(caller, "--tool", tool) as (job, read):
        assert read(tool) == "#!/bin/sh\n"
        plain = caller.write("conda/ssl/notes", "no secret\n")
        paths = [save(caller, *secret) for secret in SECRETS]
        wait_until(lambda: not any(TOKEN in read(path) for path in paths))
        assert (read(plain), read(paths[-1])) == ("no secret\n", "echo active\nexport API_TOKEN=\n")
        save(caller, "renamed", *SECRETS[0][1:])
        wait_until(lambda: TOKEN not in read(paths[0]))
        assert (job.communicate()[0], job.returncode) == ("", 0)


def test_program_that_is_mounted_by_itself(caller):
    script = caller.write("scripts/deploy", "#!/bin/sh\n", 0o755)
    with reader(caller, "-s", "run.tools=auto", "-C", caller.mkdir("project"), env={"PATH": f"{script.parent}:/usr/bin:/bin"}) as (_, read):
        assert read(script) == "#!/bin/sh\n"
        script.write_text(f"#!/bin/sh\nexport API_TOKEN={TOKEN}\n")
        wait_until(lambda: read(script) == "")


@pytest.mark.parametrize("kind", ["session.parallel=yes", "session.live=yes"])
def test_next_step_never_sees_it(caller, tool, open_session, kind):
    session = open_session(caller, "-p", "sh", "-s", kind, "--tool", tool)
    session.sh("sleep 60 &")
    plain = caller.write("conda/ssl/notes", "no secret\n")
    for secret in SECRETS:
        result = session.sh(f"cat {plain} {save(caller, *secret)} 2>&-; true")
        assert output_of(result).startswith("no secret") and TOKEN not in result["stdout"] and not result["state_lost"], secret


def test_idle_session_never_shows_it(caller, tool, open_session):
    session = open_session(caller, "-p", "sh", "-s", "session.parallel=yes", "--tool", tool)
    session.sh("true")
    assert output_of(session.sh(f"cat {tool} {save(caller, *SECRETS[0])}")) == "#!/bin/sh"


@pytest.mark.parametrize("caller, isolation", [("user", "gvisor"), ("user-landlock", "landlock")], indirect=["caller"])
def test_other_isolations_stop_the_job(caller, isolation, tool):
    with reader(caller, "--isolation", isolation, "--tool", tool) as (job, read):
        assert read(tool) == "#!/bin/sh\n"
        path = save(caller, *SECRETS[0])
        assert job.wait(30) == 125 and f"the host saved {path}" in job.stderr.read()


def test_job_is_stopped_if_the_watcher_is_killed(caller, tool):
    def watchers():
        outside = os.readlink("/proc/self/ns/pid")
        return [pid for pid in descendants(job.pid) if pid != job.pid and os.readlink(f"/proc/{pid}/ns/pid") == outside]

    with reader(caller, "--tool", tool) as (job, read):
        assert read(tool) == "#!/bin/sh\n"
        wait_until(watchers)
        os.kill(min(watchers()), signal.SIGKILL)
        assert job.wait(30) == 125 and "watches for new secrets was killed" in job.stderr.read()
