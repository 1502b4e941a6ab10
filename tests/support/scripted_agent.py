"""Runs Claude Code against a scripted model, and prints the results of its tool calls as JSON.

Usage: scripted_agent.py CLAUDE CALLS.json REGISTRY_FOLDER. Start it in a network namespace that has only a loopback.
"""
import http.server
import json
import os
import socket
import subprocess
import sys

from web_server import Server

MODEL_PORT, REGISTRY_PORT = 8001, 8002
calls, results = [], {}


class Model(http.server.BaseHTTPRequestHandler):
    """Asks for the next call that has no result yet."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for message in request["messages"]:
            for part in message["content"]:
                if isinstance(part, dict) and part["type"] == "tool_result":
                    text = part["content"] if isinstance(part["content"], str) else json.dumps(part["content"])
                    results.setdefault(part["tool_use_id"], {"text": text, "failed": part.get("is_error", False)})
        if request.get("tools") and len(results) < len(calls):
            name, arguments = calls[len(results)]
            block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": name, "input": {}}
            delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use"
        else:
            block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}, "end_turn"
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(results)}", "type": "message", "role": "assistant", "model": request["model"],
                   "content": [], "usage": usage}
        for kind, fields in [("message_start", {"message": message}),
                             ("content_block_start", {"index": 0, "content_block": block}),
                             ("content_block_delta", {"index": 0, "delta": delta}), ("content_block_stop", {"index": 0}),
                             ("message_delta", {"delta": {"stop_reason": reason}, "usage": usage}), ("message_stop", {})]:
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def log_message(self, *args):
        pass


def main(claude, script, registry):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with open(script) as file:
        calls.extend(json.load(file))
    Server(None, address=("127.0.0.1", MODEL_PORT), handler=Model)
    Server(registry, address=("127.0.0.1", REGISTRY_PORT))
    env = {**os.environ, "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{MODEL_PORT}", "ANTHROPIC_API_KEY": "made-up-api-key",
           "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    subprocess.run([claude, "-p", "go", "--permission-mode", "default", "--allowedTools", "Bash,Read,Edit,Write"],
                   env=env, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=200)
    print(json.dumps(list(results.values())))


if __name__ == "__main__":
    main(*sys.argv[1:])
