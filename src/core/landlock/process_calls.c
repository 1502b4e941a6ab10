/* The calls that name a process. With no PID namespace, the tracer keeps them within the job. */
#include "core/landlock/internal.h"

#include <signal.h>
#include <sys/resource.h>

/* The id is the argument in the handler's `path`. A thread's own process outlasts its call. */
static long only_own_process(struct call *call)
{
    pid_t wanted = (pid_t)call->args[call->handler->path - 1];
    const struct task *other = task_named(wanted);
    if (!wanted || (other && other->pid == call->task->pid))
        return PROCEED;
    return other ? -EPERM : -ESRCH;
}

static long only_own_job(struct call *call)
{
    return !(pid_t)call->args[0] || task_named((pid_t)call->args[0]) ? PROCEED : -ESRCH;
}

static long on_priority(struct call *call)
{
    pid_t wanted = (pid_t)call->args[1];
    if ((int)call->args[0] != PRIO_PROCESS || !wanted)
        return (int)call->args[0] == PRIO_PROCESS ? PROCEED : -EPERM;
    const struct task *other = task_named(wanted);
    if (!other || other->is_zombie)
        return -ESRCH;
    return same(call->handler->name, "getpriority")
               ? PROCEED
               : result_of(setpriority(PRIO_PROCESS, (id_t)wanted, (int)call->args[2]));
}

/* The tracer sends a signal to another process itself: by the time of the call, the id could be a stranger's.
 */
static long on_kill(struct call *call)
{
    pid_t wanted = (pid_t)call->args[0], own = call->task->pid;
    int signal = (int)call->args[1];
    if (signal < 0 || signal >= NSIG || wanted == INT_MIN)
        return -EINVAL;
    if (wanted == own)
        return PROCEED;
    if (wanted == -1)
        return tasks_signal(0, own, signal) ? 0 : -ESRCH;
    if (wanted <= 0)
        return tasks_signal(wanted ? -wanted : getpgid(own), 0, signal) ? 0 : -ESRCH;
    const struct task *other = task_named(wanted);
    return other ? result_of(kill(other->pid, other->is_zombie ? 0 : signal)) : -ESRCH;
}

static long on_kill_thread(struct call *call)
{
    const uint64_t *thread = call->args + call->handler->path - 1;
    const struct task *other = task_named((pid_t)thread[0]);
    bool names_process = thread != call->args;
    if (!other || other->is_zombie || (names_process && (pid_t)call->args[0] != other->pid))
        return -ESRCH;
    if (other == call->task || (names_process && other->pid == call->task->pid))
        return PROCEED;
    return result_of(tgkill(other->pid, other->tid, (int)thread[1]));
}

/* brk(0) only asks. Any other such address would unmap the tracer's pages. */
static long on_low_brk(struct call *call)
{
    call->args[0] = 0;
    return PROCEED;
}

const struct handler process_handlers[] = {
    {.name = "brk", on_low_brk},
    {.name = "kill", on_kill},
    {"tkill", on_kill_thread, .path = 1},
    {"tgkill", on_kill_thread, .path = 2},
    {"rt_sigqueueinfo", only_own_process, .path = 1},
    {"rt_tgsigqueueinfo", only_own_process, .path = 1},
    {"fcntl", only_own_process, .path = 3},
    {"prlimit64", only_own_process, .path = 1},
    {"sched_setparam", only_own_process, .path = 1},
    {"sched_setscheduler", only_own_process, .path = 1},
    {"getpriority", on_priority, .path = 2},
    {"setpriority", on_priority, .path = 2},
    {.name = "getpgid", only_own_job},
    {.name = "getsid", only_own_job},
    {.name = "sched_getaffinity", only_own_job},
    {.name = "sched_getattr", only_own_job},
    {.name = "sched_getparam", only_own_job},
    {.name = "sched_getscheduler", only_own_job},
    {.name = "sched_rr_get_interval", only_own_job},
    {0},
};
