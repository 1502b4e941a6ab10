"""limits.disk for a job in place. Every write is bounded, and only a tmpfs of the test's own is ever filled."""
import json

import pytest

from project import Project

HOLD = "sleep 5"  # long enough to be sampled, and cut short by the limit
WRITERS = {
    "one file": "head -c 40M /dev/zero > big",
    "many files": "mkdir node_modules; for i in $(seq 40); do head -c 1M /dev/zero > node_modules/$i; done",
    "inodes": "mkdir many; cd many; seq 5000 | xargs touch",
    "closed folder": "mkdir d; exec 3> d/f; chmod 0 d; head -c 40M /dev/zero >&3",
    "posix_fallocate": "python3 -c 'import os; os.posix_fallocate(os.open(\"f\", os.O_CREAT | os.O_RDWR), 0, 40 << 20)'",
    "mapped hole": "truncate -s 40M f; python3 -c 'import mmap; f = open(\"f\", \"r+b\"); mmap.mmap(f.fileno(), 0).write(bytes(40 << 20))'",
}


def on_own_disk(caller, script):
    """The free space of a shared disk changes under a test, so it gets a small one. Returns the results printed."""
    caller.mkdir("disk")
    done = caller.outside("unshare", "-m", *(["-c", "--keep-caps"] if caller.uid else []), "sh", "-ec",
                          'mount -t tmpfs -o size=96M,nr_inodes=20000 none disk; mkdir disk/project; cd disk/project;'
                          'exec setpriv --ambient-caps=-all --inh-caps=-all bash -c "$0"', script)
    assert done.stdout, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def run(name, limit="8M"):
    return f"$SBXRUN --json -p ci -t 60 -s limits.disk={limit} -w . -c \"$(cat ~/{name})\";"


@pytest.mark.parametrize("kind", WRITERS)
def test_job_is_stopped_for_what_it_adds(caller, kind):
    caller.write("job", WRITERS[kind])
    stopped, control = on_own_disk(caller, run("job") + "chmod -R u+rwx .; rm -rf ./*;" + run("job", "4G"))
    assert (stopped["status"], control["status"]) == ("disk", "ok")
    assert stopped["enforced_by"]["disk"] == "watchdog" and ("files" in stopped["message"]) == (kind == "inodes")


def test_deleted_file_counts_while_it_is_open(caller):
    caller.write("job", f"exec 3> f; rm f; head -c 40M /dev/zero >&3; {HOLD}")
    assert on_own_disk(caller, run("job"))[0]["status"] == "disk"


def test_job_that_fills_the_disk_unseen_is_stopped(user):
    user.write("job", "python3 -c 'import mmap, os, time; f = os.open(\".\", os.O_TMPFILE | os.O_RDWR); os.ftruncate(f, 95 << 20);"
                      "m = mmap.mmap(f, 0); os.closerange(3, 99); [m.write(bytes(1 << 20)) for _ in range(95)]; time.sleep(5)'")
    assert "nearly full" in on_own_disk(user, run("job"))[0]["message"]


def test_holes_and_another_programs_writes_do_not_count(caller):
    caller.write("job", "truncate -s 1T hole; head -c 4M /dev/zero > own; touch started; until [ -e done ]; do sleep 0.05; done")
    other = "(for i in $(seq 900); do [ -e started ] && break; sleep 0.02; done; head -c 40M /dev/zero > ../other; sleep 0.3; touch done) &"
    assert on_own_disk(caller, other + run("job"))[0]["status"] == "ok"


AWAIT = "for i in $(seq 900); do [ -e %s ] && break; sleep 0.02; done; "


@pytest.mark.parametrize("writer", ["> new", ">> old"])
def test_space_that_another_program_freed_is_not_the_jobs_to_fill(caller, writer):
    caller.write("job", f"touch started; {AWAIT % 'freed'} head -c 20M /dev/zero {writer}")
    other = f"echo > old; head -c 40M /dev/zero > ../other; ({AWAIT % 'started'} rm ../other; sleep 0.3; touch freed) &"
    assert on_own_disk(caller, other + run("job"))[0]["status"] == "disk"


@pytest.mark.parametrize("size, status", [("20M", "disk"), ("4M", "ok")])
def test_job_is_stopped_although_no_sample_shows_less_free_space(user, size, status):
    """The supervisor is stopped until the other program has freed more than the job wrote."""
    user.write("job", "python3 -c 'import os, time\nfile = open(\"new\", \"wb\", 0); os.mkdir(\"started\")\n"
                      "while not os.path.exists(\"stopped\"): time.sleep(0.02)\n"
                      f"file.write(bytes({size[:-1]} << 20))\n"
                      "while time.process_time() < 0.5: pass'")
    script = (f"head -c 40M /dev/zero > ../other; {run('job')[:-1]} & {AWAIT % 'started'} kill -STOP $!; touch stopped;"
              f"{AWAIT.replace('-e %s', '$(stat -c %%s new) -ge %d') % (int(size[:-1]) << 20)} rm ../other; kill -CONT $!; wait")
    assert on_own_disk(user, script)[0]["status"] == status


