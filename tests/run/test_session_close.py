"""--close with -o loses neither the caller's work nor the session's."""
import gzip
import io
import shutil
import zipfile

import pytest

from harness import output_of, tree
from repository import TREES, make_repository, outside
from session import is_gone

START = "mkdir sub; echo old | tee edited removed sub/fixed .dotfile run > tool; chmod 750 run tool"


def close(session, *flags):
    return session.caller.run("--close", session.id, *flags)


@pytest.mark.parametrize("source", TREES)
def test_only_the_sessions_changes_go_back_to_the_tree(caller, open_session, source):
    make_repository(caller, START, ".")
    session = open_session(caller, "-p", "sh", *source)
    output_of(session.sh("touch -r run /tmp/t; echo new | tee sub/fixed run > added; touch -r /tmp/t run; cp edited e; mv e edited"))
    outside(caller, "echo mine > edited; rm removed", ".")
    assert "(--overwrite)" in close(session, "-o", ".").stderr
    done = close(session, "-o", ".", "--overwrite", "-s", "output.max_files=3")
    assert (done.returncode, done.stderr) == (0, "") and is_gone(session)
    assert outside(caller, "cat edited sub/fixed run added; test ! -e removed; stat -c %a run tool", ".").split() == [
        "mine", "new", "new", "new", "750", "750"]


@pytest.mark.parametrize("name, meanwhile", [
    ("edited", "echo mine > edited"), ("edited", "rm edited"), ("added", "echo mine > added"), ("key.pem", "true")])
def test_file_that_both_changed_is_refused(user, open_session, name, meanwhile):
    repo = make_repository(user, f"{START}; echo secret > key.pem")
    session = open_session(user, "-p", "sh", "-C", "repo")
    session.sh(f"echo new | tee run > {name}")
    outside(user, meanwhile)
    before = tree(repo)
    done = close(session, "-o", "repo", "--overwrite")
    assert done.returncode == 123 and name in done.stderr and "another folder" in done.stderr and tree(repo) == before
    assert close(session, "-o", "other").returncode == 0
    assert [(user.folder / "other" / path).read_text() for path in (name, "tool")] == ["new\n", "old\n"]


def test_same_change_on_both_sides_is_no_obstacle(user, open_session):
    make_repository(user, START)
    session = open_session(user, "-p", "sh", "-C", "repo")
    output_of(session.sh("echo same | tee edited > added"))
    outside(user, "echo same | tee edited > added")
    assert close(session, "-o", "repo", "--overwrite").returncode == 0


def test_inputs_of_live_steps_do_not_undo_edits(caller, open_session):
    outside(caller, f"{START}; echo true > job.sh", ".")
    session = open_session(caller, "-p", "sh", "--live")
    output_of(session.step("-i", "edited", "-i", "sub", "job.sh"))
    outside(caller, "echo newer > run", ".")
    output_of(session.sh("echo new >> run", "-i", "run"))
    outside(caller, "echo mine | tee edited sub/fixed > job.sh", ".")
    assert close(session, "-o", ".", "--overwrite").returncode == 0
    assert outside(caller, "cat edited sub/fixed job.sh run; test -x run", ".").split() == ["mine"] * 3 + ["newer", "new"]


def test_collect_into_the_tree_leaves_what_the_job_did_not_write(caller):
    repo = make_repository(caller, START)
    outside(caller, "echo mine > edited")
    result = caller.sh("echo new > run", "--staged", "--collect", "*", "-o", ".", "--overwrite", cwd=repo)
    assert [file["path"] for file in result["files"]] == ["run"]
    assert outside(caller, "cat edited run; test -x run; test -x tool").split() == ["mine", "new"]


ROWS = "".join(f"{number}\n" for number in range(1, 2001)).encode()
UNPACK = {"plain": bytes, "packed": gzip.decompress, "zip": lambda data: zipfile.ZipFile(io.BytesIO(data)).read("rows")}
OPEN_IN_PYTHON = """import csv, gzip, io, threading, time, zipfile
files = [open('plain', 'w'), gzip.open('packed', 'wt'), io.TextIOWrapper((z := zipfile.ZipFile('zip', 'w')).open('rows', 'w'))]
for file in files:
    csv.writer(file, lineterminator='\\n').writerows([n] for n in range(1, 2001))
threading.Thread(target=lambda: time.sleep(999), daemon=True).start()"""
OPEN_IN_NODE = """const file = require('fs').createWriteStream('plain'); let n = 0
const timer = setInterval(() => { for (let i = 0; i < 100; i++) file.write(`${++n}\\n`); if (n === 2000) clearInterval(timer) }, 20);"""
OPEN_IN_BASH = "exec 5> >(gzip > packed); seq 2000 >&5; sleep 999 5>&- &"
GVISOR = [pytest.mark.slow, pytest.mark.xdist_group("backends"), pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is missing")]


@pytest.mark.parametrize("isolation, profile, code, names", [
    pytest.param("namespace", "notebook", OPEN_IN_PYTHON, UNPACK, id="python"),
    pytest.param("namespace", "node", OPEN_IN_NODE, ["plain"], id="node"),
    pytest.param("namespace", "shell", OPEN_IN_BASH, ["packed"], id="bash"),
    pytest.param("gvisor", "notebook", OPEN_IN_PYTHON, UNPACK, id="python-gvisor", marks=GVISOR)])
def test_open_files_of_a_live_session_are_finished(caller, open_session, isolation, profile, code, names):
    session = open_session(caller, "--live", "-p", profile, "--isolation", isolation, "-m", "1G")
    output_of(session.step("-c", code))
    done = close(session, "-o", "out")
    assert (done.returncode, done.stderr) == (0, "")
    assert {name: UNPACK[name](data) for name, data in tree(caller.folder / "out").items()} == dict.fromkeys(names, ROWS)


@pytest.mark.parametrize("profile, code", [
    ("notebook", "import threading, time; threading.Thread(target=time.sleep, args=[999]).start()"),
    ("node", "require('http').createServer().listen(8000);"), ("shell", "while :; do :; done &")])
def test_what_never_ends_does_not_stop_the_delivery(user, open_session, profile, code):
    session = open_session(user, "--live", "-p", profile)
    output_of(session.step("-c", code))
    output_of(session.sh("echo done > file"))
    assert close(session, "-o", "out", "-t", "1").returncode == 0 and tree(user.folder / "out") == {"file": b"done\n"}


def test_file_whose_writer_is_killed_is_not_delivered_as_whole(user, open_session):
    session = open_session(user, "--live", "-p", "shell")
    output_of(session.step("-c", "(seq 9; sleep 999) | gzip > packed &"))
    done = close(session, "-o", "out", "-t", "1")
    assert done.returncode == 123 and "/job/packed may be unfinished" in done.stderr and tree(user.folder / "out") == {}
    assert close(session, "-o", "out").returncode == 123 and tree(user.folder / "out") == {}
    output_of(session.step("-c", "touch packed"))
    assert close(session, "-o", "out").returncode == 0 and list(tree(user.folder / "out")) == ["packed"]


def test_close_delivers_the_rows_of_an_open_file(user, open_session):
    session = open_session(user, "-p", "notebook")
    output_of(session.step("-o", "out", "-c", "file = open('/out/rows', 'w'); print('row', file=file)"))
    assert tree(user.folder / "out") == {}
    assert close(session, "-o", "out").returncode == 0 and tree(user.folder / "out") == {"rows": b"row\n"}
