/* Run by the supervisor: learns from the job's calls which processes call_restart.c has to trace. Tracing has
 * side effects, so a process is traced only once a signal that it handles can come. */
#include "supervise/calls.h"

#include "util/fd.h"
#include "util/tracee.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void on_handler(struct seccomp_notify *notify, const struct seccomp_notif *call)
{
    struct {
        uintptr_t handler;
        unsigned long flags;
    } action = {0};
    read_job(call, call->data.args[1], &action, sizeof action);
    pid_t thread = (pid_t)call->pid;
    if (action.handler > (uintptr_t)SIG_IGN && !(action.flags & SA_RESTART))
        restarter_trace(&notify->restarter, thread);
    /* A cgroup counts every process by itself. */
    if ((int)call->data.args[0] != SIGCHLD || notify->limiter->cgroup->folder >= 0)
        return;
    restarter_watch_children(&notify->restarter, thread,
                             action.flags & SA_NOCLDWAIT            ? CHILDREN_NOT_WAITED_FOR
                             : action.handler == (uintptr_t)SIG_IGN ? CHILDREN_IGNORED
                                                                    : CHILDREN_KEPT);
    notify->limiter->cpu_time.unwaited_us = notify->restarter.unwaited_us;
}

/* Whom the signal is for is in the sandbox's own numbers, so all that handle it are traced. But a thread that
 * signals itself, as abort does, is in no other call when the signal comes. `receiver` is that thread, or 0.
 */
static void on_signal(struct seccomp_notify *notify, pid_t sender, int signal, pid_t receiver)
{
    pid_t init = notify->sandbox->pid;
    if (signal < 1 || signal >= NSIG || sender == init ||
        (receiver && process_status_field(sender, "\nNSpid:", 10) == (uint64_t)receiver))
        return;
    pid_list handlers = process_tree_find_handlers(init, signal);
    FOR_EACH (pid, handlers)
        restarter_trace(&notify->restarter, *pid);
    free(handlers.items);
}

static bool has_controlling_terminal(pid_t thread)
{
    enum { FIELDS_BEFORE_TERMINAL = 5 }; /* after the name */
    char path[32], text[512];
    snprintf(path, sizeof path, "/proc/%d/stat", thread);
    const char *field = read_text_at(AT_FDCWD, path, text, sizeof text) > 0 ? strrchr(text, ')') : NULL;
    for (int i = 0; field && i < FIELDS_BEFORE_TERMINAL; i++)
        field = strchr(field + 1, ' ');
    return field && !starts_with(field, " 0 ");
}

/* A terminal's signals come from a write or a close, which are not observed. Nearly every program sets
 * handlers for them, so that is not observed either. A process is looked at when it makes a reported call. */
void check_terminal_signals(struct seccomp_notify *notify, pid_t thread)
{
    uint64_t signals = SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGTSTP) |
                       SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU) | SIGNAL_BIT(SIGWINCH);
    if (has_controlling_terminal(thread) && !process_status_field(thread, "\nTracerPid:", 10) &&
        process_status_field(thread, "\nSigCgt:", 16) & signals)
        restarter_trace(&notify->restarter, thread);
}

void on_signal_call(struct seccomp_notify *notify, const struct seccomp_notif *call,
                    enum call_meaning meaning)
{
    const __u64 *args = call->data.args;
    switch (meaning) {
    case CALL_SET_HANDLER:
        on_handler(notify, call);
        break;
    case CALL_ASK_FOR_SIGNAL:
        restarter_trace(&notify->restarter, (pid_t)call->pid);
        break;
    case CALL_OPEN_TERMINAL:
        notify->has_terminal = true;
        break;
    case CALL_RESIZE_TERMINAL:
        on_signal(notify, (pid_t)call->pid, SIGWINCH, 0);
        break;
    case CALL_SEND_SIGNAL:
        on_signal(notify, (pid_t)call->pid, (int)args[1], 0);
        break;
    default:
        on_signal(notify, (pid_t)call->pid, (int)args[2], (pid_t)args[1]);
        break;
    }
}
