/* Run outside the job's PID namespace. It follows no link in the sandbox, and skips a path that has gone. */
#include "core/late_covers.h"

#include "core/filter.h"
#include "core/internal.h"
#include "util/fd.h"
#include "util/mount.h"

#include <linux/nsfs.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

static int open_root(const struct sandbox *sandbox)
{
    return openat(sandbox->monitors[MONITOR_PROC], "..", O_PATH | O_CLOEXEC);
}

/* A program that is mounted by itself is a mount point too, so its inode tells it from a cover. */
static bool is_missing(int root, const struct view_entry *entry)
{
    struct statx status;
    if (entry->kind != VIEW_COVER)
        return false;
    scoped_fd file = open_beneath(root, entry->target + 1, O_PATH, 0);
    if (file < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES))
        return false;
    return statx(file, "", AT_EMPTY_PATH, STATX_INO, &status) < 0 ||
           !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) ||
           (status.stx_ino == entry->inode &&
            makedev(status.stx_dev_major, status.stx_dev_minor) == entry->device);
}

const char *late_covers_missing(const struct sandbox *sandbox, const view *entries)
{
    if (sandbox->spec->filter == FILTER_TRACED) /* it has no mounts */
        return NULL;
    scoped_fd root = open_root(sandbox);
    FOR_EACH (entry, *entries)
        if (is_missing(root, entry))
            return entry->target;
    return NULL;
}

/* PID 1's is closed to an ordinary user. No process of the job can leave it. */
static int open_mount_namespace(const struct sandbox *sandbox)
{
    int mounts = -1;
    scoped_dir processes = open_listing(sandbox->monitors[MONITOR_PROC], ".");
    for (struct dirent *entry; mounts < 0 && processes && (entry = next_entry(processes));)
        if (strtol(entry->d_name, NULL, 10) > 0)
            mounts = openat(dirfd(processes), path_join(entry->d_name, "ns/mnt"), O_RDONLY | O_CLOEXEC);
    errno = mounts < 0 ? ESRCH : 0;
    return mounts;
}

/* Only an attached mount can be cloned, so the files are made in a mount namespace of our own. */
static int make_folder_for_files(int mounts)
{
    scoped_fd users = ioctl(mounts, NS_GET_USERNS);
    if (users < 0 || setns(users, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount_make_private("/") < 0)
        return -1;
    setfsgid(SANDBOX_ID);
    setfsuid(SANDBOX_ID);
    umask(0);
    scoped_fd files = mount_create("tmpfs", (const char *const[]){NULL}, MOUNT_WRITABLE);
    return files < 0 || mount_attach(files, AT_FDCWD, "/dev") < 0 ? -1 : take_fd(&files);
}

static int make_tree(int files, const char *name, bool is_folder, struct bytes content)
{
    scoped_fd file = is_folder ? -1 : openat(files, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (is_folder ? mkdirat(files, name, 0755) < 0
                  : file < 0 || write_all(file, content.data, content.length) < 0)
        return -1;
    close_fd(&file);
    scoped_fd tree = mount_clone(files, name);
    return tree < 0 || mount_restrict(tree, MOUNT_READ_ONLY, -1) < 0 ? -1 : take_fd(&tree);
}

int late_covers_apply(const struct sandbox *sandbox, const view *entries, const struct resources *resources,
                      struct error *error)
{
    scoped_fd root = open_root(sandbox);
    scoped_fd mounts = open_mount_namespace(sandbox);
    scoped_fd files = mounts < 0 ? -1 : make_folder_for_files(mounts);
    int *trees = arena_alloc(entries->count * sizeof *trees);
    if (files < 0)
        return fail_errno(error, "cannot enter the sandbox");
    for (size_t i = 0; i < entries->count; i++) {
        const struct view_entry *entry = &entries->items[i];
        if (!is_missing(root, entry))
            continue;
        /* The host may have put a folder where a covered file was, or the reverse. */
        scoped_fd folder = open_beneath(root, entry->target + 1, O_PATH | O_DIRECTORY, 0);
        if ((trees[i] = make_tree(files, arena_format("%zu", i), folder >= 0,
                                  generated_content(resources, entry))) < 0)
            return fail_errno(error, "cannot make a cover");
    }
    if (setns(mounts, CLONE_NEWNS) < 0)
        return fail_errno(error, "cannot enter the sandbox");
    for (size_t i = 0; i < entries->count; i++) {
        const char *path = entries->items[i].target;
        scoped_fd folder =
            trees[i] ? open_beneath(root, arena_format(".%s", path_parent(path)), O_PATH, 0) : -1;
        if (trees[i] && (folder < 0 || mount_attach(trees[i], folder, path_name(path)) < 0) &&
            errno != ENOENT)
            return fail_errno(error, "cannot mount a cover");
    }
    return 0;
}
