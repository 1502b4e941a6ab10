"""Follows sbxrun-tutorial(7): saves each file, types each command, and compares the output with what the page shows."""
import json
import re

import pytest

from harness import Server, manual_page, quoted
from mcp_protocol import call
from transcript import follow, parse_transcript

PAGE = manual_page("sbxrun-tutorial").replace("\\\\", "\\")
PARTS = {title: text for title, text in re.findall(r"^# ([^\n]+)\n(.*?)(?=^# )", PAGE, re.S | re.M) if "```" in text}
CONTAINER = "A CONTAINER"


def steps_of(part):
    """Each command with its output. A file to save becomes a command with none."""
    steps = []
    for before, block in re.findall(r"(.*?)^```\n(.*?)^```$", part, re.S | re.M):
        if name := re.search(r"Save (?:this|it) as\s_(\S+)_", before):
            steps.append((f"printf %s {quoted(block)} > {name[1]}", ""))
        elif not block.startswith('{"mcpServers"'):
            assert block.startswith("$ "), block
            steps += parse_transcript(block)
    return steps


@pytest.mark.parametrize("title", [title for title in PARTS if title != CONTAINER])
def test_part(user, title):
    follow(user, steps_of(PARTS[title]))


def test_container(make_caller):
    container = make_caller("user-landlock")
    del container.env["SBXRUN_ISOLATION"]
    follow(container, steps_of(PARTS[CONTAINER]))


def test_agents_configuration(user):
    configured = json.loads(re.search(r'{"mcpServers".*?}}}', PAGE, re.S)[0])["mcpServers"]["sbxrun"]
    calls = [("notebook", "n = 6"), ("shell", "n=7"), ("notebook", "print(n)"), ("shell", "echo $n")]
    with Server(user, *configured["args"]) as server:
        answers = [server.ask(call(1, profile=profile, code=code)) for profile, code in calls]
    assert [answer["result"]["structuredContent"]["stdout"] for answer in answers] == ["", "", "6\n", "7\n"]
