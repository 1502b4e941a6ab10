/* The kernel drops a signal that a process ignores, such as SIGCHLD, unless the process is traced. Then the
 * signal wakes it, and a blocked write returns a short count. Some programs never look at that count, such as
 * Python with unbuffered output, and would lose the rest. So the thread repeats the call for the rest, and
 * then returns from the first call with the sum. */
#include "util/cut_writes.h"

#include "util/process_tree.h"
#include "util/tracee.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

struct cut_write {
    pid_t thread;
    struct user_regs_struct returned; /* as the first call left them */
};

static ARRAY(struct cut_write) writes;

static struct cut_write *find_write(pid_t thread)
{
    FOR_EACH (write, writes)
        if (write->thread == thread)
            return write;
    return NULL;
}

bool cut_write_is_resumed(pid_t thread)
{
    return find_write(thread);
}

void cut_write_forget(pid_t thread)
{
    struct cut_write *write = find_write(thread);
    if (write)
        *write = writes.items[--writes.count];
}

#ifdef __x86_64__
/* SIGPIPE and SIGXFSZ are a write's own errors, and would come again. */
static bool wakes_only_a_tracee(pid_t thread, int signal)
{
    uint64_t by_default =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
    uint64_t ignored = process_status_field(thread, "\nSigIgn:", 16) |
                       (by_default & ~process_status_field(thread, "\nSigCgt:", 16));
    return signal != SIGPIPE && signal != SIGXFSZ && ignored & SIGNAL_BIT(signal);
}

void cut_write_on_signal(pid_t thread, int signal)
{
    struct user_regs_struct regs;
    /* If the second call has yet to start, this signal decides again. */
    cut_write_cancel(thread);
    if (find_write(thread) || ptrace(PTRACE_GETREGS, thread, 0L, &regs) < 0 || regs.orig_rax != SYS_write ||
        (int64_t)regs.rax <= 0 || regs.rax >= regs.rdx || !wakes_only_a_tracee(thread, signal))
        return;
    PUSH(writes, (struct cut_write){thread, regs});
    regs.rsi += regs.rax;
    regs.rdx -= regs.rax;
    regs.rax = (uint64_t)-ERESTARTNOINTR;
    ptrace(PTRACE_SETREGS, thread, 0L, &regs);
}

/* The stack differs only if another thread has just set a handler for the signal, and that is running. */
static void end_write(pid_t thread, bool has_returned)
{
    struct cut_write *write = find_write(thread);
    struct user_regs_struct regs;
    if (!write || ptrace(PTRACE_GETREGS, thread, 0L, &regs) < 0 || regs.rsp != write->returned.rsp ||
        (has_returned && regs.orig_rax != SYS_write))
        return;
    write->returned.rax += has_returned && (int64_t)regs.rax > 0 ? regs.rax : 0;
    ptrace(PTRACE_SETREGS, thread, 0L, &write->returned);
    cut_write_forget(thread);
}
#else
/* On arm64 the count has replaced the descriptor in its register, so the call cannot be repeated. */
void cut_write_on_signal(pid_t thread, int signal)
{
    (void)thread, (void)signal;
}

static void end_write(pid_t thread, bool has_returned)
{
    (void)thread, (void)has_returned;
}
#endif

void cut_write_on_return(pid_t thread)
{
    end_write(thread, true);
}

void cut_write_cancel(pid_t thread)
{
    end_write(thread, false);
}
