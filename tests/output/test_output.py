"""Collecting /out, and the output contract."""
import hashlib
import json
import os
import random
import subprocess
import time

import pytest

from harness import blocked, write_outputs, processes_in, tree, wait_until

SAMPLES = {
    "a.png": (b"\x89PNG\r\n\x1a\n....", "png"), "a.JPG": (b"\xff\xd8\xff\xe0", "jpeg"), "a.gif": (b"GIF89a", "gif"),
    "a.pdf": (b"%PDF-1.7\n", "pdf"), "a.zip": (b"PK\x03\x04....", "zip"),
    "a.xlsx": (b"PK\x03\x04..xl/workbook.xml", "xlsx"), "a.json": (b' {"a": [1e999, "\\u0000"]}\n', "json"),
    "a.csv": ("\ufeffa,ação\r\n".encode(), "csv"), "a.txt": (b"", "text"), "a.bin": (b"\0\1", "binary"),
}


def delivered(caller):
    return tree(caller.folder / "results")


def assert_rejected(caller, result, *words, kept=None):
    assert (result["status"], result["exit"], result["exit_code"], result["files"]) == ("output_rejected", 123, 0, [])
    assert all(word in result["message"] for word in words), result["message"]
    assert delivered(caller) == (kept or {})


def test_files_are_listed_with_size_type_and_hash(caller):
    files = {f"sub/é {name}": data for name, (data, _) in SAMPLES.items()}
    result = write_outputs(caller, files, "-s", "output.allow=*")
    assert result["files"] == [
        {"path": f"sub/é {name}", "size": len(data), "type": kind, "sha256": hashlib.sha256(data).hexdigest()}
        for name, (data, kind) in sorted(SAMPLES.items())]
    assert delivered(caller) == {"sub": None, **files}


def test_large_file_arrives_whole(caller):
    result = caller.sh("head -c 9000001 /dev/urandom | tee out/big | sha256sum", "-o", "results")
    assert result["stdout"].split()[0] == result["files"][0]["sha256"] == hashlib.sha256(
        delivered(caller)["big"]).hexdigest()


def test_delivered_files_belong_to_the_caller_with_default_modes(caller):
    caller.run("-o", "results", "-p", "sh", "-c",
               "cd out; mkdir d; echo > a; ln a b; echo > d/c; chmod 6777 a; chmod 0 d/c d .", umask=0o022)
    for name in "a", "b", "d/c":
        status = (caller.folder / "results" / name).stat()
        assert (status.st_mode & 0o7777, status.st_uid, status.st_nlink) == (0o644, caller.uid, 1)


def test_only_regular_files_with_safe_names_are_delivered(caller):
    secret = caller.write("secret", "secret")
    result = write_outputs(caller, {"good": b"", ".bashrc": b"", ".git/hooks/x": b"", "a\nb": b"", "\x1b[2J": b"", "r\u202el": b""},
                           then=f"os.symlink('{secret}', 'link'); os.symlink('/', 'root'); os.mkfifo('fifo'); open(b'\\xff', 'w')\n"
                           "import socket; socket.socket(socket.AF_UNIX).bind('socket')")
    assert result["status"] == "ok" and list(delivered(caller)) == ["good"]
    assert sorted(detail.split(":")[0] for detail in blocked(result, "output")) == sorted(
        [".bashrc", ".git", "a\\x0ab", "\\x1b[2J", "r\\xe2\\x80\\xael", "link", "root", "fifo", "\\xff", "socket"])


def test_files_left_with_no_destination_are_mentioned(caller):
    assert "-o DIR" in caller.run("-x", "touch", "/out/a").stderr
    assert caller.run("-x", "touch", "/tmp/a").stderr == ""


def test_files_in_a_folder_that_replaced_the_link_are_mentioned(caller):
    result = caller.sh("rm -rf out; mkdir out; echo > out/a", "-o", "results")
    assert result["files"] == [] and "write them to /out" in result["warnings"][0]
    for code in "rm out; mkdir out", "rm out; ln -s /usr out", "rm out; mkdir out; echo > out/a; cp out/a /out":
        assert caller.sh(code, "-o", "results")["warnings"] == []


