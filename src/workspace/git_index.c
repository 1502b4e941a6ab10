/* The workspace of --staged: /job is what a checkout of the git index would be. The repository's own git is
 * never asked for one, since it would run the repository's filters. */
#include "workspace/workspace.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/pool.h"
#include "workspace/exclusions.h"
#include "workspace/job_index.h"
#include "workspace/staged_file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef ARRAY(struct staged_file) staged_files;

/* The work on one repository. */
struct staging {
    struct copier *copier;
    int tree;
    const struct checkout_spec *checkout;
    struct repository repository;
    index_records records;
    struct converter converter;
    staged_files blobs;       /* the files that have not been taken from the work tree as they are */
    const char *shown_folder; /* the last one that was found not to be hidden */
};

static int compare_records(const void *a, const void *b)
{
    return strcmp(((const struct index_record *)a)->entry.path, ((const struct index_record *)b)->entry.path);
}

/* What the submodule's own index knows of a file holds where the commit has the same one. */
static int use_commit(struct staging *staging, const char *commit, struct error *error)
{
    git_index entries = {0};
    index_records own = staging->records;
    int outcome = git_read_commit(&staging->repository, commit, &entries, error);
    staging->records = (index_records){0};
    FOR_EACH (entry, entries) {
        struct index_record record = {.entry = *entry};
        const struct index_record *known =
            own.count ? bsearch(&record, own.items, own.count, sizeof record, compare_records) : NULL;
        if (known && !known->stage && !known->is_only_named && same(known->entry.id, entry->id))
            record = *known;
        record.entry = *entry;
        PUSH(staging->records, record);
    }
    free(entries.items);
    free(own.items);
    return outcome;
}

/* Lists what would be committed. */
static int list_records(struct staging *staging, const char *commit, struct error *error)
{
    size_t kept = 0;
    if (index_list(&staging->repository, &staging->records, error) < 0 ||
        (commit && use_commit(staging, commit, error) < 0))
        return -1;
    FOR_EACH (record, staging->records) {
        if (record->stage)
            return fail(error, "%s has a merge conflict; resolve it and git add it", record->entry.path);
        if (!record->is_only_named)
            staging->records.items[kept++] = *record;
    }
    staging->records.count = kept;
    return 0;
}

static int is_withheld(struct staging *staging, const char *path, struct error *error)
{
    const struct sandbox_spec *spec = staging->copier->spec;
    const char *folder = path_parent(path);
    bool is_in_shown = staging->shown_folder && same(folder, staging->shown_folder);
    if ((is_in_shown ? is_hidden : is_within_hidden)(&spec->workspace.hidden, path)) {
        PUSH(staging->copier->hidden, path);
        return 1;
    }
    if (!is_in_shown && !is_within_hidden(&spec->workspace.hidden, folder))
        staging->shown_folder = folder;
    return path_is_excluded(spec, spec->workspace.top, path, error);
}

