"""Plain TCP to allowed hosts, by clients that know of no proxy."""
import json
import socket
import socketserver

import pytest

from harness import PYTHON, blocked, output_of
from proxy_flags import credential, trust
from shell import ShellProject
from web_server import Server, Server6

TALK = """
import socket, sys
def talk(host, port, data=b"ping"):
    try:
        with socket.create_connection((host, port), 20) as server:
            greeting = server.recv(3)
            server.sendall(data)
            server.shutdown(socket.SHUT_WR)
            return (greeting + server.makefile("rb").read()).decode()
    except OSError:
        return "failed"
"""
CURL = "curl -sf --noproxy '*'"
ISOLATIONS = ["namespace", "gvisor", pytest.param("microvm", marks=pytest.mark.slow)]


class Greeter(socketserver.StreamRequestHandler):
    """Speaks first, and answers only after the client's half-close."""

    def handle(self):
        self.wfile.write(b"hi ")
        self.wfile.write(self.rfile.read().upper())


@pytest.fixture
def greeter():
    with Server(None, handler=Greeter) as server:
        yield server


def talk(caller, code, *flags):
    return caller.result("-t", "60", *flags, "-x", PYTHON, "-c", TALK + code)


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_server_that_speaks_first_and_a_half_close(with_isolation, isolation, greeter, plain):
    result = talk(with_isolation(isolation), f"print(talk('localhost', {greeter.port}), talk('localhost', {plain.port}))", *greeter.rule)
    assert output_of(result) == "hi PING failed" and plain.seen == []
    assert result["network"] == [{"host": greeter.host, "requests": 1, "bytes_sent": 4, "bytes_received": 7}]


class Repeater(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read())


def test_only_what_a_server_could_take_for_tls_is_refused(user, greeter):
    code = """
def send(port, greeting, start):
    with socket.create_connection(("localhost", port), 20) as server:
        server.recv(greeting), server.sendall(start)
        try: return server.shutdown(socket.SHUT_WR) or server.recv(9) == start
        except OSError: return "refused"
"""
    # MongoDB, Thrift, SSL 2, a part of that, and MySQL's login of 277 bytes, which starts as an alert does.
    starts = [b"\xd0\0\0\0", b"\x80\1\0\1", b"\x80\x2e\1\3\1", b"\x80", b"\x15\1\0\1"]
    with Server(None, handler=Repeater) as silent:
        code += f"print(*(send({silent.port}, 0, start) for start in {starts}), send({greeter.port}, 3, {starts[-1]}))"
        result = talk(user, code, *silent.rule, *greeter.rule)
    assert output_of(result).split() == ["True", "True", "refused", "refused", "refused", "True"]
    assert blocked(result, "network") == [f"{silent.host} (malformed TLS hello)"]


def test_localhost_by_either_family(caller, greeter):
    code = f"print(*(talk(host, {greeter.port}) for host in ('127.0.0.1', '::1', '127.0.0.2')))"
    assert output_of(talk(caller, code, *greeter.rule)) == "hi PING hi PING failed"
    assert output_of(talk(caller, code, "-s", f"network.allow_internal=127.0.0.1:{greeter.port}")) == "hi PING failed failed"


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_option_allows_one_port_of_the_loopback(user, greeter, plain, host):
    code = f"print(talk('{host}', {greeter.port}), talk('{host}', {plain.port}))"
    assert output_of(talk(user, code, "--allow", f"{host}:{greeter.port}")) == "hi PING failed"


@pytest.mark.parametrize("flags", [["--allow", "10.0.0.1:80"], ["-s", "network.allow=localhost:80"]])
def test_nothing_else_becomes_an_internal_host(user, flags):
    done = user.run("--explain", *flags, "-x", "true")
    assert done.returncode == 125 and "use allow_internal" in done.stderr


def test_literal_ipv6_loopback(user):
    with Server6(None, address=("::1", 0), handler=Greeter) as server:
        result = talk(user, f"print(talk('::1', {server.port}))", "-s", f"network.allow_internal=[::1]:{server.port}")
    assert output_of(result) == "hi PING"


def test_dead_server_fails_and_gets_a_hint(user):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{(port := unused.getsockname()[1])}"
        result = talk(user, f"sys.exit(talk('127.0.0.1', {port}))", "-s", f"network.allow_internal={host}")
    assert result["stderr"] == "failed\n" and "Connection refused" in blocked(result, "network")[0]
    assert result["hints"][0].startswith(f"{host} is allowed, but sbxrun could not connect")


def test_pool_of_connections(user, greeter):
    code = f"""pool = [socket.create_connection(("localhost", {greeter.port}), 30) for _ in range(200)]
print(sum(one.recv(3) == b"hi " for one in pool))"""
    assert output_of(talk(user, code, "-p", "ci", *greeter.rule)) == "200"


def test_budgets(user, greeter):
    code = f"print(talk('localhost', {greeter.port}), talk('localhost', {greeter.port}, b'x' * 2000))"
    for key, value in ("max_requests", 1), ("max_bytes", "1K"):
        result = talk(user, code, *greeter.rule, "-s", f"network.{key}={value}")
        assert output_of(result) == "hi PING failed" and f"raise network.{key}" in result["warnings"][0]


def test_own_server_at_localhost_beside_an_allowed_port(user, plain):
    script = ("echo own > own; python3 -m http.server 8000 >/dev/null 2>&1 & until curl -sf localhost:8000/own; do sleep .1; done;"
              f"curl -s {plain.url}/hello")
    assert output_of(user.sh(script, "-t", "30", *plain.rule)).split() == ["own", "hello"]


