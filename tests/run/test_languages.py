"""Each language's profile, the build stage, output buffering, and the choice of a profile by the #! line."""
import json
import os
import re
import shutil

import pytest

from harness import REPO, Server, batch, output_of

C_MAIN = "#include <signal.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n" \
         "int main(int argc, char **argv) {{ {} }}"
ECHO = C_MAIN.format('char line[99] = ""; fgets(line, 99, stdin); printf("%s %s", argv[1], line);')
WARNS = "#warning mind this\n" + C_MAIN.format('fputs("own", stderr); puts("ran");')
# Its "compiler" is the job file, a shell script, so that a test can make the build do anything.
SCRIPTED = "[run]\nbuild = sh {file} {program}\ninterpreter = sh {program}\n"

# Each sample in jobs/languages prints its argument, a line of its input, and sqrt(16), from a thread if it can.
LANGUAGES = {"cpp": "c++", "go": "go", "rs": "rustc", "ts": "tsx", "R": "Rscript", "php": "php", "java": "java"}
# Where `make setup` puts them.
FETCHED = {"uv": "/usr/local/share/sbxrun/runtimes/newest/bin", "tsx": "/usr/local/share/sbxrun/tsx/node_modules/.bin"}


def caller_with(make_caller, program):
    """A caller who finds the program on PATH. One that is not the system's may be open only to the suite's user."""
    found = shutil.which(program, path=FETCHED.get(program, "")) or shutil.which(program)
    if not found:
        pytest.skip(f"{program} is not installed")
    if found.startswith("/usr/bin/"):
        return make_caller("user")
    caller = make_caller("user" if os.getuid() or os.path.dirname(found) in FETCHED.values() else "root")
    caller.env["PATH"] = f"{os.path.dirname(found)}:{caller.env['PATH']}"
    caller.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
    return caller


def run_c(caller, body, *flags, **options):
    return caller.result("-p", "c", "-t", "30", *flags, "-c", C_MAIN.format(body), **options)


def scripted(caller, build, *flags, **options):
    caller.write("scripted.ini", SCRIPTED)
    return caller.result("-p", "scripted.ini", "-t", "30", *flags, "-c", build, **options)


@pytest.mark.parametrize("suffix", [pytest.param(suffix, marks=[pytest.mark.slow] * (suffix == "go")) for suffix in LANGUAGES])
def test_sample(make_caller, suffix):
    caller = caller_with(make_caller, LANGUAGES[suffix])
    caller.write(f"my job.{suffix}", (REPO / f"tests/jobs/languages/sample.{suffix}").read_bytes())
    result = caller.result("-t", "60", f"my job.{suffix}", "--arg", input="line\n", timeout=300)
    assert (output_of(result), result["stage"]) == ("--arg line 4", "run")


def has_typescript(caller):
    """The oldest Node comes with the package, and the newest needs none. Of the system's, Node is asked outside."""
    probe = "process.features.typescript || require.resolve('typescript', {paths: [process.execPath + '/../../lib', '/usr/local/lib']})"
    return bool(caller.runtimes) or caller.outside("node", "-e", probe).returncode == 0


@pytest.mark.runtimes
def test_typescript_with_only_node(user):
    user.write("a.ts", (REPO / "tests/jobs/languages/sample.ts").read_bytes())
    result = user.result("-t", "60", "-s", "run.interpreter=nonesuch || node /etc/sbxrun/typescript.cjs", "a.ts", "x", input="y\n")
    if has_typescript(user):
        assert output_of(result) == "x y 4"
    else:
        assert result["exit"] == 127 and "install the npm package tsx" in result["stderr"]


@pytest.mark.runtimes
def test_typescript_ends_as_a_module_does(user):
    def run(code):
        return user.result("-t", "60", "-s", "run.interpreter=node /etc/sbxrun/typescript.cjs", "-i", "late.ts", user.write("a.ts", code))

    user.write("late.ts", "await null; export const value: number = 1")
    if not has_typescript(user):
        pytest.skip("this Node cannot run TypeScript, and the package typescript is not installed")
    statuses = {"await new Promise(() => {})": 13, "await null; throw 1": 1, "await null; process.exitCode = 3": 3, "await null": 0,
                "await null; process.exit(0)": 0, "setTimeout(() => { throw 1 })": 1}
    assert {code: run(f"export const a: number = 1; {code}")["exit_code"] for code in statuses} == statuses
    result = run("import { value } from './late.ts'; console.log(value)")
    assert result["stdout"] == "1\n" or (result["exit_code"] == 1 and "install the npm package tsx" in result["stderr"])


