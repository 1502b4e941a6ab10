/* Keeps limits.disk where no tmpfs can, by measuring the scratch folder. The tracer does it, because no file
 * can be renamed or removed while the tracer is busy. */
#include "core/landlock/internal.h"

#include "util/path.h"
#include "util/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

/* Walks take one part in WALK_SHARE of a core, unless the file system has filled enough to matter. */
enum {
    WALK_SHARE = 50,
    MAX_UNCHECKED = 64,
    MAX_DEPTH = 512,
    BLOCK_BYTES = 512,
    FILL_RATE = 4 /* bytes a nanosecond */
};
#define SHORTEST_CHECK (2 * MILLISECOND)
#define LONGEST_CHECK (50 * MILLISECOND)

struct usage {
    uint64_t bytes, inodes;
};

static struct usage at_start, most;
static struct usage grown; /* at most, since the last walk */
struct held_file {
    int fd;
    ino_t inode;
};

static ARRAY(struct held_file) deleted;
static nanoseconds next_walk;
static bool may_have_changed; /* since the last walk */

/* Returns false if some of it cannot be measured. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static bool add_folder(int folder, const char *name, unsigned depth, struct usage *usage)
{
    struct stat status;
    scoped_dir listing = depth < MAX_DEPTH ? open_listing(folder, name) : NULL;
    /* A step of a live session removes files from outside. */
    bool is_whole = listing || (depth < MAX_DEPTH && errno == ENOENT);
    for (struct dirent *entry; is_whole && listing && (entry = next_entry(listing));) {
        if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            is_whole = errno == ENOENT;
            continue;
        }
        usage->inodes++;
        usage->bytes += (uint64_t)status.st_blocks * BLOCK_BYTES /
                        (S_ISDIR(status.st_mode) ? 1 : MAX(status.st_nlink, 1));
        if (!S_ISDIR(status.st_mode))
            continue;
        bool is_closed = (status.st_mode & (S_IRUSR | S_IXUSR)) != (S_IRUSR | S_IXUSR);
        is_whole = (!is_closed ||
                    fchmodat(dirfd(listing), entry->d_name, status.st_mode | S_IRUSR | S_IXUSR, 0) == 0) &&
                   add_folder(dirfd(listing), entry->d_name, depth + 1, usage) &&
                   (!is_closed || fchmodat(dirfd(listing), entry->d_name, status.st_mode, 0) == 0);
    }
    return is_whole;
}

/* The kernel grants a write lease only on a file that nobody else has open or mapped. */
static bool is_unused(int file)
{
    return fcntl(file, F_SETLEASE, F_WRLCK) == 0;
}

static void add_deleted(struct usage *usage)
{
    struct stat status;
    for (size_t i = deleted.count; i-- > 0;) {
        if (is_unused(deleted.items[i].fd)) {
            close(deleted.items[i].fd);
            deleted.items[i] = deleted.items[--deleted.count];
        } else if (fstat(deleted.items[i].fd, &status) == 0) {
            usage->inodes++;
            usage->bytes += (uint64_t)status.st_blocks * BLOCK_BYTES;
        }
    }
}

void disk_hold_if_deleted(int file)
{
    struct stat status;
    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink)
        return;
    FOR_EACH (held, deleted)
        if (held->inode == status.st_ino)
            return;
    if (!(status.st_mode & S_IRUSR))
        chmod(own_fd(file).path, status.st_mode | S_IRUSR);
    if (deleted.count >= MAX_UNCHECKED)
        add_deleted(&(struct usage){0});
    scoped_fd held = open(own_fd(file).path, O_RDONLY | O_CLOEXEC);
    tracer->counts->out_of_inodes |= held < 0;
    /* Even if it seems unused: an open that is under way may still get it. */
    if (held >= 0)
        PUSH(deleted, (struct held_file){take_fd(&held), status.st_ino});
}

static bool is_path_only(const struct task *task, const char *fd)
{
    char path[320], text[256];
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%s", task->tid, fd);
    const char *flags = read_text_at(AT_FDCWD, path, text, sizeof text) > 0 ? strstr(text, "flags:") : NULL;
    return flags && (strtoul(flags + strlen("flags:"), NULL, 8) & O_PATH);
}

