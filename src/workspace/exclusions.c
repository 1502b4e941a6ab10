/* Matches the caller's files, by identity, against those that no job gets. */
#include "workspace/exclusions.h"

#include "util/buffer.h"
#include "util/path.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

int refuse_credential(const struct exclusion *file, struct error *error)
{
    return fail(error, "[credential %s]: the job could read %s; move it out of what the job is given",
                file->credential, file->path ? file->path : "its file");
}

int entry_is_excluded(const struct sandbox_spec *spec, int folder, const char *name, struct error *error)
{
    struct stat status;
    if (spec->workspace.exclusions.count && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        FOR_EACH (exclusion, spec->workspace.exclusions)
            if (exclusion->device == status.st_dev && exclusion->inode == status.st_ino)
                return exclusion->credential ? refuse_credential(exclusion, error) : 1;
    return 0;
}

int path_is_excluded(const struct sandbox_spec *spec, const char *top, const char *path, struct error *error)
{
    scoped_buffer whole = {0};
    int outcome = 0;
    /* The top itself may be the log's folder. */
    if (fnmatch("sbxrun-*.jsonl", path, FNM_PATHNAME) == 0)
        outcome = entry_is_excluded(spec, AT_FDCWD, top, error);
    for (const char *end = path; spec->workspace.exclusions.count && outcome == 0 && *end;) {
        end = strchrnul(end + 1, '/');
        buffer_truncate(&whole, 0);
        buffer_format(&whole, "%s/%.*s", top, (int)(end - path), path);
        outcome = entry_is_excluded(spec, AT_FDCWD, whole.data, error);
    }
    return outcome;
}

int tree_path_is_excluded(const struct sandbox_spec *spec, const char *path, struct error *error)
{
    if (is_within_hidden(&spec->workspace.hidden, path))
        return 1;
    return spec->workspace.top ? path_is_excluded(spec, spec->workspace.top, path, error) : 0;
}
