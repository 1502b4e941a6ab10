"""What agents type by habit, in the profiles shell and notebook."""
import pytest

from mcp_protocol import ISOLATIONS, call, mcp


def stepper(server):
    return lambda code, **arguments: server.ask(call(1, code=code, **arguments))["result"]["structuredContent"]


# The code, its exit code, its stdout, and whether bash's table of jobs lasts.
SHELL_HABITS = [
    ("set -euo pipefail; echo a", 0, "a\n", True),
    ("grep nothing /dev/null | cat; echo no", 1, "", True),
    ("f() { while :; do (exit 4); echo no; done; }; f; echo no", 4, "", True),
    ("false && echo no", 1, "", True),
    ("false || echo a; if false; then :; fi; x=$(echo b; exit); echo $x", 0, "a\nb\n", True),
    ("cd nowhere || exit 3; echo no", 3, "", True),
    ("g() { for i in 1 2; do exit 0; done; }; g; echo no", 0, "", True),
    ("trap 'echo bye $?' EXIT; echo a; (exit 5); echo no", 5, "a\nbye 5\n", True),
    ("trap 'echo bye; exit 6' EXIT", 6, "bye\n", True),
    ("(trap 'echo inner' EXIT; true); trap 'echo no' EXIT; trap - EXIT", 0, "inner\n", True),
    ("trap 'echo line $LINENO $?' ERR\nfalse\necho no", 1, "line 2 1\n", True),
    ("trap - ERR; h() { trap 'echo after; trap - RETURN' RETURN; echo in; }; h", 0, "in\nafter\n", True),
    ("exec sh -c 'echo a; exit 8'; echo no", 8, "a\n", True),
    ("B=b exec printenv B; echo no", 0, "b\n", True),
    (": docker exec a b; echo a", 0, "a\n", True),
    ("exec >log 2>&1; echo hidden", 0, "", True),
    ("exec 7<log; cat <&7", 0, "hidden\n", True),
    ("trap 'echo bye' EXIT; echo $UNSET; echo no", 1, "bye\n", False),
    ("k() { : ${UNSET:?}; }; k; echo no", 1, "", False),
    ("builtin exit 9", 9, "", False),
    ("fail; echo no", 7, "", False),
    ("false; echo no", 1, "", False),
    ("set +eu; false; exit", 1, "", False),
]


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_habit_ends_the_step_and_not_the_shell(caller, isolation):
    with mcp(caller, "-p", "shell", "--isolation", isolation) as server:
        step = stepper(server)
        step("mkdir d; cd d; declare -A kept=([a]='x y'); show() { echo ${kept[a]}; }; fail() { exit 7; echo no; }\n"
             "sleep 99 & sleeper=$!")
        for code, exit_code, stdout, keeps_jobs in SHELL_HABITS:
            done = step(code)
            assert (done["exit_code"], done["stdout"], done["state_lost"]) == (exit_code, stdout, False), (code, done["stderr"])
            after = step("pwd; show; kill -0 $sleeper" + "; kill -0 %1" * keeps_jobs)
            assert (after["status"], after["stdout"], after["stderr"]) == ("ok", "/job/d\nx y\n", ""), code
        late = step("set -e; sleep 20; echo no", timeout=0.3)
        assert (late["status"], late["stdout"], late["state_lost"]) == ("timeout", "", False)
        assert step("kill $$; sleep 1")["state_lost"]


def test_unset_variable_under_errexit_in_a_shell_with_no_jobs(user):
    with mcp(user, "-p", "shell") as server:
        step = stepper(server)
        for _ in range(2):
            failed = step("a=1; set -euf; echo $UNSET; echo no")
            assert (failed["exit_code"], failed["stdout"], failed["state_lost"]) == (1, "", False) and "unbound" in failed["stderr"]
            assert step("echo $a *")["stdout"] == "1 *\n"


