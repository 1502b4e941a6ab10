"""Files pass both ways while a session is open."""
import os
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import output_of, tree, wait_until
from mcp_protocol import call, mcp, text_of
from repository import make_repository, outside
from session import is_gone

START = "mkdir sub; echo old | tee edited removed sub/only both > own"
GVISOR = [pytest.mark.slow, pytest.mark.xdist_group("backends"), pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is missing")]
KINDS = [pytest.param(["-p", "sh"], id="plain"), pytest.param(["-p", "shell"], id="live"),
         pytest.param(["-p", "sh", "-s", "session.parallel=yes"], id="parallel"),
         pytest.param(["-p", "sh", "--isolation", "gvisor", "-m", "1G"], id="plain-gvisor", marks=GVISOR),
         pytest.param(["-p", "shell", "--isolation", "gvisor"], id="live-gvisor", marks=GVISOR)]


@pytest.fixture(params=["root", "user", pytest.param("user-landlock", marks=pytest.mark.slow)])
def caller(request, make_caller):
    kind = request.node.callspec.id
    if request.param.endswith("landlock") and ("gvisor" in kind or "parallel" in kind or "namespace" in kind):
        pytest.skip("it is not of Landlock")
    return make_caller(request.param)


def delivered(result):
    assert result["status"] == "ok", result
    return [file["path"] for file in result["files"]]


@pytest.mark.parametrize("isolation", ["namespace", pytest.param("gvisor", marks=GVISOR)])
def test_out_lasts_and_a_file_comes_once_it_is_closed(caller, open_session, isolation):
    session = open_session(caller, "-p", "notebook", "--isolation", isolation, "-m", "1G")

    def cell(code):
        return session.step("-o", "out", "-c", code)

    first = cell("book = open('/out/book', 'w'); book.write('a')\nwith open('/out/rows', 'w') as f: f.write('1')")
    assert delivered(first) == ["rows"] and "still open for writing in /out: book" in str(first["warnings"])
    assert delivered(cell("book.write('b'); book.close()")) == ["book"]
    assert delivered(cell("assert open('/out/book').read() == 'ab'")) == []
    assert delivered(cell("with open('/out/rows', 'a') as f: f.write('2')")) == ["rows"]
    assert tree(caller.folder / "out") == {"book": b"ab", "rows": b"12"}
    outside(caller, "echo mine > out/rows", ".")
    assert cell("with open('/out/rows', 'a') as f: f.write('3')")["status"] == "output_rejected"
    assert tree(caller.folder / "out")["rows"] == b"mine\n"


def test_open_file_of_a_lost_interpreter_is_not_delivered(user, open_session):
    session = open_session(user, "-p", "notebook")
    assert delivered(session.step("-o", "out", "-c", "import os; book = open('/out/book', 'w'); book.write('a')")) == []
    assert "the writer was killed: book" in str(session.step("-o", "out", "-c", "os._exit(0)")["warnings"])
    assert delivered(session.step("-o", "out", "-c", "pass")) == []


@pytest.mark.parametrize("kind", KINDS[1:3])
@pytest.mark.parametrize("refused", ["step", "close"])
def test_files_of_a_refused_delivery_come_with_the_close(user, open_session, kind, refused):
    user.write("taken/a", "mine")
    session = open_session(user, *kind)
    made = session.sh("echo new | tee /out/a > /out/b", *(["-o", "taken"] if refused == "step" else []))
    if refused == "step":
        assert made["status"] == "output_rejected" and delivered(session.sh("true", "-o", "taken")) == []
    assert user.run("--close", session.id, "-o", "taken").returncode == 123
    assert user.run("--close", session.id, "-o", "out").returncode == 0
    assert tree(user.folder / "out") == {"a": b"new\n", "b": b"new\n"}


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_live_step_that_is_cut_short_holds_back_only_its_own_files(user, open_session, ending):
    session = open_session(user, "-p", "shell")
    output_of(session.sh("echo whole > /out/earlier"))
    step = user.start("--session", session.id, "-o", "out", "-c", "(echo half; echo >&3; sleep 99) 3>&1 > /out/cut")
    step.stdout.readline()
    step.send_signal(ending)
    step.communicate()
    assert delivered(session.sh("echo whole > /out/later", "-o", "out")) == ["earlier", "later"]
    assert user.run("--close", session.id, "-o", "out").returncode == 0 and set(tree(user.folder / "out")) == {"earlier", "later"}


@pytest.mark.parametrize("is_seen_open", [False, True], ids=["parallel", "parallel-seen-open"])
def test_cancelled_parallel_step_holds_back_only_what_it_was_writing(caller, open_session, is_seen_open):
    session = open_session(caller, "-p", "sh", "-s", "session.parallel=yes")
    step = session.start("echo whole > /out/closed; (echo half; echo >&3; sleep 99) 3>&1 > /out/cut; true")
    step.stdout.readline()
    if is_seen_open:
        output_of(session.sh("exec 5> /out/open; sleep 98 &"))
    other = caller.start("--session", session.id, "-c", "echo whole > /out/beside; echo; read line", stdin=subprocess.PIPE)
    other.stdout.readline()
    step.terminate()
    step.communicate()
    result = session.sh("true", "-o", "out")
    assert delivered(result) == ["beside", "closed"] and "the writer was killed: cut" in str(result["warnings"])
    other.communicate(b"\n")
    assert delivered(session.sh("echo whole > /out/cut", "-o", "out")) == ["cut"]


@pytest.mark.slow
def test_file_that_a_parallel_step_was_writing_at_its_timeout_is_not_a_later_steps(user, open_session):
    session = open_session(user, "-p", "sh", "-s", "session.parallel=yes")
    assert session.sh("echo whole > /out/closed; (echo half; sleep 99) > /out/cut; true", "-t", "2")["status"] == "timeout"
    assert delivered(session.sh("true", "-o", "out")) == ["closed"]


@pytest.mark.parametrize("kind", KINDS[1:3])
def test_close_delivers_only_the_inputs_that_a_step_changed(user, open_session, kind):
    user.write("job.sh", "echo 3 >> note; cp data/rows own"), user.write("data/rows", "1\n"), user.write("note", "2\n")
    session = open_session(user, *kind)
    output_of(session.step("-i", "data", "-i", "note", "job.sh"))
    assert user.run("--close", session.id, "-o", "out").returncode == 0
    assert tree(user.folder / "out") == {"note": b"2\n3\n", "own": b"1\n"}


@pytest.mark.parametrize("code", ["echo half > cut; kill -9 $$", "echo new > taken"])
def test_close_that_refuses_job_does_not_deny_the_files_of_out(user, open_session, code):
    user.write("out/taken", "mine")
    session = open_session(user, "-p", "sh", "-s", "session.parallel=yes")
    output_of(session.sh("echo whole > /out/whole"))
    session.sh(code)
    refused = user.run("--close", session.id, "-o", "out")
    assert refused.returncode == 123 and set(tree(user.folder / "out")) == {"taken", "whole"}
    assert "no file of /job is delivered" in refused.stderr


def test_input_folder_that_is_gone_from_the_host_stays_in_the_session(user, open_session):
    outside(user, START, ".")
    session = open_session(user, "-p", "sh", "-i", "sub")
    outside(user, "rm -r sub", ".")
    result = session.sh("cat sub/only")
    assert output_of(result) == "old" and "may lack the host's changes to sub" in str(result["warnings"])
    outside(user, "mkdir sub; echo new > sub/added", ".")
    assert output_of(session.sh("ls sub")) == "added"


@pytest.mark.parametrize("kind", KINDS)
def test_host_edits_arrive(caller, open_session, kind):
    make_repository(caller, START + "; echo A=placeholder > .env")
    session = open_session(caller, *kind, "-C", "repo")
    output_of(session.sh("echo session | tee both > own"))
    outside(caller, "echo new > edited; rm -r removed sub; mkdir d; echo new > d/added; echo host > both; "
                    "echo A=real | tee .env > key.pem")
    result = session.sh("cat edited d/added both own; grep -rs real . --exclude-dir=.git; ls")
    assert output_of(result).split() == ["new", "new", "session", "session", "both", "d", "edited", "own"]
    assert "changed both on the host and in the session: both" in str(result["warnings"])


def test_edit_does_not_follow_the_sessions_link(caller, open_session):
    make_repository(caller, START)
    session = open_session(caller, "-p", "sh", "-C", "repo")
    outside(caller, "mkdir elsewhere; echo old > elsewhere/only", ".")
    output_of(session.sh(f"rm -r sub; ln -s {caller.folder}/elsewhere sub"))
    outside(caller, "echo new > sub/only")
    assert "sub/only" in str(session.sh("true")["warnings"]) and tree(caller.folder / "elsewhere") == {"only": b"old\n"}


@pytest.mark.parametrize("kind", KINDS)
def test_edits_to_inputs_arrive(caller, open_session, kind):
    outside(caller, START, ".")
    session = open_session(caller, *kind, "-i", "edited", "-i", "sub")
    output_of(session.sh("cat edited sub/only"))
    outside(caller, "echo newer | tee edited sub/key.pem > sub/added; rm sub/only", ".")
    assert output_of(session.sh("cat edited sub/added; ls sub")).split() == ["newer", "newer", "added"]


@pytest.mark.parametrize("kind", KINDS[:3])
def test_inputs_and_job_file_of_a_step_are_not_its_changes(user, open_session, kind):
    repo = make_repository(user, START)
    user.write("fix.sh", "cat data/rows note > own"), user.write("data/rows", "1\n"), user.write("note", "2\n")
    session = open_session(user, *kind, "-C", "repo")
    output_of(session.sh("true", "-i", "note"))
    output_of(session.step("-i", "data", "fix.sh"))
    assert user.run("--session", session.id, "--apply").returncode == 0
    assert outside(user, "git status -s").split() == ["M", "own"] and (repo / "own").read_text() == "1\n2\n"
    is_writable = session.sh("echo 3 > note")["status"] == "ok"
    assert ("+3" in user.run("--session", session.id, "--diff", "-").stdout) == is_writable == (kind != ["-p", "sh"])


@pytest.mark.parametrize("kind", KINDS)
def test_changes_come_back_at_any_time(caller, open_session, kind):
    repo = make_repository(caller, START)
    session = open_session(caller, *kind, "-C", "repo")
    output_of(session.sh("echo one > own"))
    outside(caller, "echo host > edited")
    patch = caller.run("--session", session.id, "--diff", "-").stdout
    assert "+one" in patch and "edited" not in patch
    assert caller.run("--session", session.id, "--apply").returncode == 0 and (repo / "own").read_text() == "one\n"
    assert caller.run("--session", session.id, "--diff", "-").stdout == ""
    output_of(session.sh("echo two | tee own > added"))
    refused = caller.run("--close", session.id, "--apply")
    assert refused.returncode == 123 and "workdir.apply=added" in refused.stderr and (repo / "own").read_text() == "one\n"
    assert caller.run("--close", session.id, "--apply", "-s", "workdir.apply=added").returncode == 0 and is_gone(session)
    assert outside(caller, "cat own added edited").split() == ["two", "two", "host"]


def test_half_written_file_is_not_applied_until_it_is_mended(user, open_session):
    repo = make_repository(user, START)
    session = open_session(user, "-p", "sh", "-C", "repo")
    assert session.sh("(echo half; sleep 99) > own", "-t", "1")["status"] == "timeout"
    assert user.run("--session", session.id, "--apply").returncode == 123 and (repo / "own").read_text() == "old\n"
    output_of(session.sh("echo whole > own"))
    assert user.run("--session", session.id, "--apply").returncode == 0 and (repo / "own").read_text() == "whole\n"


@pytest.mark.parametrize("kind", KINDS)
def test_session_that_ends_unasked_saves_its_changes(caller, open_session, kind):
    make_repository(caller, START)
    session = open_session(caller, *kind, "-C", "repo", "-o", "out")
    output_of(session.sh("echo new > own; rm removed"))
    os.kill(session.processes()[0], signal.SIGTERM)
    wait_until(lambda: not session.processes())
    assert tree(caller.folder / "out" / f"session-{session.id}") == {"own": b"new\n"}
    assert outside(caller, f"git apply ../out/session-{session.id}.patch; test ! -e removed; cat own") == "new"


@pytest.mark.parametrize("kind", KINDS)
def test_step_whose_sbxrun_is_killed_leaves_its_files_unfinished(user, open_session, kind):
    session = open_session(user, *kind)
    output_of(session.sh("echo whole > earlier; sleep 0.05"))
    step = session.start("(echo half; echo >&3; sleep 99) 3>&1 > cut")
    step.stdout.readline()
    step.kill()
    step.communicate()
    output_of(session.sh("echo whole > later"))
    refused = user.run("--close", session.id, "-o", "out")
    assert refused.returncode == 123 and "/job/cut may be unfinished" in refused.stderr and tree(user.folder / "out") == {}
    output_of(session.sh("rm cut"))
    assert user.run("--close", session.id, "-o", "out").returncode == 0 and set(tree(user.folder / "out")) == {"earlier", "later"}


@pytest.mark.parametrize("kind, ending, has_next_step", [
    (["-p", "shell"], "kill -9 $$", True), (["-p", "shell"], "x=$(yes)", False),
    (["-p", "sh", "-s", "session.parallel=yes"], "x=$(yes)", True)])
def test_writer_that_is_killed_between_steps_leaves_its_file_unfinished(user, open_session, kind, ending, has_next_step):
    session = open_session(user, *kind, "-m", "64M")
    output_of(session.step("-c", f"exec 5> cut; sleep 99 & exec 5>&-; sleep 98 | (cat; {ending}) & echo whole > whole"))

    def trigger():
        return [pid for pid in session.processes() if Path(f"/proc/{pid}/cmdline").read_bytes() == b"sleep\x0098\0"]

    os.kill(wait_until(trigger)[0], signal.SIGKILL)
    wait_until(lambda: len(session.processes()) <= 3)
    assert not has_next_step or session.sh("true")["state_lost"]
    refused = user.run("--close", session.id, "-o", "out")
    assert refused.returncode == 123 and "/job/cut may be unfinished" in refused.stderr
    output_of(session.sh("rm cut"))
    assert user.run("--close", session.id, "-o", "out").returncode == 0 and set(tree(user.folder / "out")) == {"whole"}


@pytest.mark.parametrize("ending, has_next_step", [
    pytest.param("x=$(yes)", False, marks=GVISOR), pytest.param("while sleep 99 & do :; done", True, marks=GVISOR)])
def test_limit_between_steps_under_gvisor_leaves_what_was_written_unfinished(user, open_session, ending, has_next_step):
    make_repository(user, START)
    session = open_session(user, "-p", "shell", "--isolation", "gvisor", "-m", "256M", "-s", "limits.processes=32", "-C", "repo")
    output_of(session.step("-c", f"(echo half; until [ -e go ]; do sleep 0.1; done; sleep 1; {ending}) > cut &"))
    output_of(session.step("-c", "mkdir go"))
    wait_until(lambda: len(session.processes()) <= 3, 60)
    assert not has_next_step or session.sh("true")["state_lost"]
    refused = user.run("--close", session.id, "-o", "out")
    assert refused.returncode == 123 and "/job/cut may be unfinished" in refused.stderr
    output_of(session.sh("rm cut"))
    assert user.run("--close", session.id, "-o", "out").returncode == 0 and "own" in tree(user.folder / "out")


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_timeout_that_wrote_nothing_spoils_nothing(user, open_session, kind):
    repo = make_repository(user, START)
    session = open_session(user, *kind, "-C", "repo")
    output_of(session.sh("echo new > own; sleep 0.05"))
    outside(user, "echo host > edited")
    assert session.step("-t", "1", "-c", "sleep 99")["status"] == "timeout"
    done = user.run("--close", session.id, "-o", "repo", "--overwrite")
    assert done.returncode == 0 and (repo / "own").read_text() == "new\n", done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_session_that_ends_during_a_step_saves_its_changes_as_unfinished(user, open_session, kind):
    make_repository(user, START)
    session = open_session(user, *kind, "-C", "repo", "-o", "out")
    output_of(session.sh("echo new > .editorconfig; rm removed; sleep 0.05"))
    server = session.processes()[0]
    step = session.start("(echo half; echo >&3; sleep 99) 3>&1 > own")
    step.stdout.readline()
    os.kill(server, signal.SIGTERM)
    step.communicate()
    wait_until(lambda: not session.processes())
    name = f"../out/session-{session.id}"
    assert "/job/own may be unfinished" in outside(user, f"cat {name}.txt")
    assert outside(user, f"git apply {name}-unfinished.patch; test ! -e removed; cat own .editorconfig") == "half\nnew"


@pytest.mark.parametrize("given", [["-C", "."], ["-i", "."]], ids=["tree", "inputs"])
def test_what_arrives_is_checked_like_the_first_copy(user, open_session, given):
    outside(user, "mkdir -p p/d; cd p; echo old | tee plain notes d/notes > d/plain; echo hush > ../beside", ".")
    flags = ["-p", "sh", "-s", "mounts.hide=*.mine", *given]
    session = open_session(SimpleNamespace(folder=user.folder, result=user.result, run=partial(user.run, cwd=user.folder / "p")), *flags)
    key = "-----BEGIN RSA PRIVATE" + " KEY-----\n" + "hush" * 16 + "\n" + "A" * 64 + "\n-----END RSA PRIVATE" + " KEY-----"
    outside(user, f"echo '{key}' | tee notes d/notes > d/added; echo new | tee plain > d/plain; mkdir d/.ssh; "
                  "echo A=hush | tee .env d/.env d/.ssh/id d/a.mine; ln -s ../../beside d/link", "p")
    look = "cat plain d/plain; grep -Rls hush .; true"
    first_copy = user.result(*flags, "-x", "sh", "-c", look, cwd=user.folder / "p")
    assert output_of(session.sh(look)) == output_of(first_copy) == "new\nnew"


def test_change_on_both_sides_is_not_applied(user, open_session):
    repo = make_repository(user, START)
    session = open_session(user, "-p", "shell", "-C", "repo")
    output_of(session.sh("echo session > both"))
    outside(user, "echo host > both")
    for _ in range(2):
        assert user.run("--session", session.id, "--apply").returncode == 123 and (repo / "both").read_text() == "host\n"


@pytest.mark.parametrize("ending", ["leaves", "is killed", "closes"])
def test_mcp_clients_changes_are_saved_and_can_be_applied(user, ending):
    repo = make_repository(user, START)
    with mcp(user, "-p", "shell", "-C", "repo", "-o", "out") as server:
        id = text_of(server.ask(call(0, "open_session")))
        server.ask(call(1, code="echo one > own", session=id))
        assert user.run("--session", id, "--apply").returncode == 0 and (repo / "own").read_text() == "one\n"
        outside(user, "echo host > edited")
        assert "host" in text_of(server.ask(call(2, code="echo two > own; cat edited", session=id)))
        if ending == "is killed":
            server.process.kill()
            wait_until(lambda: tree(user.folder / "out" / f"session-{id}"))
        elif ending == "closes":
            server.ask(call(3, "close_session", session=id))
    assert outside(user, f"git apply ../out/session-{id}.patch; cat own") == "two"


def test_read_file_sees_the_hosts_edits(user):
    make_repository(user, START)
    with mcp(user, "-p", "shell", "-C", "repo") as server:
        server.ask(call(1, "write_file", path="both", text="session"))
        outside(user, "echo host | tee edited > both")
        text, warning = server.ask(call(2, "read_file", path="edited"))["result"]["content"]
    assert text["text"] == "host\n" and "changed both on the host and in the session: both" in warning["text"]
