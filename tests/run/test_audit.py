"""The audit log."""
import base64
import datetime
import hashlib
import json
import os
import re
import subprocess

import pytest

from harness import parse_result, wait_until


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def log_text(caller):
    return "".join(path.read_text() for path in sorted((caller.folder / "log").glob("*.jsonl")))


def records(caller):
    return [json.loads(line) for line in log_text(caller).splitlines()]


def day(ago):
    return f"log/sbxrun-{datetime.datetime.now(datetime.timezone.utc).date() - datetime.timedelta(ago)}.jsonl"


def test_start_and_end_records(caller):
    caller.write("job.py", "print('hi')")
    caller.write("data/deep/a.csv", "1,2")
    result = caller.result("--log", "log", "-i", "data", "-e", "TOKEN=hunter2", "job.py", "an argument")
    start, end = records(caller)
    assert (start["version"], start["event"], end["event"]) == (1, "start", "end")
    assert start["id"] == end["id"] == result["id"] and {**end["result"], "exit": 0} == result
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", start["time"])
    assert (start["caller"]["uid"], start["caller"]["cwd"]) == (caller.uid, str(caller.folder))
    assert (start["profile"]["name"], start["limits"], start["args"]) == ("python", result["limits"], ["an argument"])
    assert start["job"] == {"name": "job.py", "size": 11, "sha256": sha256(b"print('hi')"), "code": "print('hi')",
                            "code_clipped": False}
    assert start["inputs"] == [{"name": "data/deep/a.csv", "size": 3, "sha256": sha256(b"1,2")}]
    assert "TOKEN" in start["variables"] and "hunter2" not in log_text(caller)
    assert [(caller.folder / name).stat().st_mode & 0o777 for name in ("log", day(0))] == [0o700, 0o600]


def test_log_folder_from_profile_variable_and_option(user):
    user.write("p.ini", "[log]\ndir = log")
    user.run("-p", "p.ini", "-x", "echo", "one")
    user.run("-x", "echo", "two", env={"SBXRUN_LOG": "log"})
    user.run("--log", "log", "-x", "echo", "three", env={"SBXRUN_LOG": "other"})
    assert [record["result"]["stdout"] for record in records(user)[1::2]] == ["one\n", "two\n", "three\n"]


def test_hash_is_of_the_bytes_that_ran(caller):
    job = caller.write("job.sh", original := "echo; read; sha256sum $0")
    with caller.start("--log", "log", "job.sh", stdin=subprocess.PIPE) as running:
        running.stdout.readline()
        job.write_text("echo changed")
        seen = running.communicate()[0].split()[0].decode()
    assert seen == records(caller)[0]["job"]["sha256"] == sha256(original.encode())


def test_code_that_is_not_text_or_is_huge(user):
    user.write("odd.sh", odd := b"#\xff\n")
    user.write("huge.sh", huge := b"#" * 2_000_000)
    for name in "odd.sh", "huge.sh":
        user.run("--log", "log", name)
    first, second = (record["job"] for record in records(user)[::2])
    assert base64.b64decode(first["code_base64"]) == odd
    assert (len(second["code"]), second["code_clipped"], second["sha256"]) == (1 << 20, True, sha256(huge))


def test_killed_supervisor_leaves_a_start_with_no_end(caller):
    with caller.start("--log", "log", "-p", "sh", "-c", "echo; sleep 60") as running:
        running.stdout.readline()
        running.kill()
    assert [record["event"] for record in records(caller)] == ["start"]


@pytest.mark.parametrize("spoil", ["chmod 500 log", "ln -s ../victim {}", "mkfifo {}", "ln victim {}", "ulimit -f 0"])
def test_job_does_not_run_without_its_record(user, spoil):
    victim = user.write("victim")
    done = user.shell(f"mkdir log; {spoil.format(day(0))}; sbxrun --log log -x echo ran")
    assert (done.returncode, done.stdout, victim.read_text()) == (125, "", "") and "audit log" in done.stderr


def test_full_disk_keeps_the_job_from_running_and_the_log_whole(user):
    user.write("job.sh", "echo ran #" + "x" * 9000)
    done = user.shell("mkdir log; unshare -rm sh -c 'mount -t tmpfs -o size=8K none log; sbxrun --log log -x true;"
                      "sbxrun --log log job.sh; echo $?; jq -r .event log/*'")
    assert done.stdout.split() == ["125", "start", "end", "end"] and "No space left" in done.stderr


def test_log_failure_after_the_job_warns_and_still_gives_the_result(user):
    with user.start("-q", "--json", "--log", "log", "-p", "sh", "-c", "read; echo done", stdin=subprocess.PIPE) as running:
        wait_until(lambda: (user.folder / "log").exists() and log_text(user))
        (user.folder / day(0)).chmod(0o400)
        out, error = running.communicate()
    result = parse_result(out.decode(), running.returncode)
    assert (result["status"], result["stdout"], result["exit"]) == ("ok", "done\n", 0)
    assert b"NOT LOGGED" in error and "NOT LOGGED" in result["warnings"][0]


def test_many_writers_never_interleave(caller):
    caller.write("job.sh", "#" * 300_000)
    caller.shell("seq 60 | xargs -P 20 -n 1 sbxrun -t 60 --log log job.sh")
    assert sorted(record["event"] for record in records(caller)) == ["end"] * 60 + ["start"] * 60


def test_partial_line_does_not_corrupt_the_next_record(caller):
    caller.write(day(0), '{"version":1,"eve')
    caller.run("--log", "log", "-x", "true")
    assert [json.loads(line)["event"] for line in log_text(caller).splitlines()[1:]] == ["start", "end"]
    assert (caller.folder / day(0)).stat().st_mode & 0o777 == 0o600


def test_hashes_mode_logs_no_content(caller):
    code = "echo personal; echo personal >&2; touch out/personal out/.personal; cat /personal"
    result = caller.result("--log", "log", "-s", "log.content=hashes", "-s", "log.paths=on", "-o", "results",
                           "-s", "output.max_files=0", "-p", "sh", "-c", code, "personal")
    start, end = records(caller)
    assert "personal" in result["stdout"] and "personal" not in log_text(caller)
    assert (start["job"]["sha256"], start["args_sha256"]) == (sha256(code.encode()), sha256(b"personal\0"))
    assert end["result"]["stdout_bytes"] == 9 and len(end["result"]["blocked"]) == len(result["blocked"]) > 0


def test_retain_deletes_only_sbxruns_expired_files(caller):
    kept = [day(3), "log/notes.jsonl", "log/2001-01-01.jsonl", "log/sbxrun-2001-01-01.jsonl.gz"]
    for name in *kept, day(4), day(400):
        caller.write(name)
    (caller.folder / day(9)).symlink_to("notes.jsonl")
    if os.getuid() == 0:
        os.chown(caller.write(day(8)), 1, 1)
        kept.append(day(8))
    caller.run("--log", "log", "-s", "log.retain=3d", "-x", "true")
    assert {f"log/{path.name}" for path in (caller.folder / "log").iterdir()} == {*kept, day(9), day(0)}
