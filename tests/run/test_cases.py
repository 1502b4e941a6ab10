"""A batch request with cases: built once, and each case in a fresh sandbox."""
import json
import os
import signal

import pytest

from harness import Server, batch, descendants, is_alive, output_of, tree, wait_until

ADD = '#include <stdio.h>\n#warning look\nint main(int n, char **args) { int a, b; scanf("%d %d", &a, &b); printf("%d %d", a + b, n); }'


def records_of(user):
    return [json.loads(line) for path in sorted((user.folder / "log").glob("*.jsonl")) for line in path.read_text().splitlines()]


def test_job_is_built_once_and_every_run_is_logged(caller):
    cases = [{"stdin": "1 2"}, {"stdin": "3 4", "args": ["x"]}]
    [result], status = batch(caller, [{"code": ADD, "cases": cases}], "-p", "c", "--log", "log")
    assert (status, result["status"], result["stage"], result["exit_code"], result["isolation"]) == (0, "ok", "run", 0, "namespace")
    assert [output_of(case) for case in result["cases"]] == ["3 1", "7 2"] and "look" in result["stderr"]
    assert result["limits"] == result["cases"][0]["limits"]
    records = records_of(caller)
    assert [(r["version"], r["event"], r["id"], r.get("case")) for r in records] == [
        (1, event, run["id"], {"of": result["id"], "index": i - 1} if i else None)
        for i, run in enumerate([result, *result["cases"]]) for event in ("start", "end")]
    assert (records[1]["result"]["stage"], records[1]["result"]["stderr"]) == ("build", result["stderr"])
    assert (records[4]["args"], records[4]["job"]["code"], records[5]["result"]) == (["x"], ADD, result["cases"][1])


def test_compile_error_has_no_cases(user):
    [result], status = batch(user, [{"code": "int main() { oops; }", "cases": [{}]}], "-p", "c")
    assert (status, result["status"], result["stage"]) == (0, "failed", "build") and "cases" not in result and "oops" in result["stderr"]


def test_limits_of_the_request_do_not_stop_the_compiler(user):
    code = "#include <iostream>\nint main() {}"
    [result], _ = batch(user, [{"code": code, "cpu_time": "50ms", "memory": "16M", "cases": [{}]}], "-p", "cpp")
    assert result["status"] == "ok"


@pytest.mark.parametrize("profile, code", [
    ("c", '#include <stdio.h>\n#include <stdlib.h>\n'
          'int main(int n, char **args) { setenv("SELF", args[0], 1); return !system(args[1]) - 1; }'),
    ("sh", 'SELF=$0 sh -c "$1"')])
def test_no_case_changes_anything_for_the_next(caller, profile, code):
    look = {"args": ['cksum "$SELF"; ls -A /job /tmp ~']}
    spoil = {"args": ['chmod 777 "$SELF"; echo >> "$SELF"; mv "$SELF" /tmp; touch /job/a /tmp/a ~/a; sleep 50 & :']}
    [result], _ = batch(caller, [{"code": code, "cases": [look, spoil, look]}], "-p", profile)
    assert output_of(result["cases"][0]) == output_of(result["cases"][2])


def test_each_case_has_its_own_verdict_and_the_first_failure_is_the_requests(user):
    steps = ["print(1)", "exit(3)", "while True: pass", "a = b'x' * (99 << 20); import time; time.sleep(9)", "print(2)"]
    [result], status = batch(user, [{"code": "exec(input())", "cpu_time": 0.3, "memory": "48M", "cases": [{"stdin": s} for s in steps]}],
                             "-p", "python")
    assert [case["status"] for case in result["cases"]] == ["ok", "failed", "cpu_time", "memory", "ok"]
    assert (status, result["status"], result["exit_code"], result["message"]) == (0, "failed", 3, "cases[1]: exited with status 3")
    assert result["usage"]["cpu_ms"] == sum(case["usage"]["cpu_ms"] for case in result["cases"])


# Each does what its input says: "s" sleeps, "l" loops, and a digit is its exit status. It prints whether it is a fork.
OBEY = """import sys, time
print("ctypes" in sys.modules)
c = input()
if c == "s": time.sleep(60)
while c == "l": pass
exit(int(c))"""
OBEY_IN_C = ('#include <stdio.h>\n#include <unistd.h>\nint main() { puts("False"); volatile int c = getchar();'
             " if (c == 's') sleep(60); while (c == 'l'); return c - '0'; }")