static int copy_or_put_off(struct staging *staging, struct index_record *record, git_index *submodules,
                           struct error *error)
{
    const char *path = path_join(staging->checkout->path, record->entry.path);
    struct staged_file file = {staging->copier, staging->checkout, record, .tree = staging->tree,
                               .path = path};
    bool is_outside_sparse = record->is_skipped && staging->checkout->is_sparse &&
                             faccessat(staging->tree, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    int is_left_out = is_outside_sparse ? 1 : is_withheld(staging, path, error);
    record->is_skipped = is_left_out;
    record->is_assumed_unchanged = false;
    if (is_left_out)
        return is_left_out;
    if (record->entry.mode == GIT_SUBMODULE_MODE) {
        if (list_has(&staging->copier->spec->workspace.submodules, path))
            PUSH(*submodules, (struct index_entry){path, record->entry.id, GIT_SUBMODULE_MODE});
        return copy_empty_folder(staging->copier, path, error);
    }
    if (S_ISREG(record->entry.mode))
        file.conversion = staging->converter.conversions[record - staging->records.items];
    int is_copied = S_ISREG(record->entry.mode) ? 0 : staged_try_tree(&file, error);
    if (!is_copied)
        PUSH(staging->blobs, file);
    return is_copied;
}

static int try_tree_files(void *task, struct error *error)
{
    struct stat copy;
    FOR_EACH (file, *(staged_files *)task) {
        bool is_plain =
            S_ISREG(file->record->entry.mode) && !file->conversion.is_built_in && !staged_has_filter(file);
        int is_copied = is_plain ? staged_try_tree(file, error) : 0;
        if (is_copied < 0)
            return -1;
        file->is_copied = is_copied;
        if (is_copied && fstatat(file->copier->top, file->path, &copy, AT_SYMLINK_NOFOLLOW) == 0)
            index_record_refresh(file->record, &copy);
    }
    return 0;
}

static int take_from_tree(staged_files *files, struct error *error)
{
    struct pool pool = {.work = try_tree_files};
    size_t kept = 0;
    for (size_t first = 0; first < files->count && !pool.has_failed; first += FILES_IN_TASK) {
        staged_files *task = arena_alloc(sizeof *task);
        *task = (staged_files){files->items + first, MIN(files->count - first, FILES_IN_TASK)};
        pool_add(&pool, task);
    }
    if (pool_finish(&pool, 0, error) < 0)
        return -1;
    FOR_EACH (file, *files)
        if (!file->is_copied)
            files->items[kept++] = *file;
    files->count = kept;
    return 0;
}

static int copy_blobs(const struct staging *staging, struct error *error)
{
    scoped_buffer ids = {0};
    struct git git;
    int outcome = 0;
    FOR_EACH (file, staging->blobs)
        buffer_format(&ids, "%s\n", file->record->entry.id);
    if (!ids.length)
        return 0;
    if (git_start(&git, &staging->repository, GIT_WORDS("cat-file", "--batch", "--buffer"), &ids, error) < 0)
        return -1;
    for (size_t i = 0; outcome == 0 && i < staging->blobs.count; i++)
        outcome = staged_copy_blob(&staging->blobs.items[i], git.output, error);
    return git_finish(&git, outcome, error);
}

/* The blobs have been held to limits.input by now, which bounds what the converter writes. */
static int convert_blobs(const struct staging *staging, struct error *error)
{
    scoped_buffer paths = {0};
    FOR_EACH (file, staging->blobs) {
        int is_filtered = staged_try_filtered(file, error);
        if (is_filtered < 0)
            return -1;
        file->conversion.is_built_in &= !is_filtered;
        if (file->conversion.is_built_in)
            buffer_add(&paths, file->record->entry.path, strlen(file->record->entry.path) + 1);
    }
    scoped_fd converted = paths.length ? converter_run(&staging->converter, &paths, error) : -1;
    if (paths.length && converted < 0)
        return -1;
    FOR_EACH (file, staging->blobs) {
        if (file->conversion.is_built_in && staged_copy_converted(file, converted, error) < 0)
            return -1;
        staged_set_time(file);
    }
    return 0;
}

/* make goes by the time of what a link leads to. So if the work tree's link differs, that has to be new. */
static void touch_link_targets(struct staging *staging)
{
    FOR_EACH (file, staging->blobs) {
        char link[PATH_MAX] = "";
        if (!S_ISLNK(file->record->entry.mode) ||
            readlinkat(staging->copier->top, file->path, link, sizeof link - 1) < 0)
            continue;
        const char *target = path_tidy(path_join(path_parent(file->record->entry.path), link));
        FOR_EACH (record, staging->records)
            if (path_within(record->entry.path, target)) {
                const char *path = path_join(staging->checkout->path, record->entry.path);
                scoped_fd folder = open_beneath(staging->copier->top, path_parent(path), O_PATH, 0);
                utimensat(folder, path_name(path), NULL, AT_SYMLINK_NOFOLLOW);
                record->is_refreshed = false;
            }
    }
}

static int write_index(struct staging *staging, struct error *error)
{
    struct stat copy;
    FOR_EACH (record, staging->records)
        if (!record->is_refreshed &&
            fstatat(staging->copier->top, path_join(staging->checkout->path, record->entry.path), &copy,
                    AT_SYMLINK_NOFOLLOW) == 0)
            index_record_refresh(record, &copy);
    return job_index_write(staging->copier, staging->checkout, &staging->records, error);
}

static int check_out(struct staging *staging, const char *commit, git_index *submodules, struct error *error)
{
    if (list_records(staging, commit, error) < 0 ||
        converter_start(&staging->converter, &staging->records, error) < 0)
        return -1;
    FOR_EACH (record, staging->records)
        if (copy_or_put_off(staging, record, submodules, error) < 0)
            return -1;
    if (take_from_tree(&staging->blobs, error) < 0 || copy_blobs(staging, error) < 0 ||
        convert_blobs(staging, error) < 0)
        return -1;
    touch_link_targets(staging);
    return staging->checkout->is_given ? write_index(staging, error) : 0;
}

/* Copies the index or, for a submodule, its staged commit. Adds the submodules that it finds to `pending`. */
static int copy_repository(struct copier *copier, int tree, struct index_entry submodule, git_index *pending,
                           struct error *error)
{
    const struct workspace_spec *workspace = &copier->spec->workspace;
    const char *prefix = submodule.id ? arena_format("%s/", submodule.path) : "";
    int outcome = 0;
    FOR_EACH (checkout, workspace->checkouts) {
        if (!same(checkout->path, prefix))
            continue;
        struct staging staging = {copier, tree, checkout, repository_of(workspace, checkout),
                                  .converter = {workspace->git, checkout}};
        outcome = check_out(&staging, submodule.id, pending, error);
        converter_end(&staging.converter);
        free(staging.records.items);
        free(staging.blobs.items);
        break;
    }
    if (outcome < 0 && submodule.id)
        return fail_within(error,
                           "cannot copy the submodule %s at its staged commit; try git submodule update",
                           submodule.path);
    return outcome;
}

static int fill(struct copier *copier, struct error *error)
{
    const struct workspace_spec *workspace = &copier->spec->workspace;
    scoped_fd tree = open(workspace->top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    git_index pending = {0};
    int outcome = copy_repository(copier, tree, (struct index_entry){.path = ""}, &pending, error);
    for (size_t i = 0; outcome == 0 && i < pending.count; i++)
        outcome = copy_repository(copier, tree, pending.items[i], &pending, error);
    free(pending.items);
    if (outcome < 0)
        return fail_within(error, "--staged");
    /* After the index, whose version of a file stands. */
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
