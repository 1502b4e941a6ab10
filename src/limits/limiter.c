/* Run by the supervisor: the part that all limiters share. It checks the disk limit, enforces a fraction of a
 * core, decides when to sample, and words the verdict. */
#include "limits/limiter.h"

#include "result/verdict_text.h"
#include "util/units.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statfs.h>

/* Sampling takes one part in this many of a core. */
enum { SAMPLE_SHARE = 400 };

#define FIRST_INTERVAL (4 * MILLISECOND)
#define USUAL_INTERVAL (10 * MILLISECOND)
#define LONGEST_INTERVAL (50 * MILLISECOND)
#define LONGEST_IDLE_SKIP (250 * MILLISECOND) /* deferred scans must still run */
#define LATE (20 * MILLISECOND)
#define MARK_ERROR (256 * KIB) /* the kernel's counts of pages are not exact */
#define CPU_BURST (20 * MILLISECOND)

void limiter_set_breach(struct limiter *limiter, enum run_status status)
{
    if (limiter->breach == STATUS_OK) {
        limiter->breach = status;
        limiter->failure = errno;
    }
}

static nanoseconds time_to_fill(const struct limiter *limiter, uint64_t used, uint64_t limit)
{
    return (nanoseconds)(excess(limit + limit / TOLERANCE_PARTS, used) / FILL_RATE /
                         limiter->sandbox->spec->cpu_count);
}

int limiter_attach(struct limiter *limiter, const struct sandbox_spec *spec, struct cgroup *cgroup,
                   struct resources *resources, struct error *error)
{
    static const struct limiter_ops *const all[] = {[LIMITER_WATCHDOG] = &watchdog_limiter,
                                                    [LIMITER_CGROUP] = &cgroup_limiter,
                                                    [LIMITER_ENGINE_WATCHDOG] = &engine_watchdog_limiter,
                                                    [LIMITER_ENGINE_CGROUP] = &engine_cgroup_limiter,
                                                    [LIMITER_TRACER] = &tracer_limiter};
    limiter->ops = all[spec->limiter];
    limiter->cgroup = cgroup;
    limiter->limits = &spec->limits;
    return limiter->ops->attach ? limiter->ops->attach(limiter, resources, error) : 0;
}

void limiter_start(struct limiter *limiter, const struct sandbox *sandbox, const struct limits *job_limits,
                   const struct job_spec *job, struct result *result)
{
    if (!limiter->ops) {
        limiter->next_sample = NEVER;
        limiter->tasks.proc = -1;
        return;
    }
    bool whole_cores = limiter->limits->millicpus >= 1000 * (uint64_t)sandbox->spec->cpu_count;
    bool has_quota = limiter->cgroup->folder >= 0 && limiter->cgroup->has_cpu;
    limiter->sandbox = sandbox;
    limiter->job_limits = job_limits;
    limiter->job = job;
    limiter->memory_limit = limiter->limits->memory;
    limiter->throttles = !whole_cores && !has_quota;
    limiter->tasks = (struct tasks){.proc = sandbox->monitors[MONITOR_PROC],
                                    .job_has_own_memory = sandbox->ops->request != NULL,
                                    .has_reapers = sandbox->ops->has_reapers};
    limiter->cpu_time = (struct cpu_time){.limit = sandbox->spec->starts_later ? 0 : job->cpu_time_ms};
    /* A job inherits its cores from PID 1. */
    limiter->init_is_pinned = !limiter->ops->init_works_for_job && !sandbox->ops->has_reapers;
    limiter->last_sample = clock_now();
    limiter->next_sample =
        limiter->last_sample + MIN(FIRST_INTERVAL, time_to_fill(limiter, 0, limiter->memory_limit));
    if (kernel_memory_start(&limiter->kernel_memory, sandbox, limiter->ops->meters, limiter->state,
                            limiter->copied_bytes) < 0 ||
        shared_disk_start(&limiter->shared_disk, sandbox) < 0)
        limiter_set_breach(limiter, STATUS_ERROR);

    result->memory_by = limiter->ops->memory_by;
    result->processes_by = limiter->ops->processes_by;
    result->cpus_by = has_quota ? "cgroup" : limiter->throttles ? "watchdog" : "affinity";
    result->disk_by = limiter->ops->disk_by              ? limiter->ops->disk_by
                      : limiter->shared_disk.disks.count ? "watchdog"
                                                         : "tmpfs";
}