in_each_mode = pytest.mark.parametrize("code, flags, is_fork", [
    (OBEY, ["-p", "python"], "False"), (OBEY, ["-p", "python", "--warm"], "True"), (OBEY_IN_C, ["-p", "c"], "False")],
    ids=["cold", "warm", "compiled"])


@in_each_mode
def test_stop_at_failure_skips_the_rest(user, code, flags, is_fork):
    requests = [{"code": code, "stop_at_failure": stops, "cpu_time": 0.3, "cases": [{"stdin": c} for c in inputs]}
                for stops, inputs in [(True, "0lll"), (True, "30"), (True, "00"), (False, "30")]]
    results, status = batch(user, requests, *flags, "-t", "30", "--log", "log")
    assert [[run["status"] for run in (result, *result["cases"])] for result in results] == [
        ["cpu_time", "ok", "cpu_time", "skipped", "skipped"], ["failed", "failed", "skipped"], ["ok"] * 3, ["failed", "failed", "ok"]]
    assert (status, results[1]["exit_code"], results[1]["message"]) == (0, 3, "cases[0]: exited with status 3")
    ran, _, skipped, _ = results[0]["cases"]
    assert output_of(ran) == is_fork and skipped.keys() == ran.keys() and "stop_at_failure" in skipped["message"]
    assert (skipped["exit_code"], skipped["isolation"], skipped["usage"]["wall_ms"]) == (None, None, 0)
    assert sum("case" in record and record["event"] == "start" for record in records_of(user)) == 7


@in_each_mode
def test_time_of_a_case_replaces_the_requests_within_the_profiles(user, code, flags, is_fork):
    cases = [{"stdin": "s", "timeout": "200ms"}, {"stdin": "l", "cpu_time": 0.1}, {"stdin": "0", "timeout": None},
             {"stdin": "0", "timeout": 25, "cpu_time": 4}, {"stdin": "0", "timeout": 99, "cpu_time": "1m"}]
    request = {"code": code, "timeout": 20, "cpu_time": 3, "cases": cases}
    [result], _ = batch(user, [request], *flags, "-t", "30", "-s", "limits.cpu_time=5s")
    assert [(run["status"], run["limits"]["timeout_ms"], run["limits"]["cpu_time_ms"], len(run["warnings"]))
            for run in (result, *result["cases"])] == [
        ("timeout", 20000, 3000, 0), ("timeout", 200, 3000, 0), ("cpu_time", 20000, 100, 0), ("ok", 20000, 3000, 0),
        ("ok", 25000, 4000, 0), ("ok", 30000, 5000, 2)]
    assert result["cases"][1]["usage"]["cpu_ms"] < 2000 and "cannot raise a limit" in result["cases"][4]["warnings"][0]
    assert [output_of(case) for case in result["cases"][2:]] == [is_fork] * 3


@pytest.mark.parametrize("fields, words", [
    ({"stop_at_failure": "yes", "cases": [{}]}, "must be true or false"), ({"stop_at_failure": 1, "cases": [{}]}, "must be true or false"),
    ({"stop_at_failure": True}, 'needs "cases"'), ({"cases": [{"stop_at_failure": True}]}, "cases[0]: unknown field")])
def test_bad_stop_at_failure_is_explained(user, fields, words):
    [result], status = batch(user, [{"code": ":", **fields}], "-p", "sh")
    assert (result["status"], status) == ("error", 125) and words in result["message"]


def test_case_adds_to_the_requests_arguments_and_replaces_its_input(user):
    large = "0123456789" * 50000
    [result], _ = batch(user, [{"code": 'echo "$@" $A $(wc -c)', "args": ["a"], "stdin": "four", "env": {"A": "v"}, "cases": [
        {}, {"stdin": large}, {"args": ["b"], "stdin": ""}, {"stdin": "\0"}, {"stdin": None}]}], "-p", "sh")
    assert [output_of(case) for case in result["cases"]] == ["a v 4", "a v 500000", "a b v 0", "a v 1", "a v 4"]


def test_standby_does_not_swallow_the_cases(user):
    with Server(user, "--batch", "-j", "1", "-t", "30", "-p", "python", "-s", "run.preload=json") as server:
        wait_until(server.standby_pids)
        result = server.ask({"code": "print(input())", "cases": [{"stdin": "a"}, {"stdin": "b"}]})
    assert [output_of(case) for case in result["cases"]] == ["a", "b"]


