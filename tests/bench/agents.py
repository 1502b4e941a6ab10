"""Benchmarks of sessions and standby."""
import json
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from measure import descriptor_count, report, side_by_side, status_kib, timed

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
        for _ in range(7):
            time.sleep(1.5)
            cold.append(timed(lambda: subprocess.run(["python3", "job.py"], stdout=subprocess.DEVNULL, check=True)))
            warm.append(timed(ask))
    warm, cold = statistics.median(warm) * 1000, statistics.median(cold) * 1000
    report("cold python3 / a pandas job over MCP", cold / warm, 10, detail=f"{cold:.0f} ms, {warm:.1f} ms", bound=">=")


def session(_):
    id = subprocess.check_output(["sbxrun", "--open", "-s", "session.max_steps=100000"], text=True).strip()
    try:
        step, fresh = side_by_side([f"sbxrun --session {id} -x /usr/bin/true", "sbxrun -x /usr/bin/true"], 50, 8)
    finally:
        subprocess.run(["sbxrun", "--close", id], check=True)
    report("a session's step / a fresh run", step / fresh, detail=f"{step:.2f} ms, {fresh:.2f} ms")


def jupyter_cells(count):
    """Seconds for each trivial cell of a local kernel, or nothing if Jupyter is not installed."""
    try:
        from jupyter_client.manager import run_kernel
    except ImportError:
        return []
    with run_kernel() as kernel:
        return [timed(lambda: kernel.execute_interactive("pass")) for _ in range(count)]


def live(_):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"_meta": META, "name": "run_code", "arguments": {"code": "pass"}}}
    with subprocess.Popen(["sbxrun", "--mcp", "-p", "notebook", "-s", "session.max_steps=20000"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as server:
        def ask():
            print(json.dumps(call), file=server.stdin, flush=True)
            assert json.loads(server.stdout.readline())["result"]["structuredContent"]["status"] == "ok"

        def held():
            own = [pid for pid in subprocess.check_output(["pgrep", "-u", str(os.getuid()), "-f",
                                                           "^sbxrun(-worker| --mcp)"], text=True).split()
                   if os.path.realpath(f"/proc/{pid}/exe") == shutil.which("sbxrun")]
            return sum(status_kib(pid, "RssAnon") for pid in own), sum(map(descriptor_count, own))

        steps, cold = [], []
        for _ in range(20):
            steps += [timed(ask) for _ in range(25)]
            cold += [timed(lambda: subprocess.run(["python3", "-c", "pass"], check=True)) for _ in range(3)]
        time.sleep(0.2)
        before = held()
        for _ in range(10_000):
            ask()
        time.sleep(0.2)
        after = held()
    step, cold, cells = statistics.median(steps) * 1000, statistics.median(cold) * 1000, jupyter_cells(200)
    report("a live step over MCP / cold python3", step / cold, 0.2, detail=f"{step:.2f} ms, {cold:.1f} ms")
    if cells:
        report("a live step over MCP / a Jupyter cell", step / statistics.median(cells) / 1000, 1,
               detail=f"{statistics.median(cells) * 1000:.2f} ms")
    else:
        print("a live step over MCP / a Jupyter cell: skipped; `make setup` installs Jupyter")
    report("memory after 10,000 live steps / before", after[0] / before[0], 1.05, detail=f"{after[0]} KiB, {before[0]} KiB")
    report("descriptors added by 10,000 live steps", after[1] - before[1], 0)


BENCHMARKS = [standby, session, live]
