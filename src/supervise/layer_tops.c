/* Run by the supervisor: renames or removes a layer's top folder for the job.
 *
 * Within the sandbox that folder is a mount point, so `rm -r node_modules` would end with EBUSY. From outside
 * it is an ordinary folder, and the mount moves or goes with it. So the supervisor makes the job's own call,
 * with the job's uid. Nothing is ever copied: a rename that an overlay cannot do fails with EXDEV.
 *
 * The paths are the job's, so they are resolved within the job's root, and must be writable there. */
#include "supervise/layer_tops.h"

#include "util/fd.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

/* One name in a folder. */
struct place {
    int folder;
    const char *name;
    bool is_top, has_slash;
    uint64_t mount; /* of the folder */
};

static bool is_writable(int fd, struct statfs *system)
{
    return fstatfs(fd, system) == 0 && !(system->f_flags & ST_RDONLY);
}

/* Returns false for what only the kernel should judge. That includes every mount point but a layer's: outside
 * the sandbox's namespace, nothing would stop us from removing it. */
static bool find_place(int root, char *path, struct place *place)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    struct statx status;
    struct statfs system;
    size_t length = strlen(path);
    place->has_slash = path[length - 1] == '/';
    while (length > 1 && path[length - 1] == '/')
        path[--length] = '\0';
    char *slash = strrchr(path, '/');
    *slash = '\0';
    place->name = slash + 1;
    place->folder = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (same(place->name, ".") || same(place->name, "..") || !is_writable(place->folder, &system) ||
        statx(place->folder, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) < 0)
        return false;
    place->mount = status.stx_mnt_id;
    scoped_fd entry = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (entry < 0 || statx(entry, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) < 0)
        return errno == ENOENT;
    place->is_top = status.stx_mnt_id != place->mount;
    return !place->is_top || (is_writable(entry, &system) && system.f_type == OVERLAYFS_SUPER_MAGIC);
}

/* The kernel would look only at the empty folder under the mount. */
static bool is_layer_with_files(const struct place *place)
{
    scoped_dir listing = place->is_top ? open_listing(place->folder, place->name) : NULL;
    return place->is_top && (!listing || next_entry(listing));
}

static int remove_top(const struct place *place)
{
    if (is_layer_with_files(place))
        return ENOTEMPTY;
    return unlinkat(place->folder, place->name, AT_REMOVEDIR) < 0 ? errno : 0;
}

static int rename_top(const struct sandbox_spec *spec, const struct place *from, const struct place *to,
                      unsigned flags)
{
    struct stat source;
    if (fstatat(from->folder, from->name, &source, AT_SYMLINK_NOFOLLOW) < 0)
        return errno;
    bool is_folder = S_ISDIR(source.st_mode);
    if (!is_folder && (from->has_slash || to->has_slash))
        return ENOTDIR;
    /* Renaming a folder to its own name does nothing. */
    struct stat target;
    bool is_same = fstatat(to->folder, to->name, &target, AT_SYMLINK_NOFOLLOW) == 0 &&
                   source.st_dev == target.st_dev && source.st_ino == target.st_ino;
    if (!flags && is_folder && !is_same && is_layer_with_files(to))
        return ENOTEMPTY;
    /* What reads /job after the run cannot see into a mount, so there the job has to move it by copying. */
    if (spec->workspace.is_read_back && !is_same && (from->is_top || flags & RENAME_EXCHANGE))
        return EXDEV;
    return renameat2(from->folder, from->name, to->folder, to->name, flags) < 0 ? errno : 0;
}

/* The kernel would answer EXDEV, at which mv starts to copy a folder into itself. */
static bool moves_into_itself(const struct place *from, const struct place *to)
{
    struct stat source, here, below = {0};
    if (fstatat(from->folder, from->name, &source, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    scoped_fd folder = openat(to->folder, ".", O_PATH | O_CLOEXEC);
    for (int depth = 0; depth < PATH_MAX / 2 && fstat(folder, &here) == 0; depth++) {
        if (here.st_dev == source.st_dev && here.st_ino == source.st_ino)
            return true;
        if (here.st_dev == below.st_dev && here.st_ino == below.st_ino)
            break;
        below = here;
        scoped_fd child = take_fd(&folder);
        folder = openat(child, "..", O_PATH | O_CLOEXEC);
    }
    return false;
}

int layer_top_change(const struct sandbox *sandbox, const struct seccomp_notif *call, char *from, char *to,
                     unsigned flags)
{
    const struct sandbox_spec *spec = sandbox->spec;
    char path[40];
    snprintf(path, sizeof path, "/proc/%u/root", call->pid);
    scoped_fd root = open(path, O_PATH | O_CLOEXEC);
    struct place source = {.folder = -1}, target = {.folder = -1};
    int outcome = -1;
    /* While the call is still waiting, the pid cannot have become another process's. */
    if (ioctl(sandbox->monitors[MONITOR_LISTENER], SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0)
        return -1;
    create_as_job(&spec->identity);
    bool is_found = find_place(root, from, &source) && (!to || find_place(root, to, &target));
    if (is_found && to && source.mount != target.mount)
        outcome = moves_into_itself(&source, &target) ? EINVAL : -1;
    else if (is_found && (source.is_top || target.is_top))
        outcome = to ? rename_top(spec, &source, &target, flags) : remove_top(&source);
    create_as_caller(&spec->identity);
    close_fd(&source.folder);
    close_fd(&target.folder);
    return outcome;
}
