"""The proxy, against servers on the loopback or in a network of the test's own."""
import hashlib
import io
import itertools
import json
import os
import shutil
import subprocess
import tarfile
import urllib.parse
import zipfile
from pathlib import Path

import pytest

from harness import PYTHON, REPO, blocked, descendants, is_alive, output_of, parse_result, status_field, wait_until
from proxy_flags import RAW, SECRET, credential, trust
from web_server import Server

CLIENTS = {
    "curl": "curl -sSf {}",
    "urllib": "python3 -c 'import urllib.request as u; print(u.urlopen(\"{}\").read().decode())'",
    "requests": "python3 -c 'import requests; print(requests.get(\"{}\").text)'",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_client_works_unchanged(caller, plain, secure, certificates, client):
    flags = [*plain.rule, *secure.rule, *trust(caller, certificates)]
    result = caller.sh(";echo;".join(CLIENTS[client].format(f"{server.url}/hello") for server in (plain, secure)), *flags)
    assert output_of(result).split() == ["hello", "hello"] and result["blocked"] == []
    assert [(use["host"], use["requests"]) for use in result["network"]] == [(plain.host, 1), (secure.host, 1)]
    assert all(use["bytes_sent"] > 30 and use["bytes_received"] > 30 for use in result["network"])


@pytest.mark.parametrize("client", CLIENTS)
def test_token_protected_https_call(caller, secure, certificates, client):
    flags = [*secure.rule, *trust(caller, certificates)]
    script = CLIENTS[client].format(f"{secure.url}/protected")
    assert caller.sh(script, *flags)["stdout"].strip() == ""
    assert output_of(caller.sh(script, *flags, *credential(caller, secure.host))) == "welcome"


@pytest.mark.parametrize("with_credential", [False, True])
@pytest.mark.slow
def test_pip_git_and_npm(user, secure, certificates, tmp_path, with_credential):
    (tmp_path / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "simple/tiny/tiny-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in {"tiny.py": "value = 'pip'", "tiny-1.0.dist-info/RECORD": "",
                           "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
                           "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"}.items():
            wheel.writestr(name, text)
    subprocess.run("git init -q source && cd source && echo git > file && git add . && git -c user.name=t -c user.email=t@t.test "
                   "commit -qm one && git update-server-info", shell=True, cwd=tmp_path, check=True)
    with tarfile.open(tmp_path / "tiny.tgz", "w:gz") as package:
        for name, text in {"package.json": b'{"name": "tiny", "version": "1.0.0"}', "index.js": b"console.log('npm')"}.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(text)
            package.addfile(member, io.BytesIO(text))
    (tmp_path / "tiny").write_text(json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {
        "name": "tiny", "version": "1.0.0", "dist": {
            "tarball": f"{secure.url}/tiny.tgz", "shasum": hashlib.sha1((tmp_path / "tiny.tgz").read_bytes()).hexdigest()}}}}))
    script = f"""set -e
        python3 -m pip install -q --disable-pip-version-check --target . --index-url {secure.url}/simple tiny
        python3 -c 'import tiny; print(tiny.value)'
        git clone -q {secure.url}/source/.git; cat source/file
        npm install --silent --fetch-retries=0 --no-audit --no-update-notifier --registry {secure.url} tiny; node -r tiny -e 0"""
    flags = [*secure.rule, *trust(user, certificates), *(credential(user, secure.host) if with_credential else [])]
    assert output_of(user.sh(script, *flags, "-t", "100")).split() == ["pip", "git", "npm"]
    assert {request["headers"]["Authorization"] for request in secure.seen} == {Server.token if with_credential else None}


def test_only_the_allowed_host_and_port_are_reachable(caller, plain, secure):
    result = caller.sh(f"curl -s http://{secure.host}/; curl -sS https://{secure.host}/;"
                       f"curl -s -x $http_proxy --noproxy '' http://127.0.0.1:{plain.port}", *plain.via_proxy)
    assert f"{secure.host} is not an allowed host and port (network.allow)" in result["stdout"] and "403" in result["stderr"]
    assert {"kind": "network", "detail": f"{secure.host} (network.allow)", "count": 2} in result["blocked"]
    assert plain.seen == secure.seen == [] and result["network"] == []


