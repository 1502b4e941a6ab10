/* The supervisor's part in an interactive job (-T): it copies keys and the window's size to the job's
 * pseudo-terminal, and follows the job when it is suspended. The output is an ordinary relay's. */
#include "supervise/internal.h"

#include "util/fd.h"
#include "util/own_terminal.h"
#include "util/signals.h"
#include "util/units.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

/* No signal tells a running process that it has come to the foreground. */
#define FOREGROUND_CHECK (50 * MILLISECOND)
/* How long after a key the job may suspend sbxrun with itself. */
#define SUSPEND_WITHIN (3 * SECOND)
/* For the job's other processes, such as git's pager, to tidy the screen and stop themselves. One that was
 * paused before that would stop once it is continued. */
#define TIME_TO_STOP (250 * MILLISECOND)

/* Without the pixels, as the job's terminal began. A difference would send it a SIGWINCH at its start. */
static void copy_size(const struct interactive *interactive)
{
    struct winsize size;
    if (ioctl(interactive->caller->fd, TIOCGWINSZ, &size) == 0)
        ioctl(interactive->master, TIOCSWINSZ,
              &(struct winsize){.ws_row = size.ws_row, .ws_col = size.ws_col});
}

static void take_terminal(struct supervisor *supervisor)
{
    struct interactive *interactive = &supervisor->interactive;
    if (caller_terminal_take(interactive->caller, &supervisor->relays[TERMINAL_RELAY].pending))
        copy_size(interactive);
}

void interactive_start(struct supervisor *supervisor)
{
    struct interactive *interactive = &supervisor->interactive;
    struct relay *relay = &supervisor->relays[TERMINAL_RELAY];
    struct backend *backend = supervisor->backend;
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGWINCH);
    sigaddset(&wanted, SIGCONT);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    /* The keys are always read, or a job that reads none could hide those that end it. */
    *interactive = (struct interactive){.master = backend->sandbox.terminal,
                                        .signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK),
                                        .suspend_at = NEVER,
                                        .typed.limit = 16 * MIB};
    scoped_fd output = fcntl(interactive->master, F_DUPFD_CLOEXEC, 0);
    if (output < 0 || interactive->signals < 0 || !(interactive->caller = caller_terminal_new())) {
        stop_job(supervisor, STATUS_ERROR, arena_format("cannot use the terminal: %s", strerror(errno)));
        return;
    }
    output_relay_start(relay, take_fd(&output), interactive->caller->fd,
                       backend->spec->terminal.is_stdout ? &supervisor->result->out
                                                         : &supervisor->result->err);
    relay->screen = &interactive->caller->screen;
    supervisor->notify.has_terminal = true;
    take_terminal(supervisor);
}

nanoseconds interactive_prepare(const struct supervisor *supervisor, struct pollfd slots[INTERACTIVE_SLOTS])
{
    const struct interactive *interactive = &supervisor->interactive;
    bool is_on = interactive->caller && !interactive->has_hung_up,
         is_held = is_on && interactive->caller->is_held;
    slots[KEYS] = (struct pollfd){is_held ? interactive->caller->fd : -1, POLLIN, 0};
    slots[TYPED] = (struct pollfd){interactive->typed.length ? interactive->master : -1, POLLOUT, 0};
    slots[TERMINAL_SIGNALS] = (struct pollfd){is_on ? interactive->signals : -1, POLLIN, 0};
    if (!is_on)
        return NEVER;
    return is_held ? interactive->suspend_at : clock_now() + FOREGROUND_CHECK;
}

