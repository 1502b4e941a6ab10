"""--batch: what a request can choose for itself, and --unordered."""
import pytest

from harness import Server, batch, output_of, wait_until


def test_request_chooses_an_offered_profile(user):
    user.write("own/loud.ini", "[profile]\nextends = sh\n[env]\nWORD = loud")
    results, status = batch(user, [
        {"code": "echo ${WORD-last}"}, {"profile": "python", "code": "print(6 * 7)"}, {"profile": "loud", "code": "echo $WORD"},
        {"profile": "own/loud.ini", "code": "echo $WORD"}, {"profile": "sh", "code": "echo sh"}, {"profile": "perl", "code": ""},
    ], "-p", "python", "-p", "own/loud.ini", "-p", "sh")
    assert [output_of(result) for result in results[:5]] == ["last", "42", "loud", "loud", "sh"]
    assert status == 125 and '"perl" is not offered; add a -p' in results[5]["message"]
    assert "python, loud, sh" in results[5]["message"] and results[1]["limits"]["timeout_ms"] == 30000


def test_id_with_a_fraction_comes_back_unchanged(user):
    ids = [0.1, 1700000000.1234567, {"seeds": [0.1 + 0.2]}]
    results, _ = batch(user, [{"id": one, "code": ":"} for one in ids], "-p", "sh")
    assert [result["request_id"] for result in results] == ids


def test_no_profile_is_offered_without_the_option(user):
    [result], _ = batch(user, [{"profile": "sh", "code": ":"}], "-q")
    assert "is not offered" in result["message"]


def test_fault_in_an_earlier_profile_is_only_its_own(user):
    user.write("out.ini", "[profile]\nextends = sh\n[output]\ndir = elsewhere")
    results, _ = batch(user, [{"code": ":"}, {"profile": "nonesuch", "code": ":"}, {"profile": "out", "code": ":"}],
                       "-p", "nonesuch", "-p", "./out.ini", "-p", "sh")
    assert [result["status"] for result in results] == ["ok", "error", "error"]
    assert "nonesuch" in results[1]["message"] and "give -o" in results[2]["message"]


def test_no_job_sees_another_profiles_log(user):
    user.write("logged.ini", "[profile]\nextends = sh\n[log]\ndir = log")
    results, _ = batch(user, [{"profile": "logged", "code": ":"}, {"code": "ls"}], "-p", "./logged.ini", "-p", "sh", "-C", ".", "-j", "1")
    assert (user.folder / "log").exists() and "log" not in output_of(results[1]).split()


def test_memory_and_cpu_time_can_only_be_lowered(user):
    results, _ = batch(user, [{"code": ":", "memory": memory, "cpu_time": time} for memory, time in [
        ("64M", 0.5), (32 << 20, "250ms"), ("1T", 1e300), (None, None)]], "-p", "sh", "-m", "128M", "-s", "limits.cpu_time=2s")
    assert [(r["limits"]["memory_bytes"] >> 20, r["limits"]["cpu_time_ms"]) for r in results] == [
        (64, 500), (32, 250), (128, 2000), (128, 2000)]


def test_settings_hold_with_standbys_and_for_one_request_only(user):
    show = "import os; print(os.environ.get('A'), os.environ['B'])"
    with Server(user, "--batch", "-j", "1", "-t", "30", "-p", "sh", "-p", "python", "-s", "run.preload=json", "-e", "B=all") as server:
        def ask(**request):
            wait_until(server.standby_pids)
            return server.ask(request)

        assert output_of(ask(code=show, env={"A": " é={cpus}\n", "B": "own"})) == "é={cpus}\n own"
        assert ask(code="a = b'x' * (100 << 20); import time; time.sleep(5)", memory="32M")["status"] == "memory"
        assert ask(code="while True: pass", cpu_time=0.1)["status"] == "cpu_time"
        last = ask(code=show)
        assert (output_of(last), last["limits"]["cpu_time_ms"], last["limits"]["memory_bytes"]) == ("None all", None, 256 << 20)


@pytest.mark.parametrize("fields, words", [
    ({"profile": 1}, '"profile" must be a string'), ({"memory": 64}, '"64M"'), ({"memory": "64"}, "no unit"), ({"memory": -1}, "4M"),
    ({"memory": True}, "must be a size"), ({"cpu_time": 0}, '"cpu_time" must be'), ({"cpu_time": "soon"}, "not a time"),
    ({"env": ["A=1"]}, "must be an object"), ({"env": {"A": 1}}, '"A" must be a string'), ({"env": {"A": "\0"}}, "NUL"),
    ({"env": {"A=B": ""}}, "not a variable name"), ({"env": {"": ""}}, "not a variable name"),
], ids=lambda value: repr(value)[:24])
def test_bad_field_is_explained(user, fields, words):
    [result], status = batch(user, [{"code": ":", **fields}])
    assert (result["status"], status) == ("error", 125) and words in result["message"]


@pytest.mark.slow
def test_slow_request_holds_up_nothing_when_unordered(user):
    """More requests than can wait behind a slow one otherwise."""
    with Server(user, "--batch", "--unordered", "-p", "sh", "-j", "2", "-t", "100") as server:
        server.send({"id": "slow", "code": "sleep 100"})
        server.send(b"oops")
        for i in range(150):
            server.send({"id": i, "code": f"echo {i}"})
        assert server.receive()["line"] == 2
        assert [(r["request_id"], r["stdout"]) for r in (server.receive() for _ in range(150))] == [(i, f"{i}\n") for i in range(150)]
        server.process.terminate()
        last = server.receive()
        assert (last["request_id"], last["status"]) == ("slow", "cancelled")


def test_unordered_needs_a_batch(user):
    done = user.run("--unordered", "-x", "true")
    assert done.returncode == 125 and "--unordered" in done.stderr
