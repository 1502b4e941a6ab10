"""-T under tmux. A test that takes `start` also runs with no sandbox, which shows that it asks for what happens outside."""
import os
import signal
import subprocess

import pytest

from harness import status_field, wait_until
from shell import ShellProject
from tmux import Tmux

MODES = "#{alternate_on}#{mouse_any_flag}#{mouse_sgr_flag}#{keypad_flag}#{keypad_cursor_flag}#{insert_flag} " \
        "#{cursor_flag}#{wrap_flag} #{scroll_region_upper}"
SET_MODES = r"stty raw -echo; printf '\e[?1049h\e[?1003;1006;2004;1h\e=\e[4h\e[?25;7l\e[5;9r\e[>1uready'"


@pytest.fixture
def tmux(user):
    with Tmux(user) as made:
        yield made


@pytest.fixture(params=["outside", "run", pytest.param("step", marks=pytest.mark.slow), "parallel"])
def start(request, user, tmux, open_session):
    flags = {"step": [], "parallel": ["-s", "session.parallel=yes"]}.get(request.param)
    where = "-p sh" if flags is None else "--session " + open_session(user, "-p", "sh", *flags).id
    return lambda command: tmux.enter(command if request.param == "outside" else f"sbxrun {where} -T -x {command}")


def test_bash_has_line_editing_job_control_and_a_size(tmux, start):
    start("env PS1=inner: bash --norc")
    tmux.at_prompt("inner:")
    tmux.press("cho $((6*7))x", "C-a", "e", "Enter")
    tmux.shows("42x")
    tmux.enter("sh -c 'echo up$?; exec cat'")
    tmux.shows("up0")
    tmux.press("C-z")
    tmux.shows("Stopped")
    tmux.enter("fg")
    tmux.enter("twice")
    tmux.until(lambda screen: screen.endswith("twice") and screen.count("twice") >= 2)
    tmux.press("C-c")
    tmux.at_prompt("inner:")
    tmux.ask("resize-window", "-x", 91, "-y", 33)
    tmux.enter("until [ $(tput cols) = 91 ]; do sleep .05; done; stty size </dev/tty; exit 7")
    tmux.shows("33 91")
    assert tmux.status() == 7


def test_python_is_interrupted_suspended_and_continued(tmux, start):
    start("python3 -q")
    tmux.at_prompt(">>>")
    tmux.enter("import time; x = 6; print('up', x); time.sleep(60)")
    tmux.shows("up 6")
    tmux.press("C-c")
    tmux.shows("KeyboardInterrupt")
    tmux.at_prompt(">>>")
    tmux.press("C-z")
    assert tmux.status() == 128 + signal.SIGTSTP
    tmux.enter("fg")
    tmux.shows("python3 -q")
    tmux.enter("x * 7")
    tmux.shows("42\n>>>")
    tmux.press("C-d")
    assert tmux.status() == 0


def test_vim_edits_resizes_and_suspends(tmux, start):
    start("sh -c 'vim --clean -n note; cat note'")
    tmux.shows("[New]")
    tmux.press("i", "grüß 日本", "Escape")
    tmux.shows("grüß 日本\n~")
    tmux.ask("resize-window", "-x", 91, "-y", 50)
    tmux.until(lambda screen: screen.count("\n~") == 48)
    tmux.press("C-z")
    tmux.shows("Stopped")
    assert tmux.fact(MODES) == "000000 11 0"
    tmux.enter("fg")
    tmux.shows("grüß 日本\n~")
    tmux.enter(":wq")
    tmux.shows("grüß 日本\nouter>")


def test_less_pages_a_pipe_with_keys_from_the_terminal(tmux, start):
    start("less < <(seq 1000)")
    tmux.shows("39\n:")
    tmux.press("G")
    tmux.shows("1000\n(END)")
    tmux.press("q")
    assert tmux.status() == 0


@pytest.mark.parametrize("start", ["run", "parallel"], indirect=True)
@pytest.mark.parametrize("command, sign", [("sh -c 'seq 99 | less; true'", "39\n:"), ("top", "%CPU")])
def test_pager_of_a_script_and_top_are_suspended(tmux, start, command, sign):
    start(command)
    tmux.shows(sign)
    tmux.press("C-z")
    tmux.shows("Stopped")
    tmux.enter("clear; fg")
    tmux.until(lambda screen: sign in screen and "Stopped" not in screen)
    tmux.press("q")
    assert tmux.status() == 0


@pytest.mark.slow
def test_gdb_interrupts_its_program(tmux, start):
    start("gdb -q -nx --args sh -c 'echo up$?; exec sleep 60'")
    tmux.at_prompt("(gdb)")
    tmux.enter("run")
    tmux.shows("executing new program")
    tmux.press("C-c")
    tmux.shows("received signal SIGINT")
    tmux.enter("kill")
    tmux.shows("(y or n)")
    tmux.enter("y")
    tmux.shows("killed]")
    tmux.enter("quit")
    assert tmux.status() == 0


