"""run.colour: when sbxrun's output is a terminal, the job's is a pseudo-terminal of the sandbox's own."""
import fcntl
import os
import struct
import subprocess
import termios
import tty

import pytest

from harness import PYTHON

WHICH = "for fd in 0 1 2; do test -t $fd && printf $fd; done; echo :$TERM:$NO_COLOR"


def on_terminal(caller, script, *flags, profile="ci", **options):
    """What the caller's terminal is sent."""
    reader, writer = os.openpty()
    tty.setraw(writer)
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 30, 111, 0, 0))
    shown = b""
    with caller.start("-p", profile, "-t", "60", *flags, "-x", "bash", "-c", script, **{"stdout": writer, "stderr": writer, **options}):
        os.close(writer)
        with open(reader, "rb", 0) as screen, pytest.raises(OSError):
            while True:
                shown += screen.read(65536)
    return shown.decode()


def test_which_streams_are_terminals(caller):
    assert on_terminal(caller, WHICH) == on_terminal(caller, WHICH, "--result", "result") == "12:xterm-256color:\n"
    assert on_terminal(caller, WHICH, stderr=subprocess.DEVNULL) == "1:xterm-256color:\n"
    assert on_terminal(caller, "test -t 1 || test -t 2 && echo yes >&2", stdout=subprocess.DEVNULL) == "yes\n"
    assert on_terminal(caller, WHICH, env={"NO_COLOR": "yes"}) == ":dumb:yes\n"
    for shown in (on_terminal(caller, WHICH, env={"TERM": "dumb"}), on_terminal(caller, WHICH, profile="sh"),
                  on_terminal(caller, WHICH, "-s", "run.colour=no"), caller.run("-p", "ci", "-c", WHICH).stdout):
        assert shown == ":dumb:\n"
    assert '"stdout":":dumb:\\n"' in on_terminal(caller, WHICH, "--json")


@pytest.mark.parametrize("tool", [
    "echo a | grep --color=auto a", "ls --color=auto -d /usr", "echo 'int a = b;' > a.c; cc -Wall -c a.c",
    f"echo 'def test(): pass' > test_a.py; {PYTHON} -m pytest -q", "tput setaf 1; echo a; tput sgr0",
    "git init -q; seq 99 > a; git add a; git diff --cached"])
def test_tools_keep_their_colours_unless_they_are_captured(user, tool):
    shown = on_terminal(user, tool)
    assert "\x1b[" in shown and "\\x1b" not in shown
    assert "tput" in tool or "\x1b" not in on_terminal(user, f"({tool}) 2>&1 | cat")


def test_only_colour_reaches_the_callers_terminal(user):
    shown = on_terminal(user, r"printf '\e[31ma\e[2J\e[?25l\e[1Gb\e]8;;x\e'; sleep .1; printf '\\c\e]8;;\a\e]0;t\a\e[8m\e[6n\e]8'")
    assert shown == "\x1b[31ma\rbc\\x1b]0;t\\x07\\x1b[8m\\x1b[6n\\x1b]8\x1b[0m"


def test_terminal_is_the_sandboxs_own(caller):
    shown = on_terminal(caller, "stty size <&2; [ /dev/stderr -ef /dev/pts/0 ] && echo own > /dev/stdout; read <&2; echo > /dev/tty")
    assert shown.startswith("30 111\nown\n") and "Bad file descriptor" in shown and "No such device" in shown


@pytest.mark.xdist_group("backends")
@pytest.mark.parametrize("isolation", ["namespace", "gvisor", "microvm"])
def test_no_byte_is_lost(with_isolation, isolation):
    small = ["-q", "-m", "256M", "-s", "limits.disk=512M", "-s", "limits.cpus=1"]
    shown = on_terminal(with_isolation(isolation), f"{WHICH}; seq 50000; printf end >&2", *small)
    assert shown == "12:xterm-256color:\n" + "".join(f"{number}\n" for number in range(1, 50001)) + "end"
