/* Reads the index of a repository that may be hostile. No filter of its is run. */
#include "policy/secrets/tracked.h"

#include "policy/internal.h"
#include "policy/secrets/filters.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/sha256.h"
#include "util/units.h"

#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COMPARED_BYTES = 64 << 20 };

const char *git_find(const char *untrusted_folder)
{
    const char *git, *top = untrusted_folder;
    if (program_find("git", &git, &(struct error){0}) < 0)
        return NULL;
    const char *real = path_real(git), *folder = path_real(path_parent(git));
    if (path_within("/usr", top) || (real && !path_within(real, top) && folder && !path_within(folder, top)))
        return git;
    return access("/usr/bin/git", X_OK) == 0 ? "/usr/bin/git" : NULL;
}

static int compare_entries(const void *a, const void *b)
{
    return path_compare(((const struct index_entry *)a)->path, ((const struct index_entry *)b)->path);
}

/* Each entry is "MODE ID STAGE", a tab and the path. */
static int list_entries(struct tracked_files *files, struct error *error)
{
    scoped_buffer listing = {.limit = GIB};
    if (git_capture(&files->git, LIST_TRACKED, &listing, error) < 0)
        return -1;
    for (const char *at = buffer_text(&listing), *end = at + listing.length; at < end; at += strlen(at) + 1) {
        const char *id = strchr(at, ' '), *name = strchr(at, '\t');
        if (id && name && path_stays_below(name + 1))
            PUSH(files->entries,
                 (struct index_entry){arena_string(name + 1), arena_bytes(id + 1, strcspn(id + 1, " ")),
                                      (mode_t)strtoul(at, NULL, 8)});
    }
    SORT(files->entries, compare_entries);
    return filters_find_encrypted(files, error);
}

const struct tracked_files *tracked_files_read(struct policy *policy, const struct repository *git,
                                               struct error *error)
{
    struct tracked_files *files = arena_alloc(sizeof *files);
    *files = (struct tracked_files){.git = *git, .next = policy->repositories};
    policy->repositories = files;
    if (list_entries(files, error) == 0)
        return files;
    files->entries.count = 0;
    return NULL;
}

const struct tracked_files *tracked_files_around(struct policy *policy, const char *path, const char **own)
{
    for (const char *folder = path; !same(folder, "/");) {
        folder = path_parent(folder);
        *own = below(path, folder);
        for (const struct tracked_files *files = policy->repositories; files; files = files->next)
            if (same(files->git.folder, folder))
                return files;
        if (access(path_join(folder, ".git"), F_OK) < 0)
            continue;
        const char *tree = policy->spec.workspace.top;
        struct repository git = {.program = git_find(tree && path_within(folder, tree) ? tree : folder),
                                 .folder = folder};
        return tracked_files_read(policy, &git, &(struct error){0});
    }
    return NULL;
}

const struct index_entry *tracked_entry_within(const struct tracked_files *files, const char *path)
{
    size_t low = 0, high = files->entries.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (path_compare(files->entries.items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    const struct index_entry *entry = low < files->entries.count ? &files->entries.items[low] : NULL;
    return entry && path_within(entry->path, path) ? entry : NULL;
}

const char *blob_id(const struct buffer *content, size_t digits)
{
    const struct nettle_hash *hash = digits == SHA256_HEX ? &nettle_sha256 : &nettle_sha1;
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    } state;
    uint8_t digest[SHA256_DIGEST_SIZE];
    const char *header = arena_format("blob %zu", content->length);
    char *hex = arena_alloc(SHA256_HEX + 1);
    hash->init(&state);
    hash->update(&state, strlen(header) + 1, (const uint8_t *)header);
    hash->update(&state, content->length, (const uint8_t *)buffer_text(content));
    hash->digest(&state, hash->digest_size, digest);
    add_hex(hex, digest, hash->digest_size);
    return hex;
}

static bool is_with_crlf(const struct buffer *content, const char *id)
{
    scoped_buffer plain = {0};
    for (size_t i = 0; i < content->length; i++)
        if (content->data[i] != '\r' || content->data[i + 1] != '\n')
            buffer_add(&plain, &content->data[i], 1);
    return same(blob_id(&plain, strlen(id)), id);
}

static const char *lfs_pointer_id(const struct buffer *content, size_t digits)
{
    struct sha256 hash;
    char hex[SHA256_HEX + 1];
    scoped_buffer pointer = {0};
    sha256_start(&hash);
    sha256_add(&hash, buffer_text(content), content->length);
    sha256_end(&hash, hex);
    buffer_format(&pointer, "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %zu\n", hex,
                  content->length);
    return blob_id(&pointer, digits);
}

static bool read_compared(const char *path, struct buffer *content)
{
    scoped_fd file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    content->limit = MAX_COMPARED_BYTES;
    return file >= 0 && buffer_read(content, file) >= 0;
}

bool file_is_in_objects(const struct tracked_files *files, const char *path)
{
    scoped_buffer content = {0};
    scoped_buffer output = {0};
    return files->entries.count && read_compared(path, &content) &&
           git_capture(&files->git,
                       GIT_WORDS("cat-file", "-e", blob_id(&content, strlen(files->entries.items[0].id))),
                       &output, &(struct error){0}) == 0;
}

bool file_is_as_staged(const struct tracked_files *files, const struct index_entry *entry, const char *path)
{
    scoped_buffer content = {0};
    if (!files->entries.count || !read_compared(path, &content))
        return false;
    const char *id = blob_id(&content, strlen(files->entries.items[0].id));
    const char *pointer = lfs_pointer_id(&content, strlen(id));
    if (entry)
        return same(entry->id, id) || same(entry->id, pointer) || is_with_crlf(&content, entry->id);
    FOR_EACH (other, files->entries)
        if (same(other->id, id) || same(other->id, pointer))
            return true;
    return false;
}

int staged_content(const struct tracked_files *files, const struct index_entry *entry, uint64_t limit,
                   struct bytes *content, struct error *error)
{
    scoped_buffer blob = {.limit = limit};
    if (git_capture(&files->git, GIT_WORDS("cat-file", "blob", entry->id), &blob, error) < 0)
        return fail_within(error, "cannot read the staged version of %s", entry->path);
    *content = (struct bytes){arena_bytes(buffer_text(&blob), blob.length), blob.length};
    return 0;
}
