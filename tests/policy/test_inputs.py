"""The job file and -i."""
import contextlib
import os
import sqlite3

import pytest

from harness import output_of


def test_where_inputs_appear(caller):
    caller.write("work/data/a.csv", "a", mode=0o600)
    caller.write("work/set/deep/b.csv", "b", mode=0o600).parent.chmod(0o700)
    caller.write("up.csv", "up")
    absolute = caller.write("other/c.csv", "c")
    flags = ["-i", "./data//a.csv", "-i", "set/", "-i", "set/deep/b.csv", "-i", "../up.csv", "-i", absolute]
    result = caller.sh("find . -type f | sort; cat data/a.csv set/deep/b.csv up.csv c.csv", *flags,
                       cwd=caller.folder / "work")
    assert output_of(result).split() == ["./c.csv", "./data/a.csv", "./main.sh", "./set/deep/b.csv", "./up.csv", "abupc"]


@pytest.mark.parametrize("action", ["echo x > {}", "chmod 777 {}", "rm -f {}", "mv {} moved", "ln {} linked"])
def test_inputs_and_job_file_are_read_only(caller, action):
    caller.write("file", "kept")
    caller.write("folder/file", "kept")
    script = "touch own\n" + "".join(f"({action.format(path)}) 2>&- && echo {path}\n"
                                     for path in ("file", "folder/file", "main.sh", "own"))
    assert output_of(caller.sh(script, "-i", "file", "-i", "folder")) == "own"


def test_current_folder_as_input_leaves_job_writable(caller):
    caller.write("job.sh", "cat sub/a; touch new")
    caller.write("sub/a", "a")
    assert output_of(caller.result("-i", ".", "job.sh")) == "a"


def test_links_in_an_input_folder_are_not_followed(caller):
    secret = caller.write("secret", "secret")
    caller.write("data/real", "real")
    (caller.folder / "data/outside").symlink_to(secret)
    (caller.folder / "data/inside").symlink_to("real")
    os.mkfifo(caller.folder / "data/fifo")
    assert output_of(caller.sh("cat data/* 2>&-; ls data", "-i", "data")).split() == ["realrealinside", "outside", "real"]


def test_executable_input_runs(caller):
    caller.write("run", "#!/bin/sh\necho ran", mode=0o700)
    assert caller.run("-i", "run", "-x", "./run").stdout == "ran\n"


def test_input_limit_counts_the_job_file_too(caller):
    caller.write("data", "x" * 1020)
    assert caller.sh("true", "-i", "data", "-s", "limits.input=1K")["status"] == "ok"
    result = caller.sh("true ", "-i", "data", "-s", "limits.input=1K")
    assert result["exit"] == 125 and "limits.input" in result["message"]


def test_huge_input_is_refused_unread(user):
    os.truncate(user.write("sparse"), 1 << 40)
    assert "limits.input" in user.sh(":", "-i", "sparse", timeout=20)["message"]
    assert "limits.input" in user.shell("yes | sbxrun -s limits.input=1M -p sh -").stderr


def test_inputs_do_not_use_the_disk_budget(caller):
    caller.write("data", "x" * 3_000_000)
    assert caller.sh("head -c 1M data > copy", "-i", "data", "-s", "limits.disk=1M")["status"] == "ok"


def test_two_inputs_of_one_name_are_refused(user):
    first, second = user.write("a/same"), user.write("b/same")
    assert "would both appear" in user.sh(":", "-i", first, "-i", second)["message"]


def test_input_that_is_not_a_file_is_refused(user):
    os.mkfifo(user.folder / "fifo")
    for name in "fifo", "/dev/zero":
        assert "not a regular file" in user.sh(":", "-i", name)["message"]


def test_out_is_linked_unless_the_name_is_taken(caller):
    assert output_of(caller.sh("readlink out; echo $SBXRUN_OUT; pwd")).split() == ["/out", "/out", "/job"]
    caller.write("out/mine", "mine")
    assert output_of(caller.sh("cat out/mine; ls /out", "-i", "out/mine")) == "mine"


@pytest.mark.parametrize("given", ["app", ".", "{folder}/app"])
def test_job_file_within_an_input_keeps_its_place(caller, given):
    caller.write("app/n.py", "print('beside')")
    caller.write("app/m.py", "import n; print(__file__)")
    assert caller.run("-i", given.format(folder=caller.folder), "app/m.py").stdout.split() == ["beside", "/job/app/m.py"]


@pytest.mark.parametrize("given, is_open", [("data", False), ("data", True), ("data/live.db", False), ("data/live.db", True)])
def test_sqlite_database_in_wal_mode_has_all_its_rows(root, given, is_open):
    with contextlib.closing(sqlite3.connect(root.mkdir("data") / "live.db")) as database:
        database.executescript("pragma journal_mode=wal; create table t(a); pragma wal_checkpoint; insert into t values (1), (2)")
        if not is_open:
            database.close()
        code = "import sqlite3; print(*sqlite3.connect('data/live.db').execute('select count(*) from t'))"
        assert output_of(root.python(code, "-i", given)) == "(2,)"
