#include "limits/limiter.h"

#include "backend/vm/host/cores.h"
#include "result/verdict_text.h"
#include "util/units.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statfs.h>

/* The fastest that one core fills memory or a tmpfs, in bytes a nanosecond. */
enum { FILL_RATE = 8, TOLERANCE_PARTS = 12 };
/* Each takes one part in this many of a core. */
enum { EXACT_MEASURE_SHARE = 1000, DOUBTFUL_MEASURE_SHARE = 100, SAMPLE_SHARE = 400 };

#define SHORTEST_INTERVAL MILLISECOND
#define FIRST_INTERVAL (4 * MILLISECOND)
#define USUAL_INTERVAL (10 * MILLISECOND)
#define LONGEST_INTERVAL (50 * MILLISECOND)
#define LONGEST_IDLE_SKIP (250 * MILLISECOND) /* some counts are put off, and must still come */
#define LATE (20 * MILLISECOND)
#define MARK_ERROR (256 * KIB) /* the kernel's counts of pages are not exact */
#define CPU_BURST (20 * MILLISECOND)

static void breach(struct meter *meter, enum run_status status)
{
    if (meter->breach == STATUS_OK) {
        meter->breach = status;
        meter->failure = errno;
    }
}

static nanoseconds time_to_fill(const struct meter *meter, uint64_t used, uint64_t limit)
{
    return (nanoseconds)(excess(limit + limit / TOLERANCE_PARTS, used) / FILL_RATE /
                         meter->sandbox->spec->cpu_count);
}

void meter_start(struct meter *meter, const struct sandbox *sandbox, struct result *result)
{
    const struct spec *spec = sandbox->spec;
    bool whole_cores = spec->limits->millicpus.value >= 1000 * (uint64_t)spec->cpu_count;
    bool has_quota = spec->has_cgroup && sandbox->cgroup->has_cpu;
    *meter = (struct meter){
        .sandbox = sandbox,
        .limits = spec->limits,
        .memory_limit = spec->limits->memory.value,
        .tasks = {.proc = sandbox->monitors[MONITOR_PROC], .counts_cpu = !whole_cores && !has_quota},
        .last_sample = clock_now(),
        .throttles = !whole_cores && !has_quota,
        .may_spread = spec->guest.isolation == ISOLATION_GVISOR,
        .starts_full = spec->request->session && spec->request->session->is_full,
        .init_is_pinned = true};
    meter->next_sample =
        meter->last_sample + MIN(FIRST_INTERVAL, time_to_fill(meter, 0, spec->limits->memory.value));
    kernel_memory_start(&meter->held, sandbox);
    result->memory_by = spec->has_cgroup ? "cgroup" : "watchdog";
    result->processes_by = spec->has_cgroup ? "cgroup" : "rlimit";
    result->cpus_by = has_quota ? "cgroup" : meter->throttles ? "watchdog" : "affinity";
    result->disk_by = "tmpfs";
    if (spec->guest.isolation == ISOLATION_GVISOR) {
        result->memory_by = "watchdog";
        result->processes_by = "guest-rlimit";
    } else if (spec->guest.isolation == ISOLATION_MICROVM) {
        result->memory_by = result->processes_by = "guest-cgroup";
        result->disk_by = "guest-tmpfs";
    }
}

/* PID 1 sized the file system at what it held, plus the budget, plus one. */
static void sample_disk(struct meter *meter)
{
    struct statfs now;
    if (fstatfs(meter->sandbox->storage[STORAGE_SCRATCH], &now) < 0) {
        breach(meter, STATUS_ERROR);
        return;
    }
    uint64_t page = (uint64_t)now.f_bsize;
    meter->starts_full &= now.f_bfree == 0 || now.f_ffree == 0;
    meter->disk = (struct disk_use){
        .bytes = excess(howmany(meter->limits->disk.value, page) + 1, now.f_bfree) * page,
        .inodes = excess(disk_inode_budget(meter->limits) + 1, now.f_ffree),
        .out_of_bytes = (now.f_bfree == 0 && !meter->starts_full) || meter->disk.out_of_bytes,
        .out_of_inodes = now.f_ffree == 0 && !meter->starts_full,
    };
    meter->peak_disk = MAX(meter->peak_disk, meter->disk.bytes);
    if (meter->disk.out_of_bytes || meter->disk.out_of_inodes)
        breach(meter, STATUS_DISK);
}

