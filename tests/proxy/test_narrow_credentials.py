"""A credential's allow and variable, and what a model's API needs: streamed replies and kept-alive connections."""
import json
import queue
import subprocess

import pytest

from harness import output_of
from proxy_flags import SECRET, credential, trust
from shell import ShellProject
from web_server import Handler, Server

PLACEHOLDER = "sbxrun-placeholder-for-a-credential"
CLIENT = """
import http.client, json, os, sys
def connect():
    link = http.client.HTTPSConnection("127.0.0.1", int(os.environ["https_proxy"].split(":")[2]))
    link.set_tunnel(os.environ["HOST"])
    return link
link = connect()
def ask(method, target, headers={}, body=None):
    link.request(method, target, body, headers)
    reply = link.getresponse()
    return reply.status, reply.read().decode()
"""


class Api(Handler):
    """Takes any method. /events sends each chunk that the test puts in its queue."""

    def do_GET(self):
        self.server.seen.append({"line": self.requestline, "headers": self.headers, "body": self.read_body()})
        if self.path != "/events":
            return self.reply(b"" if self.command == "HEAD" else b"ok", 204 if self.path == "/none" else 200)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        for chunk in iter(lambda: self.server.chunks.get(timeout=30), None):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    do_POST = do_DELETE = do_HEAD = do_OPTIONS = do_GET


@pytest.fixture
def api(certificates):
    with Server(None, certificates, handler=Api) as server:
        server.chunks = queue.Queue()
        yield server


@pytest.fixture
def job(user, api, certificates):
    """The flags that run this code, with these lines in the credential."""
    def flags(code, *lines):
        return [*api.rule, *trust(user, certificates), *credential(user, api.host, *lines), "-e", f"HOST={api.host}", "-t", "60",
                "-x", "--", "python3", "-uc", CLIENT + code]
    return flags


def result_of(user, *flags):
    result = json.loads(user.run("--json", *flags).stdout)
    assert result["status"] == "ok", result
    return result


def lines_seen(api):
    assert all(seen["headers"].get_all("Authorization") == [Server.token] for seen in api.seen)
    return [seen["line"].removesuffix(" HTTP/1.1") for seen in api.seen]


def test_only_a_matching_request_is_sent_and_in_the_form_that_was_judged(user, api, job):
    rules = "POST /v1/messages", "GET /repos/*/issues/**", "* /any/**/end", "GET /f/*.txt", "DELETE /items/*", "GET /caf\u00e9"
    sent = {"POST /v1/messages": None, "POST /v1/messages?beta=true&p=/../%2f;method=1": None, "GET /repos/a/issues/1/2": None,
            "GET /repos/a/issues/": None, "DELETE /any/end": None, "GET /any/end/b/end": None, "GET /f/a.txt.txt": None,
            "DELETE /items/1": None, "POST /v1/./x/../%6dessages": "POST /v1/messages", "GET /caf%c3%a9": "GET /caf%C3%A9",
            "POST /../v1/messages": "POST /v1/messages", "GET /repos/%7e%3a|/issues/1/..": "GET /repos/~%3A%7C/issues/"}
    refused = ["GET /v1/messages", "post /v1/messages", "POST /v1/messages/", "POST /V1/messages", "POST /v1/messagesx",
               "POST /v1/messages/../keys", "POST /v1/keys?/v1/messages", "GET /repos/a/b/issues/1", "GET /repos/a/issues",
               "GET /repos/a/issues/../../b", "GET /any/end/b", "GET /f/a/b.txt", "DELETE /items/", "DELETE /items/1/..", "GET /"]
    result = result_of(user, *job(f"print(*(ask(*line.split())[0] for line in {[*sent, *refused]}))",
                                  *(f"allow = {rule}" for rule in rules)))
    assert result["stdout"].split() == ["200"] * len(sent) + ["403"] * len(refused)
    assert lines_seen(api) == [normal or line for line, normal in sent.items()]
    details = [attempt["detail"] for attempt in result["blocked"]]
    assert f"POST {api.host}/v1/keys (credential.allow)" in details and f"GET {api.host}/v1/messages (credential.allow)" in details


