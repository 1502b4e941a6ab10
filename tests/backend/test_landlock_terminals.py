"""Pseudo-terminals and inotify under Landlock: the job's own work, and the host's stay closed. Every run is inside throwaway.sh."""
import pytest

from harness import output_of
from tmux import Tmux

PRELUDE = """
import ctypes, errno, fcntl, os, pty, select, signal, struct, subprocess, sys, termios, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def outcome(action):
    try: action(); return "done"
    except OSError as error: return errno.errorcode[error.errno]
def watch(fd, path, mask=0xFFF):
    if (number := libc.inotify_add_watch(fd, path.encode(), mask)) < 0: raise OSError(ctypes.get_errno(), path)
    return number
def events(fd):
    data, found = os.read(fd, 65536), []
    while data:
        _, mask, _, length = struct.unpack("iIII", data[:16])
        found.append((mask, data[16:16 + length].rstrip(bytes(1)).decode()))
        data = data[16 + length:]
    return found
def until(fd, text):
    seen = b""
    while text not in seen: seen += os.read(fd, 1000)
    return seen
"""


@pytest.fixture(params=["root-landlock", "user-landlock"])
def box(request, make_caller):
    return make_caller(request.param)


def same_as_outside(box, code):
    outside = box.outside("python3", "-c", PRELUDE + code, timeout=15)
    assert outside.returncode == 0 and outside.stdout, outside.stderr
    assert output_of(box.python(PRELUDE + code)) == outside.stdout.strip()


def test_terminal_has_a_name_a_size_and_the_usual_descriptors(box):
    same_as_outside(box, """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
master, slave = os.openpty()
again = libc.open(os.ttyname(slave).encode(), os.O_RDWR | os.O_NOCTTY)
fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 11, 22, 0, 0))
os.write(master, b"typed\\n")
print(master, slave, again, os.dup(0), os.get_inheritable(again), os.get_terminal_size(slave), os.read(again, 99))
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), outcome(lambda: open("/dev/tty")))
""")


def test_shell_has_job_control_and_dev_tty(box):
    same_as_outside(box, """
pid, master = pty.fork()
if not pid: os.execvpe("bash", ["bash", "--norc", "-i"], {"PS1": "> ", "PATH": "/usr/bin:/bin", "HISTFILE": ""})
os.write(master, b"echo $((1+1))a >/dev/tty; echo $((1+2))b >/dev/stdout; sh -c 'echo $((2+2))c; exec sleep 99'\\n")
seen = until(master, b"4c")
os.write(master, b"\\x1a"); until(master, b"Stopped")
os.write(master, b"kill -9 %1; exec sh -c 'exit 7'\\n")
print(b"2a" in seen, b"3b" in seen, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
""")


def test_session_leader_that_opens_a_terminal_gets_it(box):
    same_as_outside(box, """
master, slave = os.openpty()
for flags in os.O_NOCTTY, 0:
    if not os.fork():
        os.setsid(); os.open(os.ttyname(slave), os.O_RDWR | flags)
        print(outcome(lambda: open("/dev/tty")), flush=True); os._exit(0)
    os.wait()
""")


@pytest.mark.parametrize("has_listener", [False, True], ids=["plain", "listener taken"])
def test_threads_and_signals_do_not_disturb_it(box, has_listener):
    box.prefix += [*box.filter, "listener"] if has_listener else []
    same_as_outside(box, """
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
done, inotify = [], libc.inotify_init()
def work():
    for _ in range(30):
        master, slave = os.openpty()
        os.write(master, b"a\\n"); done.append((os.read(slave, 9), watch(inotify, "."))); os.close(master); os.close(slave)
threads = [threading.Thread(target=work) for _ in range(3)]
[thread.start() for thread in threads]; work(); [thread.join() for thread in threads]
signal.setitimer(signal.ITIMER_REAL, 0)
print(len(done), set(done), os.dup(0))
""")


