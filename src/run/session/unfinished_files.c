/* Remembers the files of a session's /job whose writer was killed. Each stays unfinished until it changes. */
#include "run/session/files.h"

#include "util/fd.h"
#include "util/path.h"

#include <stdlib.h>

#define RECORD "unfinished"

struct search {
    const struct result *result;
    uint64_t since;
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
    if (stamp.changed > search->since || stamps_match(stamps_find(&search->before, stamp.path), &stamp) ||
        list_has(&search->result->unfinished, path_join(JOB_FOLDER, stamp.path)))
        PUSH(search->found, stamp);
    return WALK_SKIP;
}

void unfinished_record(const struct request *request, const struct result *result, nanoseconds start)
{
    const struct session *session = request->session;
    bool was_cut_short = result->status != STATUS_OK && result->status != STATUS_FAILED &&
                         result->status != STATUS_OUTPUT_REJECTED && result->status != STATUS_ERROR;
    if (!was_cut_short && !result->unfinished.count)
        return;
    scoped_fd lock = records_lock(session);
    scoped_fd job = open_beneath(session->scratch, SCRATCH_JOB, O_PATH | O_DIRECTORY, 0);
    /* A list that is full may have left some out. */
    bool suspects_all = was_cut_short || result->unfinished.count == MAX_UNFINISHED;
    struct search search = {result, suspects_all ? (uint64_t)start : UINT64_MAX,
                            .before = stamps_read(session, RECORD)};
    walk_folder(job, &(struct walk){.visit = visit, .context = &search}, &(struct error){0});
    stamps_sort(&search.found);
    stamps_write(session, RECORD, &search.found);
    free(search.before.items);
    free(search.found.items);
}

void unfinished_recall(const struct session *session, struct result *result)
{
    stamp_list stamps = stamps_read(session, RECORD);
    FOR_EACH (stamp, stamps) {
        struct stat status;
        scoped_fd file =
            open_beneath(session->scratch, path_join(SCRATCH_JOB, stamp->path), O_PATH | O_NOFOLLOW, 0);
        if (file < 0 || fstat(file, &status) < 0)
            continue;
        struct file_stamp now = stamp_of(stamp->path, &status);
        if (stamps_match(stamp, &now))
            PUSH(result->unfinished, path_join(JOB_FOLDER, stamp->path));
    }
    free(stamps.items);
}
