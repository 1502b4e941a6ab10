/* Run by the supervisor: tells a tool's own cache from the rest of a job's changes. The names are the job's
 * choice, and a cache is only ever left out. */
#include "output/changes/internal.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/path_pattern.h"
#include "workspace/hiding.h"

#include <fnmatch.h>
#include <string.h>

#define TAG_NAME "CACHEDIR.TAG"
#define TAG_START "Signature: 8a477f597d28d172789f06886806bc55"

/* For tools that write no tag. The first covers .eslintcache, .sass-cache, .cache and many more. */
static bool has_cache_name(const char *name)
{
    static const char *const names[] = {".*cache", "__pycache__", ".hypothesis", ".gradle",
                                        ".tox",    ".nox",        ".turbo",      "*.tsbuildinfo"};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (fnmatch(names[i], name, 0) == 0)
            return true;
    return false;
}

/* A new tag says nothing of the files that were there before it. */
static bool has_tag(const struct changes *changes, const struct change *change, const char *folder)
{
    char start[sizeof TAG_START] = "";
    scoped_buffer path = {0};
    buffer_format(&path, "%s/" TAG_NAME, folder);
    if (change->before && !job_snapshot_find(changes->snapshot, path.data))
        return false;
    scoped_fd tag = open_regular(changes->job, path.data, &(struct stat){0});
    return tag >= 0 && read_exactly(tag, start, sizeof start - 1) == 0 && same(start, TAG_START);
}

/* A wildcard does not ask for a cache. */
static bool is_asked_for(const struct changes *changes, const struct change *change, const char *cache)
{
    FOR_EACH (glob, changes->spec->changes.apply)
        if (strstr(*glob, path_name(cache)) && (pattern_match(*glob, change->path) & PATTERN_COVERS))
            return true;
    return false;
}

bool is_in_cache(const struct changes *changes, const struct change *change)
{
    const string_list *tracked =
        changes->snapshot->image_folder ? &changes->snapshot->git.tracked : &changes->spec->changes.tracked;
    scoped_buffer above = {0};
    for (const char *end = change->path; *end;) {
        end = strchrnul(end + 1, '/');
        buffer_add(&above, change->path + above.length, (size_t)(end - change->path) - above.length);
        if (!first_path_within(tracked, above.data) &&
            (has_cache_name(path_name(above.data)) || (*end && has_tag(changes, change, above.data))))
            return !is_asked_for(changes, change, above.data);
    }
    return false;
}
