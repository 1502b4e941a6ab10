"""Reading and finding profiles."""
import re

import pytest
from hypothesis import given, strategies

from harness import REPO, output_of

CLEAN = [("profile", [("extends", "python"), ("description", "Ann's report")]),
         ("run", [("interpreter", "python3 -u -B")]),
         ("limits", [("timeout", "2.5s"), ("memory", "128M"), ("cpus", "0.5"), ("enforce", "best")]),
         ("mounts", [("read_only", "ref.csv -> /ref/a.csv")]),
         ("env", [("GREETING", "hello world")]),
         ("output", [("allow", "*.png"), ("allow", "*.json")])]


def effective(caller, text):
    caller.write("ref.csv")
    caller.write("p.ini", text)
    done = caller.run("-p", "p.ini", "--explain")
    assert done.returncode == 0, done.stderr
    # Which core the job would get depends on the machine's load.
    return re.sub(r" +; .*|(?<=/cpu)\d+", "", done.stdout)


@pytest.mark.slow
@given(data=strategies.data())
def test_formatting_does_not_change_a_profile(user, data):
    def pick(*choices):
        return data.draw(strategies.sampled_from(choices))

    def comment():
        return pick("", " # note", "\t; it's a note", " ;" + "x = 1 " * 600)

    lines = []
    for section, keys in CLEAN:
        lines += [pick("", "# " + "long " * 700, "  ; x"), pick("[%s]", "  [ %s ]") % pick(section, section.upper())
                  + comment()]
        for key, value in keys:
            lines.append(pick("", "  ", "\t") + (key if section == "env" else pick(key, key.title()))
                         + pick("=", " = ", ": ") + pick("%s", '"%s"') % value + pick("", " ") + comment())
    messy = pick("", "\ufeff") + pick("\n", "\r\n", "\r").join(lines) + pick("", "\n")
    clean = "".join(f"[{section}]\n" + "".join(f"{k} = {v}\n" for k, v in keys) for section, keys in CLEAN)
    assert effective(user, messy) == effective(user, clean)


@pytest.mark.parametrize("key, text, field, value", [
    ("memory", "256MB", "memory_bytes", 256 << 20), ("memory", "256 MiB", "memory_bytes", 256 << 20),
    ("memory", "1.5g", "memory_bytes", 3 << 29), ("timeout", "500ms", "timeout_ms", 500),
    ("timeout", "2.5", "timeout_ms", 2500), ("timeout", "1m", "timeout_ms", 60000),
    ("timeout", "30d", "timeout_ms", 2592000000), ("cpus", "0.35", "cpus", 0.35), ("processes", "010", "processes", 10),
])
def test_units(user, key, text, field, value):
    assert user.result("-s", f"limits.{key}={text}", "-x", "true")["limits"][field] == value


