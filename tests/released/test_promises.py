"""What worked in 0.1.0 still works: its options, keys, exit statuses and result fields, and its profiles and audit logs.

results/ and audit_log.jsonl are what that version printed and wrote; record.py made them. Never edit them.
"""
import json
import os
from datetime import datetime, timedelta, timezone
from itertools import zip_longest

import pytest

from replay import HERE, SCENARIOS, replay

OVERSTATED = "0.1.0 reported a limit above the caller's own, which the job never had."
CI_TRACKED = "The built-in ci now gives a project its tracked files and its history. A stored copy of ci does not."
CI_OUTPUT = "The built-in ci now allows more output."
CI_NETWORK = "The built-in ci now has the budgets for an install."
OWN_LOOPBACK = "localhost is now the job's own at each port that no rule names, so nothing answers there with a 403."
DIRECT = "A client now reaches an allowed port of localhost directly, and its connection counts as one request."
NO_SHIM = "Node reaches an allowed host directly, so it is not told of the proxy."
OWN_PATH = "A work tree is now at its own path, which tools record and compare. /job leads there."
# Each result that is not as it was: (scenario, line of its results, field, value now), and why.
CHANGED = {
    ("defaults", 1, ".limits.cpus", "1"): OVERSTATED,
    ("defaults", 1, ".limits.open_files", "1024"): OVERSTATED,
    ("defaults", 8, ".ci.limits.cpus = 4", '"<absent>"'): OVERSTATED,
    ("defaults", 8, ".ci.limits.open_files = 8192", '"<absent>"'): OVERSTATED,
    ("defaults", 8, ".ci.output.max_files = 256", '"<absent>"'): CI_OUTPUT,
    ("defaults", 8, ".ci.output.max_size = 64M", '"<absent>"'): CI_OUTPUT,
    ("defaults", 8, ".ci.network.max_bytes = 64M", '"<absent>"'): CI_NETWORK,
    ("defaults", 8, ".ci.network.max_requests = 100", '"<absent>"'): CI_NETWORK,
    ("network", 4, ".blocked", json.dumps([{"kind": "network", "detail": f"{host}:SECURE", "count": 1}
                                           for host in ("127.0.0.1", "[::1]")])): OWN_LOOPBACK,
    ("network", 4, ".exit_code", "7"): OWN_LOOPBACK,
    ("network", 4, ".message", '"<str>"'): OWN_LOOPBACK,
    ("network", 4, ".status", '"failed"'): OWN_LOOPBACK,
    ("network", 4, ".stdout", '"000"'): OWN_LOOPBACK,
    ("network", 5, "", '"exit 7"'): OWN_LOOPBACK,
    ("network", 7, ".blocked", "[]"): DIRECT,
    ("network", 7, ".stdout", '"200 200 "'): DIRECT,
    ("profiles", 6, ".variables.NODE_USE_ENV_PROXY", '"<absent>"'): NO_SHIM,
    ("work_trees", 18, "", '"edited HOME/tree/sub/check.sh"'): OWN_PATH,
    ("work_trees", 21, "", '"HOME/tree/sbxrun-main.sh"'): OWN_PATH,
    ("work_trees", 27, "", '"staged HOME/tree/sub/check.sh"'): OWN_PATH,
    ("work_trees", 33, ".stdout", json.dumps(".env\n.git\nkey.pem\nsub\ntracked\nuntracked\n")): CI_TRACKED,
    ("work_trees", 33, ".stdout_bytes", "40"): CI_TRACKED,
}


def differences(old, new, path=""):
    """A later version may add fields to an object, and tools to the end of their list."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old:
            yield from differences(old[name], new.get(name, "<absent>"), f"{path}.{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new[:len(old)] if path.endswith(".tools") else new):
        for index, pair in enumerate(zip(old, new)):
            yield from differences(*pair, f"{path}[{index}]")
    elif (type(old), old) != (type(new), new):
        yield path, json.dumps(new)


def marks_of(name):
    needs_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the microVM is x86-64")
    return [pytest.mark.slow] * name.startswith("slow_") + [needs_x86, pytest.mark.xdist_group("backends")] * (name == "slow_engines")


@pytest.mark.parametrize("name", [pytest.param(name, marks=marks_of(name)) for name in SCENARIOS])
def test_scenario_prints_what_it_did(user, cache, name):
    recorded = map(json.loads, (HERE / f"results/{name}.jsonl").read_text().splitlines())
    found = {(name, number, *difference) for number, pair in enumerate(zip_longest(recorded, replay(user, name, cache)), 1)
             for difference in differences(*pair)}
    assert found == {change for change in CHANGED if change[0] == name}


@pytest.mark.parametrize("torn", [b"", b'{"version":1,"event":"sta'])
def test_released_log_folder_is_continued(user, torn):
    old = (HERE / "audit_log.jsonl").read_bytes() + torn
    today = datetime.now(timezone.utc)
    files = [user.write(f"log/sbxrun-{today - timedelta(days):%F}.jsonl", old, 0o600) for days in (0, 20, 40)]
    result = user.sh("exit 7", "--log", "log")
    assert files[0].read_bytes().startswith(old) and files[1].read_bytes() == old and not files[2].exists()
    lines = [line for path in sorted(files[0].parent.iterdir()) for line in path.read_bytes().splitlines() if line != torn]
    records = list(map(json.loads, lines))
    assert [(record["event"], record["id"]) for record in records[-2:]] == [("start", result["id"]), ("end", result["id"])]
    assert len(records) == 2 * old.count(b"\n") + 2