def test_sql_prints_rows_and_stops_at_an_error(make_caller):
    caller = caller_with(make_caller, "sqlite3")
    caller.write("it's.sql", "create table t(a, b);\n.import --csv /dev/stdin t\nselect b, a from t;\nselect no;\nselect 3")
    result = caller.result("it's.sql", input="1,2\n")
    assert (result["status"], result["stdout"]) == ("failed", "2|1\n") and "no such column" in result["stderr"]


def test_uv_installs_inline_dependencies(make_caller):
    caller = caller_with(make_caller, "uv")
    caller.write("wheel/greet.py", "WORD = 'hello'")
    caller.write("wheel/greet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1\n")
    caller.write("wheel/greet-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    caller.write("wheel/greet-1.dist-info/RECORD")
    os.rename(shutil.make_archive(caller.mkdir("wheels") / "greet", "zip", caller.folder / "wheel"),
              caller.folder / "wheels/greet-1-py3-none-any.whl")
    caller.write("job", "#!/usr/bin/env -S uv run --quiet --script\n# /// script\n# dependencies = ['greet']\n# ///\n"
                        "import greet, sys; print(greet.WORD, sys.argv[1])")
    for flags in [], ["-p", "uv"]:
        assert output_of(caller.result(*flags, "-i", "wheels", "-e", "UV_FIND_LINKS=/job/wheels", "job", "x")) == "hello x"


@pytest.mark.parametrize("profile, package", [("c", "gcc"), ("cpp", "g++"), ("go", "golang-go"), ("rust", "rustc"), ("r", "r-base-core"),
                                              ("php", "php-cli"), ("sql", "sqlite3"), ("uv", "uv"), ("typescript", "nodejs")])
def test_missing_toolchain_is_named_with_its_package(user, profile, package):
    result = user.result("-p", profile, "-c", "", env={"PATH": str(user.folder)})
    assert result["exit"] == 127 and "was not found on PATH" in result["message"] and f"package {package}" in result["message"]


def test_stage_tells_a_compile_error_from_a_failed_run(caller):
    broken, failing = run_c(caller, "oops"), run_c(caller, "return 1;")
    assert (broken["status"], broken["stage"], broken["exit"]) == ("failed", "build", 1) and "oops" in broken["stderr"]
    assert (failing["status"], failing["stage"], failing["exit"]) == ("failed", "run", 1)
    assert caller.result("-x", "false")["stage"] == caller.result("--nonesuch")["stage"] == "run"


def java_class(head, body=""):
    name = head.split("class ")[1].split()[0]
    return f'{head} {{ public static void main(String... a) {{ System.out.print("{name}"); }} {body} }}\n'


@pytest.mark.runtimes
@pytest.mark.parametrize("name, code, expected", [
    pytest.param("job", java_class("class Demo") + java_class("public class Solution"), "Solution", id="public"),
    pytest.param("job", "class Node {}" + java_class("class A") + java_class("class B"), None, id="no-choice"),
    *(pytest.param(*row, id=name, marks=pytest.mark.slow) for name, *row in [
        ("Main", "job", "package a.b;" + java_class("class Demo") + java_class("class Main"), "Main"),
        ("first", "job", java_class("class A") + ";" + java_class("class B"), "A"),
        ("subclass", "job", "class B extends A { static { System.out.print(1); } }" + java_class("class A"), "A"),
        ("file", "Wanted", java_class("class Main") + java_class("class Wanted"), "Wanted"),
        ("no-entry-point", "job", "public class A { static void main(int a) {} }" + java_class("class B"), "B"),
        ("nested", "job", "#!/usr/bin/env java\nclass A { " + java_class("static class B") + "}", "B"),
        ("outer", "job", java_class("class A", java_class("public static class Main")), "A"),
        ("inherited", "job", java_class("class A") + "public class B extends A { static { System.out.print(1); } }", "1A")])])
@pytest.mark.slow
def test_java_runs_the_class_that_is_meant_or_refuses(user, name, code, expected):
    result = user.result("-t", "60", user.write(f"{name}.java", code))
    if expected:
        assert output_of(result) == expected
    else:
        assert (result["status"], result["stage"]) == ("failed", "build") and "main method: A, B; make" in result["stderr"]


@pytest.mark.runtimes
def test_java_compile_error(user):
    result = user.result("-p", "java", "-c", 'class A { public static void main(String[] a) { int i = ""; } }')
    assert (result["stage"], result["exit_code"]) == ("build", 1) and "main.java:1: error: incompatible types" in result["stderr"]


def test_compiler_messages_come_before_the_programs(user):
    done, result = user.run("-p", "c", "-c", WARNS), user.result("-p", "c", "-c", WARNS)
    assert (done.stdout, done.stderr) == (result["stdout"], result["stderr"])
    assert "mind this" in done.stderr and done.stderr.endswith("\nown") and result["stderr_bytes"] == len(done.stderr.encode())


def test_limits_and_usage_are_the_programs_alone(user):
    result = run_c(user, 'puts("ran");', "-m", "8M", "-s", "limits.processes=1", "-s", "limits.disk=4K")
    assert output_of(result) == "ran" and result["usage"]["peak_memory_bytes"] < 4 << 20
    result = scripted(user, "sleep 1.2; echo true >$1", "-t", "1")
    assert result["status"] == "ok" and result["usage"]["wall_ms"] < 1000 == result["limits"]["timeout_ms"]


@pytest.mark.parametrize("key, value, build, status", [("build_timeout", "200ms", "sleep 9", "timeout"),
                                                       ("build_memory", "16M", "head -c 200M /dev/zero | tail", "memory")])
def test_build_has_its_own_limits(user, key, value, build, status):
    result = scripted(user, build, "-s", f"limits.{key}={value}")
    assert (result["status"], result["stage"]) == (status, "build")
    assert f"limits.{key}" in result["message"] and f"limits.{key}" in result["hints"][0]


def test_only_the_product_leaves_the_build(caller):
    build = "cat; touch /tmp/left /job/left /out/left; echo 'cat; ls /tmp /out; ls left; echo >>$0' >$1"
    result = scripted(caller, build, "-o", "results", input="for the program\n")
    assert result["stdout"] == "for the program\n/out:\n\n/tmp:\n" and not list((caller.folder / "results").iterdir())
    assert "No such file" in result["stderr"] and "Read-only" in result["stderr"]


def test_build_has_no_network(user):
    result = scripted(user, "echo build $http_proxy; echo 'echo run $http_proxy' >$1", "-s", "network.allow=example.test:80")
    assert result["stdout"].startswith("build\nrun http://")


@pytest.mark.parametrize("build", ["true", "ln -s /etc/passwd $1", "mkfifo $1", "mkdir $1", "truncate -s 1T $1"])
def test_product_is_a_bounded_regular_file(caller, build):
    result = scripted(caller, build)
    assert (result["status"], result["stage"], result["stdout"], result["exit"]) == ("failed", "build", "", 1)


def test_run_gets_the_inputs_that_the_build_had(user):
    user.write("scripted.ini", SCRIPTED)
    data = user.write("in/data", "first")
    job = user.start("-p", "scripted.ini", "-i", "in", "-c", "echo; sleep 1; echo cat in/data >$1")
    job.stdout.readline()
    data.write_text("second")
    assert job.communicate()[0] == b"first"


def test_changes_are_the_programs_alone(user):
    user.write("tree/file", "old\n")
    result = scripted(user, "touch built; echo 'echo new >file' >$1", "-C", "tree", "--diff", "patch")
    assert [change["path"] for change in result["changes"]] == ["file"]


def test_build_with_no_product_only_checks(user):
    flags = ["-p", "sh", "-s", "run.build=bash -n", "-c"]
    assert output_of(user.result(*flags, "echo ran")) == "ran" and user.result(*flags, "echo ran\nfi")["stage"] == "build"


@pytest.mark.parametrize("body, stage", [("", "run"), ("oops", "build")])
def test_log_has_one_start_and_one_end(user, body, stage):
    result = run_c(user, body, "--log", "log")
    start, end = map(json.loads, next((user.folder / "log").iterdir()).read_text().splitlines())
    assert [(one["version"], one["event"], one["id"]) for one in (start, end)] == [(1, "start", result["id"]), (1, "end", result["id"])]
    assert (start["job"]["code"], start["limits"]["timeout_ms"], end["result"]["stage"]) == (C_MAIN.format(body), 30000, stage)


def test_build_in_a_batch(user):
    (good, bad), status = batch(user, [{"code": ECHO, "args": ["a"], "stdin": "b"}, {"code": "oops"}], "-p", "c")
    assert (output_of(good), bad["stage"], status) == ("a b", "build", 0)


def test_build_over_mcp(user):
    with Server(user, "--mcp", "-p", "c") as server:
        server.ask({"jsonrpc": "2.0", "id": 0, "method": "initialize",
                    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}})
        answer = server.ask({"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                             "params": {"name": "run_code", "arguments": {"code": "oops"}}})
    assert answer["result"]["structuredContent"]["stage"] == "build" and "stage: build" in answer["result"]["content"][0]["text"]


def test_build_in_a_session_is_one_step_and_sees_its_files(caller, open_session):
    session = open_session(caller, "-p", "sh")
    session.sh("echo '#define WORD \"made\"' >word.h")
    caller.write("data", "given")
    caller.write("job.c", '#include "word.h"\n' + C_MAIN.format('fputs(WORD, fopen("kept", "w")); return system("cat data");'))
    assert output_of(session.step("-i", "data", "job.c")) == "given"
    assert session.step("-p", "c", "-c", "oops")["stage"] == "build"
    assert output_of(session.step("-c", "cat kept data; ls /out")) == "madegiven" and session.facts()["steps"] == 4


@pytest.mark.xdist_group("backends")
@pytest.mark.parametrize("isolation", ["gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def test_build_within_an_engine(with_isolation, isolation):
    caller = with_isolation(isolation)
    result = caller.result("-p", "c", "-t", "60", "-c", "#warning mind this\n" + ECHO, "a", input="b", timeout=400)
    assert (result["stdout"], result["isolation"]) == ("a b", isolation) and "mind this" in result["stderr"]
    assert scripted(caller, "exit 3", timeout=400)["stage"] == "build"


def test_released_c_profile_and_an_own_interpreter_still_work(user):
    user.write("stored.ini", (REPO / "tests/released/profiles/c.ini").read_bytes())
    user.write("own.ini", "[profile]\nextends = c\n[run]\ninterpreter = wc -l\n")
    assert output_of(user.result("-p", "stored.ini", "-t", "30", "-c", ECHO, "a", input="b")) == "a b"
    result = user.result("-p", "own.ini", "-c", "not C\n")
    assert (output_of(result), result["warnings"]) == ("1 /job/main.c", [])


MANY = "for (int i = 0; i < 10000000; i++) putchar('x'); printf(\"end\");"
ENDINGS = {
    "ok": "",
    "timeout": "sleep(60);",
    "memory": "for (int i = 0; i < 999; i++) { char *volatile p = (char *)malloc(1 << 20); memset(p, 1, 1 << 20); }",
    "signaled": "*(volatile int *)0 = 1;",
}


@pytest.mark.parametrize("status", ENDINGS)
def test_c_loses_no_output(user, status):
    result = run_c(user, MANY + ENDINGS[status], *["-t", "2"] * (status == "timeout"))
    assert (result["status"], result["stdout_bytes"], result["stdout"][-4:]) == (status, 10_000_003, "xend")


def test_c_prints_without_a_call_for_each_character(user):
    result = run_c(user, MANY + 'FILE *io = fopen("/proc/self/io", "r"); for (int c; (c = getc(io)) >= 0;) fputc(c, stderr);')
    assert result["stdout_bytes"] == 10_000_003 and int(re.search(r"syscw: (\d+)", result["stderr"])[1]) < 10_000


def test_cout_with_its_own_buffer_loses_nothing(make_caller):
    code = ('#include <iostream>\nint main() { std::ios::sync_with_stdio(false); int n; std::cin >> n;'
            'for (int i = 0; i < n; i++) std::cout << i << "\\n"; throw 1; }')
    done = caller_with(make_caller, "c++").run("-p", "cpp", "-t", "30", "-c", code, input="1000000")
    assert done.returncode == 134 and done.stdout == "".join(f"{i}\n" for i in range(1_000_000))


def test_c_stdout_is_an_ordinary_stream(user):
    body = MANY + """if (!fork()) return printf("child"), 0; wait(0); fflush(stdout); write(fileno(stdout), "raw", 3);
        freopen("file", "w", stdout); printf("kept"); fclose(stdout); system("cat file >&2"); _exit(0);"""
    result = user.result("-p", "c", "-t", "30", "-c", "#include <sys/wait.h>\n" + C_MAIN.format(body))
    assert (result["stdout_bytes"], result["stdout"][-12:], result["stderr"]) == (10_000_011, "xendchildraw", "kept")
    wide = "#include <wchar.h>\n" + C_MAIN.format('wprintf(L"wide"); _exit(0);')
    assert output_of(user.result("-p", "c", "-c", wide)) == "wide"


@pytest.mark.parametrize("profile, code", [("c", C_MAIN.format('printf("text"); _exit(0);')),
                                           ("python", "import os; print('text'); os._exit(0)"),
                                           ("ruby", "print 'text'; exit!(0)"),
                                           ("perl", "use POSIX; print 'text'; POSIX::_exit(0)")])
def test_buffered_leaves_the_runtimes_buffer_on(user, profile, code):
    assert [output_of(user.result("-p", profile, "-t", "30", "-s", f"run.buffered={choice}", "-c", code))
            for choice in ("no", "yes")] == ["text", ""]


@pytest.mark.parametrize("text, expected", [
    ("#!/usr/bin/env python3\nimport sys; print(sys.argv[1])", "arg"),
    ("#! /usr/bin/python3 -O\r\nprint(__debug__)\r\n", "False"),
    ("#!/nonesuch/venv/bin/python\nprint(1)", "1"),
    ("#!/usr/bin/env -S A='b c' bash -u\necho $A $-", "b c huB"),
    ("#!/bin/sh\necho ${BASH_VERSION:-plain}", "plain"),
    ("#!/usr/bin/env ruby\np $stdout.sync", "true"),
    ("#!/usr/bin/awk -f\nBEGIN { print ARGV[1] }", "arg"),
])
def test_file_with_no_known_suffix_goes_by_its_first_line(user, text, expected):
    user.write("job", text)
    assert output_of(user.result("-t", "30", "job", "arg")) == expected


@pytest.mark.parametrize("text, words", [("\ufeff#!/bin/sh\n", "byte-order mark"), ("#!/bin/sh\r\n", "Windows line endings"),
                                         ("#!/usr/bin/env\n", "names no program"), ("#!" + "x" * 300, "longer than"),
                                         ("echo", "has no #! line")])
def test_first_line_that_cannot_be_followed_is_explained(user, text, words):
    user.write("job", text)
    assert words in user.result("job")["message"]


def test_first_line_cannot_bring_a_private_program(user):
    tool = user.write("bin/tool", "#!/bin/sh\necho private", mode=0o755)
    env = {"PATH": f"{tool.parent}:/usr/bin"}
    for line in tool, "/usr/bin/env tool", f"/usr/..{tool}":
        user.write("job", f"#!{line}\n")
        assert "not one of the system's programs" in user.result("job", env=env)["message"]
    assert output_of(user.result("-s", "run.interpreter=tool", "job", env=env)) == "private"


def test_first_line_in_a_batch_and_a_session(user, open_session):
    user.write("job", "#!/usr/bin/env perl\nprint 6 * 7")
    assert output_of(batch(user, [{"file": "job"}], "-j", "1")[0][0]) == output_of(open_session(user, "-p", "sh").step("job")) == "42"
