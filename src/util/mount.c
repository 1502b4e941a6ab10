/* Calls the kernel's descriptor-based mount API directly, since older C libraries have no wrappers for it. */
#include "util/mount.h"

#include "util/fd.h"

#include <sys/syscall.h>

/* MNT_DETACH and UMOUNT_NOFOLLOW, whose header clashes with linux/mount.h. */
enum { DETACH = 2, NO_FOLLOW = 8 };

static int configure(int context, const char *const *options, int command)
{
    for (; context >= 0 && *options; options += 2)
        if (syscall(SYS_fsconfig, context, options[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, options[0],
                    options[1], 0) < 0)
            return -1;
    return context < 0 ? -1 : (int)syscall(SYS_fsconfig, context, command, NULL, NULL, 0);
}

int mount_create(const char *type, const char *const *options, unsigned attributes)
{
    scoped_fd context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
    if (configure(context, options, FSCONFIG_CMD_CREATE) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes);
}

int mount_reconfigure(int mount, const char *const *options)
{
    scoped_fd context = (int)syscall(SYS_fspick, mount, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
    return configure(context, options, FSCONFIG_CMD_RECONFIGURE);
}

int mount_clone(int folder, const char *path)
{
    return (int)syscall(SYS_open_tree, folder, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
}

int mount_clone_entry(int folder, const char *name)
{
    return (int)syscall(SYS_open_tree, folder, name,
                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);
}

int mount_restrict(int tree, unsigned attributes, int id_map)
{
    struct mount_attr change = {.attr_set = attributes, .propagation = MS_PRIVATE};
    if (id_map >= 0) {
        change.attr_set |= MOUNT_ATTR_IDMAP;
        change.userns_fd = (unsigned)id_map;
    }
    return (int)syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change);
}

int mount_restrict_top(int mount, unsigned attributes)
{
    struct mount_attr change = {.attr_set = attributes};
    return (int)syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH, &change, sizeof change);
}

int mount_map_top(int mount, int id_map)
{
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)id_map};
    return (int)syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH, &change, sizeof change);
}

int mount_make_private(const char *path)
{
    return (int)syscall(SYS_mount, NULL, path, NULL, MS_REC | MS_PRIVATE, NULL);
}

int mount_attach(int tree, int folder, const char *name)
{
    return (int)syscall(SYS_move_mount, tree, "", folder, name, MOVE_MOUNT_F_EMPTY_PATH);
}

int mount_detach(const char *name)
{
    return (int)syscall(SYS_umount2, name, DETACH | NO_FOLLOW);
}

int mount_pivot_here(void)
{
    return syscall(SYS_pivot_root, ".", ".") < 0 ? -1 : (int)syscall(SYS_umount2, ".", DETACH);
}
