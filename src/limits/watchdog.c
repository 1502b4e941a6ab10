/* The limiter for a host with no cgroup: the supervisor samples the job's processes through /proc. */
#include "limits/limiter.h"

#include "util/units.h"

/* An exact measure takes one part in this many of a core. */
enum { EXACT_MEASURE_SHARE = 1000, DOUBTFUL_MEASURE_SHARE = 100 };

/* Returns an upper bound on the memory in use. Only a lower bound can stop the job. */
static uint64_t sample_memory(struct limiter *limiter, nanoseconds now, enum held_memory kinds)
{
    uint64_t sum = 0, largest = 0, held, limit = limiter->memory_limit;
    FOR_EACH (task, limiter->tasks.list) {
        sum += task->own + task->page_tables;
        largest = MAX(largest, task->own + task->page_tables);
        limiter->peak_file_backed = MAX(limiter->peak_file_backed, task->file_backed + task->shared);
    }
    limiter->own_estimate = MAX(largest, MIN(sum, limiter->own_estimate + limiter->tasks.growth));
    if (kernel_memory_measure(&limiter->kernel_memory, &limiter->tasks, kinds,
                              excess(limit, limiter->own_estimate), &held) < 0) {
        limiter_set_breach(limiter, STATUS_ERROR);
        return 0;
    }
    limiter_check_memory(limiter, largest + held);

    bool could_be_over = limiter->own_estimate + held > limit;
    bool could_be_a_peak =
        sum + held > limiter->peak_memory + limiter->engine_memory && now >= limiter->next_exact_measure;
    if (limiter->breach == STATUS_OK && sum > largest && (could_be_over || could_be_a_peak)) {
        nanoseconds cpu_before = read_clock(CLOCK_THREAD_CPUTIME_ID);
        limiter->own_estimate = tasks_measure_exactly(
            &limiter->tasks, limiter->ops->find_vfork_children
                                 ? limiter->ops->find_vfork_children(limiter)
                                 : process_tree_find_vfork_children(limiter->sandbox->pid));
        nanoseconds cost = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
        /* A short-lived child can make the measure too low, so repeat it sooner if the job forks near the
         * limit. */
        bool is_doubtful = sum + held > limit && limiter->tasks.growth;
        limiter->next_exact_measure =
            now + cost * (is_doubtful ? DOUBTFUL_MEASURE_SHARE : EXACT_MEASURE_SHARE);
        limiter_check_memory(limiter, limiter->own_estimate + held);
    }
    return limiter->own_estimate + held;
}

/* If the job has been idle, any change in the host's shared memory is someone else's. */
static bool has_been_idle(struct limiter *limiter)
{
    uint64_t host_total = limiter->kernel_memory.mappings.requested ? host_shared_memory() : 0;
    if (!job_is_idle(&limiter->idle_check, &limiter->tasks))
        return false;
    limiter->kernel_memory.mappings.host_total = host_total;
    return true;
}

static uint64_t sample_job(struct limiter *limiter, nanoseconds now, nanoseconds *interval)
{
    /* A job that is making processes is watched closely, since they may be gone by the next sample. */
    if (limiter->tasks.threads > MAX(limiter->peak_threads, 1))
        *interval = SHORTEST_INTERVAL;
    limiter_check_threads(limiter, limiter->tasks.threads);
    return sample_memory(limiter, now, HELD_ANYWHERE);
}

/* A guest's pipes and sockets are in the engine's own memory. */
static uint64_t sample_engine(struct limiter *limiter, nanoseconds now, nanoseconds *interval)
{
    (void)interval;
    limiter_check_threads(limiter, limiter->tasks.threads);
    return sample_memory(limiter, now, HELD_IN_NAMED_SEGMENTS);
}

/* The high-water mark also counts mapped files. So it fails a job only if the samples could have missed that
 * much, and the job's own files do not explain it. */
static void finish_job(struct limiter *limiter, const struct init_report *last)
{
    uint64_t mark = limiter_high_water(limiter, last), limit = limiter->memory_limit;
    limiter_check_threads(limiter, last->last_processes);
    limiter->peak_memory = MAX(limiter->peak_memory, mark);
    limiter->passed_limit_unseen = mark > limit;
    if (limiter->was_late &&
        excess(mark, limiter->copied_bytes + limiter->peak_disk) > limit + limit / TOLERANCE_PARTS)
        limiter_set_breach(limiter, STATUS_MEMORY);
}

const struct limiter_ops watchdog_limiter = {
    "watchdog",           "rlimit",           .is_idle = has_been_idle, .sample = sample_job,
    .finish = finish_job, .needs_tasks = true};
const struct limiter_ops engine_watchdog_limiter = {"watchdog", "rlimit", .is_idle = has_been_idle,
                                                    .sample = sample_engine, .needs_tasks = true};
