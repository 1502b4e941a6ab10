/* Finds the cache as the XDG specification says. What it holds is believed, so it must be the caller's alone.
 */
#include "util/cache.h"

#include "util/fd.h"
#include "util/memory.h"
#include "util/path.h"

#include <stdlib.h>

enum { KEPT_SECONDS = 7 * 24 * 3600 };

const char *cache_path(void)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    cache = cache && cache[0] == '/' ? cache : home && home[0] == '/' ? path_join(home, ".cache") : NULL;
    return cache ? path_join(cache, "sbxrun") : NULL;
}

/* Under sudo, HOME may be another user's, who must not be left with a folder of root's. */
static bool may_make(const char *path)
{
    struct stat status;
    while (stat(path, &status) < 0)
        if (same(path = path_parent(path), "/"))
            return false;
    return status.st_uid == geteuid() || status.st_mode & S_IWOTH || geteuid() != 0;
}

int cache_open(const char *name, bool makes_it, struct error *error)
{
    const char *path = cache_path();
    if (!path)
        return fail(error, "there is no cache folder; set XDG_CACHE_HOME");
    scoped_fd top = makes_it && may_make(path) ? open_or_make_folder(path, 0700)
                                               : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (top < 0 || fstat(top, &status) < 0)
        return fail_errno(error, "cannot use %s (XDG_CACHE_HOME moves it)", path);
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return fail(error, "another user could change %s; make it yours alone, or set XDG_CACHE_HOME", path);
    if (makes_it && *name)
        mkdirat(top, name, 0700);
    int folder = *name ? open_beneath(top, name, O_RDONLY | O_DIRECTORY, 0) : take_fd(&top);
    return folder < 0 ? fail_errno(error, "cannot use %s/%s", path, name) : folder;
}

void cache_sweep(int folder, int (*remove)(int folder, const char *name))
{
    struct stat status;
    scoped_dir listing = open_listing(folder, ".");
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        if (fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_mtime < time(NULL) - KEPT_SECONDS)
            remove(folder, entry->d_name);
}
