"""-w with each front end and kind of job."""
import base64
import json

import pytest

from harness import output_of
from mcp_protocol import call, mcp, request, text_of
from project import KEY, Project


@pytest.fixture
def project(caller):
    return Project(caller, {"mine.py": "word = 'py'\n", "x.js": "exports.word = 'cjs'\n", "y.mjs": "export const word = 'esm'\n",
                            "node_modules/dep/index.js": "exports.word = 'dep'\n"})


def run(project, *words):
    return project.caller.result("-t", "30", "-w", ".", *words, cwd=project.path)


@pytest.mark.parametrize("flags, code, printed", [
    (["-p", "python"], "import mine; print(mine.word, __name__, [name for name in dir() if name[0] != '_'])", "py __main__ ['mine']"),
    (["-p", "python", "--display"], "import mine; print(mine.word)", "py"),
    (["-p", "node"], "console.log(require('./x').word, require('dep').word, require.main === module)", "cjs dep true"),
    (["-p", "node"], "import('./y.mjs').then(y => console.log(y.word))", "esm"),
    (["-p", "node"], "import { word } from 'dep'; console.log(word)", "dep"),
    (["-p", "node", "--display"], "console.log(require('./x').word)", "cjs"),
])
def test_code_imports_from_the_current_folder(project, flags, code, printed):
    if code.startswith("import {") and project.caller.outside("node", "--version").stdout.startswith("v18."):
        pytest.skip("Node 18 takes a file for a module only by its name")
    flags = [word for flag in flags for word in (["-s", "run.display=yes"] if flag == "--display" else [flag])]
    assert run(project, *flags, "-c", code)["stdout"].strip() == printed


def test_traceback_has_only_the_codes_own_frames(project):
    for code in "1 / 0", "def":
        stderr = run(project, "-p", "python", "-c", code)["stderr"]
        assert stderr.count("File ") == 1 and "/in/sbxrun-main.py" in stderr


def test_programs_of_the_project_are_found(project):
    project.outside("python3 -m venv --without-pip .venv")
    project.write("node_modules/.bin/tool", "#!/bin/sh\necho tool\n", 0o755)
    project.caller.env["PATH"] = f"{project.path}/.venv/bin:{project.path}/node_modules/.bin:/usr/bin:/bin"
    assert output_of(run(project, "-p", "python", "-c", "import sys, mine; print(sys.prefix)")) == f"{project.path}/.venv"
    for words in ["-x", "tool"], ["-x", "node_modules/.bin/tool"], ["-p", "dev", "-c", "tool"]:
        assert output_of(run(project, *words)) == "tool"


@pytest.mark.parametrize("flags", [[], ["--warm"], ["-s", "run.preload=mine"]])
def test_batch_and_cases_work_on_the_real_folder(project, flags):
    code = "import mine, sys; open(sys.argv[1], 'w').write(mine.word)"
    requests = [{"code": "import os; os.mkdir('made')"}, {"code": code, "cases": [{"args": ["a"]}, {"args": ["b"]}]}]
    done = project.caller.run("--batch", "-p", "python", "-w", project.path, *flags, input="\n".join(map(json.dumps, requests)))
    results = list(map(json.loads, done.stdout.splitlines()))
    assert ("has no effect" in done.stderr) == bool(flags)
    assert [result["status"] for result in results] == ["ok", "ok"]
    assert (project.read("a"), project.read("b"), (project.path / "made").is_dir()) == ("py", "py", True)


def test_compiled_job_has_the_projects_headers_and_writes_there(project):
    project.write("name.h", '#define NAME "from-c"\n')
    project.write("main.c", '#include <stdio.h>\n#include "name.h"\nint main(void) { return !fopen(NAME, "w"); }')
    output_of(run(project, "main.c"))
    assert project.git("status", "--short").split()[1::2] == ["from-c", "main.c", "name.h"]


def test_output_is_delivered_and_collect_is_refused(project):
    output_of(run(project, "-p", "sh", "-o", "results", "-c", "echo x > /out/file"))
    assert project.read("results/file") == "x\n"
    assert "--collect cannot go with --in-place" in run(project, "-p", "sh", "-o", "more", "--collect", "*.js", "-c", "true")["message"]


@pytest.mark.parametrize("flags", [["-o", "link/new"], ["--result", "link/new"], ["-i", "link/private"]])
def test_link_that_a_job_left_is_not_followed(project, flags):
    outside = project.caller.write("outside/private", "mine").parent
    output_of(project.sh(f"ln -s {outside} link"))
    done = project.caller.run("-p", "sh", "-w", ".", *flags, "-c", "echo x > /out/file", cwd=project.path)
    assert "link is a link " in done.stderr and done.returncode == 125
    assert [path.name for path in outside.iterdir()] == ["private"]


def test_steps_result_follows_no_link_that_a_job_left(project, open_session):
    session, outside = open_session(project.caller, "-p", "sh", "-w", project.path), project.caller.folder / "outside"
    output_of(session.sh(f"ln -s {outside} result.json"))
    done = project.caller.run("--session", session.id, "--result", "result.json", "-c", "true", cwd=project.path)
    assert "result.json is a link " in done.stderr and not outside.exists()


def test_closing_with_a_folder_says_where_the_files_are(project):
    session = project.caller.run("--open", "-p", "sh", "-w", project.path, check=True).stdout.strip()
    output_of(project.caller.result("--session", session, "-c", "echo x > made"))
    assert "stay where they are" in project.caller.run("--close", session, "-o", "results", check=True).stderr
    assert project.read("made") == "x\n"


def test_explain_shows_the_home_and_makes_nothing(project):
    assert "kept for this project" in project.caller.run("--explain", "-p", "dev", "-w", project.path, check=True).stdout
    assert not list(project.caller.folder.glob(".local/state/sbxrun/*/home"))


@pytest.mark.parametrize("flags", [[], ["-s", "session.live=yes"], ["-s", "session.parallel=yes"]])
def test_mcp_file_tools_see_the_project_as_a_job_does(project, flags):
    project.write(".env", KEY)
    project.write(".vscode/tasks.json", "{}")
    with mcp(project.caller, "-p", "python", "-w", project.path, *flags) as server:
        tools = {tool["name"]: tool for tool in server.ask(request(1, "tools/list"))["result"]["tools"]}
        assert "real project" in tools["run_code"]["description"] and "real project" in tools["write_file"]["description"]
        assert tools["run_code"]["annotations"]["destructiveHint"] and "throwaway" not in json.dumps(tools)
        session = server.ask(call(2, "open_session"))["result"]["structuredContent"]["session"]

        def ask(tool, **arguments):
            return server.ask(call(3, tool, session=session, **arguments))

        content = bytes(range(256)) * 1000
        assert text_of(ask("write_file", path="new/a b", base64=base64.b64encode(content).decode())) == "wrote 256000 bytes"
        assert (project.path / "new/a b").read_bytes() == content
        assert base64.b64decode(ask("read_file", path="/job/new/a b")["result"]["content"][0]["resource"]["blob"]) == content
        assert text_of(ask("read_file", path=f"{project.path}/README")) == "hello\n"
        assert "Permission denied" in text_of(ask("read_file", path=".env"))
        for path in ".env", ".vscode/tasks.json", ".git/hooks/pre-commit":
            assert ask("write_file", path=path, text="x")["result"]["isError"]
        code = "import mine, glob; print(mine.word, glob.glob('/tmp/.sbxrun-*'))"
        assert ask("run_code", code=code)["result"]["structuredContent"]["stdout"] == "py []\n"
    assert (project.read(".env"), project.read(".vscode/tasks.json")) == (KEY, "{}")
