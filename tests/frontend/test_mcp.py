"""The MCP server, through the official SDK and with raw JSON-RPC messages."""
import base64
import json
import shutil
import subprocess

import pytest

from harness import REPO, code_blocks, descendants, is_alive, manual_page, tree, wait_until
from mcp_protocol import META, call, cancel, mcp, request, sleep_pids, text_of

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


@pytest.mark.parametrize("revision", ["auto", "2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"])
def test_official_client(binary, tmp_path, revision):
    example = next(json.loads(block) for block in code_blocks(manual_page("sbxrun-agents")) if "mcpServers" in block)
    configured = example["mcpServers"]["sbxrun"]["args"]
    calls = [("run_code",
              {"code": f"print(input()); open('/out/a.png', 'wb').write({PNG}); open('/out/b.csv', 'w').write('x,y')", "stdin": "é"}),
             ("run_code", {"code": "1 / 0"}), ("open_session", {}), ("run_code", {"code": "open('a', 'w').write('kept')", "session": True}),
             ("run_code", {"code": "console.log(require('fs').readFileSync('a', 'utf8'))", "profile": "node", "session": True}),
             ("close_session", {"session": True}), ("run_code", {"code": "", "session": True})]
    done = subprocess.run([shutil.which("node"), REPO / "tests/support/mcp_client.mjs", REPO / "build/mcp", revision, binary, *configured,
                           "-t", "30"],
                          input=json.dumps(calls), text=True, capture_output=True, cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, timeout=100)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    files, failed, _, _, step, _, late = seen["answers"]
    assert seen["revision"] == revision.replace("auto", "2026-07-28")
    assert [tool["name"] for tool in seen["tools"]] == ["run_code", "open_session", "close_session", "write_file", "read_file"]
    assert [answer["isError"] for answer in seen["answers"]] == [False, True, False, False, False, False, True]
    assert files["content"][1:] == [{"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()},
                                    {"type": "text", "text": "b.csv:\nx,y"}]
    assert files["structuredContent"]["stdout"] == "é\n"
    assert set(files["structuredContent"]["files"][0]) == {"path", "size", "type", "sha256"}
    assert files["structuredContent"]["files"][1]["text"] == "x,y"
    assert "ZeroDivisionError" in failed["content"][0]["text"] and step["structuredContent"]["stdout"] == "kept\n"
    assert "no session" in late["content"][0]["text"]


def test_description_tells_the_model_what_it_has(user):
    user.write("data.csv")
    user.write("web.ini", "[profile]\nextends = node\n[limits]\nmemory = 1G\n[network]\nallow = a.test:443\n[output]\nallow = *.png\n")
    with mcp(user, "-p", "python", "-p", "./web.ini", "-i", "data.csv") as server:
        tool = server.ask(request(1, "tools/list"))["result"]["tools"][0]
    general, python, web = tool["description"].split("\n")
    assert "/out" in general and "data.csv" in general and tool["inputSchema"]["properties"]["profile"]["enum"] == ["python", "web"]
    assert all(word in python for word in ["Python 3", "30s", "256M", "No network"])
    assert all(word in web for word in [".js", "1G", "a.test:443", "*.png"])


def test_client_can_only_lower_the_timeout(user):
    with mcp(user, "-p", "python", "-t", "9") as server:
        results = [server.ask(call(1, code="", timeout=seconds))["result"]["structuredContent"] for seconds in (2, 99)]
    assert [result["limits"]["timeout_ms"] for result in results] == [2000, 9000]


@pytest.mark.parametrize("arguments",
                         [{"file": "/etc/hostname"}, {"inputs": ["/etc"]}, {"memory": "9G"}, {"set": "limits.memory=9G"}, {"args": []},
                          {"profile": "ci"}, {"profile": "./wide.ini"}, {"profile": "python\0"}, {"code": 1}, {"code": None},
                          {"session": "OTHER"}])
def test_client_cannot_widen_anything(user, arguments):
    user.write("wide.ini", "[profile]\nextends = python\n")
    other = user.run("--open", "-p", "python").stdout.strip()
    with mcp(user) as server:
        refused = server.ask(call(1, **{"code": "print('ran')", **json.loads(json.dumps(arguments).replace("OTHER", other))}))["result"]
        assert server.ask(call(2, "close_session", session=other))["result"]["isError"]
    assert user.run("--close", other).returncode == 0 and refused["isError"] and "structuredContent" not in refused
    [field] = arguments
    assert field in refused["content"][0]["text"]


@pytest.mark.parametrize("message, code", [
    (b"{", -32700), (b"\xff", -32700), (b"[" * 100000, -32700), (b'{"a": 1, "a": 2}', -32700), (b"[]", -32600), (b"1", -32600),
    (b" " * (17 << 20) + b"1", -32600), ({"id": 1, "method": "tools/list"}, -32600), ({**call(1), "id": None}, -32600),
    ({**call(1), "id": 1.5}, -32600),
    ({**call(1), "params": []}, -32602), (request(1, "tools/list", _meta={}), -32602), (request(1, "prompts/list"), -32601),
    (request(1, "ping"), -32601),
    (request(1, "tools/list", _meta={**META, "io.modelcontextprotocol/clientCapabilities": None}), -32602), (call(1, "other"), -32602),
    (request(1, "tools/call", name="run_code", arguments=[]), -32602),
    (request(1, "tools/list", _meta={**META, "io.modelcontextprotocol/protocolVersion": "1999-01-01"}), -32022),
    (request(1, "tools/list", _meta={**META, "io.modelcontextprotocol/protocolVersion": "2025-11-25"}), -32022),
], ids=lambda value: str(value)[:30])
def test_bad_message_gets_an_error_and_the_server_carries_on(user, message, code):
    with mcp(user) as server:
        for ignored in {"jsonrpc": "2.0", "method": "notifications/other"}, {"jsonrpc": "2.0", "id": 9, "result": {}}, cancel(9):
            server.send(ignored)
        error = server.ask(message)["error"]
        assert error["code"] == code
        if code == -32022:
            assert "2026-07-28" in error["data"]["supported"] and error["data"]["requested"] not in error["data"]["supported"]
        assert text_of(server.ask(call("next", code="print(1)"))) == "status: ok\nstdout:\n1\n"


def test_error_reply_has_the_id_if_it_can_be_read(user):
    with mcp(user) as server:
        for id in 7, "seven":
            assert server.ask(call(id, code=10 ** 30))["id"] == id
        assert server.ask(b'{"id": 8, "method": "a", "method": "b"}')["id"] == 8
        for value in json.dumps('\\", "id": 1}' * (2 << 20)), "[" * 5000 + "]" * 5000, '{"id": 2, "a": 1e999}':
            assert server.ask(b'{"method": "a", "params": %s, "id" : "last one" }' % value.encode())["id"] == "last one"
        assert "id" not in server.ask(call(10 ** 30, code=""))


def test_handshake_and_arrays(user):
    plain = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "run_code", "arguments": {"code": "print(1)"}}}
    with mcp(user) as server:
        hello = server.ask({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2020-01-01"}})
        replies = server.ask([{**plain, "id": 1}, {"jsonrpc": "2.0", "id": 2, "method": "ping"}, cancel(7), 5])
        assert "256" in server.ask([cancel(7)] * 257)["error"]["message"]
    assert hello["result"]["protocolVersion"] == "2025-11-25" and [reply.get("id") for reply in replies] == [2, None, 1]


def test_error_has_a_null_id_only_on_old_revisions(user):
    for revision, has_id in ("2025-06-18", True), ("2025-11-25", False):
        with mcp(user) as server:
            server.ask({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": revision}})
            assert ("id" in server.ask(b"{")) == has_id


def test_calls_run_up_to_the_limit_and_cancelling_kills(caller):
    with mcp(caller, "-p", "sh", "-j", "2") as server:
        for id in 1, 2, 3:
            server.send(call(id, code="trap '' INT; sleep 25"))
        server.send(call(4, code="echo last"))
        assert server.ask(call(1, code=""))["error"]["code"] == -32600
        wait_until(lambda: len(sleep_pids(server)) == 2)
        running = sleep_pids(server)
        assert server.ask(request(5, "tools/list"))["id"] == 5 and len(sleep_pids(server)) == 2
        server.send(cancel(3))
        assert server.ask(cancel(1))["id"] == 4 and sum(map(is_alive, running)) == 1


@pytest.mark.slow
def test_long_call_reports_progress_if_asked(user):
    with mcp(user, "-p", "sh", "-j", "2") as server:
        server.send(call(1, code="sleep 25"))
        server.send(request(2, "tools/call", name="run_code", arguments={"code": "sleep 25"}, _meta={**META, "progressToken": "t"}))
        first, second = server.receive(), server.receive()
    assert first["method"] == "notifications/progress" and "id" not in first
    assert first["params"]["progressToken"] == second["params"]["progressToken"] == "t"
    assert 0 < first["params"]["progress"] < second["params"]["progress"]


def test_too_many_waiting_calls_and_sessions_are_refused(user):
    with mcp(user, "-p", "sh", "-j", "1") as server:
        opened = [server.ask(call(0, "open_session"))["result"]["isError"] for _ in range(17)]
        for id in range(258):
            server.send(call(id, code="sleep 25"))
        refused = server.receive()
    assert opened == [False] * 16 + [True] and refused["id"] == 257 and "too many" in text_of(refused)


@pytest.mark.parametrize("end", ["close", "kill"])
def test_every_sandbox_ends_with_the_server(caller, end):
    with mcp(caller, "-p", "python", "-s", "run.preload=json", "-j", "3") as server:
        session = text_of(server.ask(call(1, "open_session")))
        for id, where in (2, {"session": session}), (3, {}):
            server.send(call(id, code="import os; os.system('sleep 25')", **where))
        wait_until(lambda: len(sleep_pids(server)) == 2)
        processes = descendants(server.process.pid)
        assert session in caller.run("--list-sessions").stdout
        if end == "kill":
            server.process.kill()
    wait_until(lambda: not any(map(is_alive, processes)) and session not in caller.run("--list-sessions").stdout, 10)
    assert server.process.returncode == (0 if end == "close" else -9)


def test_steps_keep_their_order(user):
    with mcp(user, "-p", "sh", "-j", "4") as server:
        session = text_of(server.ask(call(0, "open_session")))
        for id in range(6):
            server.send(call(id, code=f"printf {id} >> a; cat a", session=session))
        server.send(call(6, "close_session", session=session))
        assert [text_of(server.receive()) for _ in range(7)][-2:] == ["status: ok\nstdout:\n012345", "closed"]


def test_session_cannot_be_used_with_another_profile(user):
    user.write("strict.ini", "[profile]\nextends = sh\n[log]\ndir = log\n")
    with mcp(user, "-p", "sh", "-p", "strict.ini") as server:
        session = text_of(server.ask(call(0, "open_session")))
        assert "another profile" in text_of(server.ask(call(1, code="true", profile="strict", session=session)))


def test_input_named_main_and_unpaired_surrogates(user):
    user.write("main.py", "value = 1")
    with mcp(user, "-i", "main.py") as server:
        reply = server.ask(call(1, code="import main; print(main.value, '\ud83d \U0001F600 \ude00', r'\\ud83d')"))
    assert text_of(reply).endswith("1 \ufffd \U0001F600 \ufffd \\ud83d\n")


def test_output_folder_and_large_files(caller):
    with mcp(caller, "-p", "sh", "-o", "results", "-C", ".", "--log", "log") as server:
        code = "seq 99999 > /out/big.txt; echo '<b>' > /out/fake.png; ln -s /etc/passwd /out/link.txt; seq 9 > /out/a"
        made = server.ask(call(1, code=code))["result"]
        later = server.ask(call(2, code="ls"))["result"]["structuredContent"]
    assert "big.txt (text, 588888 bytes, not shown)" in made["content"][0]["text"]
    assert "image" not in [block["type"] for block in made["content"]]
    assert set(tree(caller.folder / made["structuredContent"]["output_dir"])) == {"a", "big.txt", "fake.png"}
    assert later["stdout"] == "sbxrun-main.sh\n" and "output_dir" not in later and len(list((caller.folder / "results").iterdir())) == 1
    assert r"8\n9" not in next((caller.folder / "log").iterdir()).read_text()


@pytest.mark.parametrize("flags, cause",
                         [(["-p", "base"], "run.interpreter"), (["-i", "absent"], "absent"), (["-p", "sh", "-p", "sh"], "two profiles")])
def test_operators_mistake_stops_the_server_at_once(user, flags, cause):
    done = user.run("--mcp", *flags)
    assert (done.returncode, done.stdout) == (125, "") and cause in done.stderr