def test_password_is_hidden_with_every_stream_redirected(user, tmux, start):
    start("""python3 -c 'import getpass; print(getpass.getpass()[::-1] + "\\033]")' </dev/null >log 2>&1""")
    tmux.at_prompt("Password:")
    tmux.enter("made-up")
    tmux.at_prompt()
    assert "made-up" not in tmux.screen() and (user.folder / "log").read_text() == "pu-edam\033]\n"


def test_ctrl_c_stops_a_calling_script(user, tmux):
    user.write("loop", "for i in 1 2; do sbxrun -T -x sh -c 'echo up$?; exec sleep 60'; echo next; done")
    tmux.enter("bash loop")
    tmux.shows("up0")
    tmux.press("C-c")
    tmux.at_prompt()
    assert "next" not in tmux.screen() and tmux.status() == 130


@pytest.mark.parametrize("ending", ["crash", "timeout", "limit", "keys", signal.SIGTERM, signal.SIGKILL])
def test_modes_are_restored(caller, ending):
    then = {"crash": "head -c1; kill -SEGV $$", "limit": "head -c1; tail /dev/zero"}.get(ending, "sleep 60")
    caller.write("job.sh", f"trap '' INT TERM HUP; {SET_MODES}; {then}")
    with Tmux(caller, "dash") as tmux:  # which, unlike bash, repairs nothing itself
        settings = ["stty", "-g", "-F", tmux.fact("#{pane_tty}")]
        before = subprocess.check_output(settings)
        tmux.enter(f"sbxrun -T -t {2 if ending == 'timeout' else 60} job.sh")
        tmux.shows("ready")
        assert tmux.fact(MODES) == "111111 00 4" and subprocess.check_output(settings) != before
        if isinstance(ending, int):
            os.kill(tmux.command_pid(), ending)
        else:
            tmux.press(*["C-]"] * (3 if ending == "keys" else 1))
        wait_until(lambda: tmux.fact(MODES) == "000000 11 0" and subprocess.check_output(settings) == before)
        tmux.enter("echo status=$?.")
        tmux.shows(f"status={dict(crash=139, timeout=124, limit=137, keys=130).get(ending) or 128 + ending}.")


def test_clipboard_is_out_of_reach(user, tmux):
    user.write("job.sh", r"printf '\e]52;c;aGk=\a'; echo done$?")
    tmux.enter("sbxrun -T job.sh")
    tmux.shows("done0\nouter>")
    assert tmux.ask("list-buffers") == ""
    tmux.enter("bash job.sh")
    wait_until(lambda: '"hi"' in tmux.ask("list-buffers"))


def test_nothing_is_left_for_the_shell(user, tmux):
    user.write("job.sh", r"stty -echo; echo up$?; read -n1; for i in {1..300}; do printf '\e[5n\e[6n\e[>c'; done")
    tmux.enter("sbxrun -T job.sh; read -t .5 -n1 left; echo left:${#left}.")
    tmux.shows("up0")
    tmux.enter("xtyped ahead")
    tmux.shows("left:0.")
    tmux.enter("clear; bash job.sh; read -t 5 -n1 left; printf ${#left} >left")
    tmux.until(lambda screen: screen.startswith("up0"))
    tmux.press("x")
    wait_until(lambda: [file.read_text() for file in user.folder.glob("left")] == ["1"])


def test_background_leaves_the_terminal_alone(user, tmux):
    user.write("job.sh", r"printf '\e[?1003h\e[6n'; echo up$?; read line; echo got:$line.")
    tmux.enter("sbxrun -T job.sh &")
    tmux.shows("up0")
    tmux.enter("echo $((6*7))x")
    tmux.shows("42x")
    assert tmux.fact("#{mouse_any_flag}") == "0"
    tmux.enter("fg")
    wait_until(lambda: tmux.fact("#{mouse_any_flag}") == "1")
    tmux.enter("word")
    tmux.shows("got:word.")
    assert tmux.status() == 0


def test_job_cannot_suspend_sbxrun_unasked_and_a_signal_can(tmux):
    tmux.enter("sbxrun -T -x sh -c 'kill -TSTP $$; echo on$?; read a; echo got:$a.'")
    tmux.shows("on0")
    os.kill(pid := tmux.command_pid(), signal.SIGTSTP)
    tmux.shows("Stopped")
    assert status_field(pid, "State")[0] == "T"
    tmux.enter("fg")
    tmux.enter("word")
    tmux.shows("got:word.")


def test_raw_again_after_sigstop(tmux):
    tmux.enter("sbxrun -T -x sh -c 'stty raw -echo; echo on$?; head -c1 | od -An -tx1'")
    tmux.shows("on0")
    os.kill(tmux.command_pid(), signal.SIGSTOP)
    tmux.shows("Stopped")
    tmux.enter("fg")
    tmux.shows("fg\nsbxrun")
    wait_until(lambda: b"-opost" in subprocess.check_output(["stty", "-a", "-F", tmux.fact("#{pane_tty}")]))
    tmux.press("C-c")
    tmux.shows(" 03")