@pytest.mark.parametrize("text, line, words", [
    ("[limts]\n", 1, "did you mean 'limits'"),
    ("[limits]\n\nmemroy = 1G", 3, "did you mean 'memory'"),
    ("[run]\ntimeout = 1", 2, "belongs in [limits]"),
    ("timeout = 1", 1, "put it under [limits]"),
    ("[limits]\ntimeout = 1\n[limits]\nTimeout = 2", 4, "already set at p.ini:2"),
    ("[env]\nA = 1\nA = 2", 3, "repeated key"),
    ("[env]\nA B = 1", 2, "not a variable name"),
    ("[limits]\nmemory = 256", 2, "no unit"),
    ("[limits]\nmemory = 1,5G", 2, "not a size"),
    ("[limits]\nmemory = -1G", 2, "not a size"),
    ("[limits]\nmemory = 18446744073709551617K", 2, "out of range"),
    ("[limits]\ntimeout = 0", 2, "out of range"),
    ("[limits]\ntimeout =", 2, "not a time"),
    ("[limits]\nprocesses = 1.5", 2, "whole number"),
    ("[limits]\nprocesses = 0x10", 2, "whole number"),
    ("[limits]\nenforce = maybe", 2, "best or kernel"),
    ("[limits]\ntimeout", 2, "expected KEY = VALUE"),
    ("[limits", 1, "closing"),
    ("[limits] timeout = 1", 1, "text follows"),
    ("[run]\ninterpreter = sh -c 'oops", 2, "never closed"),
    ("[run]\nsuffix = .a, .b", 2, "repeat the key"),
    ("[output]\nallow = *.png, *.json", 2, "repeat the key"),
    ("[mounts]\nread_only = missing", 2, "No such file"),
    ("[mounts]\nread_only = p.ini -> relative", 2, "/ABSOLUTE/PATH"),
    ("[mounts]\nread_only = p.ini -> /proc/x", 2, "the sandbox's own"),
    ("[mounts]\nread_only = p.ini -> /usr/no/such", 2, "inside the read-only mount /usr"),
    ("[mounts]\nread_only = / -> /host", 2, "narrower"),
    ("[profile]\nextends = ./p.ini", 2, "loop"),
    ("[profile]\nextends = nonesuch", 2, "no profile is named"),
    ("[env]\nA = 1\0\n", 2, "NUL"),
    ("[env]\nA = " + "x" * 4093, 2, "longer than 4096"),
    ("[limits]\n".encode("utf-16"), 1, "UTF-16"),
    ("#\n" * 524289, 1, "larger than 1 MiB"),
], ids=lambda value: repr(value)[:30])
def test_mistake_is_named(user, text, line, words):
    user.write("p.ini", text)
    done = user.run("-p", "p.ini", "-x", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert done.stderr.startswith(f"sbxrun: p.ini:{line}: ") and words in done.stderr


def test_longest_allowed_line_is_not_truncated(user):
    user.write("p.ini", "[env]\r\nA = " + "x" * 4092 + "\r\nB = 'a ; b # c' ; note\nC = a#b;c\n")
    assert user.run("-p", "p.ini", "-x", "printenv", "A", "B", "C").stdout == "x" * 4092 + "\na ; b # c\na#b;c\n"


def test_extends_loop_through_two_files(user):
    user.write("a.ini", "[profile]\nextends = b.ini")
    user.write("b.ini", "[profile]\nextends = a.ini")
    assert "b.ini:2: extends loop" in user.run("-p", "a.ini", "-x", "true").stderr


def test_folder_is_not_a_profile(user):
    assert "not a file" in user.run("-p", user.folder, "-x", "true").stderr


def test_lookup_order(user):
    def timeout(name):
        return user.result("-p", name, "-c", "")["limits"]["timeout_ms"]

    assert timeout("python.ini") == 5000
    user.write("python.ini", "[profile]\nextends = python\n[limits]\ntimeout = 7")
    user.write("python", "[limits]\ntimeout = 8")
    assert (timeout("python.ini"), timeout("python")) == (7000, 5000)
    user.write(".config/sbxrun/profiles/python.ini", "[profile]\nextends = python\n[limits]\ntimeout = 9")
    assert timeout("python") == 9000
    user.write(".config/sbxrun/profiles/base.ini", "[limits]\ntimeout = 11")
    assert timeout("sh") == 11000
    assert user.result("-p", "sh", "-c", "", env={"XDG_CONFIG_HOME": "/nowhere"})["limits"]["timeout_ms"] == 5000


def test_suffix_picks_the_profile(user):
    user.write(".config/sbxrun/profiles/awk.ini", "[run]\ninterpreter = awk -f\nsuffix = .awk")
    user.write(".config/sbxrun/profiles/big.ini", "[profile]\nextends = python\n[limits]\ntimeout = 9")
    user.write("a.awk", "BEGIN { print 42 }")
    assert user.run("a.awk").stdout == "42\n"
    assert user.result(user.write("a.py"))["limits"]["timeout_ms"] == 5000
    listed = user.run("--list-profiles").stdout
    assert [line.split()[0] for line in listed.splitlines()] == sorted(
        ["awk", "big", *(path.stem for path in (REPO / "profiles").glob("*.ini"))])
    # A suffix is listed only with the profile that it selects.
    assert [line.split()[0] for line in listed.splitlines() if {".py", ".awk"} & set(line.split())] == ["awk", "python"]


def test_paths_are_relative_to_the_profile(caller):
    caller.write("conf/ref.csv", "ref")
    caller.write("conf/opt-1/x", "-one")
    caller.write("conf/p.ini", "[profile]\nextends = sh\n[mounts]\nread_only = ref.csv -> /ref/a.csv\n"
                               "optional = opt-*\noptional = absent\n[output]\ndir = results")
    result = caller.result("-p", "conf/p.ini", "-c", f"cat /ref/a.csv {caller.folder}/conf/opt-1/x; touch /out/made")
    assert output_of(result) == "ref-one" and (caller.folder / "conf/results/made").exists()


def test_lists_add_up_and_an_empty_value_clears(user):
    def allowed(*values):
        flags = [word for value in values for word in ("-s", f"output.allow={value}")]
        return re.findall(r"output.allow = (\S+)", user.run(*flags, "--explain").stdout)

    assert allowed("a", "b") == ["a", "b"] and allowed("a", "", "b") == ["b"]


def test_explain_says_where_each_thing_came_from_and_runs_nothing(user):
    user.write("p.ini", "[profile]\nextends = sh\n[limits]\nmemory = 1G\n[env]\nA = {memory_mib}")
    user.write("data")
    done = user.run("-p", "p.ini", "-t", "9", "-i", "data", "-o", "results", "--log", "log", "--explain", "-c", "exit 3")
    assert done.returncode == 0 and sorted(path.name for path in user.folder.iterdir()) == ["data", "p.ini"]
    for row in (r"limits.memory = 1G +; p.ini:4", r"limits.timeout = 9s +; --timeout", r"A=1024 +; p.ini:6",
                r"limits.disk = 512M +; built-in base.ini:\d+", r"/usr: read-only", r"/job/data: read-only"):
        assert re.search(row, done.stdout), row


def test_dev_has_no_timeout_or_stream_limit_and_does_not_set_ci(user):
    result = user.result("-p", "dev", "-c", "echo ${CI-unset}")
    assert (result["stdout"], result["limits"]["timeout_ms"], result["limits"]["stream_bytes"]) == ("unset\n", None, None)
    assert user.result("-p", "dev", "-c", "echo $CI", env={"CI": "1"})["stdout"] == "1\n"
    assert user.result("-p", "dev", "-t", "0.1", "-c", "sleep 9")["status"] == "timeout"


@pytest.mark.parametrize("key, wrong, right", [
    ("mounts.hide", ["*.{pem,key}", "a.dat,b.dat", "a.dat;b.dat", ".a .b", "~/a.dat", '["a.dat"]', "\u201ca.dat\u201d", "!a.dat"],
     ["*,v", "~$*.docx", "my notes.txt", "{{name}}", '"a.dat"', "a.dat?b.dat"]),
    ("run.pass_env", ["A, B", "A B", "$A", "A=1"], ["A_*", "[AB]"])])
def test_value_that_would_silently_match_nothing_is_refused(user, key, wrong, right):
    for value in wrong + right:
        done = user.run("-s", f"{key}={value}", "-x", "true")
        assert (done.returncode, "repeat" in done.stderr) == ((125, True) if value in wrong else (0, False)), value
