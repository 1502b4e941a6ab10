/* The limits that are really in force. A job cannot have more than the caller could give it. */
#include "core/spec.h"

#include <sys/resource.h>

static void lower(struct number_setting *limit, uint64_t most, const char *reason)
{
    if (most < limit->value)
        *limit = (struct number_setting){MAX(most, 1), {.place = reason}};
}

void limits_fit_to_caller(struct limit_settings *limits)
{
    struct rlimit own;
    cpu_set_t cores;
    if (getrlimit(RLIMIT_NOFILE, &own) == 0)
        lower(&limits->open_files, own.rlim_max, "the caller's ulimit -Hn");
    /* A user namespace keeps its maker's soft limit, which does not bind root. Two places are sbxrun's. */
    if (getrlimit(RLIMIT_NPROC, &own) == 0)
        lower(&limits->processes, MAX(geteuid() ? own.rlim_cur : own.rlim_max, 2) - 2,
              "the caller's ulimit -u");
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
        lower(&limits->millicpus, 1000 * (uint64_t)CPU_COUNT(&cores), "the caller's cores");
}
