"""No loss passes in silence: with -q, when the job succeeds, or when the proxy dies."""
import os
import socket
import subprocess

import pytest

from harness import PYTHON, descendants, parse_result

READS_TUNNEL = """import socket
tunnel = socket.create_connection(('127.0.0.1', 888))
tunnel.sendall(b'CONNECT 127.0.0.1:%d HTTP/1.1\\r\\n\\r\\n')
tunnel.recv(999)
try:
    while tunnel.recv(999): pass
except OSError: pass"""


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener


def allowing(server):
    return "-s", f"network.allow_internal=127.0.0.1:{server.getsockname()[1]}"


def reading(server):
    return "-x", PYTHON, "-c", READS_TUNNEL % server.getsockname()[1]


def proxy_below(pid):
    return next(child for child in descendants(pid) if open(f"/proc/{child}/cmdline").read().startswith("sbxrun proxy"))


@pytest.mark.parametrize("args, words", [
    (["-s", "limits.stream=1M", "-x", "yes"], "limits.stream"),
    (["-s", "limits.disk=1M", "-p", "sh", "-c", "yes > a"], "limits.disk"),
    (["-o", "o", "-t", "1", "-p", "sh", "-c", "echo half > /out/a; sleep 600"], "limits.timeout")])
def test_quiet_says_that_output_was_cut(user, args, words):
    assert words in user.run("-q", *args, stdout=subprocess.DEVNULL).stderr


def test_quiet_says_that_a_transfer_was_cut(user, server):
    with user.start("-q", "-t", "30", *allowing(server), "-s", "network.max_bytes=1K", *reading(server)) as running:
        with server.accept()[0] as connection:
            connection.sendall(bytes(4096))
            assert b"network.max_bytes" in running.stderr.read()


def test_refused_call_is_said_although_the_job_succeeds(user):
    assert user.run("-p", "sh", "-c", "unshare -U true 2>&- || true").stderr == "sbxrun: blocked syscall: unshare\n"


def test_death_of_the_proxy_during_a_tunnel_is_an_error(caller, server):
    with caller.start("--json", "-t", "30", *allowing(server), *reading(server)) as running, server.accept()[0]:
        os.kill(proxy_below(running.pid), 9)
        result = parse_result(running.communicate()[0].decode(), running.returncode)
    assert (result["status"], result["exit"]) == ("error", 125) and "the proxy died" in result["message"]


def test_live_session_reports_its_proxys_death_and_gets_a_new_one(user, server, open_session):
    session = open_session(user, "--live", "-p", "sh", *allowing(server))
    with user.start("--json", "--session", session.id, *reading(server)) as running, server.accept()[0]:
        os.kill(proxy_below(session.processes()[0]), 9)
        result = parse_result(running.communicate()[0].decode(), running.returncode)
    assert (result["status"], result["state_lost"]) == ("error", True) and "the proxy died" in result["message"]
    with user.start("--session", session.id, *reading(server)) as running:
        server.accept()[0].close()
        assert running.wait(60) == 0
