"""Benchmarks of sessions and standby."""
import json
import statistics
import subprocess
import time
from pathlib import Path

from measure import report, side_by_side, timed

PANDAS_JOB = "import pandas as pd\nprint(pd.DataFrame({'a': [1, 1, 2], 'b': [3, 4, 5]}).groupby('a').b.sum().to_dict())"
META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def standby(_):
    Path("job.py").write_text(PANDAS_JOB)
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"_meta": META, "name": "run_code", "arguments": {"code": PANDAS_JOB}}}
    with subprocess.Popen(["sbxrun", "--mcp", "-s", "run.preload=pandas"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as server:
        def ask():
            print(json.dumps(call), file=server.stdin, flush=True)
            assert json.loads(server.stdout.readline())["result"]["structuredContent"]["stdout"] == "{1: 7, 2: 5}\n"

        warm, cold = [], []
        for _ in range(15):
            time.sleep(1.5)
            cold.append(timed(lambda: subprocess.run(["python3", "job.py"], stdout=subprocess.DEVNULL, check=True)))
            warm.append(timed(ask))
    warm, cold = statistics.median(warm) * 1000, statistics.median(cold) * 1000
    report("cold python3 / a pandas job over MCP", cold / warm, 10, detail=f"{cold:.0f} ms, {warm:.1f} ms", bound=">=")


def session(_):
    id = subprocess.check_output(["sbxrun", "--open", "-s", "session.max_steps=100000"], text=True).strip()
    try:
        step, fresh = side_by_side([f"sbxrun --session {id} -x /usr/bin/true", "sbxrun -x /usr/bin/true"], 50, 20)
    finally:
        subprocess.run(["sbxrun", "--close", id], check=True)
    report("a session's step / a fresh run", step / fresh, 1, detail=f"{step:.2f} ms, {fresh:.2f} ms")


BENCHMARKS = [standby, session]
