"""A live step waits for the background processes that write its files, and has its limits.grace."""
import lzma

import pytest

from harness import tree


@pytest.fixture(params=["user", pytest.param("user-landlock", marks=pytest.mark.slow)])
def live(request, make_caller, open_session):
    return open_session(make_caller(request.param), "--live", "-p", "sh", "-s", "limits.grace=20s")


def test_file_that_is_being_written_is_waited_for(live):
    result = live.step("-o", "o", "-c", "exec 5> $SBXRUN_OUT/a.xz; seq 200000 | xz >&5 & exec 5>&-")
    assert result["status"] == "ok"
    assert lzma.decompress((live.caller.folder / "o/a.xz").read_bytes()).endswith(b"\n200000\n")


@pytest.mark.slow
def test_file_that_stays_open_is_held_back_and_the_session_goes_on(live):
    result = live.step("-o", "o", "-t", "1", "-c", "exec 5> $SBXRUN_OUT/a; sleep 600 & exec 5>&-")
    assert (result["exit"], result["state_lost"], tree(live.caller.folder / "o")) == (0, False, {})
    assert "still open for writing in /out: a" in str(result["warnings"])
    assert live.step("-o", "o", "-c", "kill -0 $! && echo b > $SBXRUN_OUT/b")["status"] == "ok"


def test_what_is_killed_with_the_interpreter_is_listed(live):
    live.step("-c", "sleep 600 &")
    assert "sleep 600" in [process["command"] for process in live.step("-c", "kill -9 $$")["killed"]]


@pytest.mark.slow
def test_step_has_its_grace(live):
    result = live.step("-t", "1", "-x", "sh", "-c", "trap 'sleep 2; echo report; exit' INT; sleep 600")
    assert (result["status"], result["stdout"], result["state_lost"]) == ("timeout", "report\n", False)


def test_later_output_of_a_background_job_is_marked(live):
    live.caller.write("up", "(until [ -e go ]; do sleep .02; done; seq 30000; echo err >&2; touch said; sleep 99) &")
    assert live.step("-i", "up", "-x", "sh", "up")["status"] == "ok"
    during = live.step("-c", "touch go; echo mine >&2; until [ -e said ]; do sleep .02; done\n"
                             "echo own >/dev/stdout; ls /run/sbxrun | wc -l")
    assert during["stdout"] == "own\n2\n" and during["stderr"].startswith("[background] 1\n")
    assert during["stderr"].endswith("[background] 30000\n[background] err\nmine\n")
    assert [process["name"] for process in live.step("-c", "kill -9 $$")["killed"] if process["name"] not in ("sh", "sleep")] == []


def test_step_with_no_room_for_its_pipes_still_runs(live):
    live.step("-c", "chmod 500 /run/sbxrun")
    result = live.step("-c", "chmod 700 /run/sbxrun; echo ran")
    assert result["stdout"] == "ran\n" and "cannot make pipes" in str(result["warnings"])
    assert "cannot make pipes" not in str(live.step("-c", ":")["warnings"])