@pytest.mark.parametrize("key", ["\x1d", "\x1b[93;5u\x1b[93;5:3u", "\x1b[93:125;69:1u", "\x1b[27;5;93~"])
def test_keys_end_a_job_that_reads_nothing_and_floods(user, tmux, key):
    tmux.enter("sbxrun -p dev -x sh -c 'trap \"\" INT; stty raw -echo; while :; do seq -f up%g 99; sleep .01; done'")
    tmux.shows("up9")
    tmux.ask("load-buffer", user.write("paste", "x" * 200_000), ";", "paste-buffer")
    tmux.ask("send-keys", "-H", *(f"{byte:x}" for byte in key.encode() * 3))
    assert tmux.status() == 130


def test_job_holds_only_its_own_terminal_and_cannot_type(user, tmux):
    user.write("job.py", """import fcntl, os, termios
print("devices", {os.fstat(fd).st_dev for fd in (0, 1, 2)} - {os.stat("/dev/pts").st_dev}, len(os.listdir("/proc/self/fd")))
fcntl.ioctl(0, termios.TIOCSTI, b"x")""")
    tmux.enter("sbxrun -T --result result job.py")
    tmux.shows("devices set() 4")
    assert tmux.status() == 1 and '"ioctl' in (user.folder / "result").read_text()


def test_auto_needs_both_input_and_output(user, tmux):
    user.write("job.sh", "for fd in 0 1 2; do test -t $fd && printf $fd; done; (: </dev/tty) 2>/dev/null && printf t; echo :$TERM")
    run = "sbxrun -p dev -s run.colour=no"
    tmux.enter(f"clear; {run} job.sh; {run} job.sh </dev/null; {run} job.sh | cat; {run} -T job.sh | cat >log; cat log; "
               f"TERM=unheard-of {run} job.sh; {run} -e TERM=vt100 job.sh 2>/dev/null")
    tmux.shows("012t:screen\n:screen\n:screen\n02t:screen\n012t:xterm-256color\n01t:vt100\nouter>")


def test_only_a_chosen_timeout_holds(user, tmux):
    tmux.enter("sbxrun -T --result result -x true; jq -c '[.limits.timeout_ms]' result; sbxrun -T -t .1 -x sleep 60")
    tmux.shows("[null]")
    assert tmux.status() == 124


@pytest.mark.parametrize("flags, words", [([], "at a terminal"), (["--json"], "--result"),
                                          (["--isolation", "gvisor"], "gvisor"), (["--isolation", "microvm"], "microvm")])
def test_refusals(user, flags, words):
    done = user.run("-T", *flags, "-x", "echo", "ran", start_new_session=True)
    assert done.returncode == 125 and words in done.stdout + done.stderr and "ran\n" not in done.stdout


def test_live_session_refuses(user, open_session):
    done = user.run("--session", open_session(user, "-p", "sh", "--live").id, "-T", "-x", "true")
    assert done.returncode == 125 and "live session" in done.stderr


def test_shell_opens_beside_a_running_step(caller):
    with ShellProject(caller, {"a": "a\n"}) as project, Tmux(caller, folder=project.path) as tmux:
        with caller.start_outside(project.shell, "-c", "echo; until [ -e /tmp/go ]; do sleep .05; done", cwd=project.path,
                                  env={"TERM": "other"}) as step:
            step.stdout.readline()
            tmux.enter(f"PATH={caller.env['PATH']} {project.shell}")
            tmux.enter("touch /tmp/go; echo $- $TERM$?; exit 3")
            assert step.wait(20) == 0
        tmux.shows("himBHs screen0")
        assert tmux.status() == 3
        tmux.enter(f"PATH={caller.env['PATH']} {project.shell} -c "
                   "'(until [ -e /tmp/on ]; do sleep .05; done; seq 99999 && touch /tmp/alive) &'")
        assert tmux.status() == 0
        wait_until(lambda: project.output("touch /tmp/on; ls /tmp/alive 2>/dev/null; true"))


@pytest.mark.parametrize("command", ["-t .5 -x python3", "-t 1 -x vim --clean", "-x sh -c 'read a </dev/tty'"])
def test_hint(tmux, command):
    tmux.enter(f"sbxrun {command}")
    tmux.shows("run it with -T")


def test_compiled_job_gets_the_terminal(user, tmux):
    user.write("job.c", '#include <stdio.h>\nint main(void) { int n; printf("n:"); scanf("%d", &n); return n; }\n')
    tmux.enter("sbxrun -T job.c")
    tmux.at_prompt("n:")
    tmux.enter("9")
    assert tmux.status() == 9