@pytest.mark.runtimes
def test_magics(user):
    with mcp(user, "-p", "notebook") as server:
        step = stepper(server)
        assert step("%%writefile m.py\na = '''\n!kept {1}'''")["stdout"] == "Writing m.py\n"
        step("%%writefile -a m.py\nb = 2")
        assert step("import m; m.a, m.b")["value"] == repr(("\n!kept {1}", 2))
        script = step("\n%%bash\nfor i in 1 2; do echo ${i}; done\nexit 3")
        assert (script["stdout"], script["exit_code"], script["state_lost"]) == ("1\n2\n", 3, False)
        timed = step("%%time\nx = 20\n%time y = x + 1\nz = %time y * 2\nz")
        assert timed["value"] == "42" and timed["stdout"].count("Wall time: ") == 3
        assert 'line 3, in <module>\n    1 / 0' in step("%%time\npass\n1 / 0")["stderr"]
        repeated = step("seen = []\n%timeit -n 3 -r2 seen.append(x)\nlen(seen)")
        assert repeated["value"] == "6" and "of 2 runs, 3 loops each" in repeated["stdout"]
        assert "per loop" in step("%%timeit -n1 -r1 a = 1\na + x")["stdout"]


@pytest.mark.runtimes
def test_rich_display_comes_back_as_a_file(user):
    with mcp(user, "-p", "notebook") as server:
        done = stepper(server)("""
def rich(**methods):
    return type('Rich', (), methods)()
display(rich(_repr_svg_=lambda self: '<svg/>', _repr_png_=lambda self: 1 / 0))
display(rich(_repr_mimebundle_=lambda self, **_: ({'application/x.chart+json': {'a': 1}}, {})))
display({'text/markdown': '# a'}, raw=True)
rich(_repr_html_=lambda self: '<b>a</b>')""")
    assert {file["path"]: file["text"] for file in done["files"]} == {
        "figure-1.svg": "<svg/>", "figure-2.json": '{"application/x.chart+json": {"a": 1}}', "figure-3.md": "# a",
        "figure-4.html": "<b>a</b>"}
    assert done["value"] == "<Rich, saved as /out/figure-4.html>" and "ZeroDivisionError" in done["stderr"]


@pytest.mark.parametrize("isolation", ISOLATIONS)
@pytest.mark.parametrize("start", [["JOB &"], ["f() { JOB & }", "f"], ["printf 'up:\\n\\t@%s \\46\\n' 'JOB' > Makefile", "make up"]])
def test_background_output_is_marked_and_stays_out_of_stdout(user, isolation, start):
    with mcp(user, "-p", "shell", "-s", f"run.isolation={isolation}") as server:
        step = stepper(server)
        for code in start:
            step(code.replace("JOB", "(until [ -e go ]; do sleep .02; done; echo out; echo err >&2; touch said; sleep 99)"))
        during = step("touch go; until [ -e said ]; do sleep .02; done; printf 'own\\0'")
        after = step("sleep .2; seq 100000 | tail -1")
        assert (during["status"], during["stdout"], after["stdout"]) == ("ok", "own\0", "100000\n")
        assert sorted((during["stderr"] + after["stderr"]).splitlines()) == ["[background] err", "[background] out"]
        assert step("seq 100000 & wait $!")["stdout_bytes"] == 588895
        assert "sbxrun-agent" not in str(step("kill -9 $$")["killed"])


@pytest.mark.parametrize("printed, shown", [
    ("'a\\n' + ''.join(f'\\r{i}%' for i in range(30000)) + '\\nb\\r\\n'", "a\n29999%\nb\r\n"),
    ("'a\\n' + ''.join(f'\\router {i}\\n\\rinner\\x1b[A' for i in range(3000)) + '\\n'", "a\nouter 2999\n"),
    ("'a\\n' + 'bar\\r   \\r' * 9000 + 'b'", "a\nb")])
def test_redraws_do_not_fill_the_reply(user, printed, shown):
    with mcp(user, "-p", "notebook", "-p", "python") as server:
        for profile in "notebook", "python":
            done = stepper(server)(f"print({printed}, end='')", profile=profile)
            assert (done["stdout"], done["stdout_clipped"]) == (shown, False)
        long = stepper(server)(f"print('line\\n' * 9000 + {printed}, end='')")
        assert long["stdout_clipped"] and long["stdout"].endswith("line\n" + shown)
