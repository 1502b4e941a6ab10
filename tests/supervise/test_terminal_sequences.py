"""Exactly what the caller's terminal is sent for an interactive job's sequences."""
import os
import pty
import signal
import tty

import pytest

from harness import status_field, wait_until

STATUS_REQUEST = b"\033[5n"


def sent_for(caller, written):
    ours, theirs = pty.openpty()
    shown = b""
    caller.write("bytes").write_bytes(written)
    with caller.start("-T", "-i", "bytes", "-x", "cat", "bytes", stdin=theirs, stdout=theirs, start_new_session=True) as run:
        os.close(theirs)
        with open(ours, "r+b", 0) as terminal, pytest.raises(OSError):
            while True:
                shown += terminal.read(65536)
                if shown.endswith(STATUS_REQUEST):
                    terminal.write(b"\033[0n")
    assert run.returncode == 0
    return shown


@pytest.mark.parametrize("sequence", [
    b"\033]52;c;aGk=\a", b"\033]52;c;?\033\\", b"\033]5522;type=read;\033\\", b"\033]52;c;" + b"A" * 99999 + b"\a",
    b"\033]0;title\a\033[21t\033[20t", b"\033ktitle\033\\", b"\033P$qrm\033\\", b"\033P+q726d\033\\", b"\005\033Z",
    b"\033]5113;ac=send;id=a\033\\", b"\033]1337;File=:aGk=\a", b"\033_Gt=f;L2E=\033\\", b"\033P@kitty-cmd{}\033\\",
    b"\033Ptmux;\033\033]52;c;aGk=\a\033\\", b"\033P\033]52;c;aGk=\a\033\\", b"\033P1000p\033\\", b"\033]50;?\a",
    b"\033]7;file://a/b\a", b"\033]8;;file:///a\a", b"\033]11;red\a", b"\033]4;1;?;2;red\a", b"\033[5i", b"\033[2h",
    b"\033[8;1;1t", b"\033[?12345$p", b"\033[?3;9001h", b"\033%@", b"\033 G", b"\033[<9u", b"\033[1;1;1;1;1;1*y",
    b"\033P0;1|17/726d\033\\", b"\033]52;c;\030", b"\033[" + b"1;" * 999 + b"m", b"\033[2\x001t"], ids=lambda value: repr(value[:20]))
def test_dropped(user, sequence):
    assert sent_for(user, b"a" + sequence + b"b") == b"ab"


def test_eight_bit_controls_and_unfinished_sequences(user):
    assert sent_for(user, b"\x9d52\xc2\x9b6n\xe2\x82a\xc3\xa9\033]52;c;").decode() == "\ufffd52\ufffd6n\ufffda\xe9"


def test_drawing_and_questions_pass(user):
    passing = b"\033[2J\033[3;4H\0337\033[2L\0338\033M\b\a\033[6n\033[c\033[>c\033[>0q\033[?u\033[?2026$p\033]11;?\a\033]4;15;?\033\\"
    assert sent_for(user, passing) == passing + STATUS_REQUEST


def test_what_was_set_is_undone(user):
    setting = b"\033[>1u\033[?1049h\033[>3u\033[>7u\033[?2004h\033[>4;2m\033[8m\033[5 q\033]8;;https://a.test/\a"
    undoing = b"\033[<2u\033[?2004l\033[?1049l\033[<1u\033[m\033[0 q\033]8;;\033\\\033[>4m"
    assert sent_for(user, setting) == setting + undoing + STATUS_REQUEST


def test_input_behind_the_last_reply_is_not_left_for_the_shell(user):
    """sbxrun is stopped meanwhile, so that more is waiting than it reads with the reply."""
    ours, theirs = (open(fd, "r+b", 0) for fd in pty.openpty())
    with ours, theirs, user.start("-T", "-x", "printf", r"\033[6n", stdin=theirs, stdout=theirs, start_new_session=True) as run:
        shown = b""
        while not shown.endswith(STATUS_REQUEST):
            shown += ours.read(99)
        run.send_signal(signal.SIGSTOP)
        wait_until(lambda: status_field(run.pid, "State")[0] == "T")
        ours.write(b"\033[0n" + b"a" * 6000)
        run.send_signal(signal.SIGCONT)
        assert run.wait() == 0
        tty.setraw(theirs, tty.TCSANOW)
        ours.write(b"b")
        assert theirs.read(1) == b"b"