def test_terminals_are_bounded_even_with_their_masters_closed(box):
    assert output_of(box.python(PRELUDE + """
slaves = []
def make(): master, slave = os.openpty(); os.close(master); slaves.append(slave)
print([outcome(make) for _ in range(34)][31:]); os.close(slaves[5]); print(outcome(make))
""")) == "['done', 'ENOSPC', 'ENOSPC']\ndone"


def test_terminal_of_the_same_user_outside_stays_closed(make_caller):
    box = make_caller("user-landlock")
    code = PRELUDE + """
os.symlink(name, "link")
print(*(outcome(lambda: os.open(path, os.O_RDWR | os.O_NOCTTY)) for path in (name, "link")),
      outcome(lambda: watch(libc.inotify_init(), name)))
"""
    with box.serving("print(os.ttyname(os.openpty()[1]))") as name:
        code = f"name = {name!r}" + code
        assert box.outside("python3", "-c", code).stdout == "done done done\n"
        assert output_of(box.python("import os; os.openpty()\n" + code)) == "ENOENT ENOENT ENOENT"


def test_closed_terminal_has_no_name(box):
    assert output_of(box.python(PRELUDE + """
master, slave = os.openpty(); name = os.ttyname(slave); os.close(master)
print(outcome(lambda: os.stat(name)), outcome(lambda: os.open(name, os.O_RDWR)))
""")) == "ENOENT ENOENT"


def test_watches_report_the_jobs_changes(box):
    same_as_outside(box, """
os.mkdir("d"); os.symlink("d", "l"); fd = libc.inotify_init1(os.O_NONBLOCK)
print(watch(fd, "d", 0x3C6), watch(fd, "l", 0x3C6), watch(fd, "l", 0x2000004), outcome(lambda: watch(fd, "none")),
      outcome(lambda: watch(99, "d")))
with open("d/a", "w") as file: file.write("x")
os.chmod("d/a", 0o600); os.rename("d/a", "d/b"); os.unlink("d/b")
print(libc.inotify_rm_watch(fd, 1), events(fd), os.dup(0))
""")


def test_deletion_is_no_open(box):
    same_as_outside(box, """
os.mkdir("d"); open("d/a", "w").close(); fd = libc.inotify_init(); watch(fd, "d"); os.unlink("d/a")
print([event for event in events(fd) if event[1]])
""")


def test_only_the_runs_own_files_can_be_watched(box):
    box.write("given.txt")
    result = box.python(PRELUDE + """
fd = libc.inotify_init(); os.symlink("/usr/bin", "link"); held = os.open("/usr/bin", os.O_PATH)
print(*(outcome(lambda: watch(fd, path)) for path in ("/tmp", "/out", "given.txt", "/usr/bin", "link", "/dev/null",
                                                      f"/proc/self/fd/{held}")))
exit(1)
""", "-i", "given.txt")
    assert result["stdout"].split() == ["done"] * 3 + ["EACCES"] * 4
    assert "inotify on the host's files" in result["warnings"][0]


def test_interactive_shell(box):
    with Tmux(box) as tmux:
        tmux.enter("sbxrun -p sh -T --publish auto -x env PS1=inner: bash --norc")
        tmux.at_prompt("inner:")
        tmux.enter("echo $((6*7))x > $(tty); sh -c 'echo up$? >/dev/tty; exec cat'")
        tmux.shows("42x\nup0")
        tmux.press("C-z")
        tmux.shows("Stopped")
        tmux.enter("kill -9 %1; python3 -m http.server 3000")
        tmux.shows("published the job's port 3000")
        tmux.press("C-c")
        tmux.at_prompt("inner:")
        tmux.ask("resize-window", "-x", 91, "-y", 33)
        tmux.enter("until [ $(tput cols) = 91 ]; do sleep .05; done; stty size </dev/tty; exit 7")
        tmux.shows("33 91")
        assert tmux.status() == 7
