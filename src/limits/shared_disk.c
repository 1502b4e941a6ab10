/* Run by the supervisor. The job is charged for the files that it created, and for what the older ones
 * gained. Counting them takes long, so a child does it only when the job may have passed the limit: when free
 * space has fallen that far, or, since another program may free as much, when the job has had the CPU time to
 * write it. */
#include "limits/shared_disk.h"

#include "limits/limiter.h"
#include "util/fd.h"
#include "util/process_tree.h"
#include "util/units.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>

/* Less than this fraction of the limit is no runaway, and less than this fraction of a disk is no room. */
enum { SMALL_PARTS = 64 };
/* The first count can only estimate what the older files gained, so it comes at this fraction of the limit.
 */
enum { FIRST_COUNT_PARTS = 16 };
/* The counts that the job's CPU time calls for take at most one part in this many of it. */
enum { COUNT_SHARE = 50 };

static struct disk_use less(struct disk_use from, struct disk_use part)
{
    return (struct disk_use){.bytes = excess(from.bytes, part.bytes),
                             .inodes = excess(from.inodes, part.inodes)};
}

static struct disk_use plus(struct disk_use a, struct disk_use b)
{
    return (struct disk_use){.bytes = a.bytes + b.bytes, .inodes = a.inodes + b.inodes};
}

static struct disk_use least(struct disk_use a, struct disk_use b)
{
    return less(a, less(a, b));
}

static struct disk_use part_of_limit(const struct shared_disk *disk, unsigned parts)
{
    const struct limits *limits = &disk->sandbox->spec->limits;
    return (struct disk_use){.bytes = limits->disk / parts, .inodes = disk_inode_budget(limits) / parts};
}

/* Its flags say whether some disk is nearly full. */
static struct disk_use read_free(const struct shared_disk *disk)
{
    struct disk_use sum = {0};
    struct statfs now;
    FOR_EACH (fd, disk->disks) {
        if (fstatfs(*fd, &now) < 0)
            continue;
        sum.bytes += now.f_bfree * (uint64_t)now.f_frsize;
        sum.inodes += now.f_ffree;
        sum.out_of_bytes |= now.f_bavail < now.f_blocks / SMALL_PARTS;
        sum.out_of_inodes |= now.f_ffree < now.f_files / SMALL_PARTS;
    }
    return sum;
}

static struct disk_period begin_period(const struct shared_disk *disk)
{
    struct disk_use now = read_free(disk);
    return (struct disk_period){read_clock(CLOCK_REALTIME_COARSE), now, now, .count.cpu_ms = disk->cpu_ms};
}

static void add_sample(struct disk_period *period, struct disk_use free_now)
{
    period->falls = plus(period->falls, less(period->last_free, free_now));
    period->last_free = free_now;
}

static struct disk_use estimate(const struct disk_period *period)
{
    return plus(period->count.added, less(period->falls, period->count.falls));
}

/* If a folder cannot be counted, each fall in free space was the job's doing. */
static struct disk_count count_added(const struct shared_disk *disk, struct disk_period period,
                                     struct disk_use enough)
{
    struct disk_count count = period.count;
    struct shared_files files = {0};
    count.added = estimate(&period);
    count.falls = period.falls;
    count.cpu_ms = disk->cpu_ms;
    int outcome = shared_files_count(disk->sandbox, period.start, enough, &files);
    count.cost = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    if (outcome < 0) {
        count.added = plus(count.added, less(files.created, count.added));
        return count;
    }
    if (!count.knows_old) {
        add_sample(&period, read_free(disk));
        count.old_at_start = less(files.old, least(files.changed, less(estimate(&period), files.created)));
        count.knows_old = true;
    }
    count.added = plus(files.created, least(files.changed, less(files.old, count.old_at_start)));
    return count;
}

/* In a child, so that the other limits are still sampled. */
static void start_counter(struct shared_disk *disk, const struct disk_period *period, struct disk_use enough)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        struct disk_count count = count_added(disk, *period, enough);
        _exit(write_all(ends[1], &count, sizeof count) < 0);
    }
    close(ends[1]);
    disk->counter = MAX(child, 0);
    disk->answer = ends[0];
    if (child < 0)
        close(ends[0]);
}

static void stop_counter(struct shared_disk *disk)
{
    if (!disk->counter)
        return;
    kill(disk->counter, SIGKILL);
    close(disk->answer);
    TEMP_FAILURE_RETRY(waitpid(disk->counter, NULL, 0));
    disk->counter = 0;
    disk->wants_pause = false;
}

