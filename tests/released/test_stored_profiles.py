"""Stored copies of the profiles of each release keep working, as do copies of the current ones.

The files in profiles/ and profiles_bcab445/ are as they were shipped. Never edit them.
"""
import json
import time
from pathlib import Path

import pytest

from harness import REPO, Server, descendants, output_of, status_field, wait_until

FOLDERS = {"released": Path(__file__).with_name("profiles"), "bcab445": Path(__file__).with_name("profiles_bcab445"),
           "current": REPO / "profiles"}
MODULES = {"python": "decimal", "node": "zlib"}
REPORT = {
    "python": "import json, os, sys; print(json.dumps(['decimal' in sys.modules, sys.argv[1:], 'standby' in str(os.environ)]))",
    "node": "console.log(JSON.stringify([process.moduleLoadList.includes('NativeModule zlib'), process.argv.slice(2),"
            " JSON.stringify(process.env).includes('standby')]))",
}


def store(user, age, language):
    return user.write(f"stored/{language}.ini", (FOLDERS[age] / f"{language}.ini").read_bytes())


def is_stopped(pid):
    """A ready standby is stopped. A traced one shows "t", which it also does briefly for each signal."""
    def state():
        time.sleep(0.05)
        return status_field(pid, "State")[0]

    try:
        return all(state() in "Tt" for _ in range(3))
    except OSError:
        return False


@pytest.mark.parametrize("language", MODULES)
@pytest.mark.parametrize("age", FOLDERS)
def test_stored_copy_runs_cold_and_preloads(user, age, language):
    profile = store(user, age, language)
    assert json.loads(output_of(user.result("-p", profile, "-t", "30", "-c", REPORT[language]))) == [False, [], False]
    with Server(user, "--batch", "-j", "1", "-t", "30", "-p", profile, "-s", f"run.preload={MODULES[language]}") as server:
        wait_until(lambda: any(map(is_stopped, descendants(server.process.pid))))
        result = server.ask({"code": REPORT[language], "args": ["a b", ""]})
    assert json.loads(output_of(result)) == [True, ["a b", ""], False]


@pytest.mark.parametrize("age", FOLDERS)
def test_stored_node_profile_loses_no_output_at_exit(user, age):
    done = user.run("-p", store(user, age, "node"), "-t", "30", "-c", "process.stdout.write('x'.repeat(4e6)); process.exit()")
    assert len(done.stdout) == 4_000_000


@pytest.mark.parametrize("loader", sorted(path.name for path in (REPO / "profiles/loaders").glob("*.*")))
def test_builtin_loader_is_the_file_and_lines_add_to_it(user, loader):
    user.write("p.ini", f"[file /etc/x]\nline = first\nbuiltin = {loader}\nline = last\n")
    text = (REPO / "profiles/loaders" / loader).read_text()
    assert user.run("-p", "p.ini", "-x", "cat", "/etc/x").stdout == f"first\n{text}last\n"


@pytest.mark.parametrize("text, words", [
    ("[file /etc/x]\nbuiltin = pyton.py", "did you mean 'python.py'"),
    ("[file /etc/x]\nbuiltin =", "no loader is named ''"),
    ("[file /usr/x]\nbuiltin = python.py", "under /etc"),
    ("[env]\n \ufeff[limits]", "expected KEY = VALUE"),
    ("[env]\nA # see: B", "expected KEY = VALUE"),
])
def test_mistake_is_named(user, text, words):
    user.write("p.ini", text)
    done = user.run("-p", "p.ini", "-x", "true")
    assert done.returncode == 125 and done.stderr.startswith("sbxrun: p.ini:2: ") and words in done.stderr


def test_what_plain_inih_would_misread(user):
    path, name = "/etc/" + "long" * 60, "N" * 120
    user.write("p.ini", f"[file {path}]\nline = 'a ; b'\n  line:#c\nline = #d\n[env]\n{name} = {'v' * 300}\n")
    assert user.run("-p", "p.ini", "-x", "sh", "-c", f"cat {path}; echo ${name}").stdout == f"a ; b\n#c\n\n{'v' * 300}\n"


@pytest.mark.parametrize("name", ["-p.ini", "built-in p.ini"])
def test_file_name_does_not_change_how_a_profile_is_read(user, name):
    user.write(name, "[env]\nA = '{memory_mib}'")
    assert user.run(f"--profile={name}", "-x", "printenv", "A").stdout == "256\n"