@pytest.mark.parametrize("setting, fits, breaks", [
    ("output.max_size=10B", {"a": b"12345", "b": b"12345"}, {"a": b"12345", "b": b"123456"}),
    ("output.max_files=2", {"a": b"", "b": b""}, {"a": b"", "b": b"", "c": b""}),
    ("output.allow=*.txt", {"d/a.txt": b""}, {"a.txt": b"", "a.txt.exe": b""}),
    ("output.allow=d/*", {"d/a": b""}, {"d/a": b"", "d/e/a": b""}),
    ("output.require=summary.json", {"summary.json": b""}, {"d/summary.json": b""}),
])
def test_contract_from_either_side(caller, setting, fits, breaks):
    assert_rejected(caller, write_outputs(caller, breaks, "-s", setting), setting.split("=")[0])
    assert [file["path"] for file in write_outputs(caller, fits, "-s", setting)["files"]] == list(fits)


def test_contract_is_checked_with_no_destination(user):
    assert user.sh(":", "-s", "output.require=a")["exit"] == 123


@pytest.mark.parametrize("name, data", [
    ("a.png", b"#!/bin/sh"), ("a.png", b""), ("a.jpeg", SAMPLES["a.png"][0]), ("a.gif", b"GIF8"), ("a.pdf", b"<html>"),
    ("a.zip", b"MZ"), ("a.xlsx", SAMPLES["a.zip"][0]), ("a.json", b'{"a": NaN}'), ("a.json", b"{} {}"),
    ("a.json", b"[" * 513 + b"]" * 513), ("a.csv", b"a\0b"), ("a.txt", b"\x1b[2J"), ("a.txt", b"caf\xc3"),
], ids=lambda value: repr(value)[:16])
def test_content_must_match_its_name(user, name, data):
    assert_rejected(user, write_outputs(user, {"0.txt": b"fine", name: data}, "-s", "output.allow=*"), name, "output.allow")
    assert write_outputs(user, {name: data})["status"] == "ok"


def test_content_is_parsed_only_in_a_confined_process(user):
    user.outside("strace", "-ff", "-o", "trace", user.binary, "-o", "results", "-s", "output.allow=*", "-p", "sh",
                 "-c", "echo [1] > out/a.json")
    [checker] = [text for path in user.folder.glob("trace.*") if "RLIMIT_CPU, {" in (text := path.read_text()) and "execve(" not in text]
    confined = checker[checker.index("seccomp("):].splitlines()
    assert confined[0].endswith("= 0") and any(line.startswith("read(") and line.endswith("= 4") for line in confined)


def test_sparse_file_counts_at_its_apparent_size(caller):
    assert_rejected(caller, caller.sh("truncate -s 1T out/sparse", "-o", "results", timeout=20), "sparse", "max_size")


def test_depth_is_capped(caller):
    assert_rejected(caller, write_outputs(caller, {}, then="for _ in range(3000): os.mkdir('d'); os.chdir('d')"), "16 levels")
    assert write_outputs(caller, {"d/" * 15 + "a": b""})["status"] == "ok"


def test_nothing_is_replaced_without_overwrite(caller):
    caller.write("results/b", "mine")
    assert_rejected(caller, write_outputs(caller, {"a": b"new", "b": b"new"}), "b is already", "--overwrite", kept={"b": b"mine"})
    write_outputs(caller, {"a": b"new", "b": b"new"}, "--overwrite")
    assert delivered(caller) == {"a": b"new", "b": b"new"}


def test_link_in_the_destination_is_never_followed(caller):
    victim = caller.write("elsewhere/victim", "mine")
    (caller.mkdir("results") / "file").symlink_to(victim)
    (caller.folder / "results/folder").symlink_to(victim.parent)
    assert write_outputs(caller, {"folder/victim": b"new"}, "--overwrite")["exit"] == 123
    assert write_outputs(caller, {"file": b"new"})["exit"] == 123
    assert write_outputs(caller, {"file": b"new"}, "--overwrite")["exit"] == 0
    assert tree(victim.parent) == {"victim": b"mine"} and delivered(caller)["file"] == b"new"


@pytest.mark.parametrize("then, status", [("exit(3)", "failed"), ("while True: pass", "timeout")])
def test_failed_job_delivers_what_passes(caller, then, status):
    result = write_outputs(caller, {"good.json": b"1", "half.json": b"[1,", "other.exe": b""}, "-t", "2",
                           "-s", "output.allow=*.json", "-s", "output.require=missing.json", then=then)
    assert result["status"] == status and delivered(caller) == {"good.json": b"1"}
    assert sorted(detail.split(":")[0] for detail in blocked(result, "output")) == ["half.json", "other.exe"]


def test_unusable_destination_stops_the_run_before_it_starts(user):
    user.mkdir("results").chmod(0o555)
    done = user.run("-o", "results", "-x", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "") and "output folder: Permission denied" in done.stderr


