/* Run by PID 1: gives the job a pseudo-terminal of the sandbox's own in place of an output pipe, so that
 * tools use colour. The job can only write to it, it is nobody's controlling terminal, and what comes out of
 * it is as untrusted as what comes out of a pipe. */
#include "core/internal.h"

#include "util/fd.h"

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
    scoped_fd writer = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (writer < 0 || tcgetattr(writer, &modes) < 0)
        return -1;
    /* The caller's own terminal adds the carriage returns. */
    modes.c_oflag &= ~(tcflag_t)OPOST;
    struct winsize size = {.ws_row = terminal->rows, .ws_col = terminal->columns};
    return tcsetattr(writer, TCSANOW, &modes) < 0 || ioctl(writer, TIOCSWINSZ, &size) < 0 ? -1
                                                                                          : take_fd(&writer);
}

static void replace_stream(struct setup *setup, int stream)
{
    scoped_fd reader = -1;
    setup->streams[stream] =
        must(terminal_open(&setup->spec->terminal, &reader), "open a terminal (run.colour)");
    setup_report(&(struct init_report){.event = INIT_HAS_TERMINAL}, &reader, 1);
}

void terminal_replace_streams(struct setup *setup)
{
    const struct spec *spec = setup->spec;
    if (spec->terminal.is_stdout)
        replace_stream(setup, STDOUT_FILENO);
    if (spec->terminal.is_stderr)
        replace_stream(setup, STDERR_FILENO);
    else if (spec->terminal.is_stdout && spec->shares_streams)
        setup->streams[STDERR_FILENO] = setup->streams[STDOUT_FILENO];
}
