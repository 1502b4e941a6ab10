/* The scheduler counts each time that it runs a thread. If the counts were read, every process was then seen
 * asleep, and the counts are still the same, then none has run since it was seen. Any doubt means a full
 * sample. */
#include "limits/idle_check.h"

#include <stdio.h>
#include <string.h>

static bool is_unchanged(struct sleeper *sleeper, int proc, int pid)
{
    char now[sizeof sleeper->counters], path[32];
    if (sleeper->pid != pid) {
        if (sleeper->pid)
            close_fd(&sleeper->fd);
        snprintf(path, sizeof path, "%d/schedstat", pid);
        *sleeper = (struct sleeper){.pid = pid, .fd = openat(proc, path, O_RDONLY | O_CLOEXEC)};
    }
    /* A kernel that does not count says "0 0 0". */
    bool unchanged = reread_text(sleeper->fd, now, sizeof now) > 0 && !ends_with(now, " 0\n") &&
                     same(now, sleeper->counters);
    memcpy(sleeper->counters, now, sizeof now);
    return unchanged;
}

bool job_is_idle(struct idle_check *idle_check, const struct tasks *tasks)
{
    size_t count = tasks->list.count;
    bool all_sleep = count && count <= MAX_STILL_TASKS && tasks->threads == count;
    FOR_EACH (task, tasks->list)
        all_sleep &= task->state == 'S';
    bool is_still = all_sleep && idle_check->count == count;
    idle_check->count = all_sleep ? count : 0;
    for (size_t i = 0; i < idle_check->count; i++)
        is_still &= is_unchanged(&idle_check->sleepers[i], tasks->proc, tasks->list.items[i].pid);
    return is_still;
}
