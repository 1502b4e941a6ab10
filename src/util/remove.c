/* Removes folders that a job made, which may be very deep, unreadable or full of links. */
#include "util/remove.h"

#include "util/fd.h"

#include <stdio.h>
#include <sys/stat.h>

int folder_set_mode(int parent, const char *name, mode_t mode)
{
    char path[32];
    scoped_fd folder = open_beneath(parent, name, O_PATH | O_DIRECTORY, 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", folder);
    return folder < 0 ? -1 : chmod(path, mode);
}

/* Returns 0 if the entry is gone, or 1 if it is a non-empty folder. */
static int try_remove(int folder, const char *name)
{
    if (unlinkat(folder, name, 0) == 0 || errno == ENOENT ||
        (errno == EISDIR && unlinkat(folder, name, AT_REMOVEDIR) == 0))
        return 0;
    return errno == ENOTEMPTY && folder_set_mode(folder, name, S_IRWXU) == 0 ? 1 : -1;
}

/* Removes entries until it finds a non-empty folder, and opens that as `*below`. */
static int remove_until_subfolder(int folder, int *below)
{
    scoped_dir listing = open_listing(folder, ".");
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        int outcome = try_remove(folder, entry->d_name);
        if (outcome)
            return outcome < 0 ? -1 : (*below = open_beneath(folder, entry->d_name, O_PATH | O_DIRECTORY, 0));
    }
    return errno ? -1 : 0;
}

/* Goes back up through "..", so that deep folders need no more stack or descriptors. */
int empty_folder(int folder)
{
    scoped_fd here = open_beneath(folder, "", O_PATH | O_DIRECTORY, 0);
    for (size_t depth = 0; here >= 0;) {
        int below = -1;
        if (remove_until_subfolder(here, &below) < 0)
            return -1;
        if (below < 0 && depth == 0)
            return 0;
        depth = below < 0 ? depth - 1 : depth + 1;
        scoped_fd previous = here;
        here = below < 0 ? openat(previous, "..", O_PATH | O_DIRECTORY | O_CLOEXEC) : below;
    }
    return -1;
}

int remove_entry(int folder, const char *name)
{
    int outcome = try_remove(folder, name);
    if (outcome <= 0)
        return outcome;
    scoped_fd below = open_beneath(folder, name, O_PATH | O_DIRECTORY, 0);
    return below < 0 || empty_folder(below) < 0 ? -1 : unlinkat(folder, name, AT_REMOVEDIR);
}