/* No lease shows a deleted folder, or a file that is kept with O_PATH. */
static void add_descriptors(const struct task *task, struct usage *usage)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd", task->tid);
    scoped_dir listing = open_listing(AT_FDCWD, path);
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        if (fstatat(dirfd(listing), entry->d_name, &status, 0) < 0 || status.st_nlink)
            continue;
        scoped_fd file = openat(dirfd(listing), entry->d_name, O_PATH | O_CLOEXEC);
        if (!is_in_scratch(file))
            continue;
        disk_hold_if_deleted(file);
        if (S_ISDIR(status.st_mode) || is_path_only(task, entry->d_name))
            usage->bytes += (uint64_t)status.st_blocks * BLOCK_BYTES;
    }
}

static struct usage measure(void)
{
    struct usage usage = {0};
    tracer->counts->out_of_inodes |= !add_folder(AT_FDCWD, tracer->scratch, 0, &usage);
    FOR_EACH (task, traced)
        if (task->tid == task->pid && !task->is_zombie)
            add_descriptors(task, &usage);
    add_deleted(&usage);
    return usage;
}

void disk_walk(void)
{
    struct tracer_counts *counts = tracer->counts;
    nanoseconds started = read_clock(CLOCK_THREAD_CPUTIME_ID);
    struct usage usage = measure();
    counts->disk_bytes = excess(usage.bytes, at_start.bytes);
    counts->disk_inodes = excess(usage.inodes, at_start.inodes);
    counts->out_of_bytes |= counts->disk_bytes > most.bytes;
    counts->out_of_inodes |= counts->disk_inodes > most.inodes;
    grown = (struct usage){0};
    may_have_changed = false;
    next_walk = clock_now() + (read_clock(CLOCK_THREAD_CPUTIME_ID) - started) * WALK_SHARE;
}

/* Others use the file system too, so its growth only says when to walk. */
static void note_growth(void)
{
    static struct statvfs before;
    struct statvfs now;
    must(statvfs(tracer->scratch, &now), "measure the scratch folder");
    grown.bytes += excess(before.f_bfree, now.f_bfree) * now.f_frsize;
    grown.inodes += excess(before.f_ffree, now.f_ffree);
    before = now;
}

/* The budget comes on top of what the run, or its session, started with. */
void disk_start(void)
{
    const struct limits *limits = &tracer->setup.spec->limits;
    struct usage now = measure();
    scoped_fd record =
        must(open(path_join(tracer->store, "disk-at-start"), O_RDWR | O_CREAT | O_CLOEXEC, 0600),
             "measure the scratch folder");
    must(fcntl(record, F_SETLEASE, F_WRLCK),
         "take a file lease, by which limits.disk is kept; set TMPDIR to a local folder");
    if (read(record, &at_start, sizeof at_start) != sizeof at_start)
        must(write_all(record, (at_start = now, &at_start), sizeof at_start), "measure the scratch folder");
    /* A step must be able to clear up after the one that filled the disk. */
    most = (struct usage){MAX(limits->disk, excess(now.bytes, at_start.bytes)),
                          MAX(disk_inode_budget(limits), excess(now.inodes, at_start.inodes))};
    note_growth();
    next_walk = clock_now() + LONGEST_CHECK;
}

nanoseconds disk_check(bool has_run)
{
    const struct tracer_counts *counts = tracer->counts;
    note_growth();
    may_have_changed |= has_run;
    if (!may_have_changed)
        grown = (struct usage){0};
    else if (clock_now() >= next_walk || counts->disk_bytes + grown.bytes > most.bytes ||
             counts->disk_inodes + grown.inodes > most.inodes)
        disk_walk();
    uint64_t room =
        excess(most.bytes, counts->disk_bytes + grown.bytes) / FILL_RATE / tracer->setup.spec->cpu_count;
    return clock_now() + MAX(SHORTEST_CHECK, MIN((nanoseconds)room, LONGEST_CHECK));
}
