"""--batch: one JSON request per line in, one result per line out."""
import base64
import json
import os
import signal
import subprocess

import pytest

from harness import as_line, batch, descendants, is_alive, output_of, status_field, tree, wait_until


def test_results_come_in_order_and_jobs_run_at_once(caller):
    requests = [{"id": i, "code": f"date +%s.%N; sleep {0.9 - i * 0.3}; date +%s.%N; exit {i}"} for i in range(3)]
    results, status = batch(caller, requests, "-p", "sh", "-j", "3")
    assert [(r["request_id"], r["line"], r["exit_code"]) for r in results] == [(0, 1, 0), (1, 2, 1), (2, 3, 2)]
    assert status == 0 and float(results[2]["stdout"].split()[0]) < float(results[0]["stdout"].split()[1])


def test_jobs_option_limits_concurrency(user):
    results, _ = batch(user, [{"code": "date +%s.%N; sleep .1; date +%s.%N"}] * 3, "-p", "sh", "-j", "1")
    times = [float(time) for result in results for time in result["stdout"].split()]
    assert len(times) == 6 and times == sorted(times)


def test_every_request_field(caller):
    caller.write("job.py", "import sys; print(sys.argv[1:], repr(input()), [open(n).read() for n in ('a', 'b', 'd/c')])")
    caller.write("a", "all")
    caller.write("b", "own")
    [result], _ = batch(caller, [{"id": {"k": ["é"]}, "file": "job.py", "args": ["x y"], "stdin": "in\0\n", "inputs": ["b"],
                                  "files": {"d/c": base64.b64encode(b"inline").decode()}, "timeout": None}], "-i", "a")
    assert result["stdout"] == "['x y'] 'in\\x00' ['all', 'own', 'inline']\n" and result["request_id"] == {"k": ["é"]}


def test_timeout_can_only_be_lowered(user):
    results, _ = batch(user, [{"code": ":", "timeout": value} for value in (2.5, "1500ms", 99, "1h", 1e300)])
    assert [result["limits"]["timeout_ms"] for result in results] == [2500, 1500, 30000, 30000, 30000]


@pytest.mark.parametrize("line, words", [
    (b"{oops\n", "JSON"), (b"[1]\n", "must be an object"), (b'{"code": "\xff"}\n', "UTF-8"), (b"[" * 100000 + b"\n", "depth"),
    (b'{"code": "a", "code": "b"}\n', "duplicate"), ({}, "either"), ({"code": "", "file": "a"}, "either"),
    ({"code": 1}, "must be a string"), ({"code": "", "agrs": []}, "did you mean 'args'"),
    ({"code": "", "args": "a"}, "list of strings"), ({"code": "", "args": ["a\0"]}, "NUL"),
    ({"code": "", "timeout": 0}, "timeout"), ({"code": "", "timeout": True}, "timeout"),
    ({"code": "", "files": {"a": "?"}}, "base64"), ({"code": "", "files": {"../a": ""}}, "relative path"),
    ({"code": "", "files": {"/etc/a": ""}}, "relative path"), ({"code": "", "files": {"a": "", "a/b": ""}}, "both appear"),
    ({"code": "", "inputs": ["missing"]}, "missing"), ({"file": "missing.sh"}, "missing.sh"),
], ids=lambda value: repr(value)[:24])
def test_bad_line_does_not_affect_other_requests(user, line, words):
    results, status = batch(user, [b'\xef\xbb\xbf{"code": ":"}\r\n', b" \r\n", line, b"\n", b'{"code": ":"}'])
    assert [(result["line"], result["status"]) for result in results] == [(1, "ok"), (3, "error"), (5, "ok")]
    assert status == 125 and results[1]["message"].startswith("line 3: ") and words in results[1]["message"]


def test_many_bad_lines_in_a_row(user):
    results, _ = batch(user, [b"x\n"] * 1000 + [{"code": ":"}], "-p", "sh", "-j", "1")
    assert len(results) == 1001 and results[-1]["status"] == "ok"


