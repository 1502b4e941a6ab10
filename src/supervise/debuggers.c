/* Run by the supervisor: makes the exceptions to the filter's refusal of ptrace. It goes only by the call's
 * registers, which the job cannot change while the call waits.
 *
 * With run.debug, the job's processes may trace, read and write one another. The kernel keeps them from every
 * other: PID 1 is not dumpable, and the rest are outside the PID namespace. It also filters a call again
 * after a tracer has changed it.
 *
 * Without run.debug, only LeakSanitizer's calls proceed. Its helper, which shares the program's memory, stops
 * the program's threads and reads their registers. It gains nothing by that. */
#include "supervise/debuggers.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

static bool is_part_of_leak_check(uint64_t request)
{
#ifdef __x86_64__
    if (request == PTRACE_GETREGS)
        return true;
#endif
    /* PTRACE_CONT passes on a signal that came before the stop. */
    return request == PTRACE_GETREGSET || request == PTRACE_CONT || request == PTRACE_DETACH;
}

static bool is_listed(const pid_list *processes, pid_t process)
{
    FOR_EACH (known, *processes)
        if (*known == process)
            return true;
    return false;
}

/* It also drops those that have exited, so that the list is bounded by limits.processes. */
static void add_process(pid_list *processes, pid_t process)
{
    for (size_t i = processes->count; i-- > 0;)
        if (processes->items[i] == process || kill(processes->items[i], 0) < 0)
            processes->items[i] = processes->items[--processes->count];
    if (process)
        PUSH(*processes, process);
}

/* Tracers in a ring can hold one another in their exit stops, where SIGKILL may not end them. The call that
 * closes a ring always has a tracee attach to a tracer. /proc does not show a call that has been allowed and
 * not yet made, so those are remembered. It does show a tracer that came with a fork. */
static bool record_unless_ring(struct debuggers *debuggers, const struct attach_call *attach, pid_t caller)
{
    pid_t above = (pid_t)process_status_field(caller, "\nTracerPid:", 10),
          tracee = process_of(attach->thread);
    bool is_traced = above && process_parent(above) != getpid(); /* and not by sbxrun */
    if (is_traced)
        add_process(&debuggers->tracers, process_of(above));
    if (is_listed(&debuggers->tracers, tracee) &&
        (attach->is_threads_own || is_traced || is_listed(&debuggers->tracees, attach->debugger)))
        return false;
    add_process(&debuggers->tracers, attach->debugger);
    add_process(&debuggers->tracees, tracee);
    return true;
}

static enum debug_answer judge_attach(struct debuggers *debuggers, const struct sandbox *sandbox,
                                      const struct seccomp_notif *call, struct attach_call *attach)
{
    pid_t caller = (pid_t)call->pid, number = (pid_t)call->data.args[1];
    bool is_own = call->data.args[0] == PTRACE_TRACEME;
    *attach = (struct attach_call){.id = call->id,
                                   .thread = is_own ? caller : process_tree_find_thread(sandbox->pid, number),
                                   .debugger = is_own ? process_parent(caller) : process_of(caller),
                                   .is_threads_own = is_own};
    /* PID 1 is neither traced nor a tracer: it would take a stop for the end of the job. */
    if (is_own ? attach->debugger == sandbox->pid : number == 1)
        return DEBUG_REFUSED;
    if (!sandbox->spec->allows_tracing && !(attach->thread && processes_share_memory(caller, attach->thread)))
        return DEBUG_REFUSED;
    if (!attach->thread)
        return DEBUG_NO_SUCH_THREAD;
    return record_unless_ring(debuggers, attach, caller) ? DEBUG_ATTACHES : DEBUG_REFUSED;
}

enum debug_answer debuggers_judge(struct debuggers *debuggers, const struct sandbox *sandbox,
                                  const struct seccomp_notif *call, struct attach_call *attach)
{
    bool allows_all = sandbox->spec->allows_tracing;
    uint64_t request = call->data.args[0];
    if (call->data.nr == SYS_process_vm_readv || call->data.nr == SYS_process_vm_writev)
        return allows_all ? DEBUG_ALLOWED : DEBUG_REFUSED;
    if (call->data.nr != SYS_ptrace)
        return DEBUG_REFUSED;
    if (request == PTRACE_ATTACH || (allows_all && (request == PTRACE_SEIZE || request == PTRACE_TRACEME)))
        return judge_attach(debuggers, sandbox, call, attach);
    /* The kernel refuses the rest for a thread that the caller does not trace. */
    return allows_all || (is_listed(&debuggers->tracers, (pid_t)call->pid) && is_part_of_leak_check(request))
               ? DEBUG_ALLOWED
               : DEBUG_REFUSED;
}

void debuggers_forget(struct debuggers *debuggers)
{
    free(debuggers->tracers.items);
    free(debuggers->tracees.items);
    *debuggers = (struct debuggers){0};
}
