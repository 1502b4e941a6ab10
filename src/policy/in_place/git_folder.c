/* Guards a git folder: the job can commit, but cannot change what git runs. */
#include "policy/in_place/scan.h"

#include "util/fd.h"

int scan_git_folder(struct project_scan *scan, const char *path, struct error *error)
{
    static const char *const names[] = {"config", "hooks", "commondir", "config.worktree"};
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISDIR(status.st_mode))
        return scan_protect(scan, path, FOR_GIT, error);
    if (scan->watch(scan, path, false, error) < 0)
        return -1;
    for (size_t i = 0; i < LENGTH(names); i++)
        if (lstat(path_join(path, names[i]), &status) == 0 &&
            scan_protect(scan, path_join(path, names[i]), FOR_GIT, error) < 0)
            return -1;
    return 0;
}