static void read_keys(struct supervisor *supervisor)
{
    struct interactive *interactive = &supervisor->interactive;
    struct caller_terminal *caller = interactive->caller;
    char bytes[4096];
    ssize_t got = caller_terminal_read(caller, bytes, sizeof bytes);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got < 0 && own_terminal_is_in_background(caller->fd)) {
        caller_terminal_check_hold(caller);
    } else if (got <= 0) {
        interactive->has_hung_up = true;
        cancel_job(supervisor, SIGHUP);
    } else if (caller->keys.wants_end) {
        cancel_job(supervisor, SIGINT);
        stop_job(supervisor, STATUS_CANCELLED, NULL);
    } else if (supervisor->main_has_ended || supervisor->phase != RUNNING) {
        /* No process is in the foreground to take a Ctrl-C. */
        if (memchr(bytes, caller->saved.c_cc[VINTR], (size_t)got))
            cancel_job(supervisor, SIGINT);
    } else {
        buffer_add(&interactive->typed, bytes, (size_t)got);
    }
}

void interactive_dispatch(struct supervisor *supervisor, const struct pollfd slots[INTERACTIVE_SLOTS])
{
    struct interactive *interactive = &supervisor->interactive;
    if (!interactive->caller)
        return;
    if (!interactive->caller->is_held)
        take_terminal(supervisor);
    if (slots[TERMINAL_SIGNALS].revents && signals_next(interactive->signals)) {
        caller_terminal_check_hold(interactive->caller);
        copy_size(interactive);
    }
    if (clock_now() >= interactive->suspend_at) {
        interactive->suspend_at = NEVER;
        if (supervisor->phase == RUNNING)
            interactive_suspend(supervisor, true);
    }
    if (slots[KEYS].revents && interactive->caller->is_held)
        read_keys(supervisor);
    if (!interactive->typed.length)
        return;
    ssize_t wrote = write(interactive->master, interactive->typed.data, interactive->typed.length);
    bool is_full = wrote < 0 && errno == EAGAIN && !(slots[TYPED].revents & POLLHUP);
    buffer_drop_front(&interactive->typed, wrote >= 0 ? (size_t)wrote
                                           : is_full  ? 0
                                                      : interactive->typed.length);
}

static void give_back(struct supervisor *supervisor)
{
    caller_terminal_give_back(supervisor->interactive.caller, &supervisor->relays[TERMINAL_RELAY].pending);
}

/* The key would have reached the caller's whole process group, such as a script or a pipeline. */
static void signal_callers_group(const struct interactive *interactive, int signal)
{
    kill(tcgetpgrp(interactive->caller->fd) == getpgrp() ? 0 : getpid(), signal);
}

void interactive_suspend(struct supervisor *supervisor, bool is_by_key)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    signal_job(supervisor, COMMAND_PAUSE);
    give_back(supervisor);
    if (is_by_key)
        signal_callers_group(&supervisor->interactive, SIGTSTP);
    else
        raise(SIGTSTP);
    /* Unlike SIGSTOP, this does nothing if there is no shell to continue us. */
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    take_terminal(supervisor);
    signal_job(supervisor, COMMAND_RESUME);
}

/* A job that stops itself unasked must not leave sbxrun stopped, and its caller waiting. */
void interactive_on_stop(struct supervisor *supervisor)
{
    struct caller_terminal *caller = supervisor->interactive.caller;
    if (caller && supervisor->phase == RUNNING &&
        clock_now() - caller->keys.asked_to_suspend < SUSPEND_WITHIN) {
        caller->keys.asked_to_suspend = 0;
        supervisor->interactive.suspend_at = clock_now() + TIME_TO_STOP;
    } else {
        signal_job(supervisor, COMMAND_RESUME);
    }
}

void interactive_finish(struct supervisor *supervisor)
{
    struct interactive *interactive = &supervisor->interactive;
    int status = supervisor->last.wait_status;
    if (!interactive->caller)
        return;
    give_back(supervisor);
    /* As without -T, a job that Ctrl-C has killed is cancelled, and a calling script stops. */
    if (!supervisor->has_verdict && interactive->caller->keys.has_interrupted && WIFSIGNALED(status) &&
        WTERMSIG(status) == SIGINT) {
        cancel_job(supervisor, SIGINT);
        signal_callers_group(interactive, SIGINT);
    }
    caller_terminal_close(interactive->caller);
    interactive->caller = NULL;
    close_fd(&interactive->signals);
    buffer_free(&interactive->typed);
}
