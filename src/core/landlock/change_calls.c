/* The changes that the tracer makes for the job. None of these calls ever proceeds: Landlock does not mediate
 * modes, times or (before ABI 3) lengths, and a check before the call could be raced. */
#include "core/landlock/internal.h"

#include "util/path.h"

#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <utime.h>

static int keep_if_in_scratch(int fd)
{
    scoped_fd opened = fd;
    return fd < 0 ? -errno : is_in_scratch(fd) ? take_fd(&opened) : -EROFS;
}

/* Returns an O_PATH descriptor of the call's file, or a negative errno. */
static int open_subject(struct call *call)
{
    const struct handler *handler = call->handler;
    uint64_t address = handler->path ? call->args[handler->path - 1] : 0;
    char first = 1;
    if (address && (call_flags(call) & AT_EMPTY_PATH))
        task_read(call->task, address, &first, 1);
    if (handler->folder && (!address || !first))
        return keep_if_in_scratch(task_open_fd(call->task, (int)call->args[0]));
    struct location location;
    bool follows = call_follows_link(call);
    int outcome = resolve_argument(call, false, follows, &location);
    return outcome < 0
               ? outcome
               : keep_if_in_scratch(open(location.host, O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW)));
}

/* The arguments after those that name the file. */
static const uint64_t *values_of(const struct call *call)
{
    return call->args + MAX(call->handler->folder, call->handler->path);
}

static bool is_link(int file)
{
    struct stat status;
    return fstat(file, &status) < 0 || S_ISLNK(status.st_mode);
}

static long on_chmod(struct call *call)
{
    scoped_fd file = open_subject(call);
    return file < 0        ? file
           : is_link(file) ? -EOPNOTSUPP
                           : result_of(chmod(own_fd(file).path, (mode_t)values_of(call)[0]));
}

static long on_chown(struct call *call)
{
    scoped_fd file = open_subject(call);
    uid_t user = (uid_t)values_of(call)[0], group = (uid_t)values_of(call)[1];
    return file < 0                                                                               ? file
           : (user == (uid_t)-1 || user == getuid()) && (group == (gid_t)-1 || group == getgid()) ? 0
                                                                                                  : -EPERM;
}

static long on_truncate(struct call *call)
{
    scoped_fd file = open_subject(call);
    return file < 0 ? file : result_of(truncate(own_fd(file).path, (off_t)values_of(call)[0]));
}

/* The job's files end with it, so there is nothing to flush but the host's. */
static long on_sync(struct call *call)
{
    scoped_fd file = (int)call->args[0] < 0 ? -1 : task_open_fd(call->task, (int)call->args[0]);
    return file < 0 ? -EBADF : 0;
}

static long on_set_times(struct call *call)
{
    uint64_t address = values_of(call)[0];
    bool has_seconds_only = same(call->handler->name, "utime");
    long given[4] = {0};
    if (address &&
        !task_read(call->task, address, given, has_seconds_only ? sizeof(struct utimbuf) : sizeof given))
        return -EFAULT;
    unsigned long unit = same(call->handler->name, "utimensat") ? 1 : 1000;
    const struct timespec times[] = {
        {given[0], has_seconds_only ? 0 : (long)((unsigned long)given[1] * unit)},
        {given[has_seconds_only ? 1 : 2], (long)((unsigned long)given[3] * unit)}};
    scoped_fd file = open_subject(call);
    return file < 0 ? file : result_of(utimensat(AT_FDCWD, own_fd(file).path, address ? times : NULL, 0));
}

/* Returns the folder that holds the entry, or a negative errno. `*name` points into the location. */
static int open_parent(struct call *call, bool is_second, struct location *location, const char **name)
{
    int outcome = resolve_argument(call, is_second, false, location);
    if (outcome < 0 || location->ends_in_dot)
        return outcome < 0 ? outcome : -EINVAL;
    if (location->area != AREA_WRITABLE)
        return faccessat(AT_FDCWD, location->host, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || is_second ? -EROFS
                                                                                                : -errno;
    char *slash = memrchr(location->host, '/', strlen(location->host) - 1);
    *slash = '\0';
    *name = slash + 1;
    return keep_if_in_scratch(open(location->host, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

static long on_remove(struct call *call)
{
    struct location location;
    const char *name = "";
    scoped_fd folder = open_parent(call, false, &location, &name);
    if (folder < 0)
        return folder;
    scoped_fd file = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0 ||
        unlinkat(folder, name, same(call->handler->name, "rmdir") ? AT_REMOVEDIR : (int)call_flags(call)) < 0)
        return -errno;
    disk_hold_if_deleted(file);
    return 0;
}

static long on_rename(struct call *call)
{
    struct location from, to;
    const char *old = "", *new = "";
    scoped_fd old_folder = open_parent(call, false, &from, &old);
    scoped_fd new_folder = old_folder < 0 ? old_folder : open_parent(call, true, &to, &new);
    if (new_folder < 0)
        return new_folder;
    unsigned flags = (unsigned)call_flags(call);
    if (flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return -EINVAL;
    scoped_fd replaced = openat(new_folder, new, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (replaced < 0 && errno != ENOENT)
        return -errno;
    /* Another thread may create the file meanwhile. After that, only the tracer can change the name. */
    if (replaced < 0 && !flags) {
        if (renameat2(old_folder, old, new_folder, new, RENAME_NOREPLACE) == 0)
            return 0;
        replaced = openat(new_folder, new, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    if (renameat2(old_folder, old, new_folder, new, flags) < 0)
        return -errno;
    disk_hold_if_deleted(replaced);
    return 0;
}

const struct handler change_handlers[] = {
    {"chmod", on_chmod, .path = 1},
    {"fchmod", on_chmod, .folder = 1},
    {"fchmodat", on_chmod, .folder = 1, .path = 2},
    {"fchmodat2", on_chmod, .folder = 1, .path = 2, .flags = 4},
    {"chown", on_chown, .path = 1},
    {"lchown", on_chown, .path = 1, .spares_link = true},
    {"fchown", on_chown, .folder = 1},
    {"fchownat", on_chown, .folder = 1, .path = 2, .flags = 5},
    {.name = "syncfs", on_sync},
    {"truncate", on_truncate, .path = 1},
    {"utime", on_set_times, .path = 1},
    {"utimes", on_set_times, .path = 1},
    {"futimesat", on_set_times, .folder = 1, .path = 2},
    {"utimensat", on_set_times, .folder = 1, .path = 2, .flags = 4},
    {"rmdir", on_remove, .path = 1, .spares_link = true},
    {"unlink", on_remove, .path = 1, .spares_link = true},
    {"unlinkat", on_remove, .folder = 1, .path = 2, .flags = 3, .spares_link = true},
    {"rename", on_rename, .path = 1, .second_path = 2, .spares_link = true},
    {"renameat", on_rename, .folder = 1, .path = 2, .second_folder = 3, .second_path = 4,
     .spares_link = true},
    {"renameat2", on_rename, .folder = 1, .path = 2, .second_folder = 3, .second_path = 4, .flags = 5,
     .spares_link = true},
    {0},
};
