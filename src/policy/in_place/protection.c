/* Keeps a job in place from planting what the host runs unasked (workdir.protect). */
#include "policy/in_place/scan.h"

#include "policy/internal.h"
#include "util/fd.h"
#include "util/remove.h"
#include "workspace/copy.h"
#include "workspace/hiding.h"

#include <stdio.h>

#define ASIDE_SUFFIX ".sbxrun-untrusted"

bool is_protected(const struct policy *policy, const char *path)
{
    const char *own = below(path, policy->spec.workspace.top);
    return own && is_hidden(&policy->protected_names, own);
}

int scan_move_aside(struct project_scan *scan, const char *path, struct error *error)
{
    char id[2 * ID_BYTES + 1];
    random_id(id);
    const char *name = path_name(path), *aside = arena_format("%.200s" ASIDE_SUFFIX, name);
    scoped_fd folder = open_through_no_link(path_parent(path), O_PATH | O_DIRECTORY);
    if (folder >= 0 && faccessat(folder, aside, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) == 0)
        aside = arena_format("%s-%.8s", aside, id);
    /* The job may have taken the owner's right to write. */
    struct stat status;
    if (fstat(folder, &status) == 0 && !(status.st_mode & S_IWUSR))
        folder_set_mode(folder, ".", status.st_mode | S_IWUSR);
    if (folder < 0 || renameat(folder, name, folder, aside) < 0)
        return errno == ENOENT ? 0
                               : fail_errno(error, "cannot move aside %s, which the job may have made", path);
    const char *own = below(path, scan->policy->spec.workspace.top);
    PUSH(scan->moved_aside, arena_format("%s to %s", own ? own : path, aside));
    return 0;
}

int scan_protect(struct project_scan *scan, const char *path, enum cover_cause cause, struct error *error)
{
    if (scan_is_jobs(scan, path))
        return scan_move_aside(scan, path, error);
    const char *real = path_real(path);
    scan_cover(scan, path, COVER_READ_ONLY, cause);
    if (real && !same(real, path))
        scan_cover(scan, real, COVER_READ_ONLY, cause);
    return 0;
}
