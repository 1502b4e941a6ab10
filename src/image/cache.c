/* The unpacked images in the cache. Each is a folder named by its digest, which holds "root" and "seal".
 *
 * The seal has a summary of the root's files, and its time is that of their last check. Whoever uses an image
 * holds a shared lock on it. An image is unpacked under a draft's name and an exclusive lock, and then
 * renamed. A draft that nobody has locked was interrupted, and is removed. */
#include "image/internal.h"

#include "util/cache.h"
#include "util/fd.h"
#include "util/memo.h"
#include "util/path.h"
#include "util/random_id.h"
#include "util/remove.h"
#include "util/signals.h"
#include "util/walk.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

enum { LOCK_RETRY_MS = 20, KEPT_SECONDS = 7 * 24 * 3600 };
/* A check takes one stat for each file, which is too slow for every start of a large image. So such an image
 * is checked again after a time that grows with its size. */
enum { ALWAYS_CHECKED_FILES = 200, FILES_PER_SECOND = 200 };

/* Nobody can set a time of change. A file's moves with its content and mode, and a folder's with its names.
 */
struct summary {
    uint64_t files, bytes, times;
};

int image_cache_open(struct image_cache *cache, struct error *error)
{
    cache->folder = cache_open("images", true, error);
    if (cache->folder >= 0 && faccessat(cache->folder, ".", W_OK, 0) == 0) {
        cache->path = path_real(path_join(cache_path(), "images"));
    } else {
        close_fd(&cache->folder);
        scoped_fd spare = memo_open_spare(true);
        mkdirat(spare, "images", 0700);
        cache->folder = open_beneath(spare, "images", O_DIRECTORY, 0);
        cache->path = path_real(path_join(memo_spare_path(), "images"));
    }
    if (!cache->path)
        close_fd(&cache->folder);
    return cache->folder < 0 ? fail(error, "there is no folder to unpack it in; set XDG_CACHE_HOME")
                             : cache->folder;
}

/* A link cannot change unless its folder does. */
static int add_to_summary(const struct walk_entry *entry, void *context, struct error *error)
{
    struct summary *summary = context;
    struct stat status;
    if (entry->type == DT_LNK)
        return WALK_SKIP;
    if (fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "cannot read %.200s", entry->path);
    summary->files++;
    summary->bytes += (uint64_t)status.st_size;
    summary->times += (uint64_t)status.st_ctim.tv_sec * SECOND + (uint64_t)status.st_ctim.tv_nsec;
    return WALK_ENTER;
}

static int summarize(int cache, const char *name, struct summary *summary, struct error *error)
{
    const struct walk walk = {.visit = add_to_summary, .context = summary};
    const char *path = path_join(name, "root");
    *summary = (struct summary){0};
    scoped_fd root = open_beneath(cache, path, O_PATH | O_DIRECTORY, 0);
    if (add_to_summary(&(struct walk_entry){root, ".", path, DT_DIR, 0}, summary, error) < 0)
        return -1;
    return walk_folder(root, &walk, error);
}

/* It fails with EWOULDBLOCK if the lock is held, or if the folder was renamed meanwhile. */
static int lock_seal(int cache, const char *name, int kind, struct stat *status)
{
    const char *path = path_join(name, "seal");
    struct stat named;
    scoped_fd seal = kind == LOCK_EX ? open_beneath(cache, path, O_RDWR | O_CREAT, 0600)
                                     : open_beneath(cache, path, O_RDONLY | O_NONBLOCK, 0);
    if (seal < 0 || flock(seal, kind | LOCK_NB) < 0 || fstat(seal, status) < 0)
        return -1;
    if (fstatat(cache, path, &named, 0) < 0 || named.st_ino != status->st_ino)
        return errno = EWOULDBLOCK, -1;
    return take_fd(&seal);
}

static bool waits_for_lock(void)
{
    return errno == EWOULDBLOCK && !becomes_readable(-1, LOCK_RETRY_MS) && !signals_pending_cancel();
}

/* Gives it a name that nobody looks for, so that it is never seen half removed. */
static const char *retire(int cache, const char *name)
{
    char id[2 * ID_BYTES + 1];
    random_id(id);
    const char *retired = arena_format("draft-%s", id);
    return renameat(cache, name, cache, retired) < 0 ? NULL : retired;
}

static void discard(int cache, const char *name)
{
    const char *retired = retire(cache, name);
    if (retired)
        remove_entry(cache, retired);
}