def test_localhost_is_the_sandboxs_own_unless_it_is_named(user):
    code = ("import http.server as h, threading, urllib.request as u\n"
            "s = h.HTTPServer(('', 8000), h.SimpleHTTPRequestHandler); threading.Thread(target=s.handle_request).start()\n"
            "print(u.urlopen('http://localhost:8000').status)")
    assert user.python(code, "-s", "network.allow=api.test:443")["stdout"] == "200\n"


def test_request_is_normalized_before_it_is_forwarded(user, plain):
    request = (f"POST HTTP://LocalHost.:{plain.port}/hello?a HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\nKept: yes\r\n"
               "Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nab\r\n1\r\nc\r\n0\r\nTrailer: t\r\n\r\n"
               "GET /smuggled HTTP/1.1\r\nHost: other.test\r\n\r\n").encode()
    assert output_of(user.python(RAW + f"print(ask({request})[-5:].decode())", *plain.via_proxy)) == "hello"
    [seen] = plain.seen
    assert (seen["line"], seen["body"]) == ("POST /hello?a HTTP/1.1", b"abc")
    assert dict(seen["headers"]) == {"Host": plain.host, "Kept": "yes", "Via": "1.1 sbxrun", "Transfer-Encoding": "chunked",
                                     "Connection": "close"}


def test_ambiguous_requests_get_400(user, plain):
    get = f"POST {plain.url}/hello HTTP/1.1\r\n"
    heads = [get + headers for headers in (
        "Content-Length: 1\r\nContent-Length: 1\r\n", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
        "Content-Length: +1\r\n", "Transfer-Encoding: gzip, chunked\r\n", "Host: a\r\nHost: b\r\n", "A : b\r\n",
        "A: b\r\n c\r\n", "A: b\nB: c\r\n", "A: b\rB: c\r\n", "A: \0\r\n", "A: b\r\n" * 129)]
    heads += [f"{line}\r\n" for line in (
        "GET /hello HTTP/1.1", f"GET  {plain.url}/ HTTP/1.1", f"GET {plain.url}/ HTTP/2.0", f"GET http://a@{plain.host}/ HTTP/1.1",
        f"GET {plain.url}\\@a.test/ HTTP/1.1", f"GET {plain.url}#@a.test/ HTTP/1.1", f"GET https://{plain.host}/ HTTP/1.1",
        "CONNECT localhost HTTP/1.1", f"CONNECT 0x7f.1:{plain.port} HTTP/1.1", f"CONNECT localhost:{plain.port + 65536} HTTP/1.1")]
    code = RAW + f"for head in {[*heads, get + 'A: ' + 'a' * 33000]}: print(ask(head.encode() + b'\\r\\n').split()[1].decode())"
    assert output_of(user.python(code, *plain.via_proxy)).split() == ["400"] * len(heads) + ["431"] and plain.seen == []


def test_server_name_must_be_the_allowed_host(caller, secure):
    code = RAW + f"""
import ssl
context = ssl._create_unverified_context()
for name in "LOCALHOST", "api.test", None:
    proxy = connect()
    proxy.sendall(b"CONNECT {secure.host} HTTP/1.1\\r\\n\\r\\n")
    proxy.recv(99)
    try: print(context.wrap_socket(proxy, server_hostname=name).version())
    except OSError: print("refused")"""
    result = caller.python(code, *secure.rule)
    assert output_of(result).split() == ["TLSv1.3", "refused", "refused"]
    assert blocked(result, "network") == [f"{name}, in a tunnel to {secure.host} (TLS server name)" for name in ("api.test", "no name")]


@pytest.mark.parametrize("has_credential", [False, True])
def test_server_name_on_the_loopback_must_be_the_loopbacks(user, secure, certificates, has_credential):
    flags = [*secure.rule, *trust(user, certificates), *(credential(user, secure.host) if has_credential else [])]
    script = "; ".join(f"curl -sk --noproxy '*' --connect-to ::{secure.host} https://{name}/hello" for name in ("api.test", "localhost"))
    result = user.sh(script, *flags)
    assert (result["stdout"], len(secure.seen)) == ("hello", 1) and "api.test, in a tunnel" in blocked(result, "network")[0]