def test_what_servers_read_in_different_ways_gets_no_secret(user, api, job):
    paths = ["%2e%2e/b", ".%2E/b", "b%2fc", "b%5Cc", "b\\c", "..;/b", "b;c=d", "b%3bc", "%252e", "b%00", "b%0a", "b%3Fc", "b%23",
             "/b", "%", "%2", "%u002e", "%c0%ae", "%ef%bc%8e%ef%bc%8e/b", "..%20/b", ".../b", "b?_method=DELETE", "b?c&%5Fmethod=PUT",
             "b?.method=PUT", "b?$httpMethod=PUT"]
    names = ["X-HTTP-Method-Override", "x_http_method", "X-Method-Override", "X-Original-URL", "X-Rewrite-Url", "X-Forwarded-Prefix"]
    requests = [("GET", f"/a/{path}") for path in paths] + [("GET", "/a/b", {name: "x"}) for name in names] + [("OPTIONS", "*")]
    code = f"print(json.dumps([ask(*request) for request in {requests}]))"
    for status, text in json.loads(user.run(*job(code, "allow = * /**")).stdout):
        assert status == 403 and text.endswith("(credential.allow)\n") and "no rule" not in text
    assert not api.seen
    assert {status for status, _ in json.loads(user.run(*job(code)).stdout)} == {200}
    assert lines_seen(api) == [" ".join(request[:2]) for request in requests]


def test_each_credential_of_a_host_has_its_own_rules(user, api, job):
    second = "[credential second]", f"host = {api.host}", "header = X-Key", "from_env = TOKEN", "allow = GET /b"
    user.run(*job("for path in '/a', '/b', '/c': ask('GET', path, {'X-Key': 'own'})", "allow = GET /a", *second), check=True)
    assert [(seen["headers"]["Authorization"], seen["headers"]["X-Key"]) for seen in api.seen] == [(Server.token, None), (None, SECRET)]


def test_empty_allow_clears_the_earlier_rules(user, api, job):
    code = "print(ask('GET', '/a')[0], ask('GET', '/b')[0])"
    assert output_of(result_of(user, *job(code, "allow = GET /a", "allow =", "allow = GET /b"))).split() == ["403", "200"]


@pytest.mark.parametrize("line, words", [
    ("allow = /a", "one method"), ("allow = get /a", "capitals"), ("allow = GET a", "one path"), ("allow = GET /a, POST /b", "one path"),
    ("allow = GET /a?b=1", "query"), ("allow = GET /a**", "whole part"), ("allow = GET /a%2Fb", "encoded '/'"),
    ("allow = GET /" + "a" * 1024, "over 1024"), ("allow =", "is empty"), ("variable = A=1", "variable's name"),
    (f"variable = KEY\n[env]\nKEY = {SECRET}", "would give the job the secret")], ids=lambda text: text[:24])
def test_bad_line_stops_the_run(user, job, line, words):
    done = user.run(*job("", line))
    assert done.returncode == 125 and words in done.stderr and "p.ini:" in done.stderr and SECRET not in done.stderr


@pytest.mark.parametrize("flags, value", [([], PLACEHOLDER), (["-srun.pass_env=TOKEN"], PLACEHOLDER),
                                          (["-srun.pass_env=T*"], PLACEHOLDER), (["-e", "TOKEN=sk-own"], "sk-own")])
def test_placeholder_stands_for_the_secret(user, api, job, flags, value):
    code = f"key = os.environ['TOKEN']; print(key); ask('GET', '/', {{'authorization': key, 'X-Key': 'a {PLACEHOLDER}', 'X-Kept': '1'}})"
    assert output_of(result_of(user, *flags, *job(code, "variable = TOKEN"))).strip() == value
    assert lines_seen(api) == ["GET /"] and (api.seen[0]["headers"]["X-Key"], api.seen[0]["headers"]["X-Kept"]) == (None, "1")


def test_each_request_on_a_kept_connection_is_judged_and_counted(user, api, job):
    code = """
ask("GET", "/a"); first = link.sock
for _ in range(5):
    assert ask("POST", "/a", body=b"sized") == ask("POST", "/a", body=iter([b"chunked"])) == (200, "ok")
    assert ask("HEAD", "/a") == (200, "") and ask("GET", "/none") == (204, "")
assert first and link.sock is first
print(ask("DELETE", "/b")[0], ask("GET", "/a", {"Connection": "close"})[0], link.sock, ask("GET", "/a")[0], *ask("GET", "/a"))
"""
    result = result_of(user, "-snetwork.max_requests=24", *job(code, "allow = * /a", "allow = GET /none"))
    assert result["stdout"].startswith("403 200 None 200 403 ") and "network.max_requests" in result["stdout"]
    assert len(lines_seen(api)) == 23 and [use["requests"] for use in result["network"]] == [24]
    assert [seen["body"] for seen in api.seen[1:3]] == [b"sized", b"chunked"]


def test_pipelined_requests_are_each_judged(user, api, job):
    code = r"""
link.connect()
link.sock.sendall(b"GET /a HTTP/1.1\r\n\r\n" * 2 + b"GET /b HTTP/1.1\r\n\r\nGET /a HTTP/1.1\r\n\r\n")
print(*(part[:3].decode() for part in link.sock.makefile("rb").read().split(b"HTTP/1.1 ")))
"""
    assert output_of(result_of(user, *job(code, "allow = GET /a"))).split() == ["200", "200", "403"]
    assert lines_seen(api) == ["GET /a"] * 2


