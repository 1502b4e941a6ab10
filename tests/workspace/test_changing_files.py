"""A file that another program is writing is copied as it was at one moment, or the run is refused."""
from contextlib import contextmanager

import pytest

from harness import PYTHON, output_of

TRANSFERS = """
import sqlite3, random, time
db = sqlite3.connect("data/a.db", timeout=60)
db.executescript('''pragma journal_mode={mode}; pragma synchronous=off; pragma wal_autocheckpoint=20; create table t(v, pad);
    with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000) insert into t select 5, zeroblob(3000) from n''')
print(flush=True)
while True:
    for row, change in (random.randint(1, 500), 1), (random.randint(1500, 2000), -1):
        db.execute("update t set v = v + ? where rowid = ?", (change, row))
    db.commit()
    time.sleep(0.002)
"""
REWRITES = """
import itertools, mmap, os
size = 4 << 20
file = open("data/a", "w+b", buffering=0)
file.write(bytes(size))
mapped = mmap.mmap(file.fileno(), size)
print(flush=True)
for letter in itertools.cycle(range(256)):
    block = bytes([letter]) * size
    {}
"""


@contextmanager
def writing(caller, code):
    caller.mkdir("data")
    with caller.start_outside(PYTHON, "-c", code) as writer:
        try:
            assert writer.stdout.readline() == b"\n"
            yield
            assert writer.poll() is None, writer.stderr.read()
        finally:
            writer.kill()


@pytest.mark.parametrize("mode", ["delete", "persist", "wal"])
@pytest.mark.parametrize("way", [["-i", "data/a.db"], ["-a"], ["-i", "data"], ["-C", "."]], ids=["file", "argument", "folder", "workdir"])
@pytest.mark.slow
def test_busy_database_is_copied_whole(user, mode, way):
    with writing(user, TRANSFERS.format(mode=mode)):
        results = [user.result("-t", "60", *way, "-x", "sqlite3", "data/a.db", "select sum(v) from t") for _ in range(6)]
    assert [(result["message"], result["stderr"], result["stdout"]) for result in results] == [("", "", "10000\n")] * 6


def test_database_that_its_program_keeps_locked_is_copied(caller):
    code = """import sqlite3, time
db = sqlite3.connect("data/a.db")
db.executescript("pragma locking_mode=exclusive; create table t(v); insert into t values (7)")
print(flush=True), time.sleep(120)"""
    with writing(caller, code):
        assert output_of(caller.result("-i", "data", "-x", "sqlite3", "data/a.db", "select v from t")) == "7"


@pytest.mark.parametrize("write", ["os.pwrite(file.fileno(), block, 0)", "mapped[:] = block"], ids=["write", "mapping"])
@pytest.mark.slow
def test_file_that_is_rewritten_is_never_torn(user, write):
    with writing(user, REWRITES.format(write)):
        result = user.python("print(len(set(open('data/a', 'rb').read())))", "-i", "data/a")
    assert result["stdout"] == "1\n" or (result["exit"] == 125 and "data/a keeps changing" in result["message"])


def test_logs_that_grow_do_not_stop_a_run(user):
    code = """import time
logs = [open(f"data/{n}.log", "ab", buffering=0) for n in range(2)]
for n in range(10**6):
    for log in logs:
        log.write(b"line\\n")
    n or print(flush=True)
    time.sleep(0.001)"""
    with writing(user, code):
        assert {output_of(user.sh("cat data/*.log | sort -u", "-C", ".")) for _ in range(3)} == {"line"}


def test_files_that_change_together_are_of_one_moment(user):
    for number in range(1000):
        user.write(f"data/{number}", "filler")
    code = """import itertools, os, time
for n in itertools.count():
    for name in "a", "z":
        open("next", "w").write(f"{n:09}\\n")
        os.rename("next", f"data/{name}")
    n or print(flush=True)
    time.sleep(0.005)"""
    with writing(user, code):
        result = user.sh("cat data/a data/z", "-i", "data/a", "-i", "data/z", "-C", "data")
        spread = user.sh("cat a data/z", "-i", "data/z", "-C", "data")
    for seen in result, spread:
        numbers = list(map(int, seen["stdout"].split()))
        assert numbers[0] - numbers[1] in (0, 1) if numbers else "may not fit together" in seen["message"]
