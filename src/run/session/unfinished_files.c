/* Remembers the files of a session's /job whose writer was killed. Each stays unfinished until it changes. */
#include "run/session/files.h"

#include "util/fd.h"
#include "util/path.h"

#include <stdlib.h>
#include <sys/file.h>

#define RECORD "unfinished"
#define OUT_RECORD "unfinished-out"
#define MARKS "running-steps"

struct search {
    string_list listed;
    nanoseconds since;
    file_id_list open;
    stamp_list before, found;
};

static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    struct search *search = context;
    struct stat status;
    (void)error;
    /* git and Python rename their files into place. */
    if (same(entry->name, ".git") || same(entry->name, "__pycache__") || is_too_deep_to_read(entry))
        return WALK_SKIP;
    if (entry->type == DT_DIR)
        return faccessat(entry->folder, entry->name, R_OK | X_OK, AT_EACCESS) == 0 ? WALK_ENTER : WALK_SKIP;
    if (entry->type != DT_REG || fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return WALK_SKIP;
    struct file_stamp stamp = stamp_of(arena_string(entry->path), &status);
    bool was_open = false;
    FOR_EACH (file, search->open)
        was_open |= file->inode == status.st_ino && file->device == status.st_dev;
    if (was_open || stamp.changed >= (uint64_t)search->since ||
        stamps_match(stamps_find(&search->before, stamp.path), &stamp) ||
        list_has(&search->listed, path_join(JOB_FOLDER, stamp.path)))
        PUSH(search->found, stamp);
    return WALK_SKIP;
}

/* Records those that are `listed` or were `open`, and all that have changed `since`. */
static void record(const struct session *session, const char *folder, const char *name, struct search search)
{
    if (search.since == NEVER && !search.listed.count && !search.open.count)
        return;
    scoped_fd top = open_beneath(session->scratch, folder, O_PATH | O_DIRECTORY, 0);
    search.before = stamps_read(session, name);
    walk_folder(top, &(struct walk){.visit = visit, .context = &search}, &(struct error){0});
    stamps_sort(&search.found);
    stamps_write(session, name, &search.found);
    free(search.before.items);
    free(search.found.items);
}

/* A step keeps its mark locked, so one that is not is of a step whose sbxrun was killed. */
static void record_lost_steps(const struct session *session, bool all_are_lost)
{
    scoped_dir marks = open_listing(session->copies, MARKS);
    for (struct dirent *entry; marks && (entry = next_entry(marks));) {
        scoped_fd mark = open_beneath(dirfd(marks), entry->d_name, O_RDONLY, 0);
        if (all_are_lost || flock(mark, LOCK_EX | LOCK_NB) == 0) {
            nanoseconds start = strtoll(entry->d_name, NULL, 10);
            record(session, SCRATCH_JOB, RECORD, (struct search){.since = start});
            /* Beside a parallel step, others write too. */
            if (session->opened.session.live.value)
                record(session, SCRATCH_OUT, OUT_RECORD, (struct search){.since = start});
            unlinkat(dirfd(marks), entry->d_name, 0);
        }
    }
}

struct step_mark unfinished_begin_step(const struct session *session)
{
    scoped_fd lock = records_lock(session);
    record_lost_steps(session, false);
    struct step_mark mark = {.start = read_clock(CLOCK_REALTIME_COARSE)};
    mark.path = arena_format(MARKS "/%lld-%d", (long long)mark.start, getpid());
    create_as_job(&session->identity);
    mkdirat(session->copies, MARKS, 0700);
    mark.lock = open_beneath(session->copies, mark.path, O_RDONLY | O_CREAT, 0600);
    create_as_caller(&session->identity);
    flock(mark.lock, LOCK_EX | LOCK_NB);
    return mark;
}

/* A list that is full may have left some out. */
static void record_result(const struct session *session, const struct result *result, nanoseconds start)
{
    bool was_cut_short = result->status != STATUS_OK && result->status != STATUS_FAILED &&
                         result->status != STATUS_OUTPUT_REJECTED && result->status != STATUS_ERROR;
    nanoseconds since = was_cut_short || result->unfinished.count == MAX_UNFINISHED ? start : NEVER;
    record(session, SCRATCH_JOB, RECORD, (struct search){.listed = result->unfinished, .since = since});
}

void unfinished_end_step(const struct session *session, struct step_mark mark, const struct result *result)
{
    scoped_fd lock = records_lock(session);
    record_result(session, result, mark.start);
    unlinkat(session->copies, mark.path, 0);
    close_fd(&mark.lock);
}

void unfinished_record(const struct session *session, const struct result *result)
{
    scoped_fd lock = records_lock(session);
    record_result(session, result, 0);
}

void unfinished_record_in_out(const struct session *session, const file_id_list *open)
{
    record(session, SCRATCH_OUT, OUT_RECORD, (struct search){.since = NEVER, .open = *open});
}

stamp_list unfinished_in_out(const struct session *session)
{
    record_lost_steps(session, false);
    return stamps_read(session, OUT_RECORD);
}

void unfinished_recall(const struct session *session, struct result *result)
{
    record_lost_steps(session, true);
    stamp_list stamps = stamps_read(session, RECORD);
    string_list mount_points = {0};
    records_list_mount_points(session, &mount_points, &(struct error){0});
    FOR_EACH (stamp, stamps)
        if (stamp_is_current(session, stamp) && !list_has(&mount_points, stamp->path))
            PUSH(result->unfinished, path_join(JOB_FOLDER, stamp->path));
    free(mount_points.items);
    free(stamps.items);
}
