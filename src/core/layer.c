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

#include <string.h>
#include <sys/xattr.h>

enum { MAX_OPTION_BYTES = 256 };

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

int layer_mount_overlay(const char *lowers, const char *upper, const char *work)
{
    const char *const options[] = {"lowerdir", lowers, "upperdir",  upper, "workdir", work,
                                   "index",    "off",  "userxattr", NULL,  NULL};
    return mount_create("overlay", options, MOUNT_WRITABLE);
}

/* Before Linux 6.6 a tmpfs has no user attributes. The overlay would mount, and then fail to remove folders.
 */
static int mount_overlay(const char *lowers, const char *upper, const char *work)
{
    return setxattr(work, "user.probe", "", 0, 0) < 0 ? -1 : layer_mount_overlay(lowers, upper, work);
}

void layer_add_whiteouts(int folder, const string_list *paths)
{
    FOR_EACH (path, *paths) {
        scoped_fd parent = need(open_parent_beneath(folder, *path, 0755));
        need(mknodat(parent, path_name(*path), S_IFCHR, 0));
    }
}

/* It fails if the host's file system cannot hold an upper folder, as an overlay cannot. */
static int mount_lasting_overlay(const string_list *uppers, const char *lowers)
{
    const char *top = &LASTING_UPPERS[1], *own = path_join(top, uppers->items[0]);
    for (size_t i = uppers->count; --i > 0;) {
        const char *more = arena_format("%s/%s/upper:%s", top, uppers->items[i], lowers);
        lowers = strlen(more) < MAX_OPTION_BYTES ? more : lowers;
    }
    return mount_overlay(lowers, path_join(own, "upper"), path_join(own, "work"));
}

void layer_create(const struct root *root, const struct view_entry *entry, int *tree)
{
    const char *lower = make_folder(root, arena_format("%s-lower", entry->upper));
    const char *mask = make_folder(root, arena_format("%s-mask", entry->upper));
    const char *upper = make_folder(root, arena_format("scratch/%s/upper", entry->upper));
    const char *work = make_folder(root, arena_format("scratch/%s/work", entry->upper));
    scoped_fd whiteouts = need(open_beneath(root->store, mask, O_PATH, 0));
    layer_add_whiteouts(whiteouts, &entry->masked);
    need(mount_attach(*tree, root->store, lower));
    close(*tree);
    need(fchdir(root->store));
    const char *lowers = arena_format("%s:%s", mask, lower);
    *tree = entry->lasting_uppers.count ? mount_lasting_overlay(&entry->lasting_uppers, lowers) : -1;
    if (*tree < 0)
        *tree = need(mount_overlay(lowers, upper, work));
}
