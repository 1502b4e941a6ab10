"""A job that fails because of the sandbox gets a hint, and the hint's advice makes it work."""
import json
import re
import shlex

import pytest

from harness import batch, output_of
from mcp_protocol import call, mcp, text_of
from repository import make_repository, outside


def advice(result):
    """The options in the one hint, as a shell would read them."""
    [hint] = result["hints"]
    return shlex.split(re.search(r"add (-.*?)(, or | \(|$)", hint)[1])


def follow(caller, *args, **options):
    first = caller.result(*args, **options)
    assert first["status"] != "ok", first
    second = caller.result(*args[:-1], *advice(first), args[-1], **options)
    assert (second["status"], second["hints"]) == ("ok", []), second
    return second


@pytest.mark.parametrize("job, code, name, content", [
    ("m.py", "import util", "util.py", ""),
    ("app/m.py", "import util", "app/util.py", ""),
    ("app/m.py", "import lib.util", "app/lib/util.py", ""),
    ("m.py", "open('data.csv')", "data.csv", ""),
    ("m.py", "open('my data/a b.csv')", "my data/a b.csv", ""),
    ("m.py", "open('-x')", "-x", ""),
    ("m.py", "import os; open(os.path.dirname(__file__) + '/data.csv')", "data.csv", ""),
    ("m.py", "import numpy; numpy.loadtxt('data.csv')", "data.csv", "1"),
    ("m.py", "open('FOLDER/other/data.csv')", "other/data.csv", ""),
    ("m.js", "require('./util')", "util.js", ""),
    ("m.js", "require('fs').readFileSync('data.csv')", "data.csv", ""),
    ("m.sh", "cat data.csv", "data.csv", ""),
    ("m.sh", "./check", "check", "#!/bin/sh"),
    ("m.rb", "require_relative 'util'", "util.rb", ""),
    ("m.rb", "File.read 'data.csv'", "data.csv", ""),
])
def test_file_beside_the_job(user, job, code, name, content):
    user.write(name, content, 0o755)
    user.write(job, code.replace("FOLDER", str(user.folder)))
    follow(user, "-t", "30", job)


@pytest.mark.parametrize("flags, code", [
    (["-t", "200ms"], "import time; time.sleep(0.5)"),
    (["-m", "50M"], "import time; a = b'x' * (100 << 20); time.sleep(0.1)"),
    (["-s", "limits.processes=4"], "import threading; [threading.Timer(0.5, int).start() for _ in range(6)]"),
    (["-s", "limits.disk=1M"], "open('a', 'w').write('x' * (2 << 20))"),
    (["-s", "limits.stream=1K"], "print('x' * 2000)"),
    (["-s", "limits.stream=1K"], "import os; os.system('getent hosts example.test'); print('x' * 2000)"),
    (["-s", "limits.open_files=32"], "a = [open('/dev/null') for _ in range(50)]"),
])
def test_ceiling(user, flags, code):
    follow(user, "-t", "30", *flags, user.write("m.py", code))


def test_saved_chart(user):
    user.write("m.py", "open('chart.png', 'w').write('x'); open('cache.tmp', 'w')")
    first = user.result("m.py")
    assert first["exit"] == 0 and user.run("m.py").stderr == f"sbxrun: hint: {first['hints'][0]}\n"
    assert user.result(*advice(first), "m.py")["hints"] == [] and (user.folder / "out/chart.png").read_text() == "x"


def follow_command(user, *command, **options):
    first = user.result("-t", "30", "-x", *command, **options)
    second = user.result("-t", "30", *advice(first), "-x", *command, **options)
    assert (second["status"], second["hints"]) == ("ok", []), second
    return second


@pytest.mark.parametrize("complaint", ["echo Could not open input file: a.x; exit 1", "echo \"can't open ‘a.x’.\" >&2; exit 1"])
def test_missing_file_in_any_words(user, complaint):
    user.write("a.x")
    follow(user, user.write("m.sh", f"test -e a.x || {{ {complaint}; }}"))


@pytest.mark.parametrize("lacking", ["exit 1", "touch $1; exit 1", "echo Error: no source >&2"])
def test_argument_that_the_command_does_not_name(user, lacking):
    user.write("a.x", "data"), user.write("old.x")
    code = f"shift 2; cat $1 2>/dev/null || {{ {lacking}; }}"
    assert output_of(follow_command(user, "sh", "-c", code, "sh", "-o", "old.x", "a.x")) == "data"


def test_command_that_wants_its_project(user):
    user.write("app/Makefile", "test:\n\t@cat part"), user.write("app/part", "made")
    assert output_of(follow_command(user, "make", "test", cwd=user.folder / "app")) == "made"
    assert "-C ." not in str(user.result("-x", "make", cwd=user.folder / "app", env={"HOME": str(user.folder / "app")})["hints"])


