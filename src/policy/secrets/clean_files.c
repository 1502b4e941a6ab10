/* A file is known by its inode and its time of change, which nobody can set. A damaged list matches no file,
 * so it only costs time. */
#include "policy/secrets/clean_files.h"

#include "util/cache.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/sha256.h"
#include "util/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CACHE_FOLDER "clean"

/* A file that changed this recently can change again and keep its time. */
enum { RECENT_SECONDS = 2 };
/* Less work than this is done again. Only much more is a reason to make a .cache in the home folder. */
enum { WORTH_FILES = 16, WORTH_BYTES = 32 << 10, MUCH_MORE = 32 };

struct stamp {
    uint64_t device, inode, changed, size_and_check;
};

static struct stamp stamp_of(const struct stat *file, unsigned check)
{
    return (struct stamp){file->st_dev, file->st_ino,
                          (uint64_t)(file->st_ctim.tv_sec * SECOND + file->st_ctim.tv_nsec),
                          (uint64_t)file->st_size << 8 | check};
}

static int compare_stamps(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct stamp));
}

/* Another build of sbxrun may judge differently, so it has lists of its own. */
static const char *list_name(const char *folder)
{
    static struct stat binary;
    if (!binary.st_ino && stat("/proc/self/exe", &binary) < 0)
        return NULL;
    struct stamp build = stamp_of(&binary, 0);
    char hex[SHA256_HEX + 1];
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, &build, sizeof build);
    sha256_add(&hash, folder, strlen(folder));
    sha256_end(&hash, hex);
    return arena_string(hex);
}

static void load(struct clean_files *files)
{
    scoped_fd cache = cache_open(CACHE_FOLDER, false, &(struct error){0});
    const char *name = cache < 0 ? NULL : list_name(files->folder);
    files->is_loaded = true;
    files->known.limit = GIB;
    if (name && buffer_read_file(&files->known, cache, name) < 0)
        buffer_free(&files->known);
}

bool clean_files_have(struct clean_files *files, const struct stat *file, unsigned check)
{
    struct stamp stamp = stamp_of(file, check);
    if (!files->is_loaded)
        load(files);
    if (!files->known.length ||
        !bsearch(&stamp, files->known.data, files->known.length / sizeof stamp, sizeof stamp, compare_stamps))
        return false;
    buffer_add(&files->seen, &stamp, sizeof stamp);
    return true;
}

void clean_files_add(struct clean_files *files, const struct stat *file, unsigned check)
{
    struct stamp stamp = stamp_of(file, check);
    if (file->st_ctime >= time(NULL) - RECENT_SECONDS)
        return;
    buffer_add(&files->seen, &stamp, sizeof stamp);
    files->new_files++;
    files->new_bytes += (size_t)file->st_size;
}

static void save(struct clean_files *files, size_t worth)
{
    const char *path = cache_path();
    if (!path || (worth < MUCH_MORE && access(path_parent(path), F_OK) < 0))
        return;
    scoped_fd cache = cache_open(CACHE_FOLDER, true, &(struct error){0});
    const char *name = cache < 0 ? NULL : list_name(files->folder),
               *draft = arena_format("draft-%d", getpid());
    scoped_fd list = name ? open_beneath(cache, draft, O_WRONLY | O_CREAT | O_TRUNC, 0600) : -1;
    if (list < 0)
        return;
    qsort(files->seen.data, files->seen.length / sizeof(struct stamp), sizeof(struct stamp), compare_stamps);
    if (write_all(list, files->seen.data, files->seen.length) < 0 || renameat(cache, draft, cache, name) < 0)
        remove_file(cache, draft);
    cache_sweep(cache, remove_file);
}

void clean_files_close(struct clean_files *files)
{
    size_t worth = files->new_files / WORTH_FILES + files->new_bytes / WORTH_BYTES;
    if (worth)
        save(files, worth);
    buffer_free(&files->known);
    buffer_free(&files->seen);
}
