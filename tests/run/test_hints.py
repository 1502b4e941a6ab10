"""A job that fails because of the sandbox gets a hint, and the hint's advice makes it work."""
import json
import re
import shlex

import pytest

from harness import output_of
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
    (["-s", "limits.processes=4"], "import os; os.system('sleep .1 & sleep .1 & sleep .1 & sleep .1 & wait')"),
    (["-s", "limits.disk=1M"], "open('a', 'w').write('x' * (2 << 20))"),
    (["-s", "limits.stream=1K"], "print('x' * 2000)"),
    (["-s", "limits.open_files=32"], "a = [open('/dev/null') for _ in range(50)]"),
])
def test_ceiling(user, flags, code):
    follow(user, "-t", "30", *flags, user.write("m.py", code))


def test_saved_chart(user):
    user.write("m.py", "open('chart.png', 'w').write('x'); open('cache.tmp', 'w')")
    first = user.result("m.py")
    assert first["exit"] == 0 and user.run("m.py").stderr == f"sbxrun: hint: {first['hints'][0]}\n"
    assert user.result(*advice(first), "m.py")["hints"] == [] and (user.folder / "out/chart.png").read_text() == "x"


@pytest.mark.parametrize("flags", [["-p", "ci", "-C", "."], []])
def test_command_with_no_x(user, flags):
    assert "sbxrun: hint: make is a command, and no job file; put -x before it" in user.run(*flags, "make", "test").stderr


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
    assert not re.search(r"add -(i|s mounts|-with)|\x1b", json.dumps(hints)), hints


def test_mcp_client_gets_hints_and_learns_nothing_of_the_host(user):
    user.write("util.py")
    codes = ["import util", "import other", "open('util.py')", "open('chart.png', 'w')"]
    with mcp(user) as server:
        texts = [text_of(server.ask(call(number, code=code))) for number, code in enumerate(codes)]
    assert texts[0].replace("util", "other").split("hint:")[1] == texts[1].split("hint:")[1]
    assert "hint:" not in texts[2] and "hint: chart.png" in texts[3] and "--collect" not in texts[3]
