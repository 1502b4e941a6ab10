/* Run by PID 1: puts an overlay on a host folder, so that the job can change it and the host's stays as it
 * is.
 *
 * From the top, the overlay is made of a folder of the scratch that takes the writes, a folder of whiteouts
 * that masks what the job must not get, and the host's folder, mounted read-only. The job sees none of the
 * three by itself. A socket or a FIFO that it finds in the overlay is not connected to the host's. */
#include "core/internal.h"

#include "util/fd.h"
#include "util/mount.h"
#include "util/path.h"

#include <sys/xattr.h>

/* The supervisor answers a failure at this stage by building the sandbox again with no layers. */
static int need(long outcome)
{
    return must_at(STAGE_LAYER, outcome, "mount an overlay");
}

static const char *make_folder(const struct root *root, const char *path)
{
    close(need(open_parent_beneath(root->store, arena_format("%s/", path), 0755)));
    return path;
}

void layer_create(const struct root *root, const struct view_entry *entry, int *tree)
{
    const char *lower = make_folder(root, arena_format("%s-lower", entry->upper));
    const char *mask = make_folder(root, arena_format("%s-mask", entry->upper));
    const char *upper = make_folder(root, arena_format("scratch/%s/upper", entry->upper));
    const char *work = make_folder(root, arena_format("scratch/%s/work", entry->upper));
    FOR_EACH (path, entry->masked) {
        scoped_fd parent = need(open_parent_beneath(root->store, path_join(mask, *path), 0755));
        need(mknodat(parent, path_name(*path), S_IFCHR, 0));
    }
    need(mount_attach(*tree, root->store, lower));
    close(*tree);
    need(fchdir(root->store));
    /* Before Linux 6.6 a tmpfs has no user attributes. The overlay would mount, and then fail to remove
     * folders. */
    need(setxattr(work, "user.probe", "", 0, 0));
    const char *const options[] = {
        "lowerdir", arena_format("%s:%s", mask, lower), "upperdir", upper, "workdir", work, "userxattr", NULL,
        NULL};
    *tree = need(mount_create("overlay", options, MOUNT_WRITABLE));
}
