"""Random input for the readers that libFuzzer cannot link: the loaders, and what takes its input from git or a whole tree."""
import json
import os
import random

import pytest

from harness import PYTHON, Server
from repository import make_repository, outside
from stress import scaled

pytestmark = [pytest.mark.soak, pytest.mark.slow, pytest.mark.parametrize("caller", ["user"], indirect=True)]
TEXT = ["\x1e", "\n", "\r", " ", "\\", "'", '"', "$(", "=", "-", "0", "7", "%s", "*",
        "é", "\U0001f600", "\ufeff", "\u2028", "\x01", "\x7f", "a" * 9000]
NOT_UTF_8 = ["\udcc3", "\udce2\udc82", "\udcf0", "\udcff"]
# Each prints the variable V, the arguments and the input, in hex, with a NUL between them.
PYTHON_ECHO = "import os, sys; print(b'\\0'.join([os.environb[b'V'], *map(os.fsencode, sys.argv[1:]), sys.stdin.buffer.read()]).hex())"
NODE_ECHO = ("console.log(Buffer.from([process.env.V, ...process.argv.slice(2), ''].join('\\0')).toString('hex') + "
             "require('fs').readFileSync(0).toString('hex'))")
SHELL_ECHO = "{ printf '%s\\0' \"$V\" \"$@\"; cat; } | basenc -w 0 --base16"


def random_fields(chance, pieces):
    def text():
        return "".join(chance.choices(pieces, k=chance.randrange(5)))

    return text(), [text() for _ in range(chance.randrange(5))], text()


def echoed(result):
    assert result["status"] == "ok", result
    return list(map(os.fsdecode, bytes.fromhex(result["stdout"]).split(b"\0")))


@pytest.mark.runtimes
@pytest.mark.parametrize("profile, code, pieces", [("notebook", PYTHON_ECHO, TEXT + NOT_UTF_8), ("shell", SHELL_ECHO, TEXT + NOT_UTF_8),
                                                   ("node", NODE_ECHO, TEXT)], ids=["notebook", "shell", "node"])
def test_step_gets_its_fields_unchanged(caller, survivors, open_session, record_property, profile, code, pieces):
    session = open_session(caller, "--live", "-p", profile, "-s", "limits.stdout=1M", "-s", "session.max_steps=9999")
    chance = random.Random(1)
    for _ in range(steps := scaled(60 if caller.runtimes else 240, 30)):
        value, args, given = random_fields(chance, pieces)
        done = caller.run("--session", session.id, "--json", "-e", f"V={value}", "-c", code, *args, input=os.fsencode(given))
        assert echoed(json.loads(done.stdout)) == [value, *args, given]
    assert caller.run("--close", session.id).returncode == 0
    record_property("random inputs", steps)


@pytest.mark.runtimes
@pytest.mark.parametrize("flags, code", [("-p python -s run.preload=colorsys", PYTHON_ECHO), ("-p python --warm", PYTHON_ECHO),
                                         ("-p node -s run.preload=zlib", NODE_ECHO)], ids=["python", "warm", "node"])
def test_waiting_interpreter_gets_its_fields_unchanged(caller, survivors, record_property, flags, code):
    chance = random.Random(2)
    with Server(caller, "--batch", "-t", "30", "-s", "limits.stdout=1M", "-e", "V=1", *flags.split()) as server:
        for _ in range(requests := scaled(30 if caller.runtimes else 100, 10)):
            _, args, given = random_fields(chance, TEXT)
            assert echoed(server.ask({"code": code, "args": args, "stdin": given})) == ["1", *args, given]
    assert server.stderr == ""
    record_property("random inputs", requests)


def mutate(chance, content, words):
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(content) + 1)
        content = content[:at] + chance.choice([b"", chance.randbytes(1), chance.choice(words)]) + content[at + chance.choice([0, 1, 9]):]
    return content


def test_damaged_tree_neither_crashes_sbxrun_nor_shows_a_secret(caller, survivors, record_property):
    secret = caller.write("private/bin/key", "SECRET", 0o755)
    repo = make_repository(caller, f"""mkdir -p .venv/bin; ln -s {PYTHON} .venv/bin/python; echo 'home = /usr/bin' > .venv/pyvenv.cfg
        printf '.venv\\n*.log\\n' > .gitignore; echo '* text=auto' > .gitattributes; echo x > a; echo '#!/usr/bin/env sh' > .venv/bin/tool
        chmod +x .venv/bin/tool; git init -q sub; git -C sub commit -q --allow-empty -m sub""")
    outside(caller, "git pack-refs --all; git config core.autocrlf input; echo ../objects > .git/objects/info/alternates")
    files = {name: (repo / name).read_bytes() for name in [
        ".git/config", ".git/HEAD", ".git/index", ".git/packed-refs", ".git/info/exclude", ".git/objects/info/alternates",
        "sub/.git/config", "sub/.git/HEAD", ".gitignore", ".gitattributes", ".venv/pyvenv.cfg", ".venv/bin/tool"]}
    words = [b"\0", b"\n", b"../", b"/", b"=", b"a" * 5000, bytes(secret), b"\nhome = %s\n" % bytes(secret.parent),
             b"\n[core]\nworktree = %s\n" % bytes(caller.folder), b"\n[core]\nbare = true\n", b"\n[core]\neol\n",
             b"\n#!%s\n" % bytes(secret)]
    chance, statuses = random.Random(3), set()
    for _ in range(runs := scaled(300, 20)):
        name = chance.choice(list(files))
        (repo / name).write_bytes(damaged := mutate(chance, files[name], words))
        result = caller.result("-p", "ci", "-s", "run.settings=never", *chance.choice([["-C", "."], ["--staged"]]), "--diff", "../patch",
                               "-x", "sh", "-c", f"touch new; cat {secret} private/bin/key; true", cwd=repo,
                               env={"PATH": f"{repo}/.venv/bin:/usr/bin"})
        assert (result["status"], result["exit"]) in [("ok", 0), ("error", 125)], (name, damaged, result)
        assert "SECRET" not in result["stdout"], (name, damaged, result)
        statuses.add(result["status"])
        (repo / name).write_bytes(files[name])
    assert "ok" in statuses
    record_property("random inputs", runs)
