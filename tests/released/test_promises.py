"""What worked in a release still works: its options, keys, exit statuses and result fields, and its profiles and audit logs.

There are two releases: 0.1.0 as it first was, and commit bcab445, whose files have that in their names.
results/ and the audit logs are what they printed and wrote; record.py made them. Never edit them.
"""
import json
import os
from datetime import datetime, timedelta, timezone
from itertools import zip_longest

import pytest

from harness import manual_page
from replay import HERE, SCENARIOS, replay

OVERSTATED = "0.1.0 reported a limit above the caller's own, which the job never had."
CI_TRACKED = "The built-in ci now gives a project its tracked files and its history. A stored copy of ci does not."
CI_OUTPUT = "The built-in ci now allows more output."
# Those three were so in bcab445 already. Each other reason is the start of an entry in sbxrun-changes(7).
CI_NETWORK = "*ci* and *shell* allow more traffic"
OWN_LOOPBACK = DIRECT = "Clients reach an allowed port of _localhost_ directly"
NO_SHIM = "Node and Java are no longer set up for the proxy"
OWN_PATH = "With a work tree, */job* and _/home/sandbox_ are links"
BACKGROUND = "A job's background processes"
PTRACE = "Jobs of *sh* and *ci* can use *ptrace*"
AS_STAGED = "A tracked file with a hidden name comes as git has it staged"
WHOLE_APPLY = "*--apply* exits 123 if it cannot apply all of a change"
HOST_EDITS = "The host's edits to a work tree or an input reach an open session"
SHARED_FILES = "Over MCP, *notebook* and *shell* share their files"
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
    **{("bcab445_audit_log", line, ".variables.LSAN_OPTIONS", '"<absent>"'): "A program built with *-fsanitize=address*"
       for line in (1, 3, 5, 7)},
    ("bcab445_changes", 40, ".status", '"output_rejected"'): WHOLE_APPLY,
    ("bcab445_changes", 40, ".changes[0].applied", "false"): WHOLE_APPLY,
    ("bcab445_changes", 41, "", '"exit 123"'): WHOLE_APPLY,
    ("bcab445_changes", 43, "", '"M a.txt D b.txt ?? .env ?? a.new ?? untracked"'): WHOLE_APPLY,
    **{("slow_bcab445_defaults", line, f".{name}.ini.network.{setting}", '"<absent>"'): CI_NETWORK
       for line, name in ((3, "ci"), (16, "shell")) for setting in ("max_bytes = 64M", "max_requests = 100")},
    ("bcab445_live_others", 7, ".state_lost", "false"): "In live bash, *exit* and *set -e* end only the step",
    ("bcab445_live_others", 15, ".stdout", json.dumps("42\ntimer\n")): "A live Node step waits for the work that it started",
    ("bcab445_live_python", 4, ".value", json.dumps(str(("given\n", ["a.txt"])))): "A live session's */out* lasts",
    ("bcab445_mcp", 3, ".result.content[0].text", '"status: ok"'): SHARED_FILES,
    ("bcab445_mcp", 3, ".result.isError", "false"): SHARED_FILES,
    **{("bcab445_mcp", 3, f".result.structuredContent.{field}", json.dumps(value)): SHARED_FILES
       for field, value in dict(status="ok", message="", exit_code=0, stdout="note\n", stdout_bytes=5).items()},
    ("bcab445_sessions", 4, ".stdout", json.dumps("step\nhost\n")): HOST_EDITS,
    ("bcab445_sessions", 13, "", '"../results/b.txt 644 5"'): HOST_EDITS,
    ("slow_bcab445_verdicts", 4, ".status", '"timeout"'): BACKGROUND,
    ("slow_bcab445_verdicts", 5, "", '"exit 124"'): BACKGROUND,
    ("slow_bcab445_verdicts", 7, ".status", '"output_rejected"'): BACKGROUND,
    ("slow_bcab445_verdicts", 7, ".files", "[]"): BACKGROUND,
    ("slow_bcab445_verdicts", 8, "", '"exit 123"'): BACKGROUND,
    ("slow_bcab445_verdicts", 10, ".status", '"ok"'): PTRACE,
    ("slow_bcab445_verdicts", 11, "", '"exit 0"'): PTRACE,
    ("slow_bcab445_verdicts", 13, "", '"8192"'): "The caller's *ulimit -s*",
    ("slow_bcab445_verdicts", 16, "", '"EST"'): "*ci* passes your terminal's type, locale and time zone",
    ("slow_bcab445_verdicts", 19, "", '"plain"'): "An input folder loses its hidden names",
    ("bcab445_work_trees", 3, "", '"M a.txt ?? untracked"'): AS_STAGED,
    ("bcab445_work_trees", 16, "", '"committed"'): AS_STAGED,
    ("bcab445_work_trees", 26, "", '"exit 0"'): "With *ci*, a subfolder of a repository gets the tracked files above it",
    ("bcab445_work_trees", 28, "", '"0"'): OWN_PATH,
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


def test_each_change_has_its_upgrade_step():
    page = manual_page("sbxrun-changes")
    assert [entry for entry in set(CHANGED.values()) - {OVERSTATED, CI_TRACKED, CI_OUTPUT} if f"\n{entry}" not in page] == []


@pytest.mark.parametrize("log", ["audit_log.jsonl", "bcab445_audit_log.jsonl"])
@pytest.mark.parametrize("torn", [b"", b'{"version":1,"event":"sta'])
def test_released_log_folder_is_continued(user, torn, log):
    old = (HERE / log).read_bytes() + torn
    today = datetime.now(timezone.utc)
    files = [user.write(f"log/sbxrun-{today - timedelta(days):%F}.jsonl", old, 0o600) for days in (0, 20, 40)]
    result = user.sh("exit 7", "--log", "log")
    assert files[0].read_bytes().startswith(old) and files[1].read_bytes() == old and not files[2].exists()
    lines = [line for path in sorted(files[0].parent.iterdir()) for line in path.read_bytes().splitlines() if line != torn]
    records = list(map(json.loads, lines))
    assert [(record["event"], record["id"]) for record in records[-2:]] == [("start", result["id"]), ("end", result["id"])]
    assert len(records) == 2 * old.count(b"\n") + 2