@pytest.fixture
def open_batch(caller):
    """A batch whose standard input stays open."""
    with caller.start("--batch", "-p", "sh", "-t", "60", "-j", "4", stdin=subprocess.PIPE,
                      preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as running:
        def send(request):
            running.stdin.write(as_line(request))
            running.stdin.flush()

        def ask(request):
            send(request)
            return json.loads(running.stdout.readline())

        running.send, running.ask = send, ask
        yield running
        running.kill()


@pytest.mark.slow
def test_memory_and_descriptors_do_not_grow_with_requests(open_batch):
    def use(count):
        for i in range(count):
            assert open_batch.ask({"id": i, "code": f"echo {i}"})["stdout"] == f"{i}\n"
        return int(status_field(open_batch.pid, "RssAnon")[0]), len(os.listdir(f"/proc/{open_batch.pid}/fd"))

    before, after = use(300), use(300)
    assert after[0] - before[0] < 32 and after[1] == before[1]


def test_overlong_line_is_not_buffered(open_batch):
    for _ in range(100):
        open_batch.send(b"x" * (1 << 20))
    assert "16 MiB" in open_batch.ask(b"\n")["message"] and open_batch.ask({"code": ":"})["line"] == 2
    assert int(status_field(open_batch.pid, "VmHWM")[0]) < 48 << 10


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_signal_ends_every_sandbox(open_batch, number):
    for _ in range(3):
        open_batch.send({"code": "trap '' INT; exec sleep 60"})
    inside = wait_until(lambda: (pids := descendants(open_batch.pid)) and sum(
        is_alive(pid) and status_field(pid, "Name") == ["sleep"] for pid in pids[-3:] + pids[:-3]) == 3 and pids)
    open_batch.send_signal(number)
    assert open_batch.wait(20) == -number
    wait_until(lambda: not any(map(is_alive, inside)))
    statuses = [json.loads(line)["status"] for line in open_batch.stdout]
    assert statuses == (["cancelled"] * 3 if number == signal.SIGINT else [])


def test_closed_reader_ends_the_batch(user):
    done = user.shell("""yes '{"code": ":"}' | sbxrun --batch -p sh | head -1 | jq .line; echo ${PIPESTATUS[1]}""")
    assert (done.stdout, done.stderr) == ("1\n141\n", "")


def test_job_cannot_see_another_request(caller):
    look = "sleep .3; grep -rlsa 'sec[r]et' /job /out /tmp /dev/shm ~ /proc/[0-9]*/{cmdline,environ} -; ls /proc/self/fd"
    results, _ = batch(caller, [{"code": "echo secret | tee /tmp/a /out/a ~/a; sleep 1", "args": ["secret"]},
                                {"code": look}, {"code": look, "stdin": "secret"}], "-p", "sh", "-j", "3")
    assert output_of(results[0]) == "secret"
    assert results[1]["stdout"].split() == list("0123") and "(standard input)" in results[2]["stdout"]


def test_each_request_has_its_own_subfolder(caller):
    ids = ["a", "a", "A/1", "..", "../x", "", None, 1, "1", "x" * 999, "x" * 998, "é\n", "link", "-rf"]
    (caller.mkdir("results") / "link").symlink_to(caller.mkdir("elsewhere"))
    requests = [{"id": name, "code": f"echo {i} > out/n"} for i, name in enumerate(ids)]
    for flags in [], ["--overwrite"]:
        results, status = batch(caller, requests, "-p", "sh", "-o", "results", *flags)
        folders = [caller.folder / result["output_dir"] for result in results]
        assert [(folder / "n").read_text() for folder in folders] == [f"{i}\n" for i in range(len(ids))]
        assert {folder.parent for folder in folders} == {caller.folder / "results"} and status == 0
        assert [folder.name for folder in folders[:4]] == ["a", "a@2", "A%2F1", "%2E."]
    assert tree(caller.folder / "elsewhere") == {}


def test_summary_is_printed_on_a_terminal(user):
    user.write("requests", '{"code": ":"}\n{"code": "false"}\nx\n')
    shown = user.shell("script -qc 'sbxrun --batch -p sh < requests > results' /dev/null").stdout
    assert shown.splitlines()[-1] == "sbxrun: 3 done: 1 ok, 1 not ok, 1 not started"


@pytest.mark.parametrize("args, words", [
    ("--batch job.py", "on standard input"), ("--batch --result r", "--result means nothing"), ("--batch -j 0", "--jobs must be"),
    ("-j 2 -x true", "--jobs means nothing"), ("--batch --doctor", "together"), ("--doctor -i a", "--input means nothing")])
def test_option_that_does_not_fit_the_mode_is_refused(user, args, words):
    done = user.run(*args.split())
    assert done.returncode == 125 and words in done.stderr


def test_request_does_not_get_the_batchs_own_files_with_its_tree(caller):
    caller.write("kept")
    caller.write("requests", '{"id": "a", "code": "touch /out/a"}\n{"code": "ls"}\n')
    for tree_flags in "-C .", "-i .":
        done = caller.shell(f"sbxrun --batch -j 1 -p sh {tree_flags} -o results --overwrite --log log < requests")
        seen = set(json.loads(done.stdout.splitlines()[1])["stdout"].split())
        assert "kept" in seen and not seen & {"requests", "results", "log"}
    assert "use a subfolder" in batch(caller, [{"code": ":"}], "-p", "sh", "-C", ".", "-o", ".")[0][0]["message"]


@pytest.mark.slow
def test_thousands_of_starts_all_succeed(user):
    results, status = batch(user, [{"code": ""}] * 2000, "-s", "run.interpreter=true")
    assert (status, len(results), {result["status"] for result in results}) == (0, 2000, {"ok"})
