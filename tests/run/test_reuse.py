"""What a busy batch makes only once: its workers' spawner, and the common part of the root folder."""
import json
import os
import signal

import pytest

from harness import Server, batch, descendants, is_alive, output_of, quoted, wait_until

WARM = ["--warm", "-s", "run.preload=colorsys"]
LAYOUT = """import os, stat
for top in '/etc', '/dev', '/sys', '/var', '/home', '/job', '/out', '/tmp':
    for folder, folders, files in os.walk(top):
        for path in [folder] + sorted(f'{folder}/{name}' for name in files):
            status = os.lstat(path)
            print(path, stat.filemode(status.st_mode), status.st_uid, status.st_gid, os.access(path, os.W_OK))
        folders[:] = sorted(folders) if folder.count('/') < 3 and 'alternatives' not in folder and 'cpu' not in folders else []
print(os.stat('/').st_uid, os.listdir('/proc/self/fd'), [open(f'/etc/{name}').read() for name in ('passwd', 'hosts')])
print(sorted((line.split()[4], line.split()[5].replace(',idmapped', '')) for line in open('/proc/self/mountinfo')))
"""
# A tmpfs is told from another by the time at which it was made.
ROOT = "import os; print(os.stat('/etc/passwd').st_ctime_ns)"


def become_busy(server):
    """Asks until two jobs have had the same root."""
    seen = set()
    wait_until(lambda: (root := output_of(server.ask({"code": ROOT}))) in seen or seen.add(root))


@pytest.mark.parametrize("flags", [[], WARM], ids=["cold", "warm"])
def test_job_with_a_common_root_sees_what_the_first_job_saw(caller, flags):
    with Server(caller, "--batch", "-j", "1", "-p", "python", "-t", "30", "-s", "limits.stdout=1M", *flags) as server:
        first = output_of(server.ask({"code": LAYOUT}))
        become_busy(server)
        assert "/etc/passwd -rw-r--r-- 1000 1000 False" in first
        assert [output_of(server.ask({"code": LAYOUT})) for _ in range(3)] == [first] * 3


def test_jobs_have_their_own_scratch_ids_cores_and_memory(caller):
    code = ("import os\nfolders = '/job', '/tmp', '/dev/shm', '/out', os.environ['HOME']\n"
            "assert not any(os.path.exists(f'{folder}/mark') for folder in folders)\n"
            "[open(f'{folder}/mark', 'w') for folder in folders]\n"
            "assert {int(open('/sys/devices/system/cpu/online').read())} == os.sched_getaffinity(0)\n"
            "print(open('/sys/fs/cgroup/memory.max').read())")
    sizes = [64 << 20, 96 << 20] * 12
    results, _ = batch(caller, [{"code": code, "memory": size} for size in sizes], "-j", "2", "-p", "python", *WARM)
    assert [int(output_of(result)) for result in results] == sizes
    assert len({result["id"] for result in results}) == len(sizes)


@pytest.mark.parametrize("flags, code", [
    (["-s", "network.allow=a.test:443"], "import socket; socket.create_connection(('127.0.0.1', 888)); print(open('/etc/hosts').read())"),
    (["-C", "tree"], "open('a', 'a').write('x'); print(open('a').read(), __file__)"),
    (["-s", "mounts.layer=tree -> /opt/l"], "open('/opt/l/a', 'a').write('x'); print(open('/opt/l/a').read())"),
    (["-s", "mounts.read_only=tree/a -> /etc/own/a"], "print(open('/etc/own/a').read())"),
    (["-i", "tree", "-o", "results", "--log", "log"], "open('/out/a', 'w'); print(open('tree/a').read())"),
    (["-s", "run.build=sh -c 'cp /bin/true $0' {program}", "-s", "run.interpreter={program}"], "")])
