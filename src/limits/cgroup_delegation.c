/* Finds the cgroup that was delegated to the caller, if there is one. It only reads. */
#include "limits/cgroup_delegation.h"

#include "util/fd.h"
#include "util/path.h"

#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

bool cgroup_lists(int folder, const char *file, const char *word)
{
    char text[256], *rest = text;
    read_text_at(folder, file, text, sizeof text);
    for (const char *listed; (listed = strsep(&rest, " \n"));)
        if (same(listed, word))
            return true;
    return false;
}

static bool is_cgroup2(const char *path)
{
    struct statfs system;
    return statfs(path, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
}

/* Root can write to any cgroup, so for root only systemd's delegation attribute counts. */
static bool is_delegated(const char *path)
{
    char mark;
    struct stat status;
    if (geteuid() == 0)
        return getxattr(path, "trusted.delegate", &mark, 1) == 1 ||
               getxattr(path, "user.delegate", &mark, 1) == 1;
    /* A user owns their slices, but their systemd instance manages them. */
    return !ends_with(path, ".slice") && stat(path, &status) == 0 && status.st_uid == geteuid();
}

static bool holds_only_us(const char *path)
{
    char members[64];
    read_text_at(AT_FDCWD, path_join(path, "cgroup.procs"), members, sizeof members);
    return same(members, arena_format("%d\n", getpid()));
}

/* If the caller's cgroup has limits, a job in a sibling cgroup would escape them. */
static bool has_limits(const char *path)
{
    static const char *const files[] = {"memory.max", "memory.high", "pids.max", "cpu.max"};
    char value[64];
    for (size_t i = 0; i < LENGTH(files); i++)
        if (read_text_at(AT_FDCWD, path_join(path, files[i]), value, sizeof value) > 0 &&
            !starts_with(value, "max"))
            return true;
    return false;
}

static const char *own_cgroup(void)
{
    char text[PATH_MAX], *rest = text;
    read_text_at(AT_FDCWD, "/proc/self/cgroup", text, sizeof text);
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (starts_with(line, "0::/") && !strstr(line, "/.."))
            return path_tidy(arena_format(CGROUP_ROOT "%s", line + strlen("0::")));
    return NULL;
}

static int find_automatically(struct cgroup *cgroup, struct error *error)
{
    const char *own = is_cgroup2(CGROUP_ROOT) ? own_cgroup() : NULL;
    if (!own)
        return fail(error, CGROUP_ROOT " is not a cgroup v2 hierarchy");
    const char *parent = path_parent(own);
    if (!same(own, CGROUP_ROOT) && is_delegated(parent) && !has_limits(own))
        cgroup->path = parent;
    else if (!is_delegated(own))
        return fail(error, "the caller's cgroup, %s, is not delegated", own);
    else if (!holds_only_us(own))
        return fail(error, "the caller's cgroup, %s, holds other processes", own);
    else
        cgroup->path = own;
    return 0;
}

int cgroup_find_delegated(struct cgroup *cgroup, bool *is_own, struct error *error)
{
    const char *setting = cgroup->setting;
    if (same(setting, "off"))
        return fail(error, "limits.cgroup is off");
    if (same(setting, "auto")) {
        if (find_automatically(cgroup, error) < 0)
            return -1;
    } else if (!is_cgroup2(cgroup->path = setting)) {
        return fail(error, "%s is not a folder of a cgroup v2 hierarchy", setting);
    }
    cgroup->parent = open(cgroup->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cgroup->parent < 0 || faccessat(cgroup->parent, ".", W_OK, AT_EACCESS) < 0)
        return fail_errno(error, "cannot write to the cgroup %s", cgroup->path);
    if (!cgroup_lists(cgroup->parent, "cgroup.controllers", "memory") ||
        !cgroup_lists(cgroup->parent, "cgroup.controllers", "pids"))
        return fail(error, "the cgroup %s lacks the memory or the pids controller", cgroup->path);
    cgroup->has_cpu = cgroup_lists(cgroup->parent, "cgroup.controllers", "cpu");
    *is_own = holds_only_us(cgroup->path);
    return 0;
}
