/* The workspace of --staged: /job is a copy of the git index. git is asked for raw blobs: a checkout would
 * run the repository's filters.
 */
#include "workspace/workspace.h"

#include "util/fd.h"
#include "util/path.h"
#include "workspace/exclusions.h"
#include "workspace/git.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define LFS_POINTER "version https://git-lfs."
enum { MAX_LFS_POINTER_BYTES = 1024 };

/* Drops the entries that the job does not get, gives the rest their whole paths, and lists the ids of the
 * blobs. */
static int select_entries(struct copier *copier, git_index *entries, const char *prefix, struct buffer *ids,
                          struct error *error)
{
    size_t kept = 0;
    FOR_EACH (entry, *entries) {
        entry->path = *prefix ? path_join(prefix, entry->path) : entry->path;
        int is_excluded = tree_path_is_excluded(copier->spec, entry->path, error);
        if (is_excluded < 0)
            return -1;
        if (!is_excluded)
            entries->items[kept++] = *entry;
        else if (is_within_hidden(&copier->spec->workspace.hidden, entry->path))
            PUSH(copier->hidden, entry->path);
        if (!is_excluded && entry->mode != GIT_SUBMODULE_MODE)
            buffer_format(ids, "%s\n", entry->id);
    }
    entries->count = kept;
    return 0;
}

static int copy_blob(struct copier *copier, const struct index_entry *entry, FILE *blobs, struct error *error)
{
    static char chunk[65536];
    const char *kind = fgets(chunk, sizeof chunk, blobs) ? strstr(chunk, " blob ") : NULL;
    if (!kind)
        return fail(error, "the repository lacks the content of %s", entry->path);
    uint64_t left = strtoull(kind + strlen(" blob "), NULL, 10);
    if (S_ISLNK(entry->mode)) {
        if (left >= PATH_MAX || fread(chunk, 1, left + 1, blobs) != left + 1)
            return fail(error, "cannot read the link %s", entry->path);
        chunk[left] = '\0';
        check_tree_link(copier, entry->path, chunk);
        return copy_link(copier, entry->path, chunk, error);
    }
    bool may_be_pointer = left > strlen(LFS_POINTER) && left < MAX_LFS_POINTER_BYTES;
    scoped_fd copy = copy_begin_file(copier, entry->path, left, entry->mode, error);
    if (copy < 0)
        return -1;
    for (size_t got; left; left -= got)
        if (!(got = fread(chunk, 1, MIN(left, sizeof chunk), blobs)) || write_all(copy, chunk, got) < 0)
            return fail(error, "cannot copy %s", entry->path);
    if (may_be_pointer && starts_with(chunk, LFS_POINTER))
        PUSH(copier->lfs_pointers, entry->path);
    return getc(blobs) == '\n' ? 0 : fail(error, "cannot copy %s", entry->path);
}

/* Copies the index or, for a submodule, its staged commit. Adds the submodules that it finds to `pending`. */
static int copy_repository(struct copier *copier, struct index_entry submodule, git_index *pending,
                           struct error *error)
{
    const struct workspace_spec *workspace = &copier->spec->workspace;
    struct repository repository = {.program = workspace->git,
                                    .folder = submodule.id ? path_join(workspace->top, submodule.path) : NULL,
                                    .is_callers = !submodule.id};
    scoped_buffer ids = {0};
    git_index entries = {0};
    struct git git;
    int outcome = -1;
    if (git_read_commit(&repository, submodule.id, &entries, error) == 0 &&
        select_entries(copier, &entries, submodule.path, &ids, error) == 0 &&
        git_start(&git, &repository, (const char *const[]){"cat-file", "--batch", "--buffer", NULL}, &ids,
                  error) == 0) {
        outcome = 0;
        for (const struct index_entry *entry = entries.items;
             outcome == 0 && entry != entries.items + entries.count; entry++) {
            bool is_submodule = entry->mode == GIT_SUBMODULE_MODE;
            outcome = is_submodule ? copy_empty_folder(copier, entry->path, error)
                                   : copy_blob(copier, entry, git.output, error);
            if (is_submodule && list_has(&workspace->submodules, entry->path))
                PUSH(*pending, *entry);
        }
        outcome = git_finish(&git, outcome, error);
    }
    free(entries.items);
    if (outcome < 0 && submodule.id)
        return fail_within(error,
                           "cannot copy the submodule %s at its staged commit; try git submodule update",
                           submodule.path);
    return outcome;
}

static int fill(struct copier *copier, struct error *error)
{
    const struct workspace_spec *workspace = &copier->spec->workspace;
    git_index pending = {0};
    int outcome = copy_repository(copier, (struct index_entry){.path = ""}, &pending, error);
    for (size_t i = 0; outcome == 0 && i < pending.count; i++)
        outcome = copy_repository(copier, pending.items[i], &pending, error);
    free(pending.items);
    if (outcome < 0)
        return fail_within(error, "--staged");
    /* After the index, whose version of a file stands. */
    scoped_fd tree = open(workspace->top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    FOR_EACH (path, workspace->with)
        if (copy_tree_entry(copier, tree, *path, error) < 0)
            return fail_within(error, "%s (workdir.with)", *path);
    return 0;
}

/* What runs is what will be committed. A job file that is not in the index comes from the host. */
static int open_job_file(int job, const char *path, int *file, struct error *error)
{
    scoped_fd entry = open_beneath(job, path, O_PATH | O_NOFOLLOW, 0);
    if (entry >= 0 && (*file = open_within(job, path, O_RDONLY)) < 0)
        return fail(error, "--staged: %s leads to no file in the index; git add what it links to", path);
    return 0;
}

const struct workspace_ops git_index_workspace = {fill, open_job_file};