def test_late_jobs_of_a_batch_are_like_the_first(caller, flags, code):
    caller.write("tree/a", "1")
    results, _ = batch(caller, [{"code": code}] * 10, "-j", "1", "-p", "python", "-s", "limits.cpus=1024", *flags)
    assert len(results) == 10 and len({output_of(result) for result in results}) == 1


def test_cases_have_a_common_root(user):
    (result,), _ = batch(user, [{"code": ROOT, "cases": [{}] * 6}], "-p", "python", "-s", "limits.cpus=1024")
    assert len({output_of(case) for case in result["cases"]}) == 1


def test_spawner_ends_in_a_pause_and_no_request_is_lost_with_it(user):
    with Server(user, "--batch", "-j", "1", "-p", "python", "-t", "30") as server:
        for victim in 0, -1:
            become_busy(server)
            for pid in sorted(descendants(server.process.pid))[victim:][:1]:
                os.kill(pid, signal.SIGKILL)
                wait_until(lambda: not is_alive(pid))
            assert [output_of(server.ask({"code": f"print({i})"})) for i in range(4)] == list("0123")
        wait_until(lambda: not descendants(server.process.pid))


def ask(code):
    """A line of bash, for a batch that is its coprocess."""
    return f"echo {quoted(json.dumps({'code': code}))} >&${{COPROC[1]}}; head -n 1 <&${{COPROC[0]}}\n"


@pytest.mark.slow
@pytest.mark.skipif(not os.path.isdir("/etc/ssl/certs"), reason="the host has no /etc/ssl/certs")
def test_secret_that_appears_among_watched_settings_is_withheld(root):
    root.outside("openssl", "genpkey", "-algorithm", "ed25519", "-out", "key")
    look = ask("cat /etc/ssl/certs/*")
    # Only what is some seconds old is remembered.
    script = ("set -e; mount -t tmpfs -o mode=755 none /etc/ssl/certs; echo plain > /etc/ssl/certs/a; sleep 3.1\n"
              f"coproc {{ exec $SBXRUN --batch -j 1 -p sh; }}\n{look * 12}"
              'grep -qs "^inotify.* ino:$(printf %x $(stat -c %i /etc/ssl/certs/a)) " '
              "$(printf '/proc/%s/fdinfo/* ' $(pgrep -P $COPROC_PID))\n"
              f"cat key > /etc/ssl/certs/a\n{look * 3}")
    done = root.outside("unshare", "-m", "bash", "-c", script)
    seen = [json.loads(line)["stdout"] for line in done.stdout.splitlines()]
    assert seen[:12] == ["plain\n"] * 12 and len(seen) == 15, done.stderr
    assert (root.folder / "key").read_text().split("\n")[1] not in "".join(seen)


def test_host_that_changes_during_a_batch(root):
    """In a mount namespace of the test's own, with a folder of its own in place of one that every job has."""
    look = ask("cat /etc/fonts/* /etc/fonts/inner/* 2>/dev/null; true")
    changes = ["echo b > /etc/fonts/plain", "mount -t tmpfs none /etc/fonts/inner; echo c > /etc/fonts/inner/new",
               "umount /etc/fonts/inner", "mount -t tmpfs -o mode=755 none /etc/fonts; echo d > /etc/fonts/plain"]
    script = ("set -e; mount -t tmpfs -o mode=755 none /etc/fonts; mkdir /etc/fonts/inner; echo a > /etc/fonts/plain\n"
              "coproc $SBXRUN --batch -j 1 -p sh -s limits.cpus=1024\n"
              + "".join(ask("true") * 8 + f"{change}\n{look}" for change in changes))
    if not os.path.isdir("/etc/fonts"):
        pytest.skip("the host has no /etc/fonts")
    done = root.outside("unshare", "-m", "bash", "-c", script)
    assert [result["stdout"] for result in map(json.loads, done.stdout.splitlines()) if result["stdout"]] == [
        "b\n", "b\nc\n", "b\n", "d\n"], done.stderr