def test_large_old_file_that_is_changed_counts_only_for_what_it_gains(user):
    user.write("job", f"echo >> build/old; touch started; {AWAIT % 'done'}")
    other = (f"mkdir build; head -c 30M /dev/zero > build/old; sleep 0.05; ({AWAIT % 'started'}"
             "for i in $(seq 20); do head -c 1M /dev/zero >> ../other; sleep 0.05; done; touch done) &")
    assert on_own_disk(user, other + run("job"))[0]["status"] == "ok"


def test_files_that_come_and_go_do_not_add_up(user):
    user.write("job", "for i in $(seq 12); do head -c 3M /dev/zero > f; sleep 0.05; rm f; sleep 0.05; done")
    assert on_own_disk(user, run("job"))[0]["status"] == "ok"


def test_lasting_home_and_caches_count(user):
    user.outside("sh", "-c", "mkdir -p .npm/_cacache; echo x > .npm/_cacache/file", check=True)
    start = "export XDG_STATE_HOME=$PWD/../state; "
    step = "$SBXRUN --json -p dev -t 30 -s limits.disk=8M -w . -c '%s';"
    other = "(until [ -e started -o ! -e /proc/$$ ]; do sleep 0.02; done; head -c 20M /dev/zero > ../other; touch done) &"
    script = start + step % "head -c 20M /dev/zero > ~/big" + step % "head -c 20M /dev/zero > ~/.npm/_cacache/big"
    script += other + step % "touch started; until [ -e done ]; do sleep 0.05; done"
    assert [result["status"] for result in on_own_disk(user, script)] == ["disk", "disk", "ok"]


def test_space_cannot_be_reserved_at_once(caller):
    project = Project(caller)
    assert "not supported" in project.sh("fallocate -l 1M f")["stderr"]
    assert caller.sh("fallocate -l 1M f")["status"] == "ok"


@pytest.mark.parametrize("kind", ["session.parallel=no", "session.parallel=yes", "session.live=yes"])
def test_each_step_has_the_whole_limit_and_can_clear_up(user, kind):
    steps = [f"head -c 6M /dev/zero > {name}" for name in "abc"] + ["head -c 30M /dev/zero > big", "rm a b c big"]
    script = f"id=$($SBXRUN --open -p ci -t 30 -s limits.disk=8M -s {kind} -w .);"
    script += "".join(f"$SBXRUN --json --session $id -c '{step}';" for step in steps) + "$SBXRUN --close $id >&2"
    assert [result["status"] for result in on_own_disk(user, script)] == ["ok", "ok", "ok", "disk", "ok"]


def test_later_steps_do_not_renew_the_limit_of_a_writer_left_running(user):
    user.write("writer", "for i in $(seq 60); do head -c 1M /dev/zero >> big; sleep 0.05; done")
    script = ("id=$($SBXRUN --open -p ci -t 30 -s limits.disk=8M -s session.parallel=yes -w .); cp ~/writer .;"
              "$SBXRUN --session $id -c 'sh writer >&- 2>&- &'; for i in $(seq 8); do sleep 0.2; $SBXRUN --session $id -c true; done;"
              "stat -c %s big; $SBXRUN --close $id >&2")
    assert 8 << 20 <= on_own_disk(user, script)[0] < 16 << 20


HOLDS_UP_THE_COUNT = """
import contextlib, os, signal, subprocess, time
writer = "echo; read; for i in $(seq 80); do head -c 1M /dev/zero >> big; sleep 0.01; done"
job = subprocess.Popen([os.environ["SBXRUN"], *"-p ci -t 60 -s limits.disk=8M -w . -c".split(), writer], stdin=-1, stdout=-1, bufsize=0)
def children():
    return set(open(f"/proc/{job.pid}/task/{job.pid}/children").read().split())
job.stdout.readline()
while "sbxrun watcher" not in subprocess.getoutput(f"ps -o comm= --ppid {job.pid}"):
    time.sleep(0.1)
known, end = children(), time.monotonic() + 30
job.stdin.write(b"\\n")
while not (new := children() - known) and time.monotonic() < end:
    pass
with contextlib.suppress(ProcessLookupError):
    os.kill(counter := int(new.pop()), signal.SIGSTOP)
    time.sleep(2)
    os.kill(counter, signal.SIGCONT)
print([job.wait(), os.stat("big").st_size])
"""


@pytest.mark.slow
def test_job_waits_while_its_files_are_counted(user):
    """The count is held up, as in a large project, for long enough that the job could write all of its 80M."""
    user.write("hold.py", HOLDS_UP_THE_COUNT)
    [(status, size)] = on_own_disk(user, "mkdir node_modules; (cd node_modules; mkdir $(seq 15000)); python3 ~/hold.py")
    assert status == 137 and size < 40 << 20