/* PID 1 sized the file system at what it held, plus the budget, plus one. */
static void measure_tmpfs(struct limiter *limiter)
{
    struct statfs now;
    if (fstatfs(limiter->sandbox->storage[STORAGE_SCRATCH], &now) < 0) {
        limiter_set_breach(limiter, STATUS_ERROR);
        return;
    }
    uint64_t page = (uint64_t)now.f_bsize;
    limiter->starts_full &= now.f_bfree == 0 || now.f_ffree == 0;
    limiter->disk = (struct disk_use){
        .bytes = excess(howmany(limiter->limits->disk, page) + 1, now.f_bfree) * page,
        .inodes = excess(disk_inode_budget(limiter->limits) + 1, now.f_ffree),
        .out_of_bytes = (now.f_bfree == 0 && !limiter->starts_full) || limiter->disk.out_of_bytes,
        .out_of_inodes = now.f_ffree == 0 && !limiter->starts_full,
    };
}

void limiter_check_disk(struct limiter *limiter)
{
    if (limiter->breach == STATUS_DISK && limiter->shared_disk.disks.count)
        return;
    if (limiter->ops->measure_disk)
        limiter->disk = limiter->ops->measure_disk(limiter);
    else
        measure_tmpfs(limiter);
    limiter->peak_disk = MAX(limiter->peak_disk, limiter->disk.bytes);
    if (limiter->disk.out_of_bytes || limiter->disk.out_of_inodes)
        limiter_set_breach(limiter, STATUS_DISK);
}

uint64_t limiter_check_shared_disk(struct limiter *limiter, bool is_last)
{
    struct shared_disk *disk = &limiter->shared_disk;
    if (!disk->disks.count || limiter->breach != STATUS_OK ||
        (limiter->is_between_steps && !disk->counter && shared_disk_is_unused(disk)))
        return 0;
    struct disk_use use = shared_disk_measure(disk, limiter->cpu_time.total, is_last);
    if (use.out_of_bytes || use.out_of_inodes || disk->is_nearly_full) {
        limiter->disk = use;
        limiter_set_breach(limiter, STATUS_DISK);
    }
    return use.bytes;
}

void limiter_check_memory(struct limiter *limiter, uint64_t bytes)
{
    limiter->last_memory = bytes;
    limiter->peak_memory = MAX(limiter->peak_memory, excess(bytes, limiter->engine_memory));
    if (bytes > limiter->memory_limit)
        limiter_set_breach(limiter, STATUS_MEMORY);
}

void limiter_check_threads(struct limiter *limiter, uint64_t threads)
{
    limiter->peak_threads = MAX(limiter->peak_threads, threads);
    if (threads > limiter->limits->processes)
        limiter_set_breach(limiter, STATUS_PROCESSES);
}

/* Enforces a fraction of a core by pausing the job while it has used more than its share. */
static void sample_cpu(struct limiter *limiter, nanoseconds now)
{
    nanoseconds elapsed = now - limiter->last_sample, used = limiter->tasks.cpu_used;
    /* The CPU time of a process that nobody waited for is lost, so assume the most. */
    if (limiter->tasks.lost_cpu_time)
        used = MAX(used, MIN(elapsed, LONGEST_INTERVAL) * limiter->sandbox->spec->cpu_count);
    nanoseconds earned = elapsed / 1000 * (nanoseconds)limiter->limits->millicpus;
    limiter->cpu_debt = MAX(limiter->cpu_debt + used - earned, -CPU_BURST);
    limiter->wants_pause = limiter->cpu_debt > (limiter->wants_pause ? 0 : CPU_BURST);
    if (limiter->cpu_debt > SECOND * limiter->sandbox->spec->cpu_count)
        limiter_set_breach(limiter, STATUS_CPUS);
}

