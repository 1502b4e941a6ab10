"""Files pass both ways while a session is open."""
import os
import shutil
import signal

import pytest

from harness import output_of, tree, wait_until
from repository import make_repository, outside
from session import is_gone

START = "mkdir sub; echo old | tee edited removed sub/only both > own"
KINDS = [pytest.param(["-p", "sh"], id="plain"), pytest.param(["-p", "shell"], id="live"),
         pytest.param(["-p", "sh", "-s", "session.parallel=yes"], id="parallel")]
GVISOR = [pytest.mark.slow, pytest.mark.xdist_group("backends"), pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is missing")]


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
