"""An image is unpacked once, in a sandbox, and the cache stays sound."""
import os
import pty
import re
import signal
import time
from pathlib import Path

import pytest

from harness import descendants, is_alive, output_of, remove, status_field, wait_until
from images import busybox, docker_archive, file, folder, in_image, oci_layout, zstd

LONG_AGO = (1e9, 1e9)


def make(caller, name="image", more=()):
    return docker_archive(caller.folder / name, [busybox(), [file("name", name), *more]])


def stored(caller):
    return sorted(caller.folder.glob(".cache/sbxrun/images/*"))


@pytest.fixture
def stall():
    """Starts a run whose archive ends in 2G of zeros, and stops its unpacker. Gives the run and that process."""
    started = []

    def start(caller, **options):
        image = caller.write("slow", zstd(make(caller).read_bytes()) + zstd(bytes(1 << 20)) * 2000)
        started.append(caller.start("--root", image, "-x", "true", **options))
        unpacker, = wait_until(lambda: [pid for pid in descendants(started[-1].pid) if status_field(pid, "Seccomp") == ["2"] and
                                        b"unpacker" in Path(f"/proc/{pid}/cmdline").read_bytes()
                                        and not int(status_field(pid, "CapEff")[0], 16)])
        os.kill(unpacker, signal.SIGSTOP)
        return started[-1], unpacker

    yield start
    for run in started:
        run.kill()
        run.communicate()


def test_the_unpacker_has_only_the_file_and_the_folder(caller, stall):
    if os.getuid():
        pytest.skip("only root can look at that process")
    run, unpacker = stall(caller, env={"SECRET": "made up"})
    process = Path(f"/proc/{unpacker}")
    assert os.listdir(process / "root") == [] and b"made up" not in (process / "environ").read_bytes()
    assert all(os.readlink(process / "ns" / kind) != os.readlink(f"/proc/self/ns/{kind}") for kind in ("user", "mnt", "net"))
    held = {os.readlink(fd): fd for fd in (process / "fd").iterdir()}
    assert [name for name in held if name.startswith(str(caller.folder))] == [str(caller.folder / "slow")]
    assert os.path.samefile(held["/"], held["/"] / "..")
    assert re.search(rf"Max data size +{2 << 30} +{2 << 30} ", (process / "limits").read_text())


@pytest.mark.parametrize("victim, number", [(0, signal.SIGKILL), (0, signal.SIGTERM), (1, signal.SIGKILL)])
def test_an_interrupted_unpacking_is_never_used(caller, stall, victim, number):
    run, unpacker = stall(caller)
    os.kill([run.pid, unpacker][victim], number)
    assert run.wait(20) in ([125] if victim else [-number, 128 + number])
    wait_until(lambda: not is_alive(unpacker))
    assert output_of(in_image(caller, make(caller, "slow"), "cat /name")) == "slow"
    assert len(stored(caller)) == 1


def test_one_unpacking_neither_waits_for_another_image_nor_removes_its_draft(user, stall):
    stall(user)
    draft, = stored(user)
    assert output_of(in_image(user, make(user, "other"), "cat /name")) == "other"
    assert draft in stored(user)


def test_progress_is_shown_only_on_a_terminal(user, stall):
    ours, theirs = pty.openpty()
    run, _ = stall(user, stderr=theirs)
    assert b"sbxrun: reading the image, " in os.read(ours, 100)
    run.terminate()
    run.wait()
    run, _ = stall(user)
    time.sleep(0.5)
    run.terminate()
    assert b"%" not in run.communicate()[1]
    os.close(ours)
    os.close(theirs)


def test_many_at_once_share_one_folder(caller):
    images = [make(caller), caller.write("copy", make(caller).read_bytes())]
    runs = [caller.start("--root", image, "-t", "60", "-x", "cat", "/name") for image in images * 4]
    assert [run.communicate() for run in runs] == [(b"image", b"")] * 8
    assert len(stored(caller)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("write", [docker_archive, oci_layout])
def test_a_second_start_reads_nothing_until_the_image_changes(user, write):
    def opens_it():
        done = user.outside("strace", "-f", "-o", "trace", "-e", "trace=openat", user.binary, "--root", image, "-x", "cat", "/name")
        return done.stdout, "libarchive" in (user.folder / "trace").read_text()

    image = write(user.folder / "image", [busybox(), [file("name", "one")]])
    time.sleep(3.1)
    assert [opens_it(), opens_it()] == [("one", True), ("one", False)]
    before = image.stat()
    write(image, [busybox(), [file("name", "two")]])
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert opens_it() == ("two", True)


def rewrite(path):
    before = path.stat()
    path.write_text("wrong")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("damage", [
    lambda top: rewrite(top / "root/name"), lambda top: (top / "root/bin/cat").unlink(), lambda top: (top / "root/extra").touch(),
    lambda top: remove(top / "root"), lambda top: (top / "seal").unlink(), lambda top: (top / "seal").write_text("x" * 24)])
def test_a_damaged_image_is_unpacked_again(user, damage):
    image = make(user)
    in_image(user, image, "")
    damage(*stored(user))
    assert output_of(in_image(user, image, "test ! -e /extra && /bin/cat /name")) == "image"


def test_a_large_image_is_checked_from_time_to_time(user):
    image = make(user, more=[folder(f"many/{number}") for number in range(1000)])
    in_image(user, image, "")
    rewrite(stored(user)[0] / "root/name")
    os.utime(stored(user)[0] / "seal", (time.time() - 6,) * 2)
    assert output_of(in_image(user, image, "cat /name")) == "image"


def test_an_unused_image_is_removed_and_one_in_use_is_not(caller, open_session):
    in_image(caller, make(caller, "unused"), "")
    unused, = stored(caller)
    session = open_session(caller, "--root", make(caller, "session"))
    with caller.start("--root", make(caller, "run"), "-t", "60", "-x", "sh", "-c", "echo; read a; cat /name", stdin=-1) as run:
        run.stdout.readline()
        for top in stored(caller):
            os.utime(top / "seal", LONG_AGO)
        in_image(caller, make(caller, "new"), "")
        assert len(stored(caller)) == 3 and not unused.exists()
        assert run.communicate(b"\n")[0] == b"run"
    assert caller.run("--session", session.id, "-x", "cat", "/name").stdout == "session"


def test_a_full_disk_is_named(user):
    script = 'mount -t tmpfs -o size=1M none cache && { "$SBXRUN" --root image -x true; ls cache/sbxrun/images; }'
    make(user)
    done = user.outside("unshare", "-Ucm", "--keep-caps", "sh", "-c", script, env={"XDG_CACHE_HOME": str(user.mkdir("cache"))})
    assert "the disk that holds the cache is full" in done.stderr and done.stdout == ""


def test_a_caller_with_no_cache_can_use_an_image(user):
    script = 'mount -t tmpfs -o mode=700 none "$0" && "$SBXRUN" --root image -x cat /name && ls "$0/images"'
    spare = Path(f"/tmp/sbxrun-memos-{user.uid}")
    make(user)
    user.outside("mkdir", "-pm700", spare)
    done = user.outside("unshare", "-Ucm", "--keep-caps", "sh", "-c", script, spare, env={"HOME": "/proc"})
    assert (done.stdout[:5], len(done.stdout), done.stderr) == ("image", 70, "")