void limiter_refresh_tasks(struct limiter *limiter)
{
    uint64_t unwaited_ms = limiter_unwaited_ms(limiter);
    if (tasks_refresh(&limiter->tasks) < 0)
        limiter_set_breach(limiter, STATUS_ERROR);
    limiter_raise_cpu_time(limiter, tasks_cpu_ms(&limiter->tasks, unwaited_ms));
    /* PID 1 was pinned only so that the job inherits its cores. Unpinned, it answers commands sooner. */
    cpu_set_t ours;
    if (limiter->init_is_pinned && limiter->tasks.list.count && sched_getaffinity(0, sizeof ours, &ours) == 0)
        limiter->init_is_pinned = sched_setaffinity(limiter->sandbox->pid, sizeof ours, &ours) < 0;
}

static void check_lateness(struct limiter *limiter, nanoseconds now)
{
    limiter->was_late |= now - limiter->next_sample > LATE;
}

/* A sample reads every process, so with many of them it comes less often, but not if the job could meanwhile
 * start as many as its limit leaves. The other limits shorten it again where they need to. */
static nanoseconds longest_interval(const struct limiter *limiter)
{
    uint64_t room = excess(limiter->limits->processes, limiter->tasks.threads);
    nanoseconds for_processes = (nanoseconds)MIN(limiter->tasks.list.count, room / 4) * MILLISECOND;
    return MIN(MAX(for_processes, LONGEST_INTERVAL), LONGEST_IDLE_SKIP);
}

void limiter_sample(struct limiter *limiter)
{
    nanoseconds now = clock_now(), interval = USUAL_INTERVAL;
    uint64_t disk_before = limiter->disk.bytes;
    if (!limiter->ops) {
        limiter->next_sample = NEVER;
        return;
    }
    check_lateness(limiter, now);
    if (limiter->ops->is_idle && !limiter->throttles && !limiter->shared_disk.counter &&
        limiter->ops->is_idle(limiter) &&
        (now - limiter->last_sample < LONGEST_IDLE_SKIP || limiter->is_between_steps)) {
        nanoseconds safe = MIN(time_to_fill(limiter, limiter->last_memory, limiter->memory_limit), SECOND);
        limiter->next_sample =
            now + (limiter->is_between_steps ? MAX(safe, limiter->interval) : limiter->interval);
        return;
    }
    limiter_check_disk(limiter);
    if (limiter->ops->needs_tasks || limiter->throttles) {
        limiter_refresh_tasks(limiter);
        if (limiter->throttles)
            sample_cpu(limiter, now);
        else
            interval = MIN(MAX(interval, (clock_now() - now) * SAMPLE_SHARE), longest_interval(limiter));
    }
    /* With nothing to read from /proc, the kernel is keeping the limits. */
    if (limiter->is_between_steps && !limiter->ops->needs_tasks && !limiter->throttles)
        interval = SECOND;
    uint64_t memory = limiter->ops->sample(limiter, now, &interval);
    interval = MIN(interval, time_to_fill(limiter, memory, limiter->memory_limit));
    nanoseconds until_spent = limiter_check_cpu_time(limiter);
    interval = MIN(interval, until_spent);
    /* The kernel keeps the disk limit. A sample only has to see the disk full before the job cleans up. */
    nanoseconds until_full = time_to_fill(limiter, limiter->disk.bytes, limiter->limits->disk);
    interval =
        MIN(interval, limiter->disk.bytes > disk_before ? until_full : MAX(until_full, FIRST_INTERVAL));
    uint64_t shared = limiter_check_shared_disk(limiter, false);
    if (shared)
        interval = MIN(interval, time_to_fill(limiter, shared, limiter->limits->disk));
    limiter->last_sample = now;
    limiter->interval = MAX(interval, SHORTEST_INTERVAL);
    limiter->next_sample = now + limiter->interval;
}

