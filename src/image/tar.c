/* Run by the unpacker: reads an untrusted tar file with libarchive, which may be compressed with gzip or
 * zstd.
 *
 * One reader decompresses, and feeds a second that finds the entries. So the file is read once, and both of a
 * layer's digests are taken from the very bytes that are unpacked. */
#include "image/internal.h"

#include "util/fd.h"
#include "util/library.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

/* clang-format off */
#define FUNCTIONS(X) \
    X(archive_entry_hardlink) X(archive_entry_mode) X(archive_entry_mtime) X(archive_entry_mtime_nsec) \
    X(archive_entry_pathname) X(archive_entry_size) X(archive_entry_sparse_count) X(archive_entry_symlink) \
    X(archive_error_string) X(archive_read_data) X(archive_read_data_block) X(archive_read_new) \
    X(archive_read_next_header) X(archive_read_open) X(archive_read_support_filter_gzip) \
    X(archive_read_support_filter_zstd) X(archive_read_support_format_empty) X(archive_read_support_format_raw) \
    X(archive_read_support_format_tar)
/* clang-format on */

#define LOCATE(name) LIBRARY_FUNCTION(library, name)
static struct {
    FUNCTIONS(LIBRARY_POINTER)
} library;

enum { CHUNK_BYTES = 1 << 17, TAR_BLOCK = 512 };

struct stream {
    int file;
    struct archive *decompressor, *entries;
    struct sha256 file_hash, tar_hash;
    uint64_t length; /* of the tar file, so far */
    bool has_ended, has_failed, is_damaged;
    struct usage *usage;
    struct error *error;
    char packed[CHUNK_BYTES], plain[CHUNK_BYTES];
};

int tar_load_library(struct error *error)
{
    const struct library_function wanted[] = {FUNCTIONS(LOCATE)};
    return library_load("libarchive.so.13", wanted, LENGTH(wanted), error) < 0
               ? fail_within(error, "unpacking it needs libarchive; install libarchive13")
               : 0;
}

static int check_size(const struct usage *usage, uint64_t more_in_files, uint64_t more_in_tar,
                      struct error *error)
{
    uint64_t tar_bytes = usage->tar_bytes + more_in_tar;
    if (MAX(MAX(usage->file_bytes + more_in_files, tar_bytes), usage->packed_bytes) > MAX_IMAGE_BYTES)
        return fail(error, "the image is larger than %s", format_size(MAX_IMAGE_BYTES).text);
    if (tar_bytes > FREE_BYTES + MAX_RATIO * usage->packed_bytes)
        return fail(error, "the image expands to more than %s plus %d times its size",
                    format_size(FREE_BYTES).text, MAX_RATIO);
    return 0;
}

/* A failure that came first, below the reader, is the cause. */
static int fail_to_read(struct stream *stream, struct archive *reader)
{
    const char *cause = library.archive_error_string(reader);
    if (stream->has_failed)
        return -1;
    stream->has_failed = stream->is_damaged = true;
    return fail(stream->error, "it is damaged, or is no tar file (plain, gzip or zstd): %s",
                cause ? cause : "it ends too soon");
}

static ssize_t read_packed(struct archive *reader, void *context, const void **bytes)
{
    struct stream *stream = context;
    (void)reader;
    ssize_t length = read(stream->file, stream->packed, CHUNK_BYTES);
    stream->has_failed |= length < 0;
    if (length < 0)
        return fail_errno(stream->error, "cannot read it");
    sha256_add(&stream->file_hash, *bytes = stream->packed, (size_t)length);
    return length;
}

static ssize_t read_plain(struct archive *reader, void *context, const void **bytes)
{
    struct stream *stream = context;
    (void)reader;
    *bytes = stream->plain;
    ssize_t length =
        stream->has_ended ? 0 : library.archive_read_data(stream->decompressor, stream->plain, CHUNK_BYTES);
    if (length < 0)
        return fail_to_read(stream, stream->decompressor);
    sha256_add(&stream->tar_hash, stream->plain, (size_t)length);
    stream->usage->tar_bytes += (uint64_t)length;
    if (!length) {
        /* umoci insert does not pad a layer's last file. */
        stream->has_ended = true;
        length = (ssize_t)(-stream->length % TAR_BLOCK);
        memset(stream->plain, 0, (size_t)length);
    }
    stream->length += (uint64_t)length;
    stream->has_failed |= check_size(stream->usage, 0, 0, stream->error) < 0;
    return stream->has_failed ? -1 : length;
}

