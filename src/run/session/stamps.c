/* Lists of files' stamps, kept among a session's records. */
#include "run/session/files.h"

#include "util/fd.h"

#include <stdlib.h>

struct file_stamp stamp_of(const char *path, const struct stat *status)
{
    return (struct file_stamp){.path = path,
                               .inode = status->st_ino,
                               .size = (uint64_t)status->st_size,
                               .changed =
                                   (uint64_t)(status->st_ctim.tv_sec * SECOND + status->st_ctim.tv_nsec)};
}

bool stamps_match(const struct file_stamp *a, const struct file_stamp *b)
{
    return a && b && a->inode == b->inode && a->size == b->size && a->changed == b->changed;
}

bool stamp_is_current_at(int folder, const char *name, const struct file_stamp *stamp)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return false;
    struct file_stamp now = stamp_of(stamp->path, &status);
    return stamps_match(stamp, &now);
}

bool stamp_is_current(const struct session *session, const struct file_stamp *stamp)
{
    scoped_fd job = open_beneath(session->scratch, SCRATCH_JOB, O_PATH | O_DIRECTORY, 0);
    scoped_fd file = open_beneath(job, stamp->path, O_PATH | O_NOFOLLOW, 0);
    return file >= 0 && stamp_is_current_at(file, "", stamp);
}

void stamps_await_tick(void)
{
    for (nanoseconds until = clock_now() + 20 * MILLISECOND, now = read_clock(CLOCK_REALTIME);
         read_clock(CLOCK_REALTIME_COARSE) <= now && clock_now() < until;)
        usleep(500);
}

static int compare_stamps(const void *a, const void *b)
{
    return strcmp(((const struct file_stamp *)a)->path, ((const struct file_stamp *)b)->path);
}

void stamps_sort(stamp_list *stamps)
{
    SORT(*stamps, compare_stamps);
}

struct file_stamp *stamps_find(const stamp_list *sorted, const char *path)
{
    return sorted->count ? bsearch(&(struct file_stamp){.path = path}, sorted->items, sorted->count,
                                   sizeof *sorted->items, compare_stamps)
                         : NULL;
}

stamp_list stamps_read(const struct session *session, const char *record)
{
    stamp_list stamps = {0};
    for (struct unpacker in = record_read(session, record); in.left && !in.failed;) {
        struct file_stamp stamp = {.path = unpack_text(&in)};
        stamp.inode = unpack_number(&in);
        stamp.size = unpack_number(&in);
        stamp.changed = unpack_number(&in);
        stamp.mark = unpack_number(&in);
        PUSH(stamps, stamp);
    }
    return stamps;
}

int stamps_write(const struct session *session, const char *record, const stamp_list *stamps)
{
    scoped_buffer out = {0};
    FOR_EACH (stamp, *stamps) {
        pack_text(&out, stamp->path);
        pack_number(&out, stamp->inode);
        pack_number(&out, stamp->size);
        pack_number(&out, stamp->changed);
        pack_number(&out, stamp->mark);
    }
    return record_write(session, record, &out);
}
