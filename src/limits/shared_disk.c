/* Run by the supervisor. Free space is cheap to sample, but other programs use it too. So when it has fallen
 * by more than the limit, a child counts the files that have changed in the job's folders, and those that the
 * job holds open. The job is charged the smaller of the two. */
#include "limits/shared_disk.h"

#include "limits/limiter.h"
#include "util/fd.h"
#include "util/process_tree.h"
#include "util/units.h"
#include "util/walk.h"

#include <search.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

/* Less than this fraction of the limit is no runaway, and less than this fraction of a disk is no room. */
enum { SMALL_PARTS = 64 };

static struct disk_use less(struct disk_use from, struct disk_use part)
{
    return (struct disk_use){.bytes = excess(from.bytes, part.bytes),
                             .inodes = excess(from.inodes, part.inodes)};
}

static bool exceeds(struct disk_use use, struct disk_use most)
{
    return use.bytes > most.bytes || use.inodes > most.inodes;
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
    return (struct disk_period){read_clock(CLOCK_REALTIME_COARSE), read_free(disk)};
}

struct count {
    nanoseconds start;
    struct disk_use found, enough;
    const struct view_entry *folder;
    void *seen;
};

struct file_id {
    uint64_t device, inode;
};

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct file_id));
}

static bool is_recent(const struct count *count, struct statx_timestamp time)
{
    return time.tv_sec * SECOND + time.tv_nsec >= count->start;
}

static void count_file(struct count *count, const struct statx *file)
{
    if (!is_recent(count, file->stx_ctime))
        return;
    struct file_id *id = arena_alloc(sizeof *id);
    *id = (struct file_id){makedev(file->stx_dev_major, file->stx_dev_minor), file->stx_ino};
    struct file_id **known = tsearch(id, &count->seen, compare_ids);
    if (known && *known != id)
        return;
    count->found.bytes += file->stx_blocks * 512;
    count->found.inodes += !(file->stx_mask & STATX_BTIME) || is_recent(count, file->stx_btime);
}

static int count_entry(const struct walk_entry *entry, void *context, struct error *error)
{
    struct count *count = context;
    struct statx file;
    if (statx(entry->folder, entry->name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &file) < 0)
        return errno == ENOENT ? WALK_SKIP : -1;
    count_file(count, &file);
    if (exceeds(count->found, count->enough))
        return fail(error, "enough");
    bool is_closed_to_job = entry->type == DT_DIR && file.stx_uid != count->folder->owner &&
                            faccessat(entry->folder, entry->name, R_OK | X_OK, AT_EACCESS) < 0;
    /* An overlay's own folder has no permissions. */
    is_closed_to_job |= same(count->folder->target, LASTING_UPPERS) && entry->depth == 4 &&
                        ends_with(entry->path, "/work/work");
    return is_closed_to_job ? WALK_SKIP : WALK_ENTER;
}

static bool is_on(const struct shared_disk *disk, dev_t device)
{
    struct stat status;
    FOR_EACH (fd, disk->disks)
        if (fstat(*fd, &status) == 0 && status.st_dev == device)
            return true;
    return false;
}

static void count_deleted_files(const struct shared_disk *disk, struct count *count)
{
    pid_list processes = process_tree_list(disk->sandbox->pid);
    struct statx file;
    FOR_EACH (pid, processes) {
        scoped_dir listing = open_listing(AT_FDCWD, arena_format("/proc/%d/fd", *pid));
        for (struct dirent *entry; listing && (entry = next_entry(listing));)
            if (statx(dirfd(listing), entry->d_name, 0, STATX_BASIC_STATS | STATX_BTIME, &file) == 0 &&
                !file.stx_nlink)
                count_file(count, &file);
    }
    free(processes.items);
}

/* Returns the part of the fall that was not the job's, with flags for whether the rest is more than `most`.
 * If a folder cannot be counted, it all was the job's. */
