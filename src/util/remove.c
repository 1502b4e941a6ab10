#include "util/remove.h"

#include "util/fd.h"

#include <sys/stat.h>

/* Returns 0 if the entry is gone, or 1 if it is a folder with something in it. */
static int remove_if_bare(int folder, const char *name)
{
    if (unlinkat(folder, name, 0) == 0 || errno == ENOENT ||
        (errno == EISDIR && unlinkat(folder, name, AT_REMOVEDIR) == 0))
        return 0;
    return errno == ENOTEMPTY && fchmodat(folder, name, S_IRWXU, 0) == 0 ? 1 : -1;
}

/* Removes entries until it meets a folder with something in it, and opens that as `*below`. */
static int remove_bare_entries(int folder, int *below)
{
    scoped_dir listing = open_listing(folder, ".");
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        int outcome = remove_if_bare(folder, entry->d_name);
        if (outcome)
            return outcome < 0 ? -1 : (*below = open_beneath(folder, entry->d_name, O_PATH | O_DIRECTORY, 0));
    }
    return errno ? -1 : 0;
}

/* It climbs back by "..", so that depth costs neither stack nor descriptors. */
int empty_folder(int folder)
{
    scoped_fd here = open_beneath(folder, "", O_PATH | O_DIRECTORY, 0);
    for (size_t depth = 0; here >= 0;) {
        int below = -1;
        if (remove_bare_entries(here, &below) < 0)
            return -1;
        if (below < 0 && depth == 0)
            return 0;
        depth = below < 0 ? depth - 1 : depth + 1;
        scoped_fd left = here;
        here = below < 0 ? openat(left, "..", O_PATH | O_DIRECTORY | O_CLOEXEC) : below;
    }
    return -1;
}

int remove_entry(int folder, const char *name)
{
    int outcome = remove_if_bare(folder, name);
    if (outcome <= 0)
        return outcome;
    scoped_fd below = open_beneath(folder, name, O_PATH | O_DIRECTORY, 0);
    return below < 0 || empty_folder(below) < 0 ? -1 : unlinkat(folder, name, AT_REMOVEDIR);
}
