/* One list serves all of the caller's projects, since a later run may be given any folder around a file. */
#include "policy/secrets/remembered.h"

#include "util/cache.h"
#include "util/fd.h"
#include "util/units.h"
#include "workspace/hiding.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>

#define LIST "hidden-paths"

enum { MANY_PATHS = 1000 };

static string_list read_list(int folder, const char *name)
{
    scoped_buffer text = {.limit = GIB};
    string_list paths = {0};
    buffer_read_file(&text, folder, name);
    for (const char *at = buffer_text(&text), *end = at + text.length; at < end; at += strlen(at) + 1)
        PUSH(paths, arena_string(at));
    return paths;
}

string_list remembered_secrets(void)
{
    return state_path() ? read_list(AT_FDCWD, path_join(state_path(), LIST)) : (string_list){0};
}

int remember_secrets(int folder, const string_list *paths, struct error *error)
{
    scoped_fd lock = openat(folder, LIST ".lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return fail_errno(error, "cannot lock the list of hidden files in %s", state_path());
    string_list all = read_list(folder, LIST);
    scoped_buffer text = {0};
    FOR_EACH (path, *paths)
        PUSH(all, *path);
    SORT(all, compare_paths);
    /* An editor may have moved a file away for a moment, so a short list keeps a path for as long as its
     * folder is there. */
    FOR_EACH (path, all)
        if ((path == all.items || !same(path[-1], *path)) &&
            (access(all.count > MANY_PATHS ? *path : path_parent(*path), F_OK) == 0 || errno != ENOENT))
            buffer_add(&text, *path, strlen(*path) + 1);
    free(all.items);
    scoped_fd file = openat(folder, LIST ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return file < 0 || write_all(file, text.data, text.length) < 0 ||
                   renameat(folder, LIST ".new", folder, LIST) < 0
               ? fail_errno(error, "cannot write the list of hidden files in %s", state_path())
               : 0;
}
