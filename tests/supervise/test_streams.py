"""Standard input, output and error."""
import json
import random
import re
import socket
import subprocess

import pytest
from hypothesis import given, strategies

from harness import descendants, output_of, status_field, wait_until

NOISE = random.Random(1).randbytes(3_000_000)


def test_bytes_pass_unchanged(caller):
    done = caller.run("-t", "60", "-x", "tee", "/dev/stderr", input=NOISE)
    assert done.stdout == NOISE and done.stderr == NOISE


def test_output_comes_as_it_is_printed(caller):
    with caller.start("-t", "30", "-x", "cat", stdin=subprocess.PIPE, bufsize=0) as running:
        for word in b"one", b"two":
            running.stdin.write(word)
            assert running.stdout.read(3) == word


def test_slow_reader_loses_nothing_after_the_deadline_has_passed(user):
    assert user.shell("sbxrun -t 1 -x head -c 120000 /dev/zero | (sleep 2.5; wc -c)").stdout == "120000\n"


def test_joined_streams_keep_their_order(caller):
    done = caller.shell("sbxrun -p sh -c 'for i in {1..300}; do echo $i; echo $i >&2; done' 2>&1")
    assert done.stdout.split() == [str(i // 2) for i in range(2, 602)]


def test_dev_stdout_does_not_truncate_the_callers_log(caller):
    log = caller.write("log", "kept\n")
    caller.shell("sbxrun -p sh -c 'echo new > /dev/stdout' >> log")
    assert log.read_text() == "kept\nnew\n"


def test_job_cannot_write_through_standard_input(caller):
    data = caller.write("data", "kept\n", mode=0o666)
    job = "'read a; echo spoilt > /dev/stdin; chmod 400 /dev/stdin; echo $a' < data"
    assert caller.shell(f"sbxrun -p sh -c {job}").stdout == "kept\n"
    assert (data.read_text(), data.stat().st_mode & 0o777) == ("kept\n", 0o666)
    caller.shell(f"bash -c {job}")
    assert (data.read_text(), data.stat().st_mode & 0o777) == ("spoilt\n", 0o400)


def test_caller_with_sockets_for_streams(caller):
    script = ("const r = require('child_process').spawnSync(process.env.SBXRUN,"
              "['-p', 'sh', '-c', 'cat /dev/stdin > /dev/stderr'], {input: 'hello'}); console.log(`${r.stderr}`)")
    assert caller.outside("node", "-e", script).stdout == "hello\n"


def test_closed_reader_ends_the_job_quietly(caller):
    done = caller.shell("sbxrun -t 60 -x yes | head -1; echo ${PIPESTATUS[0]}")
    assert (done.stdout, done.stderr) == ("y\n141\n", "")


def test_full_disk_for_stdout_is_sbxruns_failure(caller):
    done = caller.shell("sbxrun -x echo hello > /dev/full")
    assert done.returncode == 125 and "No space left" in done.stderr


def test_full_disk_for_the_value_is_sbxruns_failure(user):
    done = user.shell("sbxrun -p python -s run.display=yes -c 1+1 > /dev/full")
    assert done.returncode == 125 and "cannot write the value: No space left" in done.stderr


@pytest.mark.parametrize("source", ["cat lines |", "< lines eval"])
def test_unread_input_stays_for_the_caller(caller, source):
    caller.write("lines", "".join(f"{i}\n" for i in range(20000)))
    steps = "{ sbxrun -x true; sbxrun -p sh -c \"read a; echo got \\$a\"; sbxrun -x sleep .1; wc -l; }"
    script = f"{source} {steps}" if source.endswith("|") else f"{steps} < lines"
    assert caller.shell(script).stdout == "got 0\n19999\n"


def test_unread_input_stays_in_a_socket(caller):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"one\ntwo\n")
        assert caller.run("-p", "sh", "-c", "read a; echo $a", stdin=theirs).stdout == "one\n"
        assert theirs.recv(99, socket.MSG_DONTWAIT) == b"two\n"


def test_while_read_loop_sees_every_line(user):
    assert user.shell("seq 3 | while read n; do sbxrun -x echo $n; done").stdout == "1\n2\n3\n"


def test_job_that_enlarges_its_pipe_still_gets_each_byte_once(user):
    code = "import fcntl, sys; fcntl.fcntl(0, 1031, 65536); sys.stdout.buffer.write(sys.stdin.buffer.read())"
    assert user.run("-t", "60", "-p", "python", "-c", code, input=NOISE[:300000]).stdout == NOISE[:300000]


def test_code_from_a_stream(caller):
    assert caller.run("-p", "python", "-", "a", input="import sys; print(sys.argv[1], repr(sys.stdin.read()))"
                      ).stdout == "a ''\n"
    assert caller.shell("echo in | sbxrun -p sh <(echo cat)").stdout == "in\n"


def test_capture_keeps_head_and_tail(caller):
    result = caller.python("import sys; print('a' * 5000 + 'é' * 5000); sys.stderr.write('short')")
    assert result["stdout"] == "a" * 2000 + "\n[... 11002 bytes omitted ...]\n" + "é" * 999 + "\n"
    assert (result["stdout_bytes"], result["stdout_clipped"]) == (15001, True)
    assert (result["stderr"], result["stderr_bytes"], result["stderr_clipped"]) == ("short", 5, False)


@given(text=strategies.text(max_size=60), keep=strategies.integers(1, 40))
def test_clipping_never_splits_a_character(user, text, keep):
    data = text.encode()
    result = json.loads(user.run("--json", "-s", f"limits.stdout={keep}", "-x", "cat", input=data).stdout)
    assert (result["stdout_bytes"], result["stdout_clipped"]) == (len(data), len(data) > keep)
    if len(data) <= keep:
        assert result["stdout"] == text
        return
    head, omitted, tail = re.split(r"\n\[\.\.\. (\d+) bytes omitted \.\.\.\]\n", result["stdout"])
    kept = len((head + tail).encode())
    assert text.startswith(head) and text.endswith(tail) and kept + int(omitted) == len(data)
    assert keep - 6 <= kept <= keep


@given(data=strategies.binary(max_size=80))
def test_any_bytes_make_one_line_of_plain_json(user, data):
    line = user.run("--json", "-x", "cat", input=data + "\x9b\x7f\u2028".encode()).stdout.decode()
    assert not re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029]", line[:-1])
    assert json.loads(line)["stdout"].replace("\ufffd", "") == data.decode(errors="replace").replace(
        "\ufffd", "") + "\x9b\x7f\u2028"


