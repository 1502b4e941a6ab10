/* Tells from the files' times whether a mount has to be searched for secrets again. It looks only where a
 * search reads content, and so not among installed packages. */
#include "policy/secrets/search.h"

#include "util/fd.h"

enum { HAS_CHANGED = -1 };

struct look {
    nanoseconds since;
    bool skips_content;
};

/* Some file systems keep only whole seconds, or even ones. */
static bool is_newer(const struct stat *status, nanoseconds since)
{
    return status->st_ctim.tv_sec * SECOND +
               (status->st_ctim.tv_nsec ? status->st_ctim.tv_nsec : 2 * SECOND) >=
           since;
}

static int visit(const struct walk_entry *entry, void *context, struct error *error)
{
    const struct look *look = context;
    struct stat status;
    (void)error;
    if (entry->type == DT_LNK || fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return WALK_SKIP;
    if (is_newer(&status, look->since))
        return HAS_CHANGED;
    return entry->type == DT_DIR && !holds_dependencies(entry) &&
                   (!look->skips_content || entry->depth < LEVELS_ALWAYS_READ) &&
                   faccessat(entry->folder, entry->name, R_OK | X_OK, AT_EACCESS) == 0
               ? WALK_ENTER
               : WALK_SKIP;
}

static bool has_changed(const struct view_entry *mount, nanoseconds since)
{
    struct look look = {since, mount->search == SEARCH_NAMES};
    struct stat status;
    scoped_fd top = open(mount->source, O_PATH | O_CLOEXEC);
    return fstat(top, &status) == 0 &&
           (is_newer(&status, since) ||
            (S_ISDIR(status.st_mode) && !is_dependency_name(path_name(mount->source)) &&
             walk_folder(top, &(struct walk){.visit = visit, .context = &look}, &(struct error){0}) < 0));
}

bool secrets_view_has_changed(const struct policy *policy, bool is_system, nanoseconds since)
{
    FOR_EACH (mount, policy->spec.view)
        if (mount->is_system == is_system && is_watched(policy, mount) && has_changed(mount, since))
            return true;
    return false;
}

bool secrets_view_has_tools(const struct policy *policy)
{
    FOR_EACH (mount, policy->spec.view)
        if (!mount->is_system && is_watched(policy, mount))
            return true;
    return false;
}
