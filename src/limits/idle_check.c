/* Detects an idle job from /proc/PID/schedstat, which counts each time a thread runs. If every process was
 * seen asleep after the counts were read, and the counts have not changed, then none has run since. In any
 * other case the caller takes a full sample. */
#include "limits/idle_check.h"

#include <stdio.h>
#include <string.h>

static bool is_unchanged(struct schedstat *schedstat, int proc, int pid)
{
    char now[sizeof schedstat->counters], path[32];
    if (schedstat->pid != pid) {
        if (schedstat->pid)
            close_fd(&schedstat->fd);
        snprintf(path, sizeof path, "%d/schedstat", pid);
        *schedstat = (struct schedstat){.pid = pid, .fd = openat(proc, path, O_RDONLY | O_CLOEXEC)};
    }
    /* A kernel without these statistics always says "0 0 0". */
    bool unchanged = reread_text(schedstat->fd, now, sizeof now) > 0 && !ends_with(now, " 0\n") &&
                     same(now, schedstat->counters);
    memcpy(schedstat->counters, now, sizeof now);
    return unchanged;
}

bool job_is_idle(struct idle_check *idle_check, const struct tasks *tasks)
{
    size_t count = tasks->list.count;
    bool all_sleep = count && count <= MAX_IDLE_TASKS && tasks->threads == count;
    FOR_EACH (task, tasks->list)
        all_sleep &= task->state == 'S';
    bool is_idle = all_sleep && idle_check->count == count;
    idle_check->count = all_sleep ? count : 0;
    for (size_t i = 0; i < idle_check->count; i++)
        is_idle &= is_unchanged(&idle_check->schedstats[i], tasks->proc, tasks->list.items[i].pid);
    return is_idle;
}
