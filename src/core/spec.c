/* Records the source of a mount, so that PID 1 can tell if it has been replaced since. */
#include "core/spec.h"

#include <errno.h>
#include <unistd.h>

int view_bind(view *entries, const char *source, const char *target, const char *reason, struct error *error)
{
    struct stat status;
    if (stat(source, &status) < 0)
        return fail_errno(error, "%s: cannot mount %s", reason, source);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return fail(error,
                    "%s: cannot mount %s: only files and folders can be, not sockets, pipes or devices",
                    reason, source);
    mode_t open_to_all = S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    PUSH(*entries, (struct view_entry){.kind = VIEW_BIND,
                                       .target = target,
                                       .source = source,
                                       .reason = reason,
                                       .is_folder = S_ISDIR(status.st_mode),
                                       .device = status.st_dev,
                                       .inode = status.st_ino,
                                       .owner = status.st_uid,
                                       .group = status.st_gid,
                                       .is_private = (status.st_mode & open_to_all) != open_to_all});
    return 0;
}

void job_exec(const struct job_spec *job)
{
    execve(job->argv.items[0], (char *const *)job->argv.items, (char *const *)job->environment.items);
}
