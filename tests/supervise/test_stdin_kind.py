"""Standard input is of the same kind for the job as for the caller."""
import tempfile

import pytest

from harness import output_of

KIND = ["-x", "stat", "-Lc", "%F", "/dev/stdin"]
COUNT = "import mmap, os; print(mmap.mmap(0, os.fstat(0).st_size, prot=mmap.PROT_READ)[:].count(10))"


@pytest.mark.parametrize("isolation", ["namespace", "gvisor", pytest.param("microvm", marks=pytest.mark.slow)])
def test_dev_null_stays_a_device(with_isolation, isolation):
    assert output_of(with_isolation(isolation).python(
        "import os, stat; print(stat.S_ISCHR(os.fstat(0).st_mode), os.read(0, 1))")) == "True b''"


def test_pipe_stays_a_pipe_and_a_request_with_no_input_gets_none(user):
    assert user.run(*KIND, input="").stdout == "fifo\n"
    assert '"stdout":"character special file\\n"' in user.run("--batch", "-p", "sh", input='{"code": "stat -Lc %F /dev/stdin"}').stdout


def test_file_can_be_mapped_even_if_it_has_no_name(caller):
    with tempfile.TemporaryFile() as file:
        file.write(b"line\n" * 3000)
        file.seek(0)
        assert output_of(caller.python(COUNT, stdin=file)) == "3000"


def test_callers_file_cannot_be_changed(caller):
    path = caller.write("in.txt", "text\n", 0o600)
    script = "cat /dev/stdin; chmod 666 /dev/stdin; echo x > /dev/stdin || echo x >> /proc/self/fd/0 || echo x >&0 || echo refused"
    with open(path, "r+") as file:
        assert caller.sh(script, stdin=file)["stdout"] == "text\nrefused\n"
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("text\n", 0o600)


def test_caller_goes_on_where_the_job_stopped_and_the_job_cannot_go_back(user):
    user.write("in.txt", "1\n2\n3\n4\n")
    done = user.shell("{ sbxrun -x head -1; sbxrun -x sh -c 'read a < /dev/stdin; echo $a'; echo -; cat; } < in.txt")
    assert done.stdout.split() == ["1", "2", "-", "3", "4"]


def test_file_past_the_input_limit_is_a_pipe_and_says_so(user):
    with open(user.write("in.txt", "x" * 5000)) as file:
        result = user.result("-s", "limits.input=4K", "-x", "wc", "-c", stdin=file)
    assert result["stdout"] == "5000\n" and "as a pipe" in result["warnings"][0]
