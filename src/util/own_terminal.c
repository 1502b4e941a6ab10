/* Finds this process's terminal, wherever its standard streams lead. */
#include "util/own_terminal.h"

#include "util/fd.h"

#include <sys/ioctl.h>

int own_terminal_open(void)
{
    int terminal = open("/dev/tty", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    return terminal < 0 && isatty(STDIN_FILENO) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : terminal;
}

bool own_terminal_is_in_background(int terminal)
{
    pid_t group = tcgetpgrp(terminal);
    return group >= 0 && group != getpgrp();
}

bool own_terminal_is_at(int terminal, int fd)
{
    unsigned own, other;
    return isatty(fd) && ioctl(terminal, TIOCGDEV, &own) == 0 && ioctl(fd, TIOCGDEV, &other) == 0 &&
           own == other;
}
