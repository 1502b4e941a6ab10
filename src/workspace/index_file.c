/* The index that is read may be hostile. One that is written has no extension, so it names no other file. */
#include "workspace/index_file.h"

#include "util/path.h"
#include "util/units.h"

#include <arpa/inet.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { ASSUME_VALID = 0x8000, EXTENDED = 0x4000, STAGE_SHIFT = 12, MAX_NAME_LENGTH = 0xfff };
/* ls-files prints these above the other flags. */
enum { SKIP_WORKTREE = 0x4000, INTENT_TO_ADD = 0x2000, EXTENDED_SHIFT = 16 };

struct repository repository_of(const struct workspace_spec *workspace, const struct checkout_spec *checkout)
{
    const char *here = path_real(".");
    return (struct repository){.program = workspace->git,
                               .folder = path_tidy(path_join(workspace->top, checkout->path)),
                               .is_callers = !*checkout->path && (workspace->kind == WORKSPACE_GIT_INDEX ||
                                                                  (here && same(here, workspace->top)))};
}

const struct nettle_hash *object_hash_of(const struct checkout_spec *checkout)
{
    return checkout->is_sha256 ? &nettle_sha256 : &nettle_sha1;
}

/* Each entry is "MODE ID STAGE", a tab, the path and a NUL, and then five lines of numbers. */
int index_list(const struct repository *repository, index_records *records, struct error *error)
{
    scoped_buffer listing = {.limit = 4 * GIB};
    if (git_capture(repository, GIT_WORDS("ls-files", "-z", "--stage", "--debug"), &listing, error) < 0)
        return -1;
    for (const char *at = buffer_text(&listing), *end = at + listing.length; at < end;) {
        struct index_record record = {0};
        const char *path = strchr(at, '\t'), *numbers = at + strlen(at) + 1;
        char id[65];
        unsigned flags;
        int length = 0;
        /* NOLINTBEGIN(cert-err34-c): git prints each from 32 bits, so none is out of range */
        if (!path || numbers >= end || !path_stays_below(++path) ||
            sscanf(at, "%o %64[0-9a-f] %u", &record.entry.mode, id, &record.stage) != 3 ||
            sscanf(numbers,
                   " ctime: %ld:%ld mtime: %ld:%ld dev: %*u ino: %*u uid: %*u gid: %*u size: %u flags: %x%n",
                   &record.changed.tv_sec, &record.changed.tv_nsec, &record.modified.tv_sec,
                   &record.modified.tv_nsec, &record.size, &flags, &length) != 6)
            return fail(error, "the index has an entry that cannot be used: %.200s", path ? path : at);
        /* NOLINTEND(cert-err34-c) */
        record.entry.path = arena_string(path);
        record.entry.id = arena_string(id);
        record.is_assumed_unchanged = flags & ASSUME_VALID;
        record.is_skipped = (flags >> EXTENDED_SHIFT) & SKIP_WORKTREE;
        record.is_only_named = (flags >> EXTENDED_SHIFT) & INTENT_TO_ADD;
        PUSH(*records, record);
        at = numbers + length + 1;
    }
    return 0;
}

static void add_numbers(struct buffer *file, const uint32_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_add(file, &(uint32_t){htonl(numbers[i])}, sizeof(uint32_t));
}

static uint16_t extended_flags(const struct index_record *record)
{
    return (record->is_skipped ? SKIP_WORKTREE : 0) | (record->is_only_named ? INTENT_TO_ADD : 0);
}

/* The job's git goes by the size and the time of modification alone. */
static void add_record(struct buffer *file, const struct index_record *record, size_t id_size)
{
    static const char padding[8];
    size_t start = file->length, length = strlen(record->entry.path), decoded;
    uint16_t extended = extended_flags(record);
    uint16_t flags =
        (uint16_t)((record->is_assumed_unchanged ? ASSUME_VALID : 0) | (extended ? EXTENDED : 0) |
                   record->stage << STAGE_SHIFT | MIN(length, MAX_NAME_LENGTH));
    const uint32_t status[] = {[2] = (uint32_t)record->modified.tv_sec,
                               [3] = (uint32_t)record->modified.tv_nsec,
                               [6] = record->entry.mode,
                               [9] = record->size};
    uint8_t id[SHA256_DIGEST_SIZE] = {0};
    struct base16_decode_ctx decoder;
    base16_decode_init(&decoder);
    base16_decode_update(&decoder, &decoded, id, strnlen(record->entry.id, 2 * id_size), record->entry.id);
    add_numbers(file, status, LENGTH(status));
    buffer_add(file, id, id_size);
    buffer_add(file, (uint16_t[]){htons(flags), htons(extended)}, (extended ? 2 : 1) * sizeof(uint16_t));
    buffer_add(file, record->entry.path, length);
    buffer_add(file, padding, sizeof padding - (file->length - start) % sizeof padding);
}

void index_encode(const struct checkout_spec *checkout, const index_records *records, struct buffer *file)
{
    const struct nettle_hash *hash = object_hash_of(checkout);
    scoped void *state = resize(NULL, hash->context_size);
    uint8_t digest[SHA256_DIGEST_SIZE];
    bool is_extended = false;
    FOR_EACH (record, *records)
        is_extended |= extended_flags(record) != 0;
    buffer_add_string(file, "DIRC");
    add_numbers(file, (uint32_t[]){is_extended ? 3 : 2, (uint32_t)records->count}, 2);
    FOR_EACH (record, *records)
        add_record(file, record, hash->digest_size);
    hash->init(state);
    hash->update(state, file->length, (const uint8_t *)file->data);
    hash->digest(state, hash->digest_size, digest);
    buffer_add(file, digest, hash->digest_size);
}

void index_record_refresh(struct index_record *record, const struct stat *file)
{
    record->modified = file->st_mtim;
    record->size = (uint32_t)file->st_size;
    record->is_refreshed = true;
}

bool index_record_is_fresh(const struct index_record *record, const struct stat *file)
{
    return record->size == (uint32_t)file->st_size &&
           memcmp(&record->modified, &file->st_mtim, sizeof file->st_mtim) == 0 &&
           memcmp(&record->changed, &file->st_ctim, sizeof file->st_ctim) == 0;
}