def test_tunnel_carries_other_protocols_and_a_half_close(user, plain):
    request = f"CONNECT {plain.host} HTTP/1.1\r\n\r\nGET /zeros/3000000 HTTP/1.1\r\n\r\n".encode()
    assert output_of(user.python(RAW + f"print(ask({request}).count(0))", *plain.via_proxy)) == "3000000"


def test_max_requests(user, plain):
    result = user.sh(f"for i in 1 2 3; do curl -sp {plain.url}/hello; done; curl -s {plain.url}", *plain.via_proxy,
                     "-s", "network.max_requests=2")
    assert result["stdout"].startswith("hellohellosbxrun: ") and "(network.max_requests)" in result["stdout"]
    assert len(plain.seen) == 2 and blocked(result, "network") == [f"{plain.host} (network.max_requests)"]


@pytest.mark.parametrize("how", ["", "-p"], ids=["request", "tunnel"])
@pytest.mark.parametrize("transfer", ["{}/zeros/{}", "--data-binary @<(head -c {1} /dev/zero) {0}/hello"], ids=["down", "up"])
def test_max_bytes(user, plain, how, transfer):
    def attempt(size):
        return user.sh(f"curl -sf {how} -o /dev/null {transfer.format(plain.url, size)}", *plain.via_proxy, "-s", "network.max_bytes=1M")

    under, over = attempt(1_000_000), attempt(1_100_000)
    assert (under["status"], over["status"]) == ("ok", "failed")
    assert blocked(over, "network") == [f"{plain.host} (network.max_bytes)"]
    assert sum(use["bytes_sent"] + use["bytes_received"] for use in over["network"]) <= 1 << 20


def test_connections_past_the_cap_wait(user, plain):
    code = RAW + f"""
idle, last = [connect() for _ in range(512)], connect()
last.sendall(b"GET {plain.url}/hello HTTP/1.1\\r\\n\\r\\n")
last.settimeout(.5)
try: last.recv(9)
except TimeoutError: print("waits")
idle.pop().close()
last.settimeout(20)
print(last.recv(12).decode())"""
    assert output_of(user.python(code, *plain.via_proxy, "-s", "limits.open_files=600", "-t", "30")) == "waits\nHTTP/1.1 200"


@pytest.fixture(params=["plain", "credential"])
def relayed(request, user, plain, secure, certificates):
    """A server whose messages the proxy parses, and the flags to reach it."""
    if request.param == "plain":
        return plain, plain.via_proxy
    return secure, [*credential(user, secure.host), *secure.rule, *trust(user, certificates)]


def fetch(user, flags, code):
    return output_of(user.result(*flags, "-t", "60", "-x", PYTHON, "-c", f"from urllib.request import *\n{code}"))


def abandon_many(user, server, flags):
    flags = [*flags, "-s", "limits.processes=99", "-s", "limits.open_files=600"]
    return fetch(user, flags, f"""from concurrent.futures import ThreadPoolExecutor
import ssl
context = ssl.create_default_context()
import socket
others = [socket.create_connection(("127.0.0.1", 888)) for _ in range(512 - 64)]
with ThreadPoolExecutor(64) as pool:
    for _ in range(64): pool.submit(urlopen, "{server.url}/hang", timeout=2, context=context)
print(urlopen("{server.url}/hello", timeout=20, context=context).read().decode())""")


@pytest.mark.slow
def test_abandoned_requests_free_their_connection_slots(user, relayed):
    assert abandon_many(user, *relayed) == "hello"


@pytest.mark.slow
def test_abandoned_tunnels_free_their_connection_slots(user, secure, certificates):
    assert abandon_many(user, secure, [*secure.rule, *trust(user, certificates)]) == "hello"


@pytest.mark.parametrize("path, most, status", [("refuse", "64M", "413"), ("hello", "1M", "403")])
@pytest.mark.slow
def test_client_receives_the_refusal_of_a_large_upload(user, relayed, path, most, status):
    server, flags = relayed
    code = f"try: urlopen('{server.url}/{path}', bytes(30 << 20), timeout=30)\nexcept HTTPError as refusal: print(refusal.code)"
    assert fetch(user, [*flags, "-s", f"network.max_bytes={most}"], "from urllib.error import *\n" + code) == status