/* If there is no answer, the estimate stands. */
static void await_counter(struct shared_disk *disk, struct disk_period *period)
{
    struct disk_count answer;
    period->count.added = estimate(period);
    period->count.falls = period->falls;
    if (disk->counter && read_exactly(disk->answer, &answer, sizeof answer) == 0)
        period->count = answer;
    stop_counter(disk);
}

static bool is_count_due(const struct shared_disk *disk, bool is_last)
{
    const struct disk_count *count = &disk->period.count;
    struct disk_use limit = part_of_limit(disk, 1);
    nanoseconds cpu_since = (nanoseconds)excess(disk->cpu_ms, count->cpu_ms) * MILLISECOND,
                to_fill = (nanoseconds)(excess(limit.bytes, count->added.bytes) / FILL_RATE);
    return disk_use_exceeds(estimate(&disk->period), limit) ||
           cpu_since > MAX(to_fill, count->cost * COUNT_SHARE) ||
           (!is_last && !count->knows_old &&
            disk_use_exceeds(less(disk->period.falls, count->falls), part_of_limit(disk, FIRST_COUNT_PARTS)));
}

static bool is_on(const struct shared_disk *disk, dev_t device)
{
    struct stat status;
    FOR_EACH (fd, disk->disks)
        if (fstat(*fd, &status) == 0 && status.st_dev == device)
            return true;
    return false;
}

int shared_disk_start(struct shared_disk *disk, const struct sandbox *sandbox)
{
    disk->sandbox = sandbox;
    FOR_EACH (entry, sandbox->spec->view) {
        if (entry->kind != VIEW_SHARED || is_on(disk, entry->device))
            continue;
        int top = open(entry->source, O_PATH | O_CLOEXEC);
        if (top < 0)
            return -1;
        PUSH(disk->disks, top);
    }
    disk->period = disk->since_step = begin_period(disk);
    disk->first_free = disk->period.first_free;
    return 0;
}

struct disk_use shared_disk_measure(struct shared_disk *disk, uint64_t cpu_ms, bool waits)
{
    struct disk_period *period = &disk->period;
    struct disk_use limit = part_of_limit(disk, 1), small = part_of_limit(disk, SMALL_PARTS);
    struct disk_use now = read_free(disk);
    add_sample(period, now);
    add_sample(&disk->since_step, now);
    disk->cpu_ms = cpu_ms;
    /* A count that began earlier may miss the last writes. */
    if (waits)
        stop_counter(disk);
    bool is_due = !disk->counter && is_count_due(disk, waits);
    if (is_due)
        start_counter(disk, period, limit);
    bool has_count = disk->counter ? waits || becomes_readable(disk->answer, 0) : is_due;
    if (has_count)
        await_counter(disk, period);
    struct disk_use use = estimate(period);
    use.out_of_bytes = has_count && period->count.added.bytes > limit.bytes;
    use.out_of_inodes = has_count && period->count.added.inodes > limit.inodes;
    /* Counting a large project takes a second, in which a job could write many times its limit. */
    disk->wants_pause = disk->counter && disk_use_exceeds(less(use, small), limit);
    /* A job can hold a deleted file where no count finds it, as in a socket's queue. */
    struct disk_use total = less(disk->first_free, now), fall = less(period->first_free, now);
    disk->is_nearly_full = (now.out_of_bytes && total.bytes > limit.bytes && fall.bytes > small.bytes) ||
                           (now.out_of_inodes && total.inodes > limit.inodes && fall.inodes > small.inodes);
    return use;
}

bool shared_disk_is_unused(const struct shared_disk *disk)
{
    pid_list processes = process_tree_list(disk->sandbox->pid);
    free(processes.items);
    return !processes.count;
}

void shared_disk_start_step(struct shared_disk *disk)
{
    if (!disk->disks.count)
        return;
    struct disk_use small = part_of_limit(disk, SMALL_PARTS);
    stop_counter(disk);
    add_sample(&disk->since_step, read_free(disk));
    if (disk_use_exceeds(estimate(&disk->since_step), small) && !shared_disk_is_unused(disk)) {
        start_counter(disk, &disk->since_step, small);
        await_counter(disk, &disk->since_step);
        if (disk_use_exceeds(disk->since_step.count.added, small))
            return;
    }
    disk->period = disk->since_step = begin_period(disk);
}

void shared_disk_end_step(struct shared_disk *disk)
{
    disk->since_step = begin_period(disk);
}
