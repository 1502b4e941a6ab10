"""Builds MCP messages, and starts and inspects `sbxrun --mcp`."""
from harness import Server, descendants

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
