/* Blocks, reads and resets signals, and uses SIGALRM to put a time limit on a read or a write. */
#include "util/signals.h"

#include "util/fd.h"
#include "util/memory.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { CANCEL_CHECK_MS = 50 };

static const int cancelling[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

static void interrupt_only(int number)
{
    (void)number;
}

int signals_take_over(void)
{
    sigset_t taken, alarm_only;
    sigemptyset(&taken);
    for (size_t i = 0; i < LENGTH(cancelling); i++) {
        /* A signal that the caller ignores, as under nohup, stays ignored. */
        struct sigaction inherited;
        if (sigaction(cancelling[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaddset(&taken, cancelling[i]);
    }
    sigaddset(&taken, SIGTSTP);

    /* These would stop or end the supervisor in the middle of a run. If blocked, the call fails instead. */
    sigset_t blocked = taken;
    sigaddset(&blocked, SIGTTIN);
    sigaddset(&blocked, SIGTTOU);
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);

    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || sigprocmask(SIG_BLOCK, &blocked, NULL) < 0 ||
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_only}, NULL) < 0 ||
        sigprocmask(SIG_UNBLOCK, &alarm_only, NULL) < 0)
        return -1;
    return signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
}

int signals_next(int fd)
{
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

int signals_next_cancel(int fd)
{
    int signal = signals_next(fd);
    if (signal == SIGTSTP)
        raise(SIGSTOP);
    return signal == SIGTSTP ? 0 : signal;
}

int signals_pending_cancel(void)
{
    sigset_t pending;
    if (sigpending(&pending) == 0)
        for (size_t i = 0; i < LENGTH(cancelling); i++)
            if (sigismember(&pending, cancelling[i]))
                return cancelling[i];
    return 0;
}

bool readable_unless_cancelled(int fd, nanoseconds until)
{
    while (!becomes_readable(fd, CANCEL_CHECK_MS))
        if (signals_pending_cancel() || clock_now() > until)
            return false;
    return true;
}

void signals_die_of(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    if (number != SIGQUIT) { /* SIGQUIT would dump core */
        signal(number, SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &only, NULL);
        raise(number);
    }
    _exit(EXIT_SIGNAL_BASE + number);
}

void kill_and_reap(pid_t *child)
{
    int saved = errno;
    if (*child > 0 && kill(*child, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(*child, NULL, 0));
    *child = 0;
    errno = saved;
}

int signals_reset(void)
{
    /* The raw call also reaches the two signals that libc keeps for itself. All zeros is SIG_DFL. */
    static const unsigned long default_action[4];
    for (int number = 1; number < NSIG; number++)
        if (number != SIGKILL && number != SIGSTOP &&
            syscall(SYS_rt_sigaction, number, default_action, NULL, NSIG / 8) < 0)
            return -1;
    sigset_t none;
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL);
}

/* The timer repeats, in case the first alarm comes before the call has begun. */
static int start_alarms(void)
{
    return setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
}

static ssize_t stop_alarms(ssize_t outcome)
{
    int saved = errno;
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    errno = saved;
    return outcome;
}

ssize_t read_briefly(int fd, void *bytes, size_t size)
{
    return start_alarms() < 0 ? -1 : stop_alarms(read(fd, bytes, size));
}

ssize_t write_briefly(int fd, const void *bytes, size_t length)
{
    ssize_t wrote = start_alarms() < 0 ? -1 : stop_alarms(write(fd, bytes, length));
    return wrote < 0 && (errno == EINTR || errno == EAGAIN) ? 0 : wrote;
}

void signals_give_back(void)
{
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < LENGTH(cancelling); i++)
        sigaddset(&taken, cancelling[i]);
    sigprocmask(SIG_UNBLOCK, &taken, NULL);
}