def test_truncated_response_without_a_length_is_an_error(user, relayed):
    server, flags = relayed
    code = f"""print(len(urlopen("{server.url}/unsized/30000").read()))
try: urlopen("{server.url}/unsized/300000").read()
except Exception: print("cut")"""
    assert fetch(user, [*flags, "-s", "network.max_bytes=100K"], code).split() == ["30000", "cut"]


@pytest.mark.parametrize("rest, seen", [("Transfer-Encoding: chunked\r\n\r\n2 \r\nok\r\n0\r\n\r\n", "ok"),
                                        ("Content-Length: 2\r\nContent-Length: 3\r\n\r\nok", "Content-Length is repeated")])
def test_odd_response_passes_or_is_explained(user, plain, rest, seen):
    path = urllib.parse.quote(f"HTTP/1.1 200 OK\r\n{rest}", safe="")
    assert output_of(user.sh(f"curl -sS {plain.url}/raw/{path}", *plain.via_proxy)).endswith(seen)


def test_slow_or_dead_server_does_not_delay_the_deadline(caller, plain):
    assert caller.sh(f"curl {plain.url}/hang", *plain.via_proxy, "-t", "1", timeout=20)["status"] == "timeout"
    plain.__exit__()
    assert "Connection refused" in caller.sh(f"curl -s {plain.url}", *plain.via_proxy)["stdout"]


def test_header_from_the_job_is_replaced_and_an_echo_is_masked(caller, secure, certificates):
    flags = [*secure.rule, *trust(caller, certificates), *credential(caller, secure.host)]
    result = caller.sh(f"curl -si -H 'authorization: mine' -H 'Host: other.test' {secure.url}/echo; curl -sX TRACE {secure.url}", *flags)
    [seen] = secure.seen
    assert (seen["headers"].get_all("Authorization"), seen["headers"]["Host"]) == ([Server.token], secure.host)
    assert result["stdout"].count("Bearer " + "*" * len(SECRET)) == 2 and "TRACE would send back" in result["stdout"]


def test_secret_does_not_follow_a_redirect(caller, plain, secure, certificates):
    flags = [*plain.via_proxy, *secure.rule, *trust(caller, certificates), *credential(caller, secure.host)]
    # The plain server is refused the secret for its scheme too, so only the other one shows that the host counts.
    with Server(".", certificates) as other:
        urls = [f"{secure.url}/redirect/{plain.url}/hello", f"{plain.url}/hello", f"{secure.url}/redirect/{other.url}/hello"]
        assert output_of(caller.sh(f"curl -sL --path-as-is --location-trusted {' '.join(urls)}", *flags, *other.rule)) == "hello" * 3
    assert [[request["headers"]["Authorization"] for request in server.seen] for server in (secure, plain, other)] == [
        [Server.token] * 2, [None] * 2, [None]]


def test_https_secret_never_goes_in_the_clear(user, plain):
    user.sh(f"curl -s {plain.url}/hello; curl -sp {plain.url}/hello", *plain.via_proxy, *credential(user, plain.host))
    assert [request["headers"]["Authorization"] for request in plain.seen] == [None]


def test_http_credential_for_an_internal_host(user, plain):
    user.write("token", SECRET + "\r\n")
    flags = [*plain.via_proxy, *credential(user, plain.host, "scheme = http", source="from_file = token")]
    assert output_of(user.sh(f"curl -s {plain.url}/protected; curl -sp {plain.url}/protected", *flags)) == "welcomewelcome"


@pytest.mark.parametrize("start", [" ", "\ufeff\t"])
def test_space_before_a_secret_does_not_unmask_it(user, plain, start):
    user.write("token", f"{start}{SECRET}\n")
    flags = [*plain.via_proxy, *credential(user, plain.host, "scheme = http", source="from_file = token")]
    echo = output_of(user.sh(f"curl -s {plain.url}/echo", *flags, "-s", "credential api.prefix="))
    assert SECRET not in echo and "*" * len(SECRET) in echo


def test_log_of_hashes_has_a_refused_host_but_no_refused_path(user, plain):
    flags = [*plain.via_proxy, *credential(user, plain.host, "scheme = http", "allow = GET /hello")]
    result = user.sh(f"curl -s {plain.url}/personal http://other.test", *flags, "--log", "log", "-s", "log.content=hashes")
    [log] = [path.read_text() for path in (user.folder / "log").glob("*.jsonl")]
    assert "/personal" in str(result["blocked"]) and "personal" not in log and "other.test:80" in log


