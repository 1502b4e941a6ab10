/* Run by the supervisor: counts the job's CPU time, and checks it against limits.cpu_time. There are several
 * measures: the cgroup's, the samples of /proc, and PID 1's last report. None counts a process twice, so the
 * largest stands. */
#include "limits/limiter.h"

#include "result/verdict_text.h"
#include "util/units.h"

/* Near the limit. /proc gives the time in steps of 10 ms, so sampling more often would gain little. */
#define SHORTEST_CPU_INTERVAL (4 * MILLISECOND)

uint64_t limiter_cpu_ms(const struct limiter *limiter)
{
    return limiter->cpu_time.total - limiter->cpu_time.before;
}

uint64_t limiter_unwaited_ms(const struct limiter *limiter)
{
    return limiter->cpu_time.unwaited_us ? *limiter->cpu_time.unwaited_us / 1000 : 0;
}

void limiter_raise_cpu_time(struct limiter *limiter, uint64_t at_least_ms)
{
    if (!limiter->cpu_time.is_final)
        limiter->cpu_time.total = MAX(limiter->cpu_time.total, at_least_ms);
}

/* PID 1 is read last, so that none of its time is taken for the job's. */
static void measure_cgroup(struct limiter *limiter)
{
    nanoseconds all = cgroup_cpu_time(limiter->cgroup);
    clockid_t init;
    if (all < 0)
        limiter_set_breach(limiter, STATUS_ERROR);
    if (limiter->sandbox->pid && clock_getcpuclockid(limiter->sandbox->pid, &init) == 0)
        limiter->cpu_time.of_init = read_clock(init);
    if (all > limiter->cpu_time.of_init)
        limiter_raise_cpu_time(limiter, (uint64_t)((all - limiter->cpu_time.of_init) / MILLISECOND));
}

nanoseconds limiter_check_cpu_time(struct limiter *limiter)
{
    if (limiter->cgroup->folder >= 0)
        measure_cgroup(limiter);
    uint64_t limit = limiter->cpu_time.limit, used = limiter_cpu_ms(limiter);
    if (limit && used > limit)
        limiter_set_breach(limiter, STATUS_CPU_TIME);
    if (!limit || limiter->cpu_time.is_final)
        return NEVER;
    nanoseconds left = (nanoseconds)excess(limit, used) * MILLISECOND;
    return MAX(left / limiter->sandbox->spec->cpu_count, SHORTEST_CPU_INTERVAL);
}

void limiter_restart_cpu_time(struct limiter *limiter)
{
    limiter->cpu_time.before = limiter->cpu_time.total;
    limiter->cpu_time.limit = limiter->job->cpu_time_ms;
}

void limiter_stop_cpu_time(struct limiter *limiter)
{
    if (limiter->ops->needs_tasks)
        limiter_refresh_tasks(limiter);
    limiter_check_cpu_time(limiter);
    limiter->cpu_time.is_final = true;
}

void limiter_finish_cpu_time(struct limiter *limiter, const struct init_report *last)
{
    limiter_raise_cpu_time(limiter, cpu_ms_of(&last->usage) + limiter_unwaited_ms(limiter));
    limiter_check_cpu_time(limiter);
}
