/* Finds them as the XDG specification says. What they hold is believed, so they must be the caller's alone.
 */
#include "util/cache.h"

#include "util/fd.h"
#include "util/memory.h"
#include "util/path.h"
#include "util/sha256.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT_SECONDS = 7 * 24 * 3600 };

static const char *own_path(const char *variable, const char *within_home)
{
    const char *base = getenv(variable), *home = getenv("HOME");
    base = base && base[0] == '/' ? base : home && home[0] == '/' ? path_join(home, within_home) : NULL;
    return base ? path_join(base, "sbxrun") : NULL;
}

const char *cache_path(void)
{
    return own_path("XDG_CACHE_HOME", ".cache");
}

const char *state_path(void)
{
    return own_path("XDG_STATE_HOME", ".local/state");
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

static int open_own(const char *path, const char *variable, const char *name, bool makes_it,
                    struct error *error)
{
    if (!path)
        return fail(error, "sbxrun has no folder for its files; set HOME or %s", variable);
    scoped_fd top = makes_it && may_make(path) ? open_or_make_folder(path, 0700)
                                               : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (top < 0 || fstat(top, &status) < 0)
        return fail_errno(error, "cannot use %s (%s moves it)", path, variable);
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return fail(error, "another user could change %s; make it yours alone, or set %s", path, variable);
    if (makes_it && *name)
        mkdirat(top, name, 0700);
    int folder = *name ? open_beneath(top, name, O_RDONLY | O_DIRECTORY, 0) : take_fd(&top);
    return folder < 0 ? fail_errno(error, "cannot use %s/%s", path, name) : folder;
}

int cache_open(const char *name, bool makes_it, struct error *error)
{
    return open_own(cache_path(), "XDG_CACHE_HOME", name, makes_it, error);
}

int state_open(struct error *error)
{
    return open_own(state_path(), "XDG_STATE_HOME", "", true, error);
}

static const char *project_state_name(const char *project)
{
    char hex[SHA256_HEX + 1];
    sha256_of(project, strlen(project), hex);
    return arena_format("project-%.32s", hex);
}

const char *project_state_path(const char *project)
{
    return state_path() ? path_join(state_path(), project_state_name(project)) : NULL;
}

int project_state_open(const char *project, bool makes_it, struct error *error)
{
    return open_own(state_path(), "XDG_STATE_HOME", project_state_name(project), makes_it, error);
}

int remove_file(int folder, const char *name)
{
    return unlinkat(folder, name, 0);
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