def test_untrusted_server_gets_no_secret(caller, secure, certificates):
    result = caller.sh(f"curl -s {secure.url}/hello", *secure.rule, *credential(caller, secure.host))
    assert "is not trusted" in result["stdout"] and secure.seen == []
    with Server(".", certificates, ("127.0.0.2", 0)) as misnamed:
        host = f"127.0.0.2:{misnamed.port}"
        result = caller.sh(f"curl -s https://{host}/hello", "-s", f"network.allow_internal={host}",
                           *trust(caller, certificates), *credential(caller, host))
        assert "mismatch" in result["stdout"] and misnamed.seen == []


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1].startswith("rw"):
                yield os.pread(memory.fileno(), end - start, start)


def test_secret_is_nowhere_in_reach(root, secure, certificates):
    flags = [*secure.rule, *trust(root, certificates), *credential(root, secure.host), "--log", "log", "-t", "60"]
    script = f"curl -s {secure.url}/echo; env; cat $SSL_CERT_FILE | grep -c PRIVATE; echo ready; read"
    with root.start(*flags, "-c", script, stdin=subprocess.PIPE) as running:
        printed = b"".join(itertools.takewhile(lambda line: line != b"ready\n", running.stdout))
        holds = [any(SECRET.encode() in region for region in memory_of(pid)) for pid in descendants(running.pid)]
    assert holds == [True, False, False] and printed.endswith(b"\n0\n")  # the proxy, PID 1 and the job
    explained, log = root.run(*flags, "--explain").stdout, next(root.folder.glob("log/*")).read_text()
    masked = "Bearer " + "*" * len(SECRET)
    assert masked in printed.decode() and secure.host in explained and masked in log
    assert SECRET not in printed.decode() + explained + log


@pytest.mark.parametrize("lines, flags, words", [
    (["from_env = UNSET"], [], "UNSET is not set"), (["from_file = none"], [], "cannot read"),
    (["from_file = two-lines"], [], "one line"), ([], [], "exactly one of"),
    (["from_file = token"], ["-i", "token"], "the job could read"), (["from_file = plain"], ["-C", "."], "the job could read"),
    (["from_env = TOKEN", "scheme = http"], [], "in the clear"),
    (["from_env = TOKEN"], ["-s", "network.allow="], "add 'allow = api.test:443'"),
])
def test_bad_credential_stops_the_run(user, lines, flags, words):
    user.write("token", SECRET), user.write("plain", SECRET)
    user.write("two-lines", f"{SECRET}\r\nOther: header")
    profile = credential(user, "api.test:443", *lines, source="")
    result = user.sh("echo ran", *profile, "-s", "network.allow=api.test:443", *flags)
    assert (result["exit"], result["stdout"]) == (125, "") and words in result["message"] and SECRET not in str(result)


@pytest.mark.parametrize("rule, words", [
    ("allow=api.test", "port is missing"), ("allow=https://api.test", "no scheme"), ("allow=*.com:443", "anyone's"),
    ("allow=*.co.uk:443", "anyone's"), ("allow=*a.test:443", "host name"), ("allow=localhost:80", "allow_internal"),
    ("allow=[fc00::1]:80", "allow_internal"), ("allow_internal=*.a.test:80", "exact"),
    ("allow_internal=*:80", "exact"), ("allow=*", "port is missing"),
    ("allow_internal=[ff02::1]:80", "nothing opens"), ("upstream=http://me:pw@a.test:80", "login"),
])
def test_bad_rule(user, rule, words):
    done = user.run("-s", f"network.{rule}", "--explain")
    assert done.returncode == 125 and words in done.stderr


