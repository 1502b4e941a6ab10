/* Run by the supervisor: compares a dead sandbox's /job with its snapshot. Names, modes, links, sizes and
 * times are untrusted. A file is read only if it has the size that it started with, so a sparse one costs
 * nothing. */
#include "output/changes/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PATH_BYTES (64 * MIB)

struct comparison {
    struct changes *changes;
    bool *is_seen; /* for each entry of the snapshot */
    uint64_t path_bytes;
};

/* As file_compare. */
static int compare_content(const struct changes *changes, const struct walk_entry *entry,
                           const struct snapshot_entry *before, const struct stat *now)
{
    char target[PATH_MAX];
    if ((before->mode & S_IFMT) != (now->st_mode & S_IFMT))
        return 1;
    if (!before->has_content)
        return !looks_untouched(before, now);
    struct bytes content = job_snapshot_content(changes->snapshot, before);
    if (S_ISREG(now->st_mode))
        return file_compare(entry->folder, entry->name, content);
    ssize_t length = readlinkat(entry->folder, entry->name, target, sizeof target);
    return length < 0 ? -1
                      : (size_t)length != content.length || memcmp(target, content.data, content.length) != 0;
}

static int count_name(struct comparison *comparison, const char *path)
{
    if ((comparison->path_bytes += strlen(path)) <= MAX_PATH_BYTES)
        return 0;
    return refuse_changes(comparison->changes, "their names alone come to more than %s",
                          format_size(MAX_PATH_BYTES).text);
}

static int stop_at_file(const struct walk_entry *entry, void *context, struct error *error)
{
    (void)context, (void)error;
    return entry->type == DT_DIR ? WALK_ENTER : -1;
}

static bool may_hold_files(const struct walk_entry *entry)
{
    scoped_fd folder = open_beneath(entry->folder, entry->name, O_PATH | O_DIRECTORY, 0);
    return walk_folder(folder, &(struct walk){.visit = stop_at_file}, &(struct error){0}) < 0;
}

static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    struct comparison *comparison = context;
    struct changes *changes = comparison->changes;
    struct stat now;
    if (await_cancel(changes->caller, -1, changes->result))
        return fail(error, "cancelled");
    if (is_listed(&changes->snapshot->mount_points, entry->path))
        return WALK_SKIP;
    if (is_too_deep_to_read(entry)) {
        if (count_name(comparison, entry->path) < 0)
            return -1;
        PUSH(changes->list, (struct change){.path = arena_string(entry->path),
                                            .omission = OMITTED_DEEP,
                                            .is_needed = entry->type != DT_DIR || may_hold_files(entry)});
        return WALK_SKIP;
    }
    if (examine_as_owner(entry->folder, entry->name, &now) < 0)
        return fail_errno(error, "cannot examine %s", entry->path);
    if (entry->type == DT_DIR)
        return WALK_ENTER;
    if (entry->type != DT_REG && entry->type != DT_LNK) {
        note_omission(changes, OMITTED_SPECIAL, entry->path);
        return WALK_SKIP;
    }
    const struct snapshot_entry *before = job_snapshot_find(changes->snapshot, entry->path);
    int has_new_content = before ? compare_content(changes, entry, before, &now) : 1;
    if (has_new_content < 0)
        return fail_errno(error, "cannot read %s", entry->path);
    if (before)
        comparison->is_seen[before - changes->snapshot->entries.items] = true;
    /* As for git, a mode is only whether the owner can run the file. */
    if (!has_new_content && !((before->mode ^ now.st_mode) & S_IXUSR))
        return WALK_SKIP;
    if (count_name(comparison, entry->path) < 0)
        return -1;
    PUSH(changes->list, (struct change){.path = arena_string(entry->path),
                                        .before = before,
                                        .mode = now.st_mode,
                                        .size = (uint64_t)now.st_size,
                                        .has_new_content = has_new_content});
    return WALK_SKIP;
}

static int compare_changes(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

int changes_find(struct changes *changes)
{
    const struct job_snapshot *snapshot = changes->snapshot;
    size_t size = snapshot->entries.count + 1;
    scoped bool *is_seen = memset(resize(NULL, size), 0, size);
    struct comparison comparison = {changes, is_seen, 0};
    if (walk_folder(changes->job, &(struct walk){.visit = visit, .context = &comparison}, &changes->error) <
        0)
        return -1;
    FOR_EACH (entry, snapshot->entries)
        if (!is_seen[entry - snapshot->entries.items])
            PUSH(changes->list,
                 (struct change){.path = entry->path, .before = entry, .has_new_content = true});
    SORT(changes->list, compare_changes);
    return 0;
}
