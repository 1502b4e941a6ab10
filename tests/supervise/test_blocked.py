"""Blocked connections, lookups, paths and system calls are reported.

Addresses here are reserved for documentation, and the sandbox has no route to them.
"""
import socket
import subprocess

import pytest

from harness import blocked, descendants, parse_result, status_field, wait_until

TRY = "import socket\ndef attempt(action, *args):\n    try: action(*args)\n    except OSError: pass\n"


@pytest.fixture
def offline(caller):
    """Runs Python in a sandbox within a network namespace with no way out, in case the sandbox's own is broken."""
    def python(code, *flags):
        unshare = ["unshare", "-n"] if caller.uid == 0 else ["unshare", "-rn"]
        done = caller.outside(*unshare, caller.binary, "--json", "-t", "30", "-p", "python", *flags, "-c", TRY + code)
        return parse_result(done.stdout, done.returncode)

    return python


def test_connection_is_reported_with_address_and_port(offline):
    result = offline("for _ in range(3): attempt(socket.socket().connect, ('192.0.2.1', 443))\n"
                     "attempt(socket.socket(socket.AF_INET6).connect, ('2001:db8::1', 80))\n"
                     "udp = socket.socket(type=socket.SOCK_DGRAM)\n"
                     "attempt(udp.sendto, b'x', ('192.0.2.2', 53))\n"
                     "attempt(udp.sendmsg, [b'x'], [], 0, ('192.0.2.3', 53))")
    assert [(attempt["detail"], attempt["count"]) for attempt in result["blocked"]] == [
        ("192.0.2.1:443", 3), ("[2001:db8::1]:80", 1), ("192.0.2.2:53", 1), ("192.0.2.3:53", 1)]


def test_dns_lookup_is_reported_with_the_name(offline):
    result = offline("socket.getaddrinfo('files.example.test', 443)")
    assert blocked(result, "network") == ["files.example.test"] and "gaierror" in result["stderr"]


def test_control_characters_in_a_dns_name_are_escaped(offline):
    packet = b"\0\1\1\0\0\1" + bytes(6) + b"\5\x1b[2J\xff\0\0\1\0\1"
    result = offline(f"udp = socket.socket(type=socket.SOCK_DGRAM)\nudp.sendto({packet}, ('127.0.0.53', 53))\nudp.recv(99)")
    assert blocked(result, "network") == ["\\x1b[2J\\xff"]


def test_hosts_loopback_service_is_reported(caller):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        code = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
        assert blocked(caller.python(code), "network") == [f"127.0.0.1:{port}"]
        assert f"sbxrun: blocked network: 127.0.0.1:{port}\n" in caller.run("-p", "python", "-c", code).stderr
        handled = caller.run("-p", "python", "-c", f"try: {code.replace('; ', ';')}\nexcept OSError: print('refused')")
        assert (handled.stdout, handled.stderr) == ("refused\n", f"sbxrun: blocked network: 127.0.0.1:{port}\n")


def test_connecting_to_the_jobs_own_server_is_not_reported(offline):
    result = offline("attempt(socket.create_connection, ('localhost', 8000))\n"
                     "import http.server\nserver = http.server.HTTPServer(('', 8000), None)\n"
                     "socket.create_connection(('localhost', 8000))\nsocket.getfqdn()\n1 / 0")
    assert "ZeroDivisionError" in result["stderr"] and result["blocked"] == []


def test_blocked_paths_do_not_reveal_what_exists_on_the_host(caller):
    present, absent = caller.write("present"), caller.folder / "absent"
    script = f"cat {present} {absent} ../etc/shadow /usr/nonesuch /job/nonesuch nonesuch 2>&-"
    assert caller.sh(script)["blocked"] == []
    assert caller.sh(script, "-s", "log.paths=on")["blocked"] == [
        {"kind": "path", "detail": str(path), "count": 1} for path in (present, absent, "/etc/shadow")]


def test_list_is_bounded_and_one_kind_cannot_crowd_out_another(offline):
    result = offline("for port in range(1, 501): attempt(socket.socket().connect, ('192.0.2.1', port))\n"
                     "import os; attempt(os.chroot, '/')")
    assert len(result["blocked"]) == 34 and blocked(result, "syscall") == ["chroot"]
    assert sum(attempt["count"] for attempt in result["blocked"]) == 501


@pytest.mark.slow
def test_flood_of_attempts_neither_grows_the_supervisor_nor_delays_the_deadline(caller):
    hog = f"{caller.binary[:-len('sbxrun')]}hog"
    with caller.start("-t", "4", "-x", hog, "children", "8", "refused", "100000000", stdout=subprocess.DEVNULL) as running:
        wait_until(lambda: len(descendants(running.pid)) == 10)
        before = int(status_field(running.pid, "RssAnon")[0])
        with pytest.raises(subprocess.TimeoutExpired):
            running.wait(2)
        assert int(status_field(running.pid, "RssAnon")[0]) - before < 256
        assert running.wait(20) == 124 and b"blocked syscall: ptrace" in running.stderr.read()
