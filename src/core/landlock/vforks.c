/* Tells the watchdog which processes run in their parent's memory. It would ask kcmp, but Docker's filter
 * refuses that. */
#include "core/landlock/internal.h"

/* Of the job's CPU time: the job needs that to use more memory, and a busy host does not add to it. */
#define LONGEST_WAIT_FOR_PARENT (100 * MILLISECOND)

static struct {
    pid_t parent;            /* 0 if the row is free */
    nanoseconds waits_since; /* the job's CPU time when the parent was first missed; or 0 */
} vforks[MAX_VFORKS];

void vfork_start(pid_t parent, pid_t child)
{
    size_t row = MAX_VFORKS;
    for (size_t i = MAX_VFORKS; i-- > 0;) {
        if (tracer->counts->vfork_children[i] == child) {
            vforks[i].parent = parent;
            return;
        }
        row = vforks[i].parent ? row : i;
    }
    if (row < MAX_VFORKS) {
        vforks[row].parent = parent;
        vforks[row].waits_since = 0;
        tracer->counts->vfork_children[row] = child;
    }
}

void vforks_end(pid_t tid)
{
    for (size_t i = 0; i < MAX_VFORKS; i++)
        if (vforks[i].parent && (vforks[i].parent == tid || tracer->counts->vfork_children[i] == tid))
            tracer->counts->vfork_children[i] = vforks[i].parent = 0;
}

void vforks_end_orphans(nanoseconds job_cpu)
{
    for (size_t i = 0; i < MAX_VFORKS; i++) {
        if (vforks[i].parent != PARENT_UNKNOWN)
            continue;
        if (!vforks[i].waits_since)
            vforks[i].waits_since = job_cpu;
        else if (job_cpu - vforks[i].waits_since > LONGEST_WAIT_FOR_PARENT)
            vforks_end(tracer->counts->vfork_children[i]);
    }
}