static void note_memory(struct meter *meter, uint64_t bytes)
{
    meter->last_memory = bytes;
    meter->peak_memory = MAX(meter->peak_memory, excess(bytes, meter->engine_memory));
    if (bytes > meter->memory_limit)
        breach(meter, STATUS_MEMORY);
}

static void note_threads(struct meter *meter, uint64_t threads)
{
    meter->peak_threads = MAX(meter->peak_threads, threads);
    if (threads > meter->limits->processes.value)
        breach(meter, STATUS_PROCESSES);
}

/* Returns the most that can be in use. A job is only ever stopped on the least that must be. */
static uint64_t sample_memory(struct meter *meter, nanoseconds now)
{
    uint64_t sum = 0, largest = 0, held, limit = meter->memory_limit;
    FOR_EACH (task, meter->tasks.list) {
        sum += task->own + task->page_tables;
        largest = MAX(largest, task->own + task->page_tables);
        meter->peak_file_backed = MAX(meter->peak_file_backed, task->file_backed + task->shared);
    }
    meter->own_estimate = MAX(largest, MIN(sum, meter->own_estimate + meter->tasks.growth));
    if (kernel_memory_measure(&meter->held, &meter->tasks, excess(limit, meter->own_estimate), &held) < 0) {
        breach(meter, STATUS_ERROR);
        return 0;
    }
    note_memory(meter, largest + held);

    bool could_be_over = meter->own_estimate + held > limit;
    bool could_be_a_peak =
        sum + held > meter->peak_memory + meter->engine_memory && now >= meter->next_exact_measure;
    if (meter->breach == STATUS_OK && sum > largest && (could_be_over || could_be_a_peak)) {
        nanoseconds cpu_before = read_clock(CLOCK_THREAD_CPUTIME_ID);
        meter->own_estimate = tasks_measure_exactly(&meter->tasks, meter->sandbox->pid);
        nanoseconds cost = read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
        /* A brief child can make it too low, so it is repeated sooner where that could matter. A fork shows
         * as growth. */
        bool is_doubtful = sum + held > limit && meter->tasks.growth;
        meter->next_exact_measure = now + cost * (is_doubtful ? DOUBTFUL_MEASURE_SHARE : EXACT_MEASURE_SHARE);
        note_memory(meter, meter->own_estimate + held);
    }
    return meter->own_estimate + held;
}

static uint64_t sample_cgroup(struct meter *meter)
{
    struct cgroup_use use;
    uint64_t before = cgroup_disk_charge(meter->disk.bytes, meter->disk.inodes);
    if (cgroup_measure(meter->sandbox->cgroup, &use) < 0) {
        breach(meter, STATUS_ERROR);
        return 0;
    }
    /* Looked at on both sides, so that a file written or deleted meanwhile is not taken for memory. */
    sample_disk(meter);
    uint64_t after = cgroup_disk_charge(meter->disk.bytes, meter->disk.inodes);
    /* What earlier steps of a session wrote is charged to their cgroups, not to this one. */
    if (meter->sandbox->spec->request->session) {
        uint64_t most = cgroup_disk_charge(use.in_files, meter->disk.inodes);
        before = MIN(before, most);
        after = MIN(after, most);
    }
    uint64_t in_use = excess(use.pinned, MAX(before, after));
    note_memory(meter, in_use);
    if (use.killed_for_memory && !use.reached_its_limit) {
        meter->was_starved = true;
        breach(meter, STATUS_ERROR);
    } else if (use.killed_for_memory) {
        meter->peak_memory = MAX(meter->peak_memory, meter->memory_limit - meter->engine_memory);
        breach(meter, STATUS_MEMORY);
    }
    if (use.refused_a_process)
        note_threads(meter, meter->limits->processes.value + 1);
    if (cgroup_allow_for_disk(meter->sandbox->cgroup, after, use.pinned) < 0)
        breach(meter, STATUS_ERROR);
    return in_use;
}

