"""PostgreSQL, Redis and sshd, which each test starts on the loopback, with their own clients inside."""
import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import output_of, wait_until

pytestmark = pytest.mark.slow
SERVERS = Path("/usr/local/share/sbxrun/runtimes/servers")
needs_servers = pytest.mark.skipif(not SERVERS.exists(), reason="`make setup` fetches the servers, with micromamba")
# PostgreSQL refuses to run as root.
NOT_ROOT = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as made:
        if NOT_ROOT:
            shutil.chown(made, NOT_ROOT["user"])
        yield made


@contextlib.contextmanager
def serving(command, port, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as server:
        try:
            wait_until(lambda: f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
            yield
        finally:
            server.terminate()


def check(user, port, script, expected):
    """The same script fails without the rule."""
    flags = ["-t", "60", "-e", f"PATH={SERVERS}/bin:/usr/bin", *(["-s", f"mounts.read_only={SERVERS}"] * SERVERS.exists())]
    result = user.sh(script, *flags, "-s", f"network.allow_internal=localhost:{port}")
    assert output_of(result).split() == expected and [use["host"] for use in result["network"]] == [f"localhost:{port}"]
    assert result["blocked"] == [] and user.sh(script, *flags)["status"] == "failed"


@needs_servers
def test_postgresql(user, folder, port):
    options = {"cwd": folder, "env": {"LC_ALL": "C"}, **NOT_ROOT}
    subprocess.run([SERVERS / "bin/initdb", "-N", "-A", "trust", "-U", "dev", "-D", "db"], check=True, capture_output=True, **options)
    with serving([SERVERS / "bin/postgres", "-D", "db", "-k", "", "-h", "127.0.0.1", "-p", port], port, **options):
        wait_until(lambda: subprocess.run([SERVERS / "bin/pg_isready", "-qh", "127.0.0.1", "-p", str(port)]).returncode == 0)
        psql = f"psql -qAt -U dev -p {port} postgres"
        check(user, port, f"{psql} -h localhost -c 'create table t (n int)' && seq 100000 | {psql} -h 127.0.0.1 -c 'copy t from stdin' &&"
                          f"{psql} -h ::1 -c 'select sum(n) from t'", ["5000050000"])


@needs_servers
def test_redis(user, folder, port):
    with serving([SERVERS / "bin/redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], port, cwd=folder, **NOT_ROOT):
        check(user, port, f"redis-cli -p {port} set n 41 && redis-cli -h localhost -p {port} incr n", ["OK", "42"])


def test_ssh(user, tmp_path, port):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    options = [f"ListenAddress=127.0.0.1:{port}", f"HostKey={tmp_path}/key", f"AuthorizedKeysFile={tmp_path}/key.pub", "StrictModes=no",
               "PidFile=none", "UsePAM=no", "PasswordAuthentication=no", "DisableForwarding=yes", "ForceCommand=tr a-z A-Z"]
    command = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", *(f"-o{option}" for option in options)]
    if os.getuid() == 0:  # it needs /run/sshd, and this machine's /run is not ours to change
        command = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd; exec "$@"', "-", *command]
    with serving(command, port):
        check(user, port, f"umask 77; echo '{(tmp_path / 'key').read_text()}' > key; echo hello | ssh -F none -T -i key -p {port} "
                          f"-oStrictHostKeyChecking=no -oLogLevel=ERROR {getpass.getuser()}@localhost", ["HELLO"])
