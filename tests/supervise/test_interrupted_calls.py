"""A call that the supervisor observes never fails with EINTR where it would not outside, whatever the signal and its sender."""
import os
import subprocess

import pytest

from harness import PYTHON, descendants, output_of, status_field

# The handler lacks SA_RESTART. A second process or thread sends signals until the first has seen enough of them.
STORM = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>
static volatile int seen, *stage;
static int number, master, terminal, ends[2];
static pid_t target;
static const char *way;
static void count(int signal) { seen++; }
static int observed_call_fails(void) { return chown(".", -1, -1) < 0 && errno == EINTR; }
static void *send_signals(void *unused) {
    siginfo_t info = {.si_code = SI_QUEUE};
    for (unsigned short i = 0; *stage < 2; i++, usleep(20))
        if (!*stage) continue;
        else if (!strcmp(way, "kill")) kill(target, number);
        else if (!strcmp(way, "tgkill")) tgkill(target, target, number);
        else if (!strcmp(way, "tkill")) syscall(SYS_tkill, target, number);
        else if (!strcmp(way, "queue")) sigqueue(target, number, (union sigval){0});
        else if (!strcmp(way, "tgqueue")) syscall(SYS_rt_tgsigqueueinfo, target, target, number, &info);
        else if (!strcmp(way, "resize")) ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = i});
        else if (!strcmp(way, "key")) write(master, "\3", 1), tcflush(master, TCIFLUSH);
        else write(ends[1], "", 1), read(ends[0], &info, 1);
    return unused;
}
static int storm(void) {
    int failures = 0;
    pthread_t thread;
    target = getpid();
    if (master) login_tty(terminal);
    sigaction(number, &(struct sigaction){.sa_handler = count}, NULL);
    if (!strcmp(way, "async"))
        pipe(ends), fcntl(ends[0], F_SETOWN, target), fcntl(ends[0], F_SETSIG, number), fcntl(ends[0], F_SETFL, O_ASYNC);
    if (!strcmp(way, "key")) observed_call_fails();
    if (!strcmp(way, "tgkill")) pthread_create(&thread, NULL, send_signals, NULL);
    else if (!fork()) signal(number, SIG_IGN), send_signals(NULL), _exit(0);
    for (*stage = 1; seen < 150;) failures += observed_call_fails();
    *stage = 2;
    return failures > 0;
}
int main(int count, char **words) {
    way = words[1];
    for (int i = 2, status; i < count; i++) {
        number = atoi(words[i]);
        stage = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (!strcmp(way, "resize") || !strcmp(way, "key")) openpty(&master, &terminal, NULL, NULL, NULL);
        if (!fork()) _exit(storm());
        wait(&status);
        if (status) printf("%d ", number);
    }
    puts("done");
}
"""
CATCHABLE = [number for number in range(1, 32) if number not in (9, 19)] + [34, 63, 64]


@pytest.mark.parametrize("way, numbers", [("kill", CATCHABLE), ("tgkill", [23, 28, 27]), ("tkill", [15]), ("queue", [28, 64]),
                                          ("tgqueue", [15]), ("resize", [28]), ("key", [2]), ("async", [35])],
                         ids=lambda value: value if isinstance(value, str) else "")
@pytest.mark.slow
def test_no_signal_fails_an_observed_call(user, way, numbers):
    program = user.write("storm.c", STORM)
    assert output_of(user.result("-t", "120", "-s", "limits.cpus=2", program, way, *numbers)) == "done"


def test_signal_that_can_interrupt_nothing_gets_nothing_traced(user):
    code = """import os, signal
signal.signal(signal.SIGWINCH, print), signal.signal(signal.SIGTERM, lambda *_: None)
signal.raise_signal(signal.SIGTERM)
os.kill(os.getpid(), signal.SIGURG)
print(flush=True), os.read(0, 1)"""
    with user.start("-t", "30", "-p", "python", "-c", code, stdin=subprocess.PIPE) as running:
        running.stdout.readline()
        assert {status_field(pid, "TracerPid")[0] for pid in descendants(running.pid)} == {"0"}
    assert running.returncode == 0


BLOCKED_WRITE = """
import os, signal, sys, time
signal.signal(signal.SIGALRM, lambda *_: None)
reader, writer = os.pipe()
parent, data = os.getpid(), bytes(range(251)) * 2000
if not os.fork():
    os.close(writer)
    got = os.read(reader, 1)
    for number in SIGNALS:
        while ") S" not in open(f"/proc/{parent}/stat").read(): time.sleep(.001)
        os.kill(parent, number)
        time.sleep(.02)
        got += os.read(reader, 5000)
    got += open(reader, "rb").read()
    sys.exit(print(len(got), data.startswith(got)))
written = os.write(writer, data)
os.close(writer), os.wait(), print(written, len(data))
"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="arm64 does not keep the call's first argument")
@pytest.mark.parametrize("signals, is_whole", [("[17, 28, 23, 17]", True), ("[17, 14]", False)], ids=["ignored", "handled"])
@pytest.mark.parametrize("kind", ["user", "user-landlock"])
def test_ignored_signal_does_not_cut_a_write_short(user, make_caller, kind, signals, is_whole):
    code = BLOCKED_WRITE.replace("SIGNALS", signals)
    for output in user.outside(PYTHON, "-c", code).stdout, output_of(make_caller(kind).python(code)):
        read, is_intact, written, size = output.split()
        assert (read, is_intact, written == size) == (written, "True", is_whole)
