/* Run by the supervisor: learns from the job's calls which processes call_restart.c has to trace. Tracing has
 * side effects, so a process is traced only once a signal that it handles can come. */
#include "supervise/seccomp_notify.h"

#include "util/fd.h"
#include "util/tracee.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void notify_on_handler(struct seccomp_notify *notify, pid_t thread, int signal, uintptr_t handler,
                       unsigned long flags)
{
    if (handler > (uintptr_t)SIG_IGN && !(flags & SA_RESTART))
        restarter_trace(&notify->restarter, thread);
    /* A cgroup counts every process by itself. */
    if (signal != SIGCHLD || notify->limiter->cgroup->folder >= 0)
        return;
    restarter_watch_children(&notify->restarter, thread,
                             flags & SA_NOCLDWAIT            ? CHILDREN_NOT_WAITED_FOR
                             : handler == (uintptr_t)SIG_IGN ? CHILDREN_IGNORED
                                                             : CHILDREN_KEPT);
    notify->limiter->cpu_time.unwaited_us = notify->restarter.unwaited_us;
}

/* Whom the signal is for is in the sandbox's own numbers, so all that handle it are traced. But a thread that
 * signals itself, as abort does, is in no other call when the signal comes. */
void notify_on_signal(struct seccomp_notify *notify, pid_t sender, int signal, pid_t receiver)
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
void notify_check_terminal(struct seccomp_notify *notify, pid_t thread)
{
    uint64_t signals = SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGTSTP) |
                       SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU) | SIGNAL_BIT(SIGWINCH);
    if (has_controlling_terminal(thread) && !process_status_field(thread, "\nTracerPid:", 10) &&
        process_status_field(thread, "\nSigCgt:", 16) & signals)
        restarter_trace(&notify->restarter, thread);
}
