"""A secret that the host saves in a tool's folder while a sandbox runs."""
import contextlib
import os
import signal
import subprocess

import pytest

from harness import all_descendants, is_alive, is_mount_watcher, output_of, wait_until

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
    with caller.start("-p", "sh", "-t", "30", *flags, "-c", READER, stdin=subprocess.PIPE, text=True, **options) as job:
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
        stdout, stderr = job.communicate()
        assert (stdout, job.returncode) == ("", 0)
        assert all(str(path) in stderr for path in (*paths[:2], paths[2].parent)) and str(plain) not in stderr


def test_warnings_are_bounded(caller, tool):
    with reader(caller, "--tool", tool) as (job, read):
        assert read(tool) == "#!/bin/sh\n"
        paths = [save(caller, "renamed", f"conda/ssl/{number}.key", f"{TOKEN}\n") for number in range(100)]
        wait_until(lambda: not any(map(read, paths)))
        stderr = job.communicate()[1]
        assert " more (" in stderr and len(stderr.splitlines()) <= 16


def stays_up(caller, read, folder="conda/ssl"):
    """Returns once the watcher has dealt with all that was done before."""
    path = save(caller, "renamed", f"{folder}/last.key", f"{TOKEN}\n")
    wait_until(lambda: read(path) == "")
    return read("/etc/passwd") != ""


def test_certificates_that_are_being_written_are_not_covered(caller, tool):
    text = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"
    bundle = caller.write("conda/ssl/cacert.pem", text)
    with reader(caller, "--tool", tool) as (_, read):
        assert read(bundle) == text
        bundle.write_text("")
        assert stays_up(caller, read)
        bundle.write_text(text)
        assert read(bundle) == text


def test_folders_that_cannot_be_searched_and_changes_of_type(caller, tool):
    caller.write("conda/ssl/closed/old.key", f"{TOKEN}\n")
    unlisted = caller.write("conda/ssl/unlisted/state", "plain\n")
    ssl = caller.folder / "conda/ssl"
    with reader(caller, "--tool", tool) as (_, read):
        assert read(unlisted) == "plain\n"
        (ssl / "closed").chmod(0)
        unlisted.parent.chmod(0o311)
        unlisted.write_text(SECRETS[0][2])
        (ssl / "client.key").unlink()
        inner = caller.write("conda/ssl/client.key/inner", f"{TOKEN}\n")
        assert stays_up(caller, read) and read(unlisted) == read(inner) == ""
    for name in "closed", "unlisted":
        (ssl / name).chmod(0o755)


def test_replaced_tool_folder_is_not_the_jobs(caller, tool):
    with reader(caller, "--tool", tool) as (_, read):
        assert read(tool) == "#!/bin/sh\n"
        (caller.folder / "conda/ssl").rename(caller.folder / "old")
        npmrc = save(caller, *SECRETS[1])
        assert stays_up(caller, read, "conda/bin") and read(npmrc) == "fund=false\n"


def test_file_that_git_has_come_to_track(caller):
    def track(name):
        path = caller.write(f"project/lib/{name}")
        caller.outside("git", "-C", path.parent, "add", name, check=True)
        path.write_text(f"API_TOKEN={TOKEN}\n")
        return path

    caller.outside("git", "init", "-q", caller.mkdir("project"), check=True)
    first = track("first.cfg")
    with reader(caller, "--tool", caller.write("project/bin/tool", "#!/bin/sh\n", 0o755)) as (_, read):
        assert TOKEN in read(first)
        second = track("second.cfg")
        assert stays_up(caller, read, "project/lib") and TOKEN in read(second)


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
        path = save(caller, *secret)
        result = session.sh(f"cat {plain} {path} 2>&-; true")
        is_new = secret[0] == "written"
        assert any(str(path).removesuffix("/credentials") in text for text in result["warnings"] if "meanwhile" in text) == is_new
        assert output_of(result).startswith("no secret") and TOKEN not in result["stdout"] and not result["state_lost"], secret


def test_idle_session_never_shows_it(caller, tool, open_session):
    session = open_session(caller, "-p", "sh", "-s", "session.parallel=yes", "--tool", tool)
    session.sh("true")
    assert output_of(session.sh(f"cat {tool} {save(caller, *SECRETS[0])}")) == "#!/bin/sh"


@pytest.mark.parametrize("caller, isolation", [("user", "gvisor"), ("user-landlock", "landlock")], indirect=["caller"])
def test_other_isolations_stop_the_job(caller, isolation, tool):
    with reader(caller, "--isolation", isolation, "--tool", tool) as (job, read):
        assert read(tool) == "#!/bin/sh\n"
        caller.write("conda/ssl/node_modules/.old-1a2b/test/server.key", "made up\n")
        os.mkfifo(caller.folder / "conda/ssl/fifo")
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(0.7)
        path = save(caller, *SECRETS[0])
        assert job.wait(30) == 125 and f"the host saved {path}" in job.stderr.read()


def watcher_of(job):
    return wait_until(lambda: next(filter(is_mount_watcher, all_descendants(job.pid)), None))


def test_job_is_stopped_if_the_watcher_is_killed(caller, tool):
    with reader(caller, "--tool", tool) as (job, _):
        os.kill(watcher_of(job), signal.SIGKILL)
        assert job.wait(30) == 125 and "watches for new secrets was killed" in job.stderr.read()


def test_watcher_ends_with_its_supervisor(caller, tool):
    with reader(caller, "--tool", tool) as (job, _):
        watcher = watcher_of(job)
        job.kill()
        wait_until(lambda: not is_alive(watcher))