@pytest.mark.parametrize("flags", [[], ["--live"], ["-s", "session.parallel=yes"]])
def test_sessions(user, open_session, greeter, flags):
    session = open_session(user, "-p", "python", *flags, *greeter.rule, "--allow", "*.example.test:80")
    code = TALK + f"print(talk('localhost', {greeter.port}), socket.gethostbyname('a.example.test')[:6])"
    for _ in range(2):
        assert output_of(user.result("--session", session.id, "-c", code)) == "hi PING 11.84."


def test_shell(user, greeter):
    user.write(".config/sbxrun/profiles/dev.ini", f"[profile]\nextends = dev\n[network]\nallow_internal = {greeter.host}\n")
    with ShellProject(user, {"talk.py": TALK + f"print(talk('localhost', {greeter.port}))"}) as project:
        assert project.output("python3 talk.py") == "hi PING"


def test_names_wildcards_and_addresses(private_network):
    urls = ("https://api.test https://files.example.test http://198.51.100.2 http://api.test http://198.51.100.2:81 "
            "https://api.test:8443 https://example.test")
    seen = private_network(f"for url in {urls}; do {CURL} $url/hello || echo -n .; done; getent ahosts unused.example.test >&2",
                           "allow=api.test:443", "allow=*.example.test:443", "allow=198.51.100.2:80")
    result = seen["result"]
    assert (result["stdout"], seen["asked"]) == ("hellohellohello....", ["api.test", "files.example.test"])
    assert [use["host"] for use in result["network"]] == ["api.test:443", "files.example.test:443", "198.51.100.2:80"]
    assert sorted(blocked(result, "network")) == ["198.51.100.2:81", "api.test:80 (network.allow)", "api.test:8443", "example.test"]


def test_any_public_host(private_network):
    hosts = "api.test", "198.51.100.2", "loopback.test", "own.test", "198.51.100.1", "unknown.test"
    script = "; ".join(f"{curl} http://{host}/hello || echo -n ." for curl in (CURL, "curl -sf") for host in hosts)
    seen = private_network(script, flags=["--allow", "*:80"])
    assert (seen["result"]["stdout"], seen["near"], seen["far"]) == ("hellohello...." * 2, 0, 4)
    assert [use["host"] for use in seen["result"]["network"] if use["bytes_received"]] == ["api.test:80", "198.51.100.2:80"]


def test_name_in_the_hello_must_be_the_one_that_was_looked_up(private_network):
    seen = private_network(f"{CURL} --connect-to ::api.test: https://files.example.test/hello", "allow=*:443")
    assert seen["far"] == 0 and "files.example.test, in a tunnel to api.test:443" in blocked(seen["result"], "network")[0]


def test_credential(user, private_network):
    seen = private_network(f"{CURL} https://api.test/protected", "allow=api.test:443", flags=credential(user, "api.test:443"))
    assert seen["result"]["stdout"] == "welcome"


def test_credential_on_the_loopback(user, secure, certificates):
    flags = [*credential(user, secure.host), *secure.rule, *trust(user, certificates)]
    assert output_of(user.result(*flags, "-c", f"{CURL} {secure.url}/protected")) == "welcome"


def test_own_server_on_the_port_of_a_rule(private_network):
    script = ("echo own > own; python3 -m http.server 8000 >/dev/null 2>&1 & until curl -sf localhost:8000/own; do sleep .1; done;"
              f"{CURL} api.test:8000/hello; {CURL} '[2001:db8::2]:8000/hello'")
    seen = private_network(script, "allow=api.test:8000", "allow=[2001:db8::2]:8000")
    assert seen["result"]["stdout"] == "own\nhellohello"


def test_answers_look_public(user):
    code = "import ipaddress as i; print(*(i.ip_address(socket.gethostbyname(n)).is_global for n in ('a.test', 'b.c.test')))"
    assert output_of(talk(user, code, "--allow", "a.test:443", "--allow", "*.c.test:443")) == "True True"


@pytest.mark.slow
@pytest.mark.parametrize("isolation", ["gvisor", "microvm"])
def test_exact_name_in_an_engine(private_network, isolation):
    seen = private_network(f"{CURL} https://api.test/hello", "allow=api.test:443", flags=["--isolation", isolation])
    assert seen["result"]["stdout"] == "hello", seen


def test_landlock(make_caller):
    caller = make_caller("user-landlock")
    caller.write("site/page", "text ")
    done = caller.shell(f"""python3 -m http.server -d site 7000 >/dev/null 2>&1 &
        until curl -s 127.0.0.1:7000 >/dev/null; do :; done
        sbxrun -t 30 -p sh -s network.allow_internal=localhost:7000 --allow api.test:443 -c "{CURL} localhost:7000/page
            {CURL} 127.0.0.2:7000/page || getent hosts api.test" """)
    assert done.stdout.split() == ["text", "127.83.0.2", "api.test"], done


def test_kernel_that_cannot_make_the_link(user):
    """The limit and the network are those of the test's own namespaces. One network namespace is the test's, and one the job's."""
    done = user.outside("unshare", "-r", "sh", "-c", 'echo 2 > /proc/sys/user/max_net_namespaces; exec unshare -n "$@"', "-",
                        user.binary, "--json", "--allow", "api.test:443", "-x", PYTHON, "-c", TALK + "print(talk('api.test', 443))")
    result = json.loads(done.stdout)
    assert result["stdout"] == "failed\n" and "a kernel with veth" in result["warnings"][0]