def test_result_file_comes_with_the_streams(caller):
    done = caller.run("--result", "r.json", "-p", "sh", "-c", "echo out; echo error >&2")
    result = json.loads((caller.folder / "r.json").read_text())
    assert (done.stdout, done.stderr) == (result["stdout"], result["stderr"]) == ("out\n", "error\n")
    refused = caller.run("--result", "no/r.json", "-x", "echo", "ran")
    assert (refused.returncode, refused.stdout) == (125, "") and "no/r.json" in refused.stderr


def test_terminal_gets_colour_and_no_other_control(caller):
    caller.write("job.sh", r"printf '\e[1;31mred\e]0;title\a\e[2J\xc2\x9b\e[8m\e[38;5;8mé\e[3'; sleep .1; printf '2m\e'")
    shown = caller.shell("script -qc 'sbxrun job.sh' /dev/null").stdout
    assert shown == "\x1b[1;31mred\\x1b]0;title\\x07\\x1b[2J\\xc2\\x9b\\x1b[8m\x1b[38;5;8mé\x1b[32m\\x1b\x1b[0m"
    assert b"\x1b]0;title\a" in caller.run("job.sh", text=False).stdout


def test_typed_input_reaches_the_job(user):
    done = user.shell("(echo typed; sleep 1) | script -qc \"sbxrun -p sh -c 'read a; echo got \\$a'\" /dev/null")
    assert "got typed" in done.stdout


def test_sbxruns_messages_are_escaped(user):
    message = user.run("\x1b[2J.py").stderr
    assert "\x1b" not in message and "\\x1b[2J.py" in message
    quiet = user.run("-q", "-t", "100ms", "-x", "sleep", "9")
    assert (quiet.returncode, quiet.stderr) == (124, "")


def test_supervisor_does_not_grow_with_the_output(user):
    with user.start("--json", "-t", "60", "-s", "limits.stream=1G", "-p", "sh", "-c",
                    "read; head -c 300M /dev/zero; exec sleep 60", stdin=subprocess.PIPE) as running:
        wait_until(lambda: len(descendants(running.pid)) == 2)
        before = int(status_field(running.pid, "RssAnon")[0])
        running.stdin.close()
        wait_until(lambda: any(status_field(pid, "Name") == ["sleep"] for pid in descendants(running.pid)[1:2]))
        assert int(status_field(running.pid, "RssAnon")[0]) - before < 1024
        running.terminate()


def test_stream_limit_is_exact(caller):
    flags = ["-s", "limits.stream=1K"]
    assert len(output_of(caller.sh("printf %01024d 0", *flags))) == 1024
    result = caller.sh("printf %01000d 0; sleep .1; printf %025d 0 >&2", *flags)
    assert (result["status"], result["exit"], result["stdout_bytes"] + result["stderr_bytes"]) == ("stream", 137, 1024)


def test_bidi_override_is_escaped_in_json(user):
    done = user.run("--json", "-x", "printf", "a\u202eb")
    assert '"stdout":"a\\u202Eb"' in done.stdout