@pytest.mark.parametrize("not_proxied", ["", "localhost"], ids=["proxy", "direct"])
def test_plain_http_is_kept_alive_and_judged(user, plain, not_proxied):
    flags = credential(user, plain.host, "scheme = http", "allow = GET /protected")
    script = f"curl -s --noproxy '{not_proxied}' -w ' %{{num_connects}} ' {plain.url}/protected {plain.url}/protected {plain.url}/hello"
    assert output_of(user.sh(script, *plain.rule, *flags)).startswith("welcome 1 welcome 0 sbxrun: GET ")
    assert len(plain.seen) == 2


@pytest.mark.slow
def test_idle_connections_give_way_to_new_ones(user, api, job):
    code = "kept = []\nfor _ in range(150): kept.append(link := connect()); assert ask('GET', '/a')[0] == 200"
    result_of(user, "-snetwork.max_requests=150", *job(code))
    assert len(api.seen) == 150


def test_each_event_arrives_before_the_next_is_sent(user, api, job):
    code = "link.request('GET', '/events'); reply = link.getresponse(); print('head')\nfor line in reply: print(line.decode(), end='')"
    secret = SECRET.encode()
    with user.start(*job(code, "allow = GET /events"), stdin=subprocess.DEVNULL) as running:
        assert running.stdout.readline() == b"head\n"
        for chunks in [b"data: 1\n\n"], [b"data: " + secret[:-1] + b"\n\n"], [b"data: " + secret[:5], secret[5:] + b"\n\n"]:
            for chunk in chunks:
                api.chunks.put(chunk)
            assert running.stdout.readline() + running.stdout.readline() == b"".join(chunks).replace(secret, b"*" * len(secret))
        api.chunks.put(b""), api.chunks.put(None)
        assert running.wait() == 0


TWO_REQUESTS = "curl -s -o /dev/null -o /dev/null -w '%{{http_code}} %{{num_connects}} ' {0}/protected {0}/hello; echo $KEY"
NARROW = "allow = GET /protected", "variable = KEY"
ONE_REFUSED = f"200 1 403 0 {PLACEHOLDER}"


@pytest.mark.parametrize("kind", [[], ["-ssession.live=yes"], ["-ssession.parallel=yes"]], ids=["plain", "live", "parallel"])
def test_in_a_session(user, secure, certificates, kind):
    flags = [*secure.rule, *trust(user, certificates), *credential(user, secure.host, *NARROW)]
    session = user.run("--open", *flags, *kind, check=True).stdout.strip()
    try:
        result = result_of(user, "--session", session, "-c", TWO_REQUESTS.format(secure.url))
    finally:
        user.run("--close", session)
    assert result["stdout"].strip() == ONE_REFUSED and lines_seen(secure) == ["GET /protected"]
    assert [attempt["detail"] for attempt in result["blocked"]] == [f"GET {secure.host}/hello (credential.allow)"]


def test_with_sbxrun_sh(user, secure, certificates):
    trust(user, certificates), credential(user, secure.host, *NARROW)
    network = f"\n[network]\nallow_internal = {secure.host}\nca_file = {user.folder}/ca.pem\n"
    user.write(".config/sbxrun/profiles/dev.ini", (user.folder / "p.ini").read_text().replace("= sh", "= dev") + network)
    with ShellProject(user) as project:
        done = project.call("-c", TWO_REQUESTS.format(secure.url), env={"KEY": SECRET})
    assert done.stdout.strip() == ONE_REFUSED and lines_seen(secure) == ["GET /protected"]


def test_kept_connection_through_an_upstream_proxy(user, private_network):
    script = "curl -s -w ' %{num_connects} ' https://api.test/protected https://api.test/protected"
    seen = private_network(script, "allow=api.test:443", "upstream=127.0.0.1:3128", flags=credential(user, "api.test:443", *NARROW))
    assert seen["result"]["stdout"] == "welcome 1 welcome 0 " and seen["upstream"] == ["CONNECT api.test:443 HTTP/1.1"] * 2


def test_client_with_no_proxy_setting_is_judged_too(user, secure, certificates):
    flags = [*secure.rule, *trust(user, certificates), *credential(user, secure.host, *NARROW)]
    assert output_of(user.sh("unset https_proxy HTTPS_PROXY;" + TWO_REQUESTS.format(secure.url), *flags)).strip() == ONE_REFUSED
    assert lines_seen(secure) == ["GET /protected"]
