"""Builds MCP messages, and starts and inspects `sbxrun --mcp`."""
import shutil

import pytest

from harness import REPO, Server, descendants

ISOLATIONS = ["namespace", pytest.param("gvisor", marks=[
    pytest.mark.slow, pytest.mark.xdist_group("backends"), pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is missing")])]
PYTHON_WITH_SDK = REPO / "build/mcp/python/bin/python"
CLIENTS = [
    pytest.param([shutil.which("node"), REPO / "tests/support/mcp_client.mjs", REPO / "build/mcp", "auto"], id="typescript"),
    pytest.param([PYTHON_WITH_SDK, "-I", REPO / "tests/support/mcp_client.py"], id="python", marks=[
        pytest.mark.slow, pytest.mark.skipif(not PYTHON_WITH_SDK.exists(), reason="`make setup` needs micromamba to fetch this client")])]
META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": {"_meta": META, **params}}


def call(id, tool="run_code", **arguments):
    return request(id, "tools/call", name=tool, arguments=arguments)


def cancel(id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


def text_of(reply):
    return reply["result"]["content"][0]["text"]


def mcp(caller, *flags):
    return Server(caller, "--mcp", "-t", "30", *flags)


def sleep_pids(server):
    found = []
    for pid in descendants(server.process.pid):
        try:
            found += [pid] * (open(f"/proc/{pid}/comm").read() == "sleep\n")
        except OSError:
            pass
    return found
