/* Run by the supervisor: copies a file that another program may be writing.
 *
 * A file's time of change says whether it was written during the copy. That time is coarse, and a mapping
 * does not always move it, so a file that is open for writing is also left to go quiet, and read a second
 * time. */
#include "workspace/sqlite.h"

#include "util/fd.h"
#include "util/path.h"

#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>

#define QUIET_TIME (50 * MILLISECOND)
/* A mapping that is being written moves the time at each writeback, which is more often than this. */
#define MAPPED_WRITE_TIME (300 * SECOND)
#define GIVE_UP_TIME (2 * SECOND)

enum { MIN_TRIES = 3, MAX_FULL_WAITS = 3 };

static nanoseconds changed_at(const struct stat *status)
{
    return status->st_ctim.tv_sec * SECOND + status->st_ctim.tv_nsec;
}

static nanoseconds age_of(const struct stat *status)
{
    return read_clock(CLOCK_REALTIME) - changed_at(status);
}

/* A file that was replaced has lost its name, and nothing else. */
bool is_unchanged(const struct stat *before, const struct stat *after)
{
    return before->st_size == after->st_size &&
           (changed_at(before) == changed_at(after) || !after->st_nlink) &&
           memcmp(&before->st_mtim, &after->st_mtim, sizeof after->st_mtim) == 0;
}

/* These files are made anew for each reader. */
static bool is_generated(int file)
{
    struct statfs system;
    return fstatfs(file, &system) == 0 && (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

/* The kernel refuses a read lease while the file is open for writing, and to all but its owner. */
static bool may_have_writer(int file, const struct stat *status)
{
    if (age_of(status) > MAPPED_WRITE_TIME)
        return false;
    /* SIGURG is ignored, in case someone opens the file in the moment that we hold the lease. */
    if (fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) == 0)
        return fcntl(file, F_SETLEASE, F_UNLCK) < 0;
    return (errno == EAGAIN || age_of(status) < QUIET_TIME) && !is_generated(file);
}

/* Watches the file for that long. Returns whether it ever shrank. */
static bool shrinks(int file, const struct stat *before, struct stat *now, nanoseconds wait)
{
    nanoseconds end = clock_now() + wait;
    for (off_t last = before->st_size; fstat(file, now) == 0 && now->st_size >= last; last = now->st_size) {
        if (clock_now() >= end)
            return false;
        becomes_readable(-1, 1);
    }
    return true;
}

static bool starts_with_copy(int source, int copy)
{
    char ours[32768], theirs[sizeof ours];
    for (off_t at = 0;;) {
        ssize_t got = pread(copy, ours, sizeof ours, at);
        if (got <= 0)
            return got == 0;
        if (pread(source, theirs, (size_t)got, at) != got || memcmp(ours, theirs, (size_t)got) != 0)
            return false;
        at += got;
    }
}

enum outcome { TORN, WHOLE, GROWING /* a log, of which the copy has the start */ };

static enum outcome judge_copy(struct copier *copier, const char *path, int source, const struct stat *before,
                               bool had_writer)
{
    struct stat after;
    if (!had_writer && fstat(source, &after) == 0 && is_unchanged(before, &after))
        return WHOLE;
    /* A mapping may have been written since the file's time. Many files can seem open, as on NFS, so only the
     * first few get the whole wait. */
    bool waits_in_full = before->st_size && copier->copied.whole_files_watched < MAX_FULL_WAITS;
    if (shrinks(source, before, &after,
                waits_in_full ? QUIET_TIME : MIN(QUIET_TIME - age_of(before), QUIET_TIME)))
        return TORN;
    scoped_fd copy = open_beneath(copier->top, path, O_RDONLY, 0);
    bool has_grown = after.st_size > before->st_size && before->st_size;
    if ((!has_grown && !is_unchanged(before, &after)) || !starts_with_copy(source, copy))
        return TORN;
    copier->copied.whole_files_watched++;
    return has_grown ? GROWING : WHOLE;
}

const char *real_path_of(int file)
{
    char path[PATH_MAX], link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, sizeof path);
    return length > 0 ? arena_bytes(path, (size_t)length) : "";
}

int copy_file(struct copier *copier, const char *path, int source, struct error *error)
{
    return copy_host_file(copier, path, source, real_path_of(source), error);
}

int copy_host_file(struct copier *copier, const char *path, int source, const char *host, struct error *error)
{
    nanoseconds end = clock_now() + GIVE_UP_TIME;
    struct stat status;
    for (int tries = 0; tries < MIN_TRIES || clock_now() < end; tries++) {
        if (fstat(source, &status) < 0 || !S_ISREG(status.st_mode))
            return fail(error, "%s is not a regular file", path);
        if (sqlite_may_be(&status) && sqlite_mode_of(source) != NOT_SQLITE) {
            int is_whole = sqlite_copy(copier, path, source, error);
            if (is_whole)
                return MIN(is_whole, 0);
            continue;
        }
        bool had_writer = may_have_writer(source, &status);
        if (copy_file_once(copier, path, source, &status, error) < 0)
            return -1;
        enum outcome outcome = judge_copy(copier, path, source, &status, had_writer);
        /* An editor has git write its index all the time, and always whole. */
        if (outcome == WHOLE && !copier->is_uncounted && !path_within(path, ".git")) {
            pthread_mutex_lock(&copier->lock);
            PUSH(copier->copied.files, (struct copied_file){host, changed_at(&status), status.st_size});
            pthread_mutex_unlock(&copier->lock);
        }
        if (outcome != TORN)
            return 0;
        copy_take_back(copier, path);
    }
    return fail(
        error,
        "%s keeps changing, so a copy of it could be torn; stop what writes it, or give the job a copy",
        path);
}

/* A file that is longer now is taken for a log, whose start is as good as it was. */
static bool has_changed_since(const struct copied_file *file)
{
    struct stat now;
    return stat(file->source, &now) == 0 && changed_at(&now) != file->changed && now.st_size <= file->size;
}

int copied_files_check(struct copied_files *copied, struct error *error)
{
    const struct copied_file *last = NULL, *stale = NULL;
    FOR_EACH (file, copied->files)
        if (file->changed >= copied->start && (!last || file->changed >= last->changed))
            last = file;
    for (const struct copied_file *file = copied->files.items;
         last && !stale && file < copied->files.items + copied->files.count; file++)
        stale = file != last && has_changed_since(file) ? file : NULL;
    int outcome =
        stale ? fail(error,
                     "%s and %s changed while they were copied, so they may not fit together; stop what "
                     "writes them, or leave them out (mounts.hide)",
                     stale->source, last->source)
              : 0;
    error->number = stale ? ESTALE : error->number;
    free(copied->files.items);
    return outcome;
}
