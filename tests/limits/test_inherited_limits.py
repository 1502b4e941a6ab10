"""A verdict does not depend on the caller's own limits, and a limit that is lowered is named."""
import json
import resource

import pytest

from harness import batch, output_of, parse_result

ENGINES = [pytest.param(name, marks=[pytest.mark.slow, pytest.mark.xdist_group("backends")]) for name in ("gvisor", "microvm")]
MIB = 1 << 20
RECURSES_50M = """#include <stdio.h>
int down(int n) { volatile char frame[1000]; frame[0] = 1; return n ? down(n - 1) + frame[0] : 0; }
int main(void) { printf("%d", down(50000)); }"""
THREADS = """#include <pthread.h>
void *idle(void *unused) { return unused; }
int main(void) { pthread_t t; for (int i = 0; i < 20; i++) if (pthread_create(&t, 0, idle, 0)) return 1; }"""

pytestmark = pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY,
                                reason="the suite has a hard limit on its stack")


def under(caller, setup, *args):
    done = caller.outside("bash", "-c", f'{setup} "$@"', "-", caller.binary, "--json", "-t", "30", *args)
    return parse_result(done.stdout, done.returncode)


def test_compiled_program_has_its_memory_as_stack(caller):
    result = under(caller, "ulimit -Ss 8192;", "-p", "c", "-c", RECURSES_50M)
    assert (output_of(result), result["limits"]["stack_bytes"]) == ("50000", 256 * MIB)


def test_stack_follows_a_requests_memory(user):
    [result], _ = batch(user, [{"code": RECURSES_50M, "memory": "100M", "cases": [{}]}], "-p", "c")
    assert [(output_of(case), case["limits"]["stack_bytes"]) for case in result["cases"]] == [("50000", 100 * MIB)]


def test_small_stack_crashes_whatever_the_caller_has_and_the_hint_helps(user):
    result = under(user, "ulimit -Ss unlimited;", "-s", "limits.stack=8M", "-p", "c", "-c", RECURSES_50M)
    assert result["signal"] == 11
    assert output_of(user.result("-t", "30", *result["hints"][0].split(" add ")[1].split(), "-p", "c", "-c", RECURSES_50M)) == "50000"


def test_threads_start_with_more_memory_than_the_host_has(user):
    output_of(user.result("-t", "30", "-m", "8T", "-p", "c", "-c", THREADS))


def test_callers_hard_limit_on_the_stack_is_named(user):
    result = under(user, "ulimit -s 8192;", "-p", "c", "-c", RECURSES_50M)
    assert result["limits"]["stack_bytes"] == 8 * MIB and "ulimit -Hs" in result["hints"][0]


@pytest.mark.parametrize("kind", ["user-warm", "user-landlock", *ENGINES])
def test_stack_is_set_everywhere_and_the_job_can_raise_it(make_caller, with_isolation, kind):
    caller = make_caller(kind) if "-" in kind else with_isolation(kind)
    assert output_of(caller.sh("ulimit -s; ulimit -Ss 99999; ulimit -s", "-s", "limits.stack=20M")).split() == ["20480", "99999"]


@pytest.mark.parametrize("setup", ["ulimit -Ss 1024 -v 4000000 -d 3000000 -f 9999 -t 99 -l 16;", "ulimit -Ss unlimited;",
                                   "umask 077; trap '' INT PIPE USR1;", "setarch -R"])
def test_job_inherits_nothing_from_the_caller(user, setup):
    report = "-x", "bash", "-c", "ulimit -Sa; umask; grep -E 'Sig(Ign|Blk)' /proc/self/status; cat /proc/self/personality"
    assert output_of(under(user, setup, *report)) == output_of(under(user, "", *report))


def test_hard_limit_is_named_if_the_job_fails(user):
    assert under(user, "ulimit -f 100;", "-x", "true")["warnings"] == []
    [warning] = under(user, "ulimit -f 100;", "-p", "sh", "-c", "head -c 1M /dev/zero > a")["warnings"]
    assert "ulimit -Hf" in warning


def test_limit_that_the_caller_cannot_give_is_named_only_if_it_was_asked_for(user):
    assert under(user, "ulimit -n 256;", "-x", "true")["warnings"] == []
    assert under(user, "ulimit -n 256;", "-s", "limits.open_files=300", "-x", "true")["warnings"] == [
        "limits.open_files is lowered from 300 to 256, because of the caller's ulimit -Hn"]


@pytest.mark.parametrize("flags", [[], ["--warm"], ["-s", "run.preload=json"]])
def test_request_that_asks_for_more_is_told(user, flags):
    requests = [{"timeout": 60}, {"memory": "1G"}, {"cpu_time": 21}, {"timeout": 60, "cases": [{}]}, {"timeout": 30, "cpu_time": 9}]
    results, _ = batch(user, [{"code": "1", **request} for request in requests], "-p", "python", "-s", "limits.cpu_time=20s", *flags)
    assert [[warning.split(", since")[0] for warning in result["warnings"]] for result in results] == [
        [f'the request\'s "{name}" is lowered from {asked} to {given}'] for name, asked, given in
        [("timeout", "1m", "30s"), ("memory", "1G", "256M"), ("cpu_time", "21s", "20s"), ("timeout", "1m", "30s")]] + [[]]


def test_compiled_request_is_told_once(user):
    line = json.dumps({"code": "int main(void) {}", "memory": "2G"})
    assert len(json.loads(user.run("--batch", "-p", "c", input=line).stdout)["warnings"]) == 1
