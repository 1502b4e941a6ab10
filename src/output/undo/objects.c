/* The store's objects. Each is a copy: a job could write through a hard link. */
#include "output/undo/internal.h"

#include "util/units.h"

#include <stdio.h>
#include <sys/sendfile.h>

#define NEW_FILE "new"
#define SMALL_FILE (256 * KIB)

struct digest digest_of(const void *bytes, size_t length)
{
    struct digest digest;
    sha256_of(length ? bytes : "", length, digest.hex);
    return digest;
}

int digest_of_file(int file, struct digest *digest)
{
    static char block[64 * KIB];
    struct sha256 hash;
    ssize_t got;
    sha256_start(&hash);
    for (off_t at = 0; (got = pread(file, block, sizeof block, at)) > 0; at += got)
        sha256_add(&hash, block, (size_t)got);
    sha256_end(&hash, digest->hex);
    return (int)got;
}

struct digest stamp_digest(const struct stat *status)
{
    int64_t facts[] = {(int64_t)status->st_ino, status->st_size, status->st_mtim.tv_sec,
                       status->st_mtim.tv_nsec};
    return digest_of(facts, S_ISDIR(status->st_mode) ? 0 : sizeof facts);
}

bool is_digest(const char *text)
{
    return strspn(text, "0123456789abcdef") == SHA256_HEX && !text[SHA256_HEX];
}

static int open_new(const struct undo_store *store)
{
    return openat(store->folder, NEW_FILE, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

static int discard_new(const struct undo_store *store)
{
    int number = errno;
    unlinkat(store->folder, NEW_FILE, 0);
    errno = number;
    return -1;
}

int store_write(struct undo_store *store, const char *name, struct bytes content, int folder)
{
    scoped_fd file = open_new(store);
    if (file < 0 || write_all(file, content.data, content.length) < 0 || close(take_fd(&file)) < 0 ||
        renameat(store->folder, NEW_FILE, folder, name) < 0)
        return discard_new(store);
    return 0;
}

void reserve_make(const struct undo_store *store)
{
    scoped_fd file = openat(store->folder, "reserve", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && fallocate(file, 0, 0, MIB) < 0)
        unlinkat(store->folder, "reserve", 0);
}

bool reserve_spend(const struct undo_store *store)
{
    int number = errno;
    bool has_room = (number == ENOSPC || number == EDQUOT) && unlinkat(store->folder, "reserve", 0) == 0;
    errno = number;
    return has_room;
}

/* After a power failure, an object can be there and be empty. */
static bool must_add(struct undo_store *store, const struct digest *digest, uint64_t size)
{
    struct stat status;
    if (fstatat(store->objects, digest->hex, &status, 0) == 0 && (uint64_t)status.st_size == size)
        return false;
    store->history.bytes_since_sweep += size + 4 * KIB;
    return true;
}

int object_put(struct undo_store *store, struct bytes content, struct digest *digest)
{
    *digest = digest_of(content.data, content.length);
    return must_add(store, digest, content.length) ? store_write(store, digest->hex, content, store->objects)
                                                   : 0;
}

/* copy_file_range shares the blocks where the file system can, and does not cross file systems. */
static int copy_at_most(int to, int from, uint64_t size)
{
    for (ssize_t sent = 1; size && sent; size -= (uint64_t)sent)
        if ((sent = copy_file_range(from, NULL, to, NULL, size, 0)) < 0 &&
            (sent = sendfile(to, from, NULL, size)) < 0)
            return -1;
    return 0;
}

int object_put_file(struct undo_store *store, int file, uint64_t size, struct digest *digest)
{
    static char content[SMALL_FILE];
    if (size <= sizeof content) {
        size_t length = 0;
        for (ssize_t got = 1; length < size && got; length += (size_t)got)
            if ((got = read_some(file, content + length, size - length)) < 0)
                return -1;
        return object_put(store, (struct bytes){content, length}, digest);
    }
    /* The copy is hashed, since the file may be changing. */
    scoped_fd copy = open_new(store);
    if (copy < 0 || copy_at_most(copy, file, size) < 0 || digest_of_file(copy, digest) < 0 ||
        close(take_fd(&copy)) < 0)
        return discard_new(store);
    if (!must_add(store, digest, size))
        return unlinkat(store->folder, NEW_FILE, 0);
    return renameat(store->folder, NEW_FILE, store->objects, digest->hex) < 0 ? discard_new(store) : 0;
}

static int damaged(struct undo_store *store, const struct digest *digest)
{
    return fail(store->error, "the undo store's object %.12s is damaged; sbxrun --forget deletes the store",
                digest->hex);
}

int object_read(struct undo_store *store, const struct digest *digest, struct buffer *content)
{
    if (buffer_read_file(content, store->objects, digest->hex) < 0)
        return errno == ENOENT ? damaged(store, digest)
                               : fail_errno(store->error, "cannot read the undo store");
    return same(digest_of(content->data, content->length).hex, digest->hex) ? 0 : damaged(store, digest);
}

int object_copy(struct undo_store *store, const struct node *node, int file)
{
    struct digest copied;
    scoped_fd object = openat(store->objects, node->digest.hex, O_RDONLY | O_CLOEXEC);
    if (object < 0 && errno == ENOENT)
        return damaged(store, &node->digest);
    if (object < 0 || copy_at_most(file, object, node->size) < 0 || digest_of_file(file, &copied) < 0)
        return fail_errno(store->error, "cannot copy a file out of the undo store");
    return same(copied.hex, node->digest.hex) ? 0 : damaged(store, &node->digest);
}

void listing_add(struct buffer *out, const struct node *node)
{
    pack_text(out, node->name);
    pack_number(out, (uint64_t)node->saving << 32 | node->mode);
    pack_number(out, (uint64_t)node->gid << 32 | node->uid);
    pack_number(out, node->size);
    pack_text(out, node->digest.hex);
}

bool listing_parse(struct listing *listing, bool is_top)
{
    struct unpacker in = {listing->bytes.data, listing->bytes.length, false};
    for (const char *previous = ""; in.left;) {
        const char *name = unpack_text(&in);
        uint64_t mode = unpack_number(&in), owner = unpack_number(&in), size = unpack_number(&in);
        const char *hex = unpack_text(&in);
        bool is_name = is_top ? *name == '/' && name[1] && path_stays_below(name + 1)
                              : !strchr(name, '/') && !same(name, ".") && !same(name, "..");
        if (in.failed || !is_name || strcmp(previous, name) >= 0 || !is_digest(hex) ||
            mode >> 32 >= SAVINGS || !(mode & S_IFMT))
            return false;
        struct node node = {previous = name,
                            (uint32_t)mode,
                            (uint32_t)(mode >> 32),
                            (uint32_t)owner,
                            (uint32_t)(owner >> 32),
                            size,
                            {""}};
        memcpy(node.digest.hex, hex, SHA256_HEX);
        PUSH(listing->nodes, node);
    }
    return true;
}

int listing_read(struct undo_store *store, const struct node *node, bool is_top, struct listing *listing)
{
    if (!node || !is_saved_folder(node))
        return 0;
    if (object_read(store, &node->digest, &listing->bytes) < 0)
        return -1;
    return listing_parse(listing, is_top) ? 0 : damaged(store, &node->digest);
}

const struct node *listing_find(const struct listing *listing, const char *name)
{
    return listing->nodes.count ? bsearch(&name, listing->nodes.items, listing->nodes.count,
                                          sizeof(struct node), compare_strings)
                                : NULL;
}

void listing_free(struct listing *listing)
{
    buffer_free(&listing->bytes);
    free(listing->nodes.items);
}
