/* A tracked file that the job lacks is marked skip-worktree, as one outside a sparse checkout is. */
#include "workspace/job_index.h"

#include "util/fd.h"
#include "util/path.h"
#include "workspace/hiding.h"

#include <stdlib.h>

static const char *index_path(const struct checkout_spec *checkout)
{
    return arena_format("%s.git/index", checkout->path);
}

int job_index_write(struct copier *copier, const struct checkout_spec *checkout, const index_records *records,
                    struct error *error)
{
    scoped_buffer file = {0};
    index_encode(checkout, records, &file);
    return copy_bytes(copier, index_path(checkout), (struct bytes){file.data, file.length}, error);
}

static bool is_withheld(const struct copier *copier, const string_list *hidden, const char *path)
{
    FOR_EACH (name, *hidden)
        if (path_within(path, *name))
            return true;
    return is_hidden_by_user(&copier->spec->workspace.hidden, path);
}

static int mend(struct copier *copier, const struct checkout_spec *checkout, const string_list *hidden,
                struct error *error)
{
    struct repository repository = repository_of(&copier->spec->workspace, checkout);
    index_records records = {0};
    struct stat index, copy;
    if (fstatat(copier->top, index_path(checkout), &index, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    int outcome = index_list(&repository, &records, error);
    FOR_EACH (record, records) {
        const char *path = path_join(checkout->path, record->entry.path);
        if (!is_withheld(copier, hidden, path) || record->stage)
            continue;
        if (fstatat(copier->top, path, &copy, AT_SYMLINK_NOFOLLOW) == 0)
            index_record_refresh(record, &copy);
        else
            record->is_skipped = true;
    }
    copy_take_back(copier, index_path(checkout));
    outcome = outcome < 0 ? -1 : job_index_write(copier, checkout, &records, error);
    /* git does not trust what it recorded of a file that is as new as the index. */
    utimensat(copier->top, index_path(checkout), (struct timespec[]){index.st_atim, index.st_mtim},
              AT_SYMLINK_NOFOLLOW);
    free(records.items);
    return outcome;
}

int job_index_mend(struct copier *copier, struct error *error)
{
    const struct sandbox_spec *spec = copier->spec;
    string_list hidden = {0};
    int outcome = 0;
    FOR_EACH (path, copier->hidden)
        if (first_path_within(&spec->changes.tracked, *path))
            PUSH(hidden, *path);
    FOR_EACH (checkout, spec->workspace.checkouts)
        if (outcome == 0 && checkout->is_given && (hidden.count || spec->workspace.hidden.hide.count))
            outcome = mend(copier, checkout, &hidden, error);
    free(hidden.items);
    return outcome;
}