def test_proxy_is_confined(root, plain):
    with root.start(*plain.via_proxy, "--result", "r", "-t", "60", "-p", "sh", "-c", f"echo; read; curl -s {plain.url}/hello",
                    stdin=subprocess.PIPE) as running:
        running.stdout.readline()
        proxy = descendants(running.pid)[0]
        assert [status_field(proxy, name) for name in ("CapEff", "NoNewPrivs", "Seccomp")] == [["0" * 16], ["1"], ["2"]]
        assert os.path.exists(f"/proc/{proxy}/root/usr")
        assert "0" not in status_field(proxy, "Uid") and not os.path.exists(f"/proc/{proxy}/root{root.folder}")
        assert not os.path.exists(f"/proc/{proxy}/root/etc/passwd") and "libssl" not in open(f"/proc/{proxy}/maps").read()
        os.kill(proxy, 9)
        wait_until(lambda: not is_alive(proxy))
        running.communicate()
    result = parse_result((root.folder / "r").read_text(), running.returncode)
    assert (result["exit"], plain.seen) == (125, []) and "the proxy died" in result["message"]


def test_proxy_dies_with_the_supervisor(caller, plain):
    with caller.start(*plain.via_proxy, "-t", "60", "-p", "sh", "-c", "echo; sleep 60") as running:
        running.stdout.readline()
        started = descendants(running.pid)
        assert Path(f"/proc/{started[0]}/cmdline").read_bytes().startswith(b"sbxrun proxy")
        running.kill()
    wait_until(lambda: not any(map(is_alive, started)))


def test_no_rule_means_no_proxy_and_no_tls_library(user, secure):
    def traces(*flags):
        assert user.outside("strace", "-f", "-o", "trace", user.binary, *flags, "-x", "echo", "ran").stdout == "ran\n"
        return [word in (user.folder / "trace").read_text() for word in ("libssl", "libcrypto", "listen(")]

    assert not any(traces())
    assert all(traces(*secure.rule, *credential(user, secure.host)))


def test_denied_name_is_never_looked_up(private_network):
    urls = "https://files.example.test http://api.test https://example.test https://notexample.test http://files.example.test"
    seen = private_network(f"for url in {urls}; do curl -sf $url/hello || echo -n .; done; getent hosts leak.test",
                           "allow=*.example.test:443", "allow=api.test:80")
    assert (seen["result"]["stdout"], seen["asked"]) == ("hellohello...", ["files.example.test", "api.test"])


def test_allowed_name_is_resolved_once_and_only_to_a_public_address(private_network):
    names = "rebinds.test", "rebinds.test", "loopback.test", "own.test"
    script = "; ".join(f"curl -sf http://{name}/hello || echo -n ." for name in names)
    seen = private_network(script, *(f"allow={name}:80" for name in names))
    assert (seen["result"]["stdout"], seen["asked"], seen["near"], seen["far"]) == ("hello...", list(names), 0, 1)
    assert private_network(script, *(f"allow_internal={name}:80" for name in names))["near"] == 3


def test_hung_lookup_does_not_delay_the_deadline(user, private_network):
    # Left to itself, the resolver would wait longer than the harness's timeout.
    user.env["RES_OPTIONS"] = "timeout:30 attempts:5"
    seen = private_network("curl http://hangs.test", "allow=hangs.test:80", flags=["-t", "1"])
    assert (seen["result"]["status"], seen["asked"]) == ("timeout", ["hangs.test"])


def test_upstream_proxy(user, private_network):
    script = "curl -s https://api.test/protected https://files.example.test/hello http://unknown.test/hello http://own.test/hello"
    seen = private_network(script, "upstream=http://localhost:3128/", "allow=api.test:443", "allow=*.example.test:443",
                           "allow=unknown.test:80", "allow_internal=own.test:80", flags=credential(user, "api.test:443"))
    assert seen["result"]["stdout"] == "welcomehellohellohello"
    assert seen["upstream"] == ["CONNECT api.test:443 HTTP/1.1", "CONNECT files.example.test:443 HTTP/1.1",
                                "GET http://unknown.test/hello HTTP/1.1"]


@pytest.mark.xdist_group("packages")
@pytest.mark.slow
def test_static_binary_has_tls_and_a_resolver(user, private_network):
    subprocess.run(["make", "-s", "-j2", "-C", REPO, "static"], check=True, capture_output=True)
    user.binary = shutil.copy(REPO / "build/sbxrun-static", user.folder)
    seen = private_network("curl -s https://api.test/protected", "allow=api.test:443", flags=credential(user, "api.test:443"))
    assert seen["result"]["stdout"] == "welcome"