/* A fraction of a core is kept by pausing the job while it is in debt. */
static void sample_cpu(struct meter *meter, nanoseconds now)
{
    nanoseconds elapsed = now - meter->last_sample, used = meter->tasks.cpu_used;
    /* A process that nobody waited for takes its figures with it. */
    if (meter->tasks.lost_figures)
        used = MAX(used, MIN(elapsed, LONGEST_INTERVAL) * meter->sandbox->spec->cpu_count);
    nanoseconds earned = elapsed / 1000 * (nanoseconds)meter->limits->millicpus.value;
    meter->cpu_debt = MAX(meter->cpu_debt + used - earned, -CPU_BURST);
    meter->wants_pause = meter->cpu_debt > (meter->wants_pause ? 0 : CPU_BURST);
    if (meter->cpu_debt > SECOND * meter->sandbox->spec->cpu_count)
        breach(meter, STATUS_CPUS);
}

static void refresh_tasks(struct meter *meter)
{
    if (tasks_refresh(&meter->tasks) < 0)
        breach(meter, STATUS_ERROR);
    if (meter->init_is_pinned && meter->tasks.list.count)
        meter->init_is_pinned = !cores_free_init(meter->sandbox);
}

/* If so, any change in the host's shared memory is someone else's. */
static bool has_been_idle(struct meter *meter)
{
    uint64_t host_total = meter->held.mappings.announced ? host_shared_memory() : 0;
    if (!job_is_idle(&meter->idle_check, &meter->tasks))
        return false;
    meter->held.mappings.host_total = host_total;
    return true;
}

static void note_lateness(struct meter *meter, nanoseconds now)
{
    meter->was_late |= now - meter->next_sample > LATE;
}

void meter_sample(struct meter *meter)
{
    nanoseconds now = clock_now(), interval = USUAL_INTERVAL;
    bool has_cgroup = meter->sandbox->spec->has_cgroup;
    uint64_t disk_before = meter->disk.bytes;
    note_lateness(meter, now);
    if (!has_cgroup && !meter->throttles && has_been_idle(meter) &&
        now - meter->last_sample < LONGEST_IDLE_SKIP) {
        meter->next_sample = now + meter->interval;
        return;
    }
    sample_disk(meter);
    if (!has_cgroup || meter->throttles) {
        refresh_tasks(meter);
        if (meter->throttles)
            sample_cpu(meter, now);
        else
            interval = MIN(MAX(interval, (clock_now() - now) * SAMPLE_SHARE), LONGEST_INTERVAL);
    }
    if (!has_cgroup) {
        if (meter->tasks.threads > MAX(meter->peak_threads, 1) && !has_engine(meter->sandbox->spec))
            interval = SHORTEST_INTERVAL;
        note_threads(meter, meter->tasks.threads);
    }
    uint64_t memory = has_cgroup ? sample_cgroup(meter) : sample_memory(meter, now);
    if (meter->may_spread) {
        meter->may_spread = !cores_spread_gvisor(meter->sandbox);
        interval = FIRST_INTERVAL;
    }
    interval = MIN(interval, time_to_fill(meter, memory, meter->memory_limit));
    /* The kernel keeps this one. We only have to see it full before the job cleans up. */
    nanoseconds until_full = time_to_fill(meter, meter->disk.bytes, meter->limits->disk.value);
    interval = MIN(interval, meter->disk.bytes > disk_before ? until_full : MAX(until_full, FIRST_INTERVAL));
    meter->last_sample = now;
    meter->interval = MAX(interval, SHORTEST_INTERVAL);
    meter->next_sample = now + meter->interval;
}

