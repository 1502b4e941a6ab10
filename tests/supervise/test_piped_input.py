"""Piped input arrives whole, however the writer and the job take turns."""
import concurrent.futures
import os
import random
import socket
import subprocess
import threading

import pytest

from stress import deadline, scaled

DATA = random.Random(2).randbytes(3 << 20)


def test_bytes_that_arrive_between_two_ioctls_are_not_dropped(user):
    """strace holds each ioctl back, so that the writer gets in between any two of them."""
    user.write("data", DATA[:40 << 12])
    done = user.shell("for i in {0..39}; do dd if=data bs=4K skip=$i count=1 status=none; sleep .0$((i % 2 * 3))3; done |"
                      "strace -o /dev/null -e trace=ioctl -e inject=ioctl:delay_exit=3ms sbxrun -t 60 -x cat | cmp - data")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("kind", ["pipe", "socket"])
@pytest.mark.parametrize("piece, block", [(1, 7), (100, 65536), (5000, 1000), (200000, 4096), (200000, 1 << 20)])
def test_job_gets_each_byte_once_and_unread_bytes_stay_for_the_caller(user, kind, piece, block):
    data = DATA[:piece * 3000]
    wanted = len(data) * 2 // 3
    ours, theirs = os.pipe()[::-1] if kind == "pipe" else (end.detach() for end in socket.socketpair())

    def write():
        with open(ours, "wb") as stream:
            for at in range(0, len(data), piece):
                stream.write(data[at:at + piece])
                stream.flush()

    threading.Thread(target=write, daemon=True).start()
    with open(theirs, "rb", buffering=0) as stream:
        done = user.run("-t", "60", "-x", "dd", f"bs={block}", f"count={wanted}", "iflag=count_bytes,fullblock", stdin=stream, text=False)
        assert done.stdout == data[:wanted] and stream.readall() == data[wanted:]


@pytest.mark.soak
def test_piped_runs_under_load(user, record_property):
    user.write("data", DATA)
    expected = user.outside("cksum", input=DATA, stdout=subprocess.PIPE).stdout.decode()
    each = scaled(1250, 10)
    script = f"for i in $(seq {each}); do cat data | sbxrun -t 60 -x cksum; done"
    with deadline(), concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: user.shell(script, timeout=1800).stdout, range(4))) == [expected * each] * 4
    record_property("piped runs", 4 * each)
