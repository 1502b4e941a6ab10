/* The calls that name a process. With no PID namespace, the tracer keeps them within the job. */
#include "core/landlock/internal.h"

#include "util/units.h"

#include <signal.h>
#include <sys/resource.h>

/* The id is the argument in the handler's `path`. Another thread could end, and its id become a stranger's,
 * before the call runs. So the call gets the id of the process, which outlasts it. */
static long only_own_process(struct call *call)
{
    uint64_t *wanted = &call->args[call->handler->path - 1];
    const struct task *other = task_named((pid_t)*wanted);
    if ((pid_t)*wanted && (!other || other->pid != call->task->pid))
        return other ? -EPERM : -ESRCH;
    *wanted = other ? (uint64_t)other->pid : 0;
    return PROCEED;
}

/* For a call whose first argument is an id. Returns PROCEED if that is the caller's own, an error if it is
 * not the job's, and otherwise 0: then the tracer makes the call, since the id cannot be reused while the
 * tracer is busy. */
static long check_subject(const struct call *call)
{
    pid_t wanted = (pid_t)call->args[0];
    const struct task *other = task_named(wanted);
    return !wanted || other == call->task ? PROCEED : other && !other->is_zombie ? 0 : -ESRCH;
}

static long on_resource_limit(struct call *call)
{
    struct rlimit new, old;
    long outcome = check_subject(call);
    if (outcome)
        return outcome;
    if (call->args[2] && !task_read(call->task, call->args[2], &new, sizeof new))
        return -EFAULT;
    if (prlimit((pid_t)call->args[0], (unsigned)call->args[1], call->args[2] ? &new : NULL, &old) < 0)
        return -errno;
    return !call->args[3] || task_write(call->task, call->args[3], &old, sizeof old) ? 0 : -EFAULT;
}

static long on_scheduler(struct call *call)
{
    struct sched_param given;
    bool has_policy = same(call->handler->name, "sched_setscheduler");
    long outcome = check_subject(call);
    if (outcome)
        return outcome;
    if (!task_read(call->task, call->args[1 + has_policy], &given, sizeof given))
        return -EFAULT;
    return result_of(has_policy ? sched_setscheduler((pid_t)call->args[0], (int)call->args[1], &given)
                                : sched_setparam((pid_t)call->args[0], &given));
}

/* As in a cpuset: cores that the job lacks are dropped, and the kernel refuses an empty set. */
static long on_set_affinity(struct call *call)
{
    cpu_set_t wanted = {0};
    if (!task_read(call->task, call->args[2], &wanted, MIN((unsigned)call->args[1], sizeof wanted)))
        return -EFAULT;
    const struct task *subject = (pid_t)call->args[0] ? task_named((pid_t)call->args[0]) : call->task;
    if (!subject || subject->is_zombie)
        return -ESRCH;
    CPU_AND(&wanted, &wanted, &tracer->setup.spec->cpus);
    return result_of(sched_setaffinity(subject->tid, sizeof wanted, &wanted));
}

/* These only read a number, so a reused id does no harm. */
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

/* The watchdog must learn of shared memory as it is made, since /proc may not show it later. */
static long on_shared_mapping(struct call *call)
{
    struct tracer_counts *counts = tracer->counts;
    uint64_t length = MIN(call->args[1], TIB) + PAGE_BYTES;
    counts->longest_mapping = MAX(counts->longest_mapping, length);
    counts->mapped_bytes = MIN(counts->mapped_bytes + length, 1024 * TIB);
    return PROCEED;
}

const struct handler process_handlers[] = {
    {.name = "mmap", on_shared_mapping},
    {.name = "brk", on_low_brk},
    {.name = "kill", on_kill},
    {"tkill", on_kill_thread, .path = 1},
    {"tgkill", on_kill_thread, .path = 2},
    {"rt_sigqueueinfo", only_own_process, .path = 1},
    {"rt_tgsigqueueinfo", only_own_process, .path = 1},
    {"fcntl", only_own_process, .path = 3},
    {.name = "prlimit64", on_resource_limit},
    {.name = "sched_setaffinity", on_set_affinity},
    {.name = "sched_setparam", on_scheduler},
    {.name = "sched_setscheduler", on_scheduler},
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
