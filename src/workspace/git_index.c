/* The workspace of --staged: /job is a copy of the git index. git is asked for raw blobs: a checkout would
 * run the repository's filters.
 */
#include "workspace/workspace.h"

#include "util/fd.h"
#include "workspace/exclusions.h"
#include "workspace/git.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Keeps in `entries` only those whose content is needed, and lists their ids. */
static int select_blobs(struct copier *copier, git_index *entries, struct buffer *ids, struct error *error)
{
    size_t kept = 0;
    FOR_EACH (entry, *entries) {
        int is_excluded = tree_path_is_excluded(copier->spec, entry->path, error);
        if (is_excluded < 0 || (!is_excluded && entry->mode == GIT_SUBMODULE_MODE &&
                                copy_empty_folder(copier, entry->path, error) < 0))
            return -1;
        if (!is_excluded && entry->mode != GIT_SUBMODULE_MODE) {
            buffer_format(ids, "%s\n", entry->id);
            entries->items[kept++] = *entry;
        }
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
        return copy_link(copier, entry->path, chunk, error);
    }
    scoped_fd copy = copy_begin_file(copier, entry->path, left, entry->mode, error);
    if (copy < 0)
        return -1;
    for (size_t got; left; left -= got)
        if (!(got = fread(chunk, 1, MIN(left, sizeof chunk), blobs)) || write_all(copy, chunk, got) < 0)
            return fail(error, "cannot copy %s", entry->path);
    return getc(blobs) == '\n' ? 0 : fail(error, "cannot copy %s", entry->path);
}

static int fill(struct copier *copier, struct error *error)
{
    scoped_buffer ids = {0};
    git_index blobs = {0};
    struct git git;
    const char *program = copier->spec->workspace.git;
    int outcome = -1;
    if (git_read_index(program, &blobs, error) == 0 && select_blobs(copier, &blobs, &ids, error) == 0 &&
        git_start(&git, program, (const char *const[]){"cat-file", "--batch", "--buffer", NULL}, &ids,
                  error) == 0) {
        outcome = 0;
        FOR_EACH (entry, blobs)
            outcome = outcome < 0 ? -1 : copy_blob(copier, entry, git.output, error);
        outcome = git_finish(&git, outcome, error);
    }
    free(blobs.items);
    return outcome < 0 ? fail_within(error, "--staged") : 0;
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