def test_each_case_has_its_own_output_folder(caller):
    code = '#include <stdio.h>\nint main() { fputc(getchar(), fopen("/out/a.txt", "w")); }'
    results, _ = batch(caller, [{"id": "x", "code": code, "cases": [{"stdin": "p"}, {"stdin": "q"}]}] * 2, "-p", "c", "-o", "out")
    assert {name: data for name, data in tree(caller.folder / "out").items() if data} == {
        "x/0/a.txt": b"p", "x/1/a.txt": b"q", "x@2/0/a.txt": b"p", "x@2/1/a.txt": b"q"}
    assert results[0]["cases"][1]["output_dir"] == results[0]["output_dir"] + "/1"
    assert not any(run["warnings"] for result in results for run in [result, *result["cases"]])


@pytest.mark.slow
def test_size_of_the_result_is_bounded(user):
    [result], status = batch(user, [{"code": "head -c 35000000 /dev/zero | tr '\\0' a", "cases": [{}] * 4}],
                             "-p", "sh", "-s", "limits.stdout=40M")
    assert [case["status"] for case in result["cases"]] == ["ok", "ok", "error", "error"]
    assert (status, result["status"]) == (125, "error") and "split the request" in result["message"]


@pytest.mark.slow
def test_many_cases(user):
    [result], _ = batch(user, [{"code": "echo $1", "cases": [{"args": [str(i)]} for i in range(1000)]}])
    assert [output_of(case) for case in result["cases"]] == [str(i) for i in range(1000)]


def sleepers(server):
    def is_sleeper(pid):
        try:
            return os.readlink(f"/proc/{pid}/exe").endswith("/sleep")
        except OSError:
            return False

    return list(filter(is_sleeper, descendants(server.process.pid)))


SLOW = {"code": "[ $1 ] && sleep 60", "cases": [{}, {"args": ["slow"]}, {}]}


def test_cancelling_keeps_the_finished_cases(user):
    with Server(user, "--batch", "-p", "sh", "-t", "100") as server:
        server.send(SLOW)
        wait_until(lambda: sleepers(server))
        server.process.terminate()
        result = server.receive()
    assert (result["status"], [case["status"] for case in result["cases"]]) == ("cancelled", ["failed", "cancelled", "cancelled"])


@pytest.mark.parametrize("victim", ["batch", "worker", "case"])
def test_nothing_outlives_a_kill(caller, victim):
    with Server(caller, "--batch", "-p", "sh", "-t", "100") as server:
        server.send(SLOW)
        wait_until(lambda: sleepers(server))
        processes = [server.process.pid, *descendants(server.process.pid)]
        os.kill(processes[["batch", "worker", "case"].index(victim)], signal.SIGKILL)
        if victim == "case":
            assert [case["status"] for case in server.receive()["cases"]] == ["failed", "error", "failed"]
        wait_until(lambda: not any(map(is_alive, processes[1:])))


@pytest.mark.parametrize("isolation", ["gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def test_with_an_engine(with_isolation, isolation):
    [result], _ = batch(with_isolation(isolation), [{"code": ADD, "cases": [{"stdin": "1 2"}, {"stdin": "3 4"}]}], "-q", "-p", "c")
    assert [(output_of(case), case["isolation"]) for case in result["cases"]] == [("3 1", isolation), ("7 1", isolation)]


@pytest.mark.parametrize("cases, words", [
    ([], "at least one case"), ({}, "must be a list"), (["1 2"], "cases[0]: a case must be an object"),
    ([{}, {"stdn": ""}], "cases[1]: unknown field"), ([{"stdin": 1}], "must be a string"), ([{"args": "a"}], "list of strings"),
    ([{}, {"timeout": 0}], 'cases[1]: "timeout" must be a number of seconds'), ([{"cpu_time": -1}], '"cpu_time" must be a number'),
    ([{"timeout": "soon"}], 'cases[0]: "timeout"'), ([{"cpu_time": True}], '"cpu_time" must be'), ([{"timeout": "off"}], '"timeout"'),
    ([{}] * 1001, "split the request"), ([{"args": ["a"]}], "with -a"),
], ids=lambda value: repr(value)[:24])
def test_bad_cases_are_explained(user, cases, words):
    [result], status = batch(user, [{"code": ":", "cases": cases}], "-p", "sh", "-a")
    assert (result["status"], status) == ("error", 125) and words in result["message"] and "cases" not in result