static int fill_file(struct stream *stream, int file, off_t size, struct timespec time)
{
    const void *bytes;
    size_t length;
    int64_t offset, end = 0;
    for (int outcome; (outcome = library.archive_read_data_block(stream->entries, &bytes, &length,
                                                                 &offset)) != ARCHIVE_EOF;) {
        if (outcome != ARCHIVE_OK || offset < 0 || offset > size || length > (uint64_t)(size - offset))
            return fail_to_read(stream, stream->entries);
        /* A chunk of zeros becomes a hole. */
        if (!length || (!*(const char *)bytes && !memcmp(bytes, (const char *)bytes + 1, length - 1)))
            continue;
        if ((offset != end && lseek(file, offset, SEEK_SET) < 0) || write_all(file, bytes, length) < 0)
            return fail_errno(stream->error, "cannot write it");
        end = offset + (int64_t)length;
    }
    if ((end != size && ftruncate(file, size) < 0) || futimens(file, (struct timespec[]){time, time}) < 0)
        return fail_errno(stream->error, "cannot write it");
    return 0;
}

static int unpack_entry(struct stream *stream, struct tree *tree, struct archive_entry *header)
{
    struct tree_entry entry = {
        .path = library.archive_entry_pathname(header),
        .mode = library.archive_entry_mode(header),
        .time = {library.archive_entry_mtime(header), library.archive_entry_mtime_nsec(header)},
    };
    entry.target =
        S_ISLNK(entry.mode) ? library.archive_entry_symlink(header) : library.archive_entry_hardlink(header);
    off_t size = library.archive_entry_size(header);
    if (!entry.path || size < 0)
        return fail(stream->error, "an entry has no name or size");
    /* This refuses at the header. The reader is up to a chunk ahead, so a part of the file is counted
     * already. */
    uint64_t to_come = library.archive_entry_sparse_count(header) ? 0 : excess((uint64_t)size, CHUNK_BYTES);
    scoped_fd file = -1;
    if (check_size(stream->usage, (uint64_t)size, to_come, stream->error) < 0 ||
        tree_add(tree, &entry, &file, stream->error) < 0 ||
        (file >= 0 && fill_file(stream, file, size, entry.time) < 0))
        return fail_within(stream->error, "%.200s", entry.path);
    stream->usage->file_bytes += (uint64_t)size;
    return 0;
}

static int unpack_entries(struct stream *stream, int folder)
{
    struct tree tree = {.top = folder, .files = &stream->usage->files};
    struct archive *reader = stream->entries;
    struct archive_entry *header;
    library.archive_read_support_format_empty(reader);
    library.archive_read_support_format_tar(reader);
    if (library.archive_read_open(reader, stream, NULL, read_plain, NULL) != ARCHIVE_OK)
        return fail_to_read(stream, reader);
    for (int outcome; (outcome = library.archive_read_next_header(reader, &header)) != ARCHIVE_EOF;) {
        /* It warns of a name that is not ASCII, and gives its bytes unchanged. */
        if (outcome != ARCHIVE_OK && outcome != ARCHIVE_WARN)
            return fail_to_read(stream, reader);
        if (unpack_entry(stream, &tree, header) < 0)
            return -1;
    }
    tree_finish(&tree);
    return 0;
}

static int read_tar(struct stream *stream, int folder)
{
    struct archive *reader = stream->decompressor;
    struct archive_entry *header;
    const void *bytes;
    library.archive_read_support_filter_gzip(reader);
    library.archive_read_support_filter_zstd(reader);
    library.archive_read_support_format_empty(reader);
    library.archive_read_support_format_raw(reader);
    int outcome = library.archive_read_open(reader, stream, NULL, read_packed, NULL);
    if (outcome == ARCHIVE_OK)
        outcome = library.archive_read_next_header(reader, &header);
    stream->has_ended = outcome == ARCHIVE_EOF;
    if (outcome != ARCHIVE_OK && !stream->has_ended)
        return fail_to_read(stream, reader);
    if (folder >= 0 && unpack_entries(stream, folder) < 0)
        return -1;
    while (read_plain(NULL, stream, &bytes) > 0)
        continue;
    return stream->has_failed ? -1 : 0;
}

static int check_digest(struct sha256 *hash, const char *wanted, struct error *error)
{
    char hex[SHA256_HEX + 1];
    sha256_end(hash, hex);
    return wanted && !same(hex, wanted)
               ? fail(error, "it does not match its digest, sha256:%s; save the image again", wanted)
               : 0;
}

int tar_unpack(int file, const struct layer *layer, int folder, struct usage *usage, struct error *error)
{
    struct stream *stream = arena_alloc(sizeof *stream);
    const void *bytes;
    *stream = (struct stream){file, library.archive_read_new(), library.archive_read_new(), .usage = usage,
                              .error = error};
    if (!stream->decompressor || !stream->entries)
        out_of_memory();
    sha256_start(&stream->file_hash);
    sha256_start(&stream->tar_hash);
    int outcome = check_size(usage, 0, 0, error) < 0 ? -1 : read_tar(stream, folder);
    /* Of a damaged file, a wrong digest says more than the reader's message does. */
    if (outcome < 0 && !stream->is_damaged)
        return -1;
    while (layer->file_digest && read_packed(NULL, stream, &bytes) > 0)
        continue;
    if (check_digest(&stream->file_hash, layer->file_digest, error) < 0 || stream->has_failed)
        return -1;
    return check_digest(&stream->tar_hash, layer->tar_digest, error);
}
