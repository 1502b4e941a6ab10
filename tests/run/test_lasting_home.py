"""workdir.home: with `dev`, a project's jobs in place share a home folder that lasts."""
import json

import pytest

from harness import output_of, tree
from project import Project


@pytest.fixture
def project(caller):
    caller.outside("sh", "-c", "mkdir -p code .npm/_cacache; echo cached > .npm/_cacache/theirs", check=True)
    caller.write(".npmrc", "ignore-scripts=true\n")
    return Project(caller, name="code/project")


def dev(project, script, *flags):
    return output_of(project.sh(script, "-p", "dev", *flags)) + "\n"


def test_home_lasts_for_one_project_and_only_with_dev(project):
    dev(project, "echo kept > ~/note")
    assert dev(project, "cat ~/note") == "kept\n"
    look = "test -e ~/note || echo none"
    assert dev(Project(project.caller, name="other"), look) == "none\n"
    assert output_of(project.sh(look)) == "none"
    assert output_of(project.caller.result("-p", "dev", "-C", project.path, "-c", look)) == "none"
    assert not (project.caller.folder / "note").exists()


def test_downloads_last_and_the_callers_cache_stays_as_it_was(project):
    cache = project.caller.folder / ".npm"
    before = tree(cache)
    dev(project, "cd ~/.npm/_cacache; echo more >> theirs; echo new > ours")
    assert dev(project, "cd ~/.npm/_cacache; cat theirs ours") == "cached\nmore\nnew\n"
    assert tree(cache) == before and (cache / "_cacache/theirs").read_text() == "cached\n"


def test_two_runs_at_once_have_their_own_uppers_and_lose_no_download(project):
    dev(project, "echo early > ~/.npm/_cacache/early")
    upper = "grep -m1 _cacache /proc/mounts | grep -o 'upperdir=[^,]*'"
    with project.start(f"{upper}; read go; cat ~/.npmrc ~/second; echo 1 > ~/.npm/_cacache/one", "-p", "dev") as first:
        firsts = first.stdout.readline()
        seconds, early = dev(project, f"{upper}; cd ~/.npm/_cacache; cat early; echo 2 > two; echo hi > ~/second").split()
        assert first.communicate("\n")[0] == "ignore-scripts=true\nhi\n"
    assert firsts.startswith("upperdir=") and firsts.strip() != seconds and early == "early"
    assert dev(project, "cd ~/.npm/_cacache; cat one two") == "1\n2\n"


@pytest.mark.parametrize("mess", [
    "mv .npm gone; ln -s {outside} .npm; rm .npmrc; ln -s {outside}/file .npmrc; rm -r .installed; ln -s {outside} .installed",
    "rm .npmrc; mkdir -p .npmrc/a; mv .npm gone; mkfifo .npm",
    "echo ignore-scripts=false > .npmrc; chmod 0 .npmrc .npm/_cacache .npm .installed/lib .installed code .",
])
def test_what_a_job_left_neither_stops_nor_misleads_the_next(project, mess):
    outside = project.caller.write("outside/file", "untouched").parent
    dev(project, "cd; " + mess.format(outside=outside))
    assert dev(project, "cat ~/.npmrc ~/.npm/_cacache/theirs README") == "ignore-scripts=true\ncached\nhello\n"
    assert [path.name for path in outside.iterdir()] == ["file"] and (outside / "file").read_text() == "untouched"


@pytest.mark.parametrize("profile", ["dev", "ci"])
def test_folder_above_the_project_cannot_be_renamed_from_under_the_covers(project, profile):
    script = "mkdir ~/own && mv ~/own ~/code/own && ! mv ~/code ~/other 2>/dev/null && echo pinned"
    assert output_of(project.sh(script, "-p", profile)) == "pinned"


def test_forget_removes_the_home_whatever_is_in_it(project):
    dev(project, "echo x > ~/.npm/_cacache/x; mkdir -p ~/a/b; cd; mkdir -p $(printf 'd/%.0s' $(seq 300)); chmod 0 a/b a .")
    project.caller.run("--forget", cwd=project.path, check=True)
    assert not list(project.caller.folder.glob(".local/state/sbxrun/*/home*"))
    assert dev(project, "ls ~/.npm/_cacache") == "theirs\n"


def test_setting_that_the_caller_drops_is_dropped(project):
    assert dev(project, "cat ~/.npmrc") == "ignore-scripts=true\n"
    (project.caller.folder / ".npmrc").unlink()
    assert dev(project, "test -e ~/.npmrc || echo none") == "none\n"


def test_steps_of_a_session_have_the_home_too(project):
    for flags in [], ["-s", "session.parallel=yes"]:
        session = project.caller.run("--open", "-p", "dev", "-w", project.path, *flags, check=True).stdout.strip()
        try:
            output_of(project.caller.result("--session", session, "-c", "echo step | tee -a ~/note >> ~/.npm/_cacache/note"))
        finally:
            project.caller.run("--close", session)
    assert dev(project, "cat ~/note ~/.npm/_cacache/note") == "step\n" * 4


@pytest.mark.slow
def test_npm_installs_a_program_that_lasts(project):
    project.write("tool/package.json", json.dumps({"name": "greet", "version": "1.0.0", "bin": "greet.js"}))
    project.write("tool/greet.js", "#!/usr/bin/env node\nconsole.log('hello')\n")
    dev(project, "cd /tmp; npm pack -s /job/tool; npm install -g --offline greet-1.0.0.tgz")
    assert dev(project, "greet") == "hello\n"
    assert output_of(project.caller.result("-p", "dev", "-w", project.path, "-x", "greet")) == "hello"


@pytest.mark.slow
def test_pip_installs_beside_the_callers_own_packages(project):
    caller = project.caller
    site = caller.outside("python3", "-m", "site", "--user-site").stdout.strip()
    caller.write(f"{site[len(str(caller.folder)) + 1:]}/theirs.py", "word = 'hello'")
    caller.write(".local/bin/own", "#!/bin/sh\necho own\n", 0o755)
    caller.env["PATH"] = f"{caller.folder}/.local/bin:{caller.env['PATH']}"
    project.write("tool/greet.py", "import theirs\ndef main(): print(theirs.word)")
    project.write("tool/setup.py", "import setuptools\nsetuptools.setup(name='greet', py_modules=['greet'], "
                                   "entry_points={'console_scripts': ['greet=greet:main']})")
    dev(project, "pip install -q --user --break-system-packages --no-index --no-build-isolation ./tool")
    assert dev(project, "greet; own") == "hello\nown\n"
