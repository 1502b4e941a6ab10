/* The limiter for a host with a delegated cgroup. The kernel enforces the limits. The supervisor reads its
 * counters, and raises the memory limit by the size of the files in the scratch. */
#include "limits/limiter.h"

#include "util/units.h"

static int attach(struct limiter *limiter, struct resources *resources, struct error *error)
{
    if (cgroup_create(limiter->cgroup, limiter->limits, error) < 0)
        return -1;
    resources->cgroup = limiter->cgroup->folder;
    return 0;
}

static uint64_t measure(struct limiter *limiter)
{
    struct cgroup_use use;
    uint64_t before = cgroup_disk_charge(limiter->disk.bytes, limiter->disk.inodes);
    if (cgroup_measure(limiter->cgroup, &use) < 0) {
        limiter_set_breach(limiter, STATUS_ERROR);
        return 0;
    }
    /* The disk is measured before and after, so that a file written or deleted meanwhile is not taken for
     * memory. */
    limiter_check_disk(limiter);
    uint64_t after = cgroup_disk_charge(limiter->disk.bytes, limiter->disk.inodes);
    /* What earlier steps of a session wrote is charged to their cgroups, not to this one. */
    if (limiter->has_earlier_files) {
        uint64_t most = cgroup_disk_charge(use.in_files, limiter->disk.inodes);
        before = MIN(before, most);
        after = MIN(after, most);
    }
    uint64_t in_use = excess(use.pinned, MAX(before, after));
    limiter_check_memory(limiter, in_use);
    if (use.killed_for_memory && !use.reached_its_limit) {
        limiter->host_ran_out = true;
        limiter_set_breach(limiter, STATUS_ERROR);
    } else if (use.killed_for_memory) {
        limiter->peak_memory = MAX(limiter->peak_memory, limiter->memory_limit - limiter->engine_memory);
        limiter_set_breach(limiter, STATUS_MEMORY);
    }
    if (use.refused_a_process)
        limiter_check_threads(limiter, limiter->limits->processes + 1);
    if (cgroup_allow_for_disk(limiter->cgroup, after, use.pinned) < 0)
        limiter_set_breach(limiter, STATUS_ERROR);
    return in_use;
}

static uint64_t sample(struct limiter *limiter, nanoseconds now, nanoseconds *interval)
{
    (void)now, (void)interval;
    return measure(limiter);
}

static void finish_engine(struct limiter *limiter, const struct init_report *last)
{
    (void)last;
    measure(limiter);
}

static void finish_job(struct limiter *limiter, const struct init_report *last)
{
    uint64_t mark = limiter_high_water(limiter, last);
    measure(limiter);
    limiter_check_threads(limiter, last->last_processes);
    /* The kernel enforced the limit, so a higher mark can only come from mapped files. */
    if (mark <= limiter->memory_limit)
        limiter->peak_memory = MAX(limiter->peak_memory, mark);
}

const struct limiter_ops cgroup_limiter = {"cgroup", "cgroup", .attach = attach, .sample = sample,
                                           .finish = finish_job};
const struct limiter_ops engine_cgroup_limiter = {"cgroup", "cgroup", .attach = attach, .sample = sample,
                                                  .finish = finish_engine};