@pytest.mark.parametrize("command, made", [("cp a.x $1", ["b.y"]), ("cp a.x a.txt; touch a.log", ["a.txt"]),
                                           ("mkdir plots; touch plots/a.png b.pdf", ["b.pdf", "plots/a.png"]),
                                           ("touch 1.png 2.png 3.png 4.png 5.png", [f"{n}.png" for n in range(1, 6)])])
def test_every_product_of_a_command(user, command, made):
    job = ["-i", user.write("a.x"), "-x", "sh", "-c", command, "a.x", "b.y"]
    assert sorted(file["path"] for file in user.result(*advice(user.result(*job)), *job)["files"]) == made


def test_product_that_a_scripts_argument_names(user):
    job = [user.write("job.sh", "echo 4 > $1; touch scratch.txt"), "total.txt"]
    assert [file["path"] for file in user.result(*advice(user.result(*job)), *job)["files"]] == ["total.txt"]


def test_program_without_the_files_beside_it(user):
    user.write("app/widget", f"#!/bin/sh\ncat {user.folder}/app/data/table", 0o755), user.write("app/data/table", "works")
    assert output_of(follow_command(user, "widget", env={"PATH": f"{user.folder}/app:/usr/bin"})) == "works"


@pytest.mark.parametrize("code, words", [
    ("exit('No usable sandbox!')", "give the browser the option --no-sandbox"),
    ("import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0); exit('Operation not permitted')", "cannot use ptrace"),
    ("import ctypes; ctypes.CDLL(None).semget(0, 1, 0o600); exit('Operation not permitted')", "need a delegated cgroup")])
def test_refused_call_is_explained(user, code, words):
    [hint] = user.python(code, "-s", "limits.cgroup=off")["hints"]
    assert words in hint


@pytest.mark.parametrize("command", [["false", "test"], ["false", "nowhere.txt"], ["false", "old.csv"], ["echo", "a.txt"],
                                     ["grep", "word", "given.txt"],
                                     ["sh", "-c", "echo Operation not permitted; echo cannot open given.txt; exit 1"]])
def test_honest_command_gets_none(user, command):
    user.write("test/a"), user.write("a.txt"), user.write("old.csv")
    assert user.result("-i", user.write("given.txt"), "-x", *command)["hints"] == []


@pytest.mark.parametrize("flags", [["-p", "ci", "-C", "."], []])
def test_command_with_no_x(user, flags):
    assert "sbxrun: hint: make is a command, not a job file; put -x before it" in user.run(*flags, "make", "test").stderr


@pytest.mark.parametrize("late, code", [
    (["-i", "data.csv"], "open('data.csv')"),
    (["-i", "data.csv"], "import sys; open(sys.argv[1] if sys.argv[1:] else 'data.csv')"),
    (["-o", "results"], "open('/out/a.txt', 'w')"),
    (["-m", "1G"], "exit('JavaScript heap out of memory' if __import__('sys').argv[1:] else 0)")])
def test_option_after_the_job_file(user, late, code):
    user.write("data.csv"), user.write("m.py", code)
    assert f"the {late[0]} that you gave went to the job" in user.result("m.py", *late)["hints"][-1]
    moved = user.result(*late, "m.py")
    assert (moved["status"], moved["hints"], moved["warnings"]) == ("ok", [], [])


def test_jobs_own_options_get_none(user):
    user.write("data.csv"), user.write("m.py", "exit(1)")
    assert user.result("-i", "data.csv", "m.py", "-i", "data.csv", "-o", "a.txt", "-t", "1")["hints"] == []


@pytest.mark.parametrize("given, inside", [("FOLDER/data/a.csv", "a.csv"), ("data", "data/a.csv")])
def test_input_named_by_its_path_on_the_host(user, given, inside):
    user.write("data/a.csv"), user.write("m.py", "import sys; open(sys.argv[1])")
    job = ["-i", given.replace("FOLDER", str(user.folder)), "m.py"]
    [hint] = user.result(*job, f"{user.folder}/data/a.csv")["hints"]
    assert f"has that input as {inside};" in hint and user.result(*job, inside)["status"] == "ok"


@pytest.mark.parametrize("path", ["results/a.txt", "FOLDER/results/a.txt"])
def test_job_that_writes_to_the_folder_of_o(user, path):
    job = ["-o", "results", user.write("m.py", "import sys; open(sys.argv[1], 'w')")]
    [hint] = user.result(*job, path.replace("FOLDER", str(user.folder)))["hints"]
    assert "write to /out/a.txt," in hint
    assert user.result(*job, "/out/a.txt")["status"] == "ok" and (user.folder / "results/a.txt").exists()


@pytest.mark.parametrize("folder, code", [("out", "open('out/a.txt')"), (".", "open('a.txt')"),
                                          ("results", "import os; os.mkdir('results'); open('results/a.txt')")])
def test_file_missing_from_a_folder_that_the_job_has_gets_none(user, folder, code):
    assert user.python(code, "-o", folder)["hints"] == []