uint64_t meter_restart(struct meter *meter)
{
    const struct spec *spec = meter->sandbox->spec;
    if (spec->guest.isolation == ISOLATION_GVISOR) {
        meter->may_spread = false;
        if (cores_pin_engine(meter->sandbox) < 0)
            breach(meter, STATUS_ERROR);
        meter_sample(meter);
        meter->engine_memory = meter->last_memory;
        meter->memory_limit =
            MIN(meter->memory_limit, meter->engine_memory + spec->request->profile.limits.memory.value);
        meter->peak_memory = 0;
    }
    refresh_tasks(meter);
    meter->last_sample = clock_now();
    meter->next_sample = meter->last_sample + SHORTEST_INTERVAL;
    meter->cpu_debt = 0;
    meter->wants_pause = false;
    return tasks_cpu_ms(&meter->tasks);
}

void meter_note_thread(struct meter *meter)
{
    meter_sample(meter);
    note_threads(meter, meter->tasks.threads + 1);
}

void meter_note_mapping(struct meter *meter, uint64_t length)
{
    if (kernel_memory_add_mapping(&meter->held, length) < 0)
        breach(meter, STATUS_ERROR);
}

/* The kernel's high-water mark catches what came and went between samples. It also counts mapped files, so it
 * stops a job only if the samples could have missed that much, and the job's own files do not explain it. */
static void note_high_water(struct meter *meter, const struct init_report *last)
{
    uint64_t mark = (uint64_t)last->usage.ru_maxrss * KIB, limit = meter->memory_limit;
    mark = mark > last->inherited_peak + MARK_ERROR ? excess(mark, meter->peak_file_backed) : 0;
    if (meter->sandbox->spec->has_cgroup && mark > limit)
        return;
    meter->peak_memory = MAX(meter->peak_memory, mark);
    meter->passed_limit_unseen = mark > limit;
    note_lateness(meter, clock_now());
    if (meter->was_late &&
        excess(mark, meter->sandbox->staged_bytes + meter->peak_disk) > limit + limit / TOLERANCE_PARTS)
        breach(meter, STATUS_MEMORY);
}

void meter_finish(struct meter *meter, const struct init_report *last)
{
    sample_disk(meter);
    if (meter->sandbox->spec->has_cgroup)
        sample_cgroup(meter);
    if (has_engine(meter->sandbox->spec))
        return;
    note_threads(meter, last->last_processes);
    note_high_water(meter, last);
}

const char *meter_explain_breach(const struct meter *meter)
{
    const struct limit_settings *limits = &meter->sandbox->spec->request->profile.limits;
    switch (meter->breach) {
    case STATUS_MEMORY:
        return arena_format("stopped at the memory limit of %s, with a peak of %s (limits.memory, or -m)",
                            format_size(limits->memory.value).text, format_size(meter->peak_memory).text);
    case STATUS_PROCESSES:
        return too_many_processes(limits, meter->peak_threads);
    case STATUS_CPUS:
        return arena_format("stopped for running on while paused to keep it to %s CPUs (limits.cpus)",
                            format_thousandths(limits->millicpus.value).text);
    case STATUS_DISK:
        if (meter->disk.out_of_bytes)
            return arena_format("stopped at the disk limit of %s, with all of it in use (limits.disk)",
                                format_size(limits->disk.value).text);
        return arena_format("stopped at the limit of %" PRIu64
                            " files, one for each 16K of the disk limit of %s "
                            "(limits.disk)",
                            disk_inode_budget(limits), format_size(limits->disk.value).text);
    default:
        if (meter->was_starved)
            return "killed within limits.memory, because the host or an enclosing cgroup ran out of memory; "
                   "run fewer jobs at once";
        return arena_format("stopped because its use of resources could not be measured: %s",
                            strerror(meter->failure));
    }
}
