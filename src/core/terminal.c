/* Run by PID 1, or by a parallel step's reaper: gives the job a pseudo-terminal of the sandbox's own. What
 * comes out of it is as untrusted as what comes out of a pipe.
 *
 * One that is only for colour takes the place of an output pipe, and the job can only write to it. An
 * interactive one is the controlling terminal of this process's session. As under a shell, the job is a
 * process group within that session: if it led the session, the kernel would ignore Ctrl-Z. */
#include "core/internal.h"

#include "util/fd.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>

int terminal_open(const struct terminal_spec *terminal, int *reader)
{
    char name[32];
    struct termios modes;
    *reader = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (*reader < 0 || unlockpt(*reader) < 0 || ptsname_r(*reader, name, sizeof name) != 0)
        return -1;
    scoped_fd writer = open(name, (terminal->is_interactive ? O_RDWR : O_WRONLY) | O_NOCTTY | O_CLOEXEC);
    if (writer < 0 || tcgetattr(writer, &modes) < 0)
        return -1;
    if (terminal->has_modes)
        modes = terminal->modes;
    /* The caller's own terminal then adds the carriage returns. */
    if (!terminal->is_interactive)
        modes.c_oflag &= ~(tcflag_t)OPOST;
    /* tcsetattr fails if the kernel does not take a serial line's parity. */
    modes.c_cflag = (modes.c_cflag & ~(tcflag_t)(CSIZE | PARENB)) | CS8 | CREAD;
    struct winsize size = {.ws_row = terminal->rows, .ws_col = terminal->columns};
    return tcsetattr(writer, TCSANOW, &modes) < 0 || ioctl(writer, TIOCSWINSZ, &size) < 0 ? -1
                                                                                          : take_fd(&writer);
}

static int open_for_job(const struct terminal_spec *terminal)
{
    scoped_fd reader = -1;
    int own = must_for(terminal_open(terminal, &reader), "open a terminal",
                       terminal->is_interactive ? "(run.terminal)" : "(run.colour)");
    setup_report(&(struct init_report){.event = INIT_HAS_TERMINAL}, &reader, 1);
    return own;
}

static void make_interactive(struct setup *setup)
{
    const struct terminal_spec *terminal = &setup->spec->terminal;
    const bool is_replaced[] = {terminal->is_stdin, terminal->is_stdout, terminal->is_stderr};
    setup->terminal = open_for_job(terminal);
    must(ioctl(setup->terminal, TIOCSCTTY, 0), "give the job a controlling terminal");
    for (size_t fd = 0; fd < LENGTH(is_replaced); fd++)
        if (is_replaced[fd])
            setup->streams[fd] = setup->terminal;
}

int terminal_take_foreground(int terminal)
{
    sigset_t stop, before;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTTOU);
    if (terminal < 0)
        return 0;
    if (sigprocmask(SIG_BLOCK, &stop, &before) < 0 || tcsetpgrp(terminal, getpgrp()) < 0)
        return -1;
    return sigprocmask(SIG_SETMASK, &before, NULL);
}

void terminal_replace_streams(struct setup *setup)
{
    const struct sandbox_spec *spec = setup->spec;
    if (spec->terminal.is_interactive) {
        make_interactive(setup);
        return;
    }
    if (spec->terminal.is_stdout)
        setup->streams[STDOUT_FILENO] = open_for_job(&spec->terminal);
    if (spec->terminal.is_stderr)
        setup->streams[STDERR_FILENO] = open_for_job(&spec->terminal);
    else if (spec->terminal.is_stdout && spec->shares_streams)
        setup->streams[STDERR_FILENO] = setup->streams[STDOUT_FILENO];
}
