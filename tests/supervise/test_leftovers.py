"""The processes that outlive the job's main one: work is finished, idlers are killed, and no half file passes."""
import json
import lzma

import pytest

from harness import PYTHON, Server, batch, output_of, tree
from mcp_protocol import call, text_of

ENGINES = [pytest.param(name, marks=[pytest.mark.slow, pytest.mark.xdist_group("backends")]) for name in ("gvisor", "microvm")]
# Its file is open, and has a part of its content, by the time that the shell goes on.
STUCK_WRITER = "mkfifo /tmp/go; (exec 3> {}; echo half >&3; echo > /tmp/go; exec sleep 600) & read < /tmp/go"


@pytest.fixture(params=["user", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("root", "user-warm", "user-landlock")), *ENGINES])
def anywhere(request, make_caller, with_isolation):
    return with_isolation(request.param) if request.param in ("gvisor", "microvm") else make_caller(request.param)


def delivered(caller):
    """A warm job's files are in a subfolder."""
    return {path.name: path.read_bytes() for path in (caller.folder / "o").rglob("*") if path.is_file()}


def names(result):
    return sorted(process["name"] for process in result["killed"])


def test_work_in_the_background_is_finished(anywhere):
    result = anywhere.sh("seq 200000 | xz > /out/a.xz &", "-o", "o", "-t", "120")
    assert (result["status"], result["killed"], result["warnings"]) == ("ok", [], [])
    assert lzma.decompress(delivered(anywhere)["a.xz"]).endswith(b"\n200000\n")


def test_log_through_process_substitution_is_whole(user):
    output_of(user.sh('exec > >(while read -r line; do echo "$(date +%T) $line"; done > /out/log); seq 300', "-o", "o"))
    assert len((user.folder / "o/log").read_text().splitlines()) == 300


def test_work_that_has_no_file_open_is_finished(user):
    assert output_of(user.sh("(seq 200000 | xz | xz -d | tail -1) &")) == "200000"


@pytest.mark.parametrize("code", [
    "(sleep .4; echo late > /out/a) &",
    "(for part in la te; do printf $part >> /out/a; sleep .3; done; echo >> /out/a) &",
    f"{PYTHON} -c 'import time; time.sleep(.4); print(\"late\", file=open(\"/out/a\", \"w\"))' &",
    "node -e 'setTimeout(() => fs.writeFileSync(\"/out/a\", \"late\\n\"), 400)' &"])
def test_short_sleep_is_waited_out(user, code):
    assert user.sh(code, "-o", "o")["killed"] == []
    assert delivered(user) == {"a": b"late\n"}


def test_work_is_finished_on_a_fraction_of_a_core(user):
    assert output_of(user.sh("(seq 30000 | xz | xz -d | tail -1) &", "-s", "limits.cpus=0.2")) == "30000"


def test_slow_reader_does_not_make_a_writer_look_idle(user):
    assert user.shell("sbxrun -t 30 -p sh -c 'seq 200000 &' | (sleep .7; tail -1)").stdout == "200000\n"


def test_idle_server_is_killed_and_listed(anywhere):
    """The run would end in a timeout if it waited."""
    result = anywhere.sh(f"mkfifo /tmp/up; {PYTHON} -um http.server > /tmp/up 2>&1 & read < /tmp/up; echo a > /out/a",
                         "-o", "o", "-t", "120")
    assert (result["status"], result["warnings"]) == ("ok", [])
    assert [process["command"] for process in result["killed"]] == [f"{PYTHON} -um http.server"]
    assert delivered(anywhere) == {"a": b"a\n"}


def test_loop_that_only_sleeps_keeps_the_jobs_status(user):
    result = user.sh("while sleep 1; do :; done & exit 3", "-t", "2")
    assert (result["status"], result["exit"]) == ("failed", 3) and "bash" in names(result)


def test_work_that_never_ends_is_a_timeout(user):
    result = user.sh("yes > /dev/null &", "-t", "1")
    assert (result["exit"], names(result)) == (124, ["yes"]) and "others were still working" in result["message"]


def test_file_whose_writer_was_killed_is_not_delivered(anywhere):
    result = anywhere.sh(STUCK_WRITER.format("/out/a"), "-o", "o", "-t", "120")
    assert (result["status"], result["exit_code"], names(result)) == ("output_rejected", 0, ["sleep"])
    assert "/out/a may be unfinished" in result["message"] and delivered(anywhere) == {}


@pytest.mark.slow
def test_mapped_file_counts_as_open(user):
    code = ("import ctypes, os, signal\nfd = os.open('/out/a', os.O_RDWR | os.O_CREAT); os.ftruncate(fd, 9)\n"
            "ctypes.CDLL(None).mmap(None, 9, 3, 1, fd, 0); os.close(fd)\nif not os.fork(): signal.pause()")
    assert user.python(code, "-o", "o")["exit"] == 123


@pytest.mark.slow
def test_collected_file_is_not_delivered_either(user):
    done = user.run("-q", "-t", "30", "-o", "o", "--collect", "*.csv", "-p", "sh", "-c", STUCK_WRITER.format("a.csv"))
    assert done.returncode == 123 and "/job/a.csv may be unfinished" in done.stderr and delivered(user) == {}


@pytest.mark.slow
def test_failed_job_keeps_its_status_and_is_told(user):
    done = user.run("-q", "-t", "30", "-o", "o", "-p", "sh", "-c", STUCK_WRITER.format("/out/a") + "; exit 3")
    assert done.returncode == 3 and "/out/a may be unfinished" in done.stderr


@pytest.mark.slow
def test_step_is_told_of_a_file_that_the_session_keeps(user, open_session):
    [warning] = open_session(user).sh(STUCK_WRITER.format("a"))["warnings"]
    assert "/job/a may be unfinished" in warning


def test_files_that_are_only_read_or_not_wanted_do_not_count(user):
    result = user.sh("echo a > /out/a; sleep 600 < /out/a > /tmp/log 2> log &", "-o", "o")
    assert (result["status"], result["warnings"], delivered(user)) == ("ok", [], {"a": b"a\n"})


def test_killed_is_said_in_each_mode(user):
    assert user.run("-p", "sh", "-c", "sleep 600 &").stderr == "sbxrun: killed what the job left running: sleep\n"
    assert user.run("-q", "-p", "sh", "-c", "sleep 600 &").stderr == ""
    [result], _ = batch(user, [{"code": "sleep 600 &", "cases": [{}]}])
    assert names(result["cases"][0]) == ["sleep"]
    with Server(user, "--mcp", "-p", "sh") as server:
        assert "\nkilled: sleep 600" in text_of(server.ask(call(1, code="sleep 600 &")))


def test_names_are_bounded_escaped_and_kept_out_of_a_log_of_hashes(user):
    code = "cp /bin/sleep $'/tmp/priv\\e) R'; for i in {1..40}; do /tmp/priv* 600 & done"
    done = user.run("--result", "r", "--log", "log", "-s", "log.content=hashes", "-s", "limits.processes=50", "-t", "30",
                    "-p", "sh", "-c", code)
    assert names(json.loads((user.folder / "r").read_text())) == ["priv\x1b) R"] * 32
    assert "priv\\x1b) R" in done.stderr and b"priv" not in b"".join(tree(user.folder / "log").values())
