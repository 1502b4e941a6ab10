/* Run by the supervisor. The repository and the work tree may be hostile, so a file is checked against its id
 * as it is copied. */
#include "workspace/staged_file.h"

#include "util/fd.h"
#include "util/path.h"
#include "util/sha256.h"
#include "workspace/hiding.h"
#include "workspace/lfs.h"

#include <limits.h>
#include <nettle/sha1.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { CHUNK_BYTES = 65536 };

struct digest {
    const struct nettle_hash *hash;
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    } state;
};

static struct digest start_digest(const struct nettle_hash *hash)
{
    struct digest digest = {.hash = hash};
    hash->init(&digest.state);
    return digest;
}

static void add_to_digest(struct digest *digest, const char *bytes, size_t length)
{
    digest->hash->update(&digest->state, length, (const uint8_t *)bytes);
}

static struct digest start_blob_digest(const struct staged_file *file, uint64_t size)
{
    struct digest digest = start_digest(object_hash_of(file->checkout));
    char header[32];
    add_to_digest(&digest, header,
                  (size_t)snprintf(header, sizeof header, "blob %llu", (unsigned long long)size) + 1);
    return digest;
}

static bool digest_is(struct digest *digest, const char *id)
{
    uint8_t bytes[SHA256_DIGEST_SIZE];
    char hex[SHA256_HEX + 1] = "";
    digest->hash->digest(&digest->state, digest->hash->digest_size, bytes);
    add_hex(hex, bytes, digest->hash->digest_size);
    return same(hex, id);
}