void limiter_discount_engine(struct limiter *limiter)
{
    limiter_sample(limiter);
    limiter->engine_memory = limiter->last_memory;
    limiter->memory_limit = MIN(limiter->memory_limit, limiter->engine_memory + limiter->job_limits->memory);
    limiter->peak_memory = 0;
    limiter->next_sample = clock_now() + SHORTEST_INTERVAL;
}

void limiter_restart(struct limiter *limiter)
{
    limiter_refresh_tasks(limiter);
    limiter_check_cpu_time(limiter);
    limiter_restart_cpu_time(limiter);
    shared_disk_start_step(&limiter->shared_disk);
    limiter->own_estimate += limiter->tasks.growth; /* the next sample will not see this growth */
    limiter->last_sample = clock_now();
    limiter->next_sample = limiter->last_sample + SHORTEST_INTERVAL;
    limiter->cpu_debt = 0;
    limiter->wants_pause = false;
}

void limiter_on_thread(struct limiter *limiter)
{
    limiter_sample(limiter);
    limiter_check_threads(limiter, limiter->tasks.threads + 1);
}

void limiter_on_mapping(struct limiter *limiter, uint64_t length)
{
    if (kernel_memory_add_mapping(&limiter->kernel_memory, length) < 0)
        limiter_set_breach(limiter, STATUS_ERROR);
}

/* The kernel's high-water mark catches memory that came and went between samples. */
uint64_t limiter_high_water(const struct limiter *limiter, const struct init_report *last)
{
    uint64_t mark = (uint64_t)last->usage.ru_maxrss * KIB;
    return mark > last->inherited_peak + MARK_ERROR ? excess(mark, limiter->peak_file_backed) : 0;
}

void limiter_finish(struct limiter *limiter, const struct init_report *last)
{
    if (!limiter->ops) {
        limiter_raise_cpu_time(limiter, cpu_ms_of(&last->usage));
        return;
    }
    limiter_check_disk(limiter);
    check_lateness(limiter, clock_now());
    if (limiter->ops->finish)
        limiter->ops->finish(limiter, last);
    limiter_finish_cpu_time(limiter, last);
    limiter_check_shared_disk(limiter, true);
}

const char *limiter_explain_breach(const struct limiter *limiter)
{
    const struct limits *limits = limiter->job_limits;
    switch (limiter->breach) {
    case STATUS_MEMORY:
        return arena_format("stopped at the memory limit of %s, with a peak of %s (%s)",
                            format_size(limits->memory).text, format_size(limiter->peak_memory).text,
                            limits->are_for_build ? "limits.build_memory" : "limits.memory, or -m");
    case STATUS_PROCESSES:
        return too_many_processes(limits, limiter->peak_threads);
    case STATUS_CPUS:
        return arena_format("stopped for running on while paused to keep it to %s CPUs (limits.cpus)",
                            format_thousandths(limits->millicpus).text);
    case STATUS_CPU_TIME:
        return arena_format("stopped at the limit of %s of CPU time (limits.cpu_time)",
                            format_duration(limiter->cpu_time.limit).text);
    case STATUS_DISK:
        if (!limiter->disk.out_of_bytes && !limiter->disk.out_of_inodes &&
            limiter->shared_disk.is_nearly_full)
            return arena_format(
                "stopped, since the project's disk is nearly full and has lost more than %s (limits.disk)",
                format_size(limits->disk).text);
        if (limiter->disk.out_of_bytes)
            return arena_format("stopped at the disk limit of %s, with all of it in use (limits.disk)",
                                format_size(limits->disk).text);
        return arena_format("stopped at the limit of %" PRIu64
                            " files, one for each 16K of the disk limit of %s (limits.disk)",
                            disk_inode_budget(limits), format_size(limits->disk).text);
    default:
        if (limiter->host_ran_out)
            return "killed within limits.memory, because the host or an enclosing cgroup ran out of memory; "
                   "run fewer jobs at once";
        return arena_format("stopped because its use of resources could not be measured: %s",
                            strerror(limiter->failure));
    }
}
