/* Operations on paths. Only the last three functions touch the file system. */
#include "util/path.h"

#include "util/fd.h"
#include "util/memory.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    return slash == path ? "/" : arena_bytes(path, (size_t)(slash - path));
}

const char *path_suffix(const char *path)
{
    const char *dot = strrchr(path_name(path), '.');
    return dot ? dot : "";
}

const char *path_join(const char *folder, const char *path)
{
    if (path[0] == '/' || !folder[0])
        return path;
    char *whole = arena_alloc(strlen(folder) + strlen(path) + 2), *end = stpcpy(whole, folder);
    if (end[-1] != '/')
        *end++ = '/';
    stpcpy(end, path);
    return whole;
}

const char *path_tidy(const char *path)
{
    return path_tidy_into(arena_string(path), path);
}

char *path_tidy_into(char *tidy, const char *path)
{
    size_t root = path[0] == '/', length = root, floor = root;
    tidy[0] = path[0];
    for (size_t size; *(path += strspn(path, "/")); path += size) {
        size = strcspn(path, "/");
        bool up = size == 2 && starts_with(path, "..");
        if (up && length > floor) {
            while (length > floor && tidy[--length] != '/')
                continue;
        } else if (!(size == 1 && *path == '.') && !(up && root)) {
            if (length > root)
                tidy[length++] = '/';
            memmove(tidy + length, path, size);
            length += size;
            floor = up ? length : floor;
        }
    }
    tidy[length] = '\0';
    return tidy;
}

bool path_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return starts_with(path, folder) && (path[length] == '\0' || path[length] == '/' || same(folder, "/"));
}

const char *below(const char *path, const char *folder)
{
    if (!path || !folder || !path_within(path, folder) || same(path, folder))
        return NULL;
    return path + strlen(folder) + !same(folder, "/");
}

bool path_stays_below(const char *path)
{
    return path[0] && path[0] != '/' && same(path, path_tidy(path)) && !path_within(path, "..");
}

static int sort_key(char letter)
{
    return letter == '/' ? 1 : letter ? (unsigned char)letter + 1 : 0;
}

int path_compare(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return sort_key(*a) - sort_key(*b);
}

const char *path_real(const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? arena_string(real) : NULL;
}

bool path_is_file(const char *path, const struct stat *file)
{
    struct stat status;
    return path && stat(path, &status) == 0 && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

int open_or_make_folder(const char *path, mode_t mode)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT || !*path)
        return fd;
    char *partial = arena_format("%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return -1;
    }
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}
