"""The size of an MCP reply, what it says of files that are not in it, and replies that wait for the client."""
import json
import re

from harness import descendants, status_field, wait_until
from mcp_protocol import call, mcp, text_of

MAX_REPLY_BYTES = 8 << 20


def images(count, size):
    return f"for i in $(seq {count}); do {{ printf '\\211PNG\\r\\n\\032\\n'; head -c {size - 8} /dev/zero; }} > /out/$i.png; done"


def receive_small(server):
    line = server.process.stdout.readline()
    assert len(line) < MAX_REPLY_BYTES
    return json.loads(line)


def image_count(reply):
    return sum(block["type"] == "image" for block in reply["result"]["content"])


def test_images_that_do_not_fit_are_named(user):
    with mcp(user, "-p", "sh") as server:
        for size, fit in (2600000, 2), (3 << 20, 1):
            server.send(call(1, code=images(4, size)))
            reply = receive_small(server)
            left_out = "left out: " + ", ".join(f"{i + 1}.png" for i in range(fit, 4)) + ";"
            assert image_count(reply) == fit and left_out in text_of(reply)
            assert left_out in reply["result"]["structuredContent"]["warnings"][0]


def test_escaped_streams_are_clipped_to_fit(user):
    with mcp(user, "-p", "sh", "-s", "limits.stdout=1M") as server:
        server.send(call(1, code="echo head; head -c 800K /dev/zero; echo tail"))
        result = receive_small(server)["result"]["structuredContent"]
    head, omitted, tail = re.split(r"\n\[\.\.\. (\d+) bytes omitted \.\.\.\]\n", result["stdout"])
    assert head.startswith("head\n") and tail.endswith("tail\n") and result["stdout_clipped"] and "shortened" in result["warnings"][0]
    assert len(head) + int(omitted) + len(tail) == result["stdout_bytes"] == (800 << 10) + 10


def test_array_of_replies_fits_the_size_limit(user):
    with mcp(user, "-p", "sh") as server:
        server.ask({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-03-26"}})
        server.send([call(id, code=images(1, 2600000)) for id in range(4)])
        replies = receive_small(server)
    assert sorted((image_count(reply), "left out: 1.png" in text_of(reply)) for reply in replies) == [(0, True)] * 2 + [(1, False)] * 2


def test_memory_for_a_slow_client_is_bounded_and_freed(user):
    def kib(name):
        return int(status_field(server.process.pid, name)[0])

    with mcp(user, "-p", "sh", "-j", "6") as server:
        for id in range(6):
            server.send(call(id, code=images(4, 2600000)))
        wait_until(lambda: kib("VmHWM") > 16 << 10)
        # Until every job has ended, and at most the workers are left.
        wait_until(lambda: not any(map(descendants, descendants(server.process.pid))))
        assert kib("VmHWM") < 64 << 10
        assert [image_count(receive_small(server)) for _ in range(6)] == [2] * 6
        assert kib("VmHWM") < 64 << 10
        wait_until(lambda: kib("RssAnon") < 4 << 10, 2)


def test_server_does_not_grow_with_its_calls(user):
    with mcp(user, "-p", "shell", "-p", "notebook") as server:
        sizes = []
        for _ in range(2):
            for _ in range(60):
                server.ask(call(1, code="a=1"))
            sizes.append(int(status_field(server.process.pid, "RssAnon")[0]))
    assert sizes[1] - sizes[0] < 100


def test_model_is_told_when_files_are_not_kept(user):
    code = "printf 'PK\\3\\4\\0' > /out/a.xlsx"
    with mcp(user, "-p", "sh") as server:
        lost, plain = server.ask(call(1, code=code)), server.ask(call(2, code=":"))
    with mcp(user, "-p", "sh", "-o", "results") as server:
        kept = server.ask(call(1, code=code))
    assert "5 bytes, not shown and not kept" in text_of(lost) and "-o DIR" in text_of(lost)
    assert "not kept" in lost["result"]["structuredContent"]["warnings"][0] and "not kept" not in text_of(kept) + text_of(plain)