static void sweep(int cache)
{
    struct stat status;
    scoped_dir listing = open_listing(cache, ".");
    for (struct dirent *entry; listing && (entry = next_entry(listing));) {
        if (!starts_with(entry->d_name, "draft-") &&
            fstatat(cache, path_join(entry->d_name, "seal"), &status, 0) == 0 &&
            status.st_mtime > time(NULL) - KEPT_SECONDS)
            continue;
        scoped_fd seal = lock_seal(cache, entry->d_name, LOCK_EX, &status);
        if (seal >= 0)
            discard(cache, entry->d_name);
    }
}

static const char *name_of(const struct image *image)
{
    return image->digest + strlen("sha256:");
}

bool image_cache_use(const struct image_cache *cache, struct image *image)
{
    const char *name = name_of(image), *folder = arena_format("%s/%s/root", cache->path, name);
    struct summary sealed, found;
    struct stat status;
    scoped_fd seal = -1;
    while ((seal = lock_seal(cache->folder, name, LOCK_SH, &status)) < 0 && waits_for_lock())
        continue;
    if (seal < 0 || read_exactly(seal, &sealed, sizeof sealed) < 0 || access(folder, F_OK) < 0)
        return false;
    uint64_t age = (uint64_t)(time(NULL) - status.st_mtime);
    if (sealed.files <= ALWAYS_CHECKED_FILES || age >= sealed.files / FILES_PER_SECOND) {
        if (summarize(cache->folder, name, &found, &(struct error){0}) < 0 ||
            memcmp(&sealed, &found, sizeof found) != 0)
            return false;
        if (age && futimens(seal, NULL) == 0)
            sweep(cache->folder);
    }
    image->folder = folder;
    /* A mapping keeps the lock as a descriptor would, also in a fork that closes all of its descriptors. */
    return mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, seal, 0) != MAP_FAILED;
}

int draft_begin(const struct image_cache *cache, const char *source, struct draft *draft, struct error *error)
{
    char hex[SHA256_HEX + 1];
    struct stat status;
    sha256_of(source, strlen(source), hex);
    *draft = (struct draft){arena_format("draft-%s", hex), -1, -1};
    sweep(cache->folder);
    while (mkdirat(cache->folder, draft->name, 0700) == 0 || errno == EEXIST) {
        draft->seal = lock_seal(cache->folder, draft->name, LOCK_EX, &status);
        if (draft->seal >= 0 || (errno != ENOENT && !waits_for_lock()))
            break;
    }
    if (draft->seal >= 0)
        draft->folder = open_beneath(cache->folder, draft->name, O_DIRECTORY, 0);
    return draft->folder < 0 ? fail_errno(error, "cannot make a folder in %s", cache->path) : 0;
}

int draft_add_folder(const struct draft *draft, const char *name, struct error *error)
{
    scoped_fd folder = remove_entry(draft->folder, name) < 0 || mkdirat(draft->folder, name, 0700) < 0
                           ? -1
                           : open_beneath(draft->folder, name, O_DIRECTORY, 0);
    if (folder < 0 || fchmod(folder, 0755) < 0)
        return fail_errno(error, "cannot make a folder in the cache");
    return take_fd(&folder);
}

int draft_publish(const struct image_cache *cache, struct draft *draft, struct image *image,
                  struct error *error)
{
    struct summary summary;
    if (syncfs(draft->folder) < 0)
        return fail_errno(error, "cannot write to %s", cache->path);
    if (summarize(cache->folder, draft->name, &summary, error) < 0)
        return -1;
    if (write_all(draft->seal, &summary, sizeof summary) < 0)
        return fail_errno(error, "cannot write to %s", cache->path);
    /* What is in the way came from another copy of the image, or is damaged. A job may still be using it. */
    while (renameat(cache->folder, draft->name, cache->folder, name_of(image)) < 0) {
        if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR)
            return fail_errno(error, "cannot rename a folder in %s", cache->path);
        if (image_cache_use(cache, image))
            return 0;
        if (signals_pending_cancel() || (!retire(cache->folder, name_of(image)) && errno != ENOENT))
            return fail_errno(error, "cannot replace %s/%s", cache->path, name_of(image));
    }
    close_fd(&draft->seal);
    return image_cache_use(cache, image) ? 0 : fail(error, "its files changed in %s", cache->path);
}

void draft_end(const struct image_cache *cache, struct draft *draft)
{
    if (draft->seal >= 0)
        discard(cache->folder, draft->name);
    close_fd(&draft->seal);
    close_fd(&draft->folder);
}
