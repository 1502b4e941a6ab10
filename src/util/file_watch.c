/* An inotify descriptor that watches each file, and each folder on the way to it. */
#include "util/file_watch.h"

#include "util/fd.h"
#include "util/memory.h"
#include "util/path.h"

#include <linux/magic.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/statfs.h>

enum { MOVED = IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF | IN_MASK_ADD | IN_DONT_FOLLOW };
enum { CHANGED = MOVED | IN_MODIFY | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE };

/* On others, such as NFS, a file can change without this kernel's knowing. */
static bool is_local(const char *path)
{
    static const uint32_t kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC};
    struct statfs system = {0};
    statfs(path, &system);
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    return false;
}

bool file_watch_add(int *watch, const char *path)
{
    static const char *last_folder = "";
    *watch = *watch < 0 ? inotify_init1(IN_CLOEXEC) : *watch;
    if (*watch < 0 || *path != '/')
        return false;
    const char *parent = path_parent(path);
    for (const char *folder = parent; !same(folder, "/") && !path_within(last_folder, folder);
         folder = path_parent(folder))
        if (!is_local(folder) || inotify_add_watch(*watch, folder, MOVED | IN_ONLYDIR) < 0)
            return false;
    last_folder = parent;
    return is_local(path) && inotify_add_watch(*watch, path, CHANGED) >= 0 &&
           readlink(path, &(char){0}, 1) < 0;
}

bool file_watch_is_quiet(int watch)
{
    return watch >= 0 && poll(&(struct pollfd){watch, POLLIN, 0}, 1, 0) == 0;
}