static int open_file(int folder, const char *path, struct stat *status)
{
    scoped_fd file = open_beneath(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    return file >= 0 && fstat(file, status) == 0 && S_ISREG(status->st_mode) ? take_fd(&file) : -1;
}

static bool is_link(const struct staged_file *file)
{
    return S_ISLNK(file->record->entry.mode) && file->checkout->has_links;
}

static mode_t mode_of(const struct staged_file *file)
{
    return file->record->entry.mode & S_IXUSR ? 0755 : 0644;
}

/* `chunk` has all of a file that is short enough to be one. */
static void note_pointer(const struct staged_file *file, const char *chunk, uint64_t size)
{
    if (!is_lfs_pointer((struct bytes){chunk, size}))
        return;
    pthread_mutex_lock(&file->copier->lock);
    PUSH(file->copier->lfs_pointers, file->path);
    pthread_mutex_unlock(&file->copier->lock);
}

/* The copy gets the source's time. */
static int try_source(const struct staged_file *file, int source, const struct stat *status,
                      struct digest digest, const char *id, struct error *error)
{
    char chunk[CHUNK_BYTES];
    uint64_t left = (uint64_t)status->st_size;
    scoped_fd copy = copy_begin_file(file->copier, file->path, left, mode_of(file), error);
    if (copy < 0)
        return -1;
    for (size_t length; left && read_exactly(source, chunk, length = MIN(left, sizeof chunk)) == 0;
         left -= length) {
        add_to_digest(&digest, chunk, length);
        if (write_all(copy, chunk, length) < 0)
            return fail_errno(error, "cannot copy %s", file->path);
    }
    if (left || !digest_is(&digest, id)) {
        copy_take_back(file->copier, file->path);
        return 0;
    }
    futimens(copy, (struct timespec[]){status->st_atim, status->st_mtim});
    note_pointer(file, chunk, (uint64_t)status->st_size);
    return 1;
}

static int make_link(const struct staged_file *file, const char *target, struct error *error)
{
    check_tree_link(file->copier, file->path, target);
    return copy_link(file->copier, file->path, target, error);
}

static int try_tree_link(const struct staged_file *file, struct error *error)
{
    struct stat status;
    char chunk[PATH_MAX + 1];
    scoped_fd link = open_beneath(file->tree, file->path, O_PATH | O_NOFOLLOW, 0);
    ssize_t length = link < 0 || fstat(link, &status) < 0 ? -1 : readlinkat(link, "", chunk, PATH_MAX);
    if (length < 0)
        return 0;
    struct digest digest = start_blob_digest(file, (uint64_t)length);
    add_to_digest(&digest, chunk, (size_t)length);
    chunk[length] = '\0';
    if (!digest_is(&digest, file->record->entry.id))
        return 0;
    if (make_link(file, chunk, error) < 0)
        return -1;
    utimensat(file->copier->top, file->path, (struct timespec[]){status.st_atim, status.st_mtim},
              AT_SYMLINK_NOFOLLOW);
    return 1;
}

int staged_try_tree(const struct staged_file *file, struct error *error)
{
    struct stat status;
    if (is_link(file))
        return try_tree_link(file, error);
    scoped_fd source = open_file(file->tree, file->path, &status);
    if (source < 0 || status.st_size != file->record->size)
        return 0;
    return try_source(file, source, &status, start_blob_digest(file, file->record->size),
                      file->record->entry.id, error);
}

int staged_copy_blob(const struct staged_file *file, FILE *blobs, struct error *error)
{
    char chunk[CHUNK_BYTES];
    const char *kind = fgets(chunk, sizeof chunk, blobs) ? strstr(chunk, " blob ") : NULL;
    if (!kind)
        return fail(error, "the repository lacks the content of %s", file->path);
    uint64_t size = strtoull(kind + strlen(" blob "), NULL, 10);
    if (is_link(file)) {
        if (size >= PATH_MAX || fread(chunk, 1, size + 1, blobs) != size + 1)
            return fail(error, "cannot read the link %s", file->path);
        chunk[size] = '\0';
        return make_link(file, chunk, error);
    }
    scoped_fd copy = copy_begin_file(file->copier, file->path, size, mode_of(file), error);
    if (copy < 0)
        return -1;
    for (uint64_t left = size, got; left; left -= got)
        if (!(got = fread(chunk, 1, MIN(left, sizeof chunk), blobs)) || write_all(copy, chunk, got) < 0)
            return fail(error, "cannot copy %s", file->path);
    if (!file->conversion.filter)
        note_pointer(file, chunk, size);
    return getc(blobs) == '\n' ? 0 : fail(error, "cannot copy %s", file->path);
}

static int try_lfs_object(const struct staged_file *file, int folder, const char *path,
                          const struct lfs_object *object, struct error *error)
{
    struct stat status;
    scoped_fd source = open_file(folder, path, &status);
    return source < 0 || (uint64_t)status.st_size != object->size
               ? 0
               : try_source(file, source, &status, start_digest(&nettle_sha256), object->id, error);
}

static int try_lfs(const struct staged_file *file, struct error *error)
{
    struct stat status;
    struct lfs_object object;
    scoped_buffer pointer = {.limit = MAX_LFS_POINTER_BYTES};
    scoped_fd blob = open_file(file->copier->top, file->path, &status);
    if (buffer_read(&pointer, blob) < 0 ||
        !lfs_pointer_read((struct bytes){pointer.data, pointer.length}, &object))
        return 0;
    copy_take_back(file->copier, file->path);
    int outcome = try_lfs_object(file, file->tree, file->path, &object, error);
    if (outcome)
        return outcome;
    scoped_fd store = open(file->checkout->common_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if ((outcome = try_lfs_object(file, store, object.path, &object, error))) {
        /* It is not the work tree's, so it has to be newer than what was built there. */
        utimensat(file->copier->top, file->path, NULL, AT_SYMLINK_NOFOLLOW);
        return outcome;
    }
    PUSH(file->copier->lfs_pointers, file->path);
    scoped_fd copy = copy_begin_file(file->copier, file->path, pointer.length, mode_of(file), error);
    if (copy < 0)
        return -1;
    return write_all(copy, pointer.data, pointer.length) < 0 ? fail_errno(error, "cannot copy %s", file->path)
                                                             : 0;
}

static int replace_blob(const struct staged_file *file, int source, struct stat status, struct error *error)
{
    copy_take_back(file->copier, file->path);
    status.st_mode = mode_of(file);
    return copy_file_once(file->copier, file->path, source, &status, error);
}

bool staged_has_filter(const struct staged_file *file)
{
    const char *filter = file->conversion.filter;
    return filter &&
           (same(filter, "lfs") || (list_has(&file->checkout->filters, filter) &&
                                    !is_on_built_in_list(&file->copier->spec->workspace.hidden, file->path)));
}

/* No filter may run, but the work tree has its output for as long as the file is left alone. */
int staged_try_filtered(const struct staged_file *file, struct error *error)
{
    struct stat status;
    if (!staged_has_filter(file))
        return 0;
    if (same(file->conversion.filter, "lfs"))
        return try_lfs(file, error);
    scoped_fd source = open_file(file->tree, file->path, &status);
    if (source >= 0 && index_record_is_fresh(file->record, &status))
        return replace_blob(file, source, status, error) < 0 ? -1 : 1;
    PUSH(file->copier->unfiltered, file->path);
    return 0;
}

int staged_copy_converted(const struct staged_file *file, int converted, struct error *error)
{
    struct stat status;
    scoped_fd source = open_file(converted, file->record->entry.path, &status);
    if (source < 0)
        return fail_errno(error, "git did not check out %s", file->path);
    status.st_mtim.tv_nsec = UTIME_NOW;
    return replace_blob(file, source, status, error);
}

static bool have_same_bytes(int one, int other, uint64_t size)
{
    char chunk[CHUNK_BYTES], *second = chunk + sizeof chunk / 2;
    for (size_t length; size; size -= length) {
        length = MIN(size, sizeof chunk / 2);
        if (read_exactly(one, chunk, length) < 0 || read_exactly(other, second, length) < 0 ||
            memcmp(chunk, second, length) != 0)
            return false;
    }
    return true;
}

void staged_set_time(const struct staged_file *file)
{
    struct stat ours, theirs;
    scoped_fd copy = open_file(file->copier->top, file->path, &ours);
    scoped_fd original = open_file(file->tree, file->path, &theirs);
    if (copy < 0 || original < 0 || ours.st_size != theirs.st_size)
        return;
    if (have_same_bytes(copy, original, (uint64_t)ours.st_size)) {
        futimens(copy, (struct timespec[]){theirs.st_atim, theirs.st_mtim});
    } else if (ours.st_mtim.tv_sec == theirs.st_mtim.tv_sec && file->copier->spec->workspace.with.count) {
        /* Python's cache goes by the size and the whole second. A time in the future would upset make. */
        while (read_clock(CLOCK_REALTIME_COARSE) / SECOND == theirs.st_mtim.tv_sec)
            becomes_readable(-1, 10);
        futimens(copy, NULL);
    }
}
