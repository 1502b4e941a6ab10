#include "plan/hide.h"

#include "base/buffer.h"
#include "base/path.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

bool is_hidden(const list_setting *hidden, const char *path)
{
    const char *name = path_name(path);
    FOR_EACH (pattern, *hidden) {
        const char *tail = name;
        for (const char *slash = pattern->value; (slash = strchr(slash, '/')) && tail > path; slash++)
            for (tail--; tail > path && tail[-1] != '/';)
                tail--;
        if (fnmatch(pattern->value, tail, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}

bool is_within_hidden(const list_setting *hidden, const char *path)
{
    scoped_buffer above = {0};
    buffer_add_string(&above, path);
    while (above.length && !is_hidden(hidden, above.data)) {
        const char *slash = strrchr(above.data, '/');
        buffer_truncate(&above, slash ? (size_t)(slash - above.data) : 0);
    }
    return above.length > 0;
}

bool is_left_out(const struct plan *plan, int folder, const char *name)
{
    struct stat status;
    if (plan->left_out.count && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        FOR_EACH (other, plan->left_out)
            if (other->st_dev == status.st_dev && other->st_ino == status.st_ino)
                return true;
    return false;
}

static void leave_out(struct plan *plan, const char *path)
{
    struct stat status;
    if (path && stat(path, &status) == 0)
        PUSH(plan->left_out, status);
}

void plan_leave_out_others_data(struct plan *plan)
{
    leave_out(plan, plan->request->profile.log.dir.value);
    FOR_EACH (path, plan->request->others_data)
        leave_out(plan, *path);
}