def test_full_destination_loses_nothing(user):
    user.write("job.sh", "echo new > out/a; head -c 2M /dev/zero > out/b")
    done = user.shell("mkdir results; unshare -rm sh -c 'mount -t tmpfs -o size=1M none results; echo mine > results/a;"
                      "sbxrun --overwrite -o results job.sh; echo $?; ls -A results; cat results/a'")
    assert done.stdout.split() == ["125", "a", "mine"] and "No space left" in done.stderr


def test_failure_while_files_are_moved_is_rolled_back(user):
    user.write("results/a", "mine")
    user.mkdir("results/z").chmod(0o555)
    result = write_outputs(user, {"a": b"new", "new/deep/b": b"new", "z/c": b"new"}, "--overwrite")
    assert (result["status"], result["files"]) == ("error", []) and delivered(user) == {"a": b"mine", "z": None}


def test_kill_during_delivery_delivers_all_or_nothing(caller):
    moments = random.Random(1)
    code = "for i in {000..199}; do printf '%40000s' > out/$i; done; echo"
    new = {f"{i:03}": b" " * 40000 for i in range(200)}
    for number in range(12):
        subprocess.run(["rm", "-rf", caller.folder / "results"], check=True)
        caller.write("results/100", "mine")
        with caller.start("-t", "60", "--result", "r", "--overwrite", "-o", "results", "-p", "sh", "-c", code,
                          start_new_session=True) as running:
            assert running.stdout.readline() == b"\n"
            if number % 2:
                time.sleep(moments.uniform(0, 0.08))
            else:  # as soon as the delivery has begun, however fast or slow the machine is
                wait_until(lambda: len(os.listdir(caller.folder / "results")) > 1)
            os.killpg(running.pid, 9)
        wait_until(lambda: not processes_in(caller.folder))
        assert delivered(caller) in ({"100": b"mine"}, new)


def test_json_check_agrees_with_python(user):
    pieces = ['{', '}', '[', ']', ',', ':', '"a"', '"', '\\', 'u00e9', 'é', '0', '12', '-', '.', 'e', '+', 'true', 'nul',
              'l', ' ', '\n', '{"a":', '[1,', '"\\n"', '1.5E-3']
    chance = random.Random(1)
    texts = {f"{i}.json": "".join(chance.choices(pieces, k=chance.randint(1, 5))) for i in range(6000)}

    def parses(text):
        try:
            json.loads(text)
            return True
        except ValueError:
            return False

    user.write("texts", json.dumps(texts))
    code = "import json\nfor name, text in json.load(open('texts')).items(): open('/out/' + name, 'w').write(text)\nexit(1)"
    result = user.python(code, "-i", "texts", "-o", "results", "-s", "output.allow=*", "-s", "output.max_files=6000")
    valid = {name for name, text in texts.items() if parses(text)}
    assert {file["path"] for file in result["files"]} == valid and len(valid) > 200


def test_failed_job_delivers_up_to_the_cap(user):
    assert len(user.sh("touch out/{1..9}; false", "-o", "results", "-s", "output.max_files=4")["files"]) == 4


@pytest.mark.parametrize("name, flags, words", [
    ("log/sbxrun-$(date -u +%F).jsonl", "--log log", "audit log"), ("log/sbxrun-2000-01-01.jsonl", "--log log", "audit log"),
    ("verdict", "--result verdict", "the result"), ("verdict", "--json > verdict", "the result")])
def test_output_cannot_replace_the_record_of_the_run(caller, name, flags, words):
    done = caller.shell(f"sbxrun -o . --overwrite {flags} -p sh -c 'mkdir out/log; echo $((6 * 7)) > out/{name}'")
    assert done.returncode == 123 and b"42\n" not in tree(caller.folder).values()
    assert words in done.stderr + str(tree(caller.folder))


@pytest.mark.parametrize("flags", ["--result job.py", "--result job.py argument", "--result data -i data -x true",
                                   "--result data -a -x wc data", "--result data -p sh data", "--result p.ini -p p.ini -x true"])
def test_result_never_overwrites_what_the_job_needs(user, flags):
    for name in "job.py", "data", "p.ini":
        user.write(name, "# mine")
    done = user.run(*flags.split())
    assert done.returncode == 125 and "would overwrite" in done.stderr and set(tree(user.folder).values()) == {b"# mine"}


@pytest.mark.parametrize("name", [" spaced ", "'quoted'"])
def test_output_folder_name_is_taken_literally(user, name):
    user.sh("echo > out/a", "-o", name)
    assert list(tree(user.folder / name)) == ["a"]
