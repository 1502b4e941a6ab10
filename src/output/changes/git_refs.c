/* Run by the supervisor: tells whether a job left work in its repository, such as a commit or a stash. git is
 * never run there, since all of that repository is the job's. */
#include "output/changes/internal.h"

#include "util/path.h"

#include <string.h>

enum { MAX_REF_BYTES = 65 }; /* a SHA-256 id and a newline */

/* A ref that was changed and changed back has moved from packed-refs to a file of its own. */
static bool is_as_packed(const struct changes *changes, const struct change *change, const char *ref)
{
    scoped_buffer path = {0};
    scoped_buffer line = {0};
    buffer_format(&path, "%.*spacked-refs", (int)(ref - change->path), change->path);
    const struct snapshot_entry *packed = job_snapshot_find(changes->snapshot, path.data);
    scoped_content id = map_new_content(changes, change);
    if (change->before || !packed || !id.length || id.length > MAX_REF_BYTES)
        return false;
    buffer_format(&line, "%.*s %s\n", (int)id.length - 1, id.data, ref);
    struct bytes refs = job_snapshot_content(changes->snapshot, packed);
    return memmem(refs.data, refs.length, line.data, line.length);
}

bool changes_a_ref(const struct changes *changes, const struct change *change)
{
    return is_git_ref(change->path) && change->has_new_content &&
           !is_as_packed(changes, change, within_git_folder(change->path));
}