static struct disk_use find_others(const struct shared_disk *disk, struct disk_period period,
                                   struct disk_use most)
{
    struct disk_use fall = less(period.free, read_free(disk));
    struct count count = {.start = period.start,
                          .enough = {.bytes = fall.bytes > most.bytes ? most.bytes : UINT64_MAX,
                                     .inodes = fall.inodes > most.inodes ? most.inodes : UINT64_MAX}};
    count_deleted_files(disk, &count);
    FOR_EACH (entry, disk->sandbox->spec->view) {
        scoped_fd top = entry->kind == VIEW_SHARED ? open(entry->source, O_PATH | O_CLOEXEC) : -1;
        count.folder = entry;
        if (top >= 0 &&
            walk_folder(top, &(struct walk){.visit = count_entry, .context = &count}, &(struct error){0}) < 0)
            count.found = fall;
    }
    struct disk_use others = less(fall, count.found);
    others.out_of_bytes = fall.bytes - others.bytes > most.bytes;
    others.out_of_inodes = fall.inodes - others.inodes > most.inodes;
    return others;
}

/* In a child, so that the other limits are still sampled. */
static void start_counter(struct shared_disk *disk, struct disk_period period, struct disk_use most)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        struct disk_use others = find_others(disk, period, most);
        _exit(write_all(ends[1], &others, sizeof others) < 0);
    }
    close(ends[1]);
    disk->counter = MAX(child, 0);
    disk->answer = ends[0];
    if (child < 0)
        close(ends[0]);
}

static struct disk_use await_counter(struct shared_disk *disk)
{
    struct disk_use others = {.out_of_bytes = true}; /* if there is no answer */
    if (disk->counter) {
        read_exactly(disk->answer, &others, sizeof others);
        close(disk->answer);
        TEMP_FAILURE_RETRY(waitpid(disk->counter, NULL, 0));
        disk->counter = 0;
        disk->wants_pause = false;
    }
    return others;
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
    disk->counted = disk->since_step = begin_period(disk);
    disk->first_free = disk->counted.free;
    return 0;
}

struct disk_use shared_disk_measure(struct shared_disk *disk, bool waits)
{
    if (!disk->disks.count)
        return (struct disk_use){0};
    struct disk_use limit = part_of_limit(disk, 1), small = part_of_limit(disk, SMALL_PARTS);
    struct disk_use now = read_free(disk), fall = less(disk->counted.free, now);
    /* What others have freed since is not the job's to fill. */
    disk->others = less(fall, less(fall, disk->others));
    struct disk_use use = less(fall, disk->others);
    /* A count that began earlier may have missed the last writes. */
    if (waits)
        await_counter(disk);
    bool is_due = !disk->counter && exceeds(use, limit);
    if (is_due)
        start_counter(disk, disk->counted, limit);
    if (disk->counter ? waits || becomes_readable(disk->answer, 0) : is_due) {
        disk->others = await_counter(disk);
        use.out_of_bytes = disk->others.out_of_bytes;
        use.out_of_inodes = disk->others.out_of_inodes;
    }
    /* Counting a large project takes a second, in which a job could write many times its limit. */
    disk->wants_pause = disk->counter && exceeds(less(use, small), limit);
    /* A job can hold a deleted file where no count finds it, as in a socket's queue. */
    struct disk_use total = less(disk->first_free, now);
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
    await_counter(disk);
    if (exceeds(less(disk->since_step.free, read_free(disk)), small) && !shared_disk_is_unused(disk)) {
        start_counter(disk, disk->since_step, small);
        struct disk_use verdict = await_counter(disk);
        if (verdict.out_of_bytes || verdict.out_of_inodes)
            return;
    }
    disk->counted = disk->since_step = begin_period(disk);
    disk->others = (struct disk_use){0};
}

void shared_disk_end_step(struct shared_disk *disk)
{
    disk->since_step = begin_period(disk);
}
