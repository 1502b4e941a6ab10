/* Records the baseline of a session's files, and compares them with the job's files and the caller's. The
 * job's are untrusted, and the caller's may change at any moment. */
#include "output/internal.h"

#include "util/fd.h"
#include "util/path.h"

#include <stdlib.h>
#include <string.h>

#define DELIVER_ELSEWHERE "; deliver to another folder, and merge the two"

/* `content` gets the bytes, unless it is NULL. */
static int hash_file(int file, uint64_t size, char hex[SHA256_HEX + 1], struct buffer *content)
{
    static char chunk[65536];
    struct sha256 hash;
    sha256_start(&hash);
    for (size_t length; size; size -= length) {
        if (read_exactly(file, chunk, length = MIN(size, sizeof chunk)) < 0)
            return -1;
        sha256_add(&hash, chunk, length);
        if (content)
            buffer_add(content, chunk, length);
    }
    sha256_end(&hash, hex);
    return 0;
}

int baseline_pack(struct buffer *record, int folder, const char *name, const char *path, const char *source)
{
    char hex[SHA256_HEX + 1];
    struct stat status;
    scoped_fd file = open_regular(folder, name, &status);
    if (file < 0 || hash_file(file, (uint64_t)status.st_size, hex, NULL) < 0)
        return -1;
    pack_text(record, path);
    pack_text(record, source);
    pack_number(record, (uint64_t)status.st_size);
    pack_text(record, hex);
    return 0;
}

static int compare_by_path(const void *a, const void *b)
{
    return strcmp(((const struct baseline_file *)a)->path, ((const struct baseline_file *)b)->path);
}

/* The paths point into the record, so their addresses have its order. */
static int compare_latest_first(const void *a, const void *b)
{
    int order = compare_by_path(a, b);
    return order                                                                               ? order
           : ((const struct baseline_file *)a)->path > ((const struct baseline_file *)b)->path ? -1
                                                                                               : 1;
}

void baseline_unpack(struct baseline *baseline, struct unpacker *record)
{
    size_t kept = 0;
    while (record->left && !record->failed) {
        struct baseline_file known = {.path = unpack_text(record)};
        known.source = unpack_optional_text(record);
        known.size = unpack_number(record);
        known.sha256 = unpack_text(record);
        PUSH(baseline->files, known);
    }
    SORT(baseline->files, compare_latest_first);
    FOR_EACH (known, baseline->files)
        if (!kept || !same(known->path, baseline->files.items[kept - 1].path))
            baseline->files.items[kept++] = *known;
    baseline->files.count = kept;
}

bool is_work_tree(const char *top, int destination)
{
    struct stat status;
    return fstat(destination, &status) == 0 && path_is_file(top, &status);
}

static const struct baseline_file *find_by_path(const struct baseline *baseline, const char *path)
{
    return baseline->files.count
               ? bsearch(&(struct baseline_file){.path = path}, baseline->files.items, baseline->files.count,
                         sizeof *baseline->files.items, compare_by_path)
               : NULL;
}

/* The file's entry, if the delivery would take it back to where it came from; or NULL. */
static const struct baseline_file *find_known(const struct baseline *baseline, int destination,
                                              const char *path)
{
    const struct baseline_file *known = find_by_path(baseline, path);
    if (!known || !known->source)
        return known && is_work_tree(baseline->work_tree, destination) ? known : NULL;
    struct stat status;
    scoped_fd folder = open_beneath(destination, path_parent(path), O_PATH, 0);
    return fstat(folder, &status) == 0 && path_is_file(path_parent(known->source), &status) ? known : NULL;
}

static bool is_as_it_came(const struct baseline_file *known, int folder, struct buffer *content)
{
    char hex[SHA256_HEX + 1];
    struct stat status;
    scoped_fd file = open_regular(folder, known->path, &status);
    return file >= 0 && (uint64_t)status.st_size == known->size &&
           hash_file(file, known->size, hex, content) == 0 && same(hex, known->sha256);
}

static bool is_already_there(int job, int destination, const char *path)
{
    char ours[SHA256_HEX + 1];
    struct stat status, theirs;
    scoped_fd file = open_regular(job, path, &status);
    scoped_fd existing = open_regular(destination, path, &theirs);
    return file >= 0 && existing >= 0 && status.st_size == theirs.st_size &&
           hash_file(file, (uint64_t)status.st_size, ours, NULL) == 0 &&
           is_as_it_came(&(struct baseline_file){path, NULL, (uint64_t)status.st_size, ours}, destination,
                         NULL);
}

bool baseline_says_skip(const struct baseline *baseline, int job, int destination, const char *path)
{
    const struct baseline_file *known = find_known(baseline, destination, path);
    return (known && is_as_it_came(known, job, NULL)) ||
           ((known || is_work_tree(baseline->work_tree, destination)) &&
            is_already_there(job, destination, path));
}

int baseline_check_place(const struct baseline *baseline, struct delivery *delivery,
                         struct candidate *candidate)
{
    const char *path = candidate->file.path;
    const struct baseline_file *known = find_known(baseline, delivery->destination, path);
    scoped_buffer content = {0};
    if (known && is_as_it_came(known, delivery->destination, &content)) {
        if (delivery->contract->overwrite)
            candidate->original =
                (struct bytes){arena_bytes(buffer_text(&content), content.length), content.length};
        return 0;
    }
    scoped_fd existing = open_beneath(delivery->destination, path, O_PATH | O_NOFOLLOW, 0);
    if (!known && (existing < 0 || !is_work_tree(baseline->work_tree, delivery->destination)))
        return 0;
    delivery->rejected = true;
    return fail(&delivery->error, "%.300s %s" DELIVER_ELSEWHERE, path,
                known ? "was changed in the session, and is not the same on the host as the session got it"
                      : "is in the work tree, and the session did not start with it");
}

void baseline_allow_replacing(const struct baseline *delivered, int destination, struct candidate *candidate)
{
    const struct baseline_file *known = find_by_path(delivered, candidate->file.path);
    scoped_buffer content = {0};
    if (known && is_as_it_came(known, destination, &content))
        candidate->original =
            (struct bytes){arena_bytes(buffer_text(&content), content.length), content.length};
}