def test_input_that_is_edited_in_place(user):
    [hint] = user.result("-a", "-x", "sed", "-i", "s/a/b/", user.write("a.txt", "a"))["hints"]
    assert "-C in place of -i" in hint


@pytest.mark.parametrize("field, value, code", [("timeout", 0.1, "while 1: pass"), ("cpu_time", 0.1, "while 1: pass"),
                                                ("memory", "20M", "a = b'x' * (100 << 20)\nwhile 1: pass")])
def test_limit_that_the_request_lowered(user, field, value, code):
    [result], _ = batch(user, [{"code": code, field: value}], "-p", "python")
    assert result["status"] == field and [f'raise "{field}" in the request' in hint for hint in result["hints"]] == [True]


def test_limit_that_the_request_could_not_raise(user):
    [result], _ = batch(user, [{"code": "sleep 9", "timeout": 60}], "-p", "sh", "-t", "100ms")
    assert advice(result) == ["-t", "1m"]


def test_limit_that_a_step_lowered(user):
    said = user.shell("id=$(sbxrun --open -p sh); sbxrun --session $id -t 100ms -x sleep 9; sbxrun --close $id").stderr
    assert "do not lower limits.timeout for this step" in said and "add -t" not in said


def test_model_is_told_who_can_raise_a_limit(user):
    with mcp(user, "-p", "shell", "-s", "limits.stream=1K") as server:
        assert 'raise "timeout" in the request' in text_of(server.ask(call(1, code="sleep 9", timeout=0.1)))
        flooded = text_of(server.ask(call(2, code="seq 9999")))
    assert "limits.stream=1G (only the user can" in flooded and "--open" not in flooded


def test_command_that_is_only_on_the_callers_path(user):
    user.write("tools/bin/widget", "#!/bin/sh\necho works", 0o755)
    user.write("m.py", "import subprocess; subprocess.run(['widget'])")
    assert output_of(follow(user, "m.py", env={"PATH": f"{user.folder}/tools/bin:/usr/bin"})) == "works"


def test_untracked_file(user):
    repo = make_repository(user, "echo 'import made' > m.py")
    outside(user, "touch made.py")
    follow(user, "--staged", "m.py", cwd=repo)


@pytest.mark.parametrize("flags, code, words", [
    ([], "import nowhere", "the module nowhere is not installed"),
    ([], "import os; exit(os.system('nowhere') and 1)", "the command nowhere is not on the caller's PATH"),
    ([], "open('/usr/x', 'w')", "can write only in"),
    (["-i", "data.csv"], "open('data.csv', 'w')", "-C in place of -i"),
    (["-C", "."], "open('.env')", "name it in mounts.show"),
    ([], "open('.env')", "pass the values that it needs with -e"),
    ([], "import socket; socket.create_connection(('example.test', 443))", "add -s network.allow=example.test:443"),
])
def test_wording(user, flags, code, words):
    user.write(".env"), user.write("data.csv")
    [hint] = user.python(code, *flags)["hints"]
    assert words in hint


@pytest.mark.parametrize("code", ["1/0", "open('nowhere.csv')", "assert False, 'x not found'", "exit(3)", "open('notes.txt', 'w')",
                                  "import socket; socket.create_connection(('127.0.0.1', 9))",
                                  "import socket; socket.gethostbyname('db.internal')"])
def test_honest_failure_gets_none(user, code):
    assert user.python(code)["hints"] == []


@pytest.mark.parametrize("name", [".ssh/config", ".bashrc", "server.key", "link", "FOLDER/.config/app/token", "FOLDER", "/etc/shadow",
                                  "../other", "log", "a\\x1b[2Jb", "a'; rm b; '"])
def test_job_cannot_steer_a_hint_to_a_secret(user, name):
    for file in ".ssh/config", ".bashrc", "server.key", ".config/app/token", "a\x1b[2Jb", "a'; rm b; '":
        user.write(file)
    (user.folder / "link").symlink_to(".bashrc")
    name = name.replace("FOLDER", str(user.folder))
    hints = user.python(f'exit("No such file or directory: \\"{name}\\"")', "--log", "log")["hints"]
    hints += user.result("--log", "log", "-x", "sh", "-c", 'echo "cannot load $0"; exit 1', name)["hints"]
    assert not re.search(r"add -(i|s mounts|-with)|\x1b", json.dumps(hints)), hints


def test_mcp_client_gets_hints_and_learns_nothing_of_the_host(user):
    user.write("util.py")
    codes = ["import util", "import other", "open('util.py')", "open('chart.png', 'w')"]
    with mcp(user) as server:
        texts = [text_of(server.ask(call(number, code=code))) for number, code in enumerate(codes)]
    assert texts[0].replace("util", "other").split("hint:")[1] == texts[1].split("hint:")[1]
    assert "hint:" not in texts[2] and "hint: chart.png" in texts[3] and "--collect" not in texts[3]
