/* The tracer's list of the job's threads. An id in it cannot be anyone else's until the tracer has waited
 * for that thread, which is what makes it safe to signal. */
#include "core/landlock/internal.h"

#include "util/process_tree.h"

#include <signal.h>
#include <stdio.h>

traced_list traced;
static nanoseconds cpu_of_ended;

struct task *task_find(pid_t tid)
{
    FOR_EACH (task, traced)
        if (task->tid == tid)
            return task;
    return NULL;
}

/* A thread that calls exec gives up its id before the tracer hears of that. */
const struct task *task_named(pid_t tid)
{
    const struct task *task = task_find(tid);
    return task && (task->tid == task->pid || tgkill(task->pid, tid, 0) == 0) ? task : NULL;
}

static void show_to_watchdog(pid_t pid, bool is_alive)
{
    char link[PATH_MAX], folder[32];
    snprintf(link, sizeof link, "%s/" STORE_PROCESSES "/%d", tracer->store, pid);
    snprintf(folder, sizeof folder, "/proc/%d", pid);
    must(is_alive ? symlink(folder, link) : unlink(link), "list the job's processes");
}

/* A zombie holds one of the host's pids until its parent reaps it, so it counts until then. */
static void forget_reaped(void)
{
    for (size_t i = traced.count; i-- > 0;)
        if (traced.items[i].is_zombie && kill(traced.items[i].tid, 0) < 0)
            traced.items[i] = traced.items[--traced.count];
}

struct task *task_add(pid_t tid, pid_t vfork_parent)
{
    forget_reaped();
    task_remove(tid);
    pid_t pid = (pid_t)process_status_field(tid, "\nTgid:", 10);
    PUSH(traced,
         (struct task){.tid = tid, .pid = pid ? pid : tid, .serial = tracer->counts->tasks_started++});
    if (traced.items[traced.count - 1].pid == tid) {
        /* In this order, or the watchdog could count the parent's memory twice. */
        if (vfork_parent)
            vfork_start(vfork_parent, tid);
        show_to_watchdog(tid, true);
    }
    tracer->counts->peak_tasks = MAX(tracer->counts->peak_tasks, traced.count);
    return traced.count > tracer->setup.spec->limits.processes ? NULL : &traced.items[traced.count - 1];
}

void task_remove(pid_t tid)
{
    vforks_end(tid);
    struct task *task = task_find(tid);
    if (task)
        *task = traced.items[--traced.count];
}

static nanoseconds cpu_of(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? read_clock(clock) : 0;
}

nanoseconds tasks_cpu_time(void)
{
    nanoseconds total = cpu_of_ended;
    FOR_EACH (task, traced)
        total += task->tid == task->pid && !task->is_zombie ? cpu_of(task->pid) : 0;
    return total;
}

void task_on_exit(pid_t tid)
{
    struct task *task = task_find(tid);
    if (task)
        passing_forget(task);
    if (!task || task->is_zombie || task->pid != tid) {
        task_remove(tid);
        return;
    }
    /* If its parent ignores SIGCHLD, the kernel adds this time to nobody's. */
    cpu_of_ended += cpu_of(tid);
    vforks_end(tid);
    show_to_watchdog(tid, false);
    *task = (struct task){.tid = tid, .pid = tid, .is_zombie = true};
    for (size_t i = traced.count; i-- > 0;)
        if (traced.items[i].pid == tid && traced.items[i].tid != tid)
            traced.items[i] = traced.items[--traced.count];
}

bool task_take_slot(struct task *task)
{
    if (task->slot)
        return true;
    bool is_taken[SLOTS] = {0};
    FOR_EACH (other, traced)
        is_taken[other->slot] = true;
    for (unsigned slot = FIRST_SLOT; slot < SLOTS && !task->slot; slot++)
        task->slot = is_taken[slot] ? 0 : slot;
    return task->slot;
}

unsigned tasks_signal(pid_t group, pid_t spared, int signal)
{
    unsigned count = 0;
    FOR_EACH (task, traced)
        if (task->tid == task->pid && !task->is_zombie && task->pid != spared &&
            (!group || getpgid(task->pid) == group))
            count += kill(task->pid, signal) == 0;
    return count;
}
