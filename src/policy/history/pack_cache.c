/* Keeps a repository's packs in the cache, so that a later run packs only what is new.
 *
 * The history is a chain of parts. Each has what its tips reach and the parts before it do not. A part is
 * used only while the repository's refs still reach its tips, so a commit that was taken back goes out of the
 * job's reach too. Old commits come first, so that an amended commit costs only the last part. What is newer
 * than the chain, with the index, is one more part. Each part is a folder, named by the hash of its objects'
 * ids. */
#include "policy/history/objects.h"

#include "util/cache.h"
#include "util/fd.h"
#include "util/pack.h"
#include "util/path.h"
#include "util/remove.h"
#include "util/sha256.h"
#include "util/signals.h"
#include "util/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#define CACHE_FOLDER "git"
#define CHAIN_FILE "chain"
#define DRAFT "draft"
#define SEAL_FILE "info/sbxrun"

/* Once the ids of the new objects take this many bytes, they are added to the chain. */
enum { MAX_UNCHAINED_BYTES = 64 << 10, MAX_PARTS = 9, LOCK_RETRY_MS = 20 };

struct part {
    const char *name; /* "" if it has no object */
    string_list tips;
};

struct chain {
    const struct history *history;
    const char *path;
    int folder;
    struct part parts[MAX_PARTS + 1];
    size_t count;
    string_list hidden; /* sorted; no part has these objects */
    string_list known;  /* the tips of all parts, sorted */
    bool has_changed;
};

static const char *hash_of(const char *bytes, size_t length)
{
    char *hex = arena_alloc(SHA256_HEX + 1);
    sha256_of(bytes, length, hex);
    return hex;
}

static const char *repository_name(const struct history *history)
{
    scoped_buffer key = {0};
    struct hiding hidden = history->hidden ? *history->hidden : (struct hiding){0};
    const string_list *lists[] = {&hidden.hide, &hidden.show, &hidden.built_in_hide};
    pack_text(&key, history->objects);
    pack_text(&key, history->state);
    pack_number(&key, history->is_partial);
    pack_text(&key, history->hidden ? history->prefix : "");
    for (size_t i = 0; i < LENGTH(lists); i++)
        pack_texts(&key, lists[i]);
    return hash_of(key.data, key.length);
}

static int write_file(int folder, const char *name, const char *bytes, size_t length)
{
    scoped_fd file = open_beneath(folder, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    return file < 0 ? -1 : write_all(file, bytes, length);
}

/* A pack is too large to hash on each run. Any write to it changes one of these. */
static const char *seal_of(int part)
{
    uint64_t sum = 0, count = 0;
    struct stat status;
    scoped_dir listing = open_listing(part, "pack");
    for (struct dirent *entry; listing && (entry = next_entry(listing)); count++)
        if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            sum += (uint64_t)status.st_size +
                   (uint64_t)(status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec);
    return arena_format("%llu %llu", (unsigned long long)count, (unsigned long long)sum);
}

static bool is_whole(const struct chain *chain, const char *name)
{
    char seal[64];
    scoped_fd part = *name ? open_beneath(chain->folder, name, O_PATH | O_DIRECTORY, 0) : -1;
    return !*name ||
           (part >= 0 && read_text_at(part, SEAL_FILE, seal, sizeof seal) > 0 && same(seal, seal_of(part)));
}

/* A run holds a shared lock on each part that it uses. */
static int remove_unless_locked(int folder, const char *name)
{
    scoped_fd entry = open_beneath(folder, name, O_RDONLY | O_NONBLOCK, 0);
    return entry >= 0 && flock(entry, LOCK_EX | LOCK_NB) < 0 ? -1 : remove_entry(folder, name);
}

static void remove_unused_parts(int folder)
{
    scoped_dir listing = open_listing(folder, ".");
    for (struct dirent *entry; listing && (entry = next_entry(listing));)
        if (!same(entry->d_name, CHAIN_FILE))
            remove_unless_locked(folder, entry->d_name);
}

static int remove_repository(int cache, const char *name)
{
    scoped_fd folder = open_beneath(cache, name, O_RDONLY | O_DIRECTORY, 0);
    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) < 0)
        return -1;
    remove_unused_parts(folder);
    unlinkat(folder, CHAIN_FILE, 0);
    return unlinkat(cache, name, AT_REMOVEDIR);
}

static void set_count(struct chain *chain, size_t count)
{
    chain->has_changed |= count != chain->count;
    chain->count = count;
    chain->known.count = 0;
    for (size_t i = 0; i < count; i++)
        FOR_EACH (tip, chain->parts[i].tips)
            PUSH(chain->known, *tip);
    SORT(chain->known, compare_strings);
}

/* The file starts with the hash of the rest. */
static void read_chain(struct chain *chain)
{
    scoped_buffer file = {.limit = GIB};
    if (buffer_read_file(&file, chain->folder, CHAIN_FILE) < 0 || file.length < SHA256_HEX ||
        !starts_with(file.data, hash_of(file.data + SHA256_HEX, file.length - SHA256_HEX)))
        return;
    struct unpacker in = {arena_bytes(file.data + SHA256_HEX, file.length - SHA256_HEX),
                          file.length - SHA256_HEX, false};
    chain->hidden = unpack_texts(&in);
    for (size_t count = unpack_count(&in); chain->count < MIN(count, MAX_PARTS); chain->count++) {
        chain->parts[chain->count].name = unpack_text(&in);
        chain->parts[chain->count].tips = unpack_texts(&in);
    }
    size_t usable = 0;
    while (unpacked_whole(&in) && usable < chain->count && is_whole(chain, chain->parts[usable].name))
        usable++;
    for (set_count(chain, usable); !objects_are_reached(chain->history, &chain->known);)
        set_count(chain, chain->count - 1);
}

static int write_chain(const struct chain *chain, struct error *error)
{
    scoped_buffer content = {0};
    scoped_buffer file = {0};
    pack_texts(&content, &chain->hidden);
    pack_number(&content, chain->count);
    for (size_t i = 0; i < chain->count; i++) {
        pack_text(&content, chain->parts[i].name);
        pack_texts(&content, &chain->parts[i].tips);
    }
    buffer_add_string(&file, hash_of(content.data, content.length));
    buffer_add(&file, content.data, content.length);
    return write_file(chain->folder, CHAIN_FILE, file.data, file.length) < 0
               ? fail_errno(error, "cannot write to %s", chain->path)
               : 0;
}

/* A newly hidden file may be in any part, under an earlier name. */
static int update_hidden(struct chain *chain, struct error *error)
{
    string_list found = {0};
    bool has_new = false;
    int outcome = objects_find_hidden(chain->history, &chain->known, &found, error);
    FOR_EACH (id, found)
        has_new |= !has_id(&chain->hidden, *id);
    if (outcome == 0 && has_new && chain->count) {
        set_count(chain, 0);
        outcome = objects_find_hidden(chain->history, &chain->known, &found, error);
    }
    free(chain->count ? found.items : chain->hidden.items);
    chain->hidden = chain->count ? chain->hidden : found;
    return outcome;
}

static int make_part(struct chain *chain, struct buffer *ids, const char **name, struct error *error)
{
    objects_remove(ids, &chain->hidden);
    *name = ids->length ? hash_of(ids->data, ids->length) : "";
    if (is_whole(chain, *name))
        return 0;
    chain->has_changed = true;
    if (remove_entry(chain->folder, DRAFT) < 0 || remove_unless_locked(chain->folder, *name) < 0)
        return fail_errno(error, "cannot clean %s", chain->path);
    if (objects_pack(chain->history, ids, path_join(chain->path, DRAFT), error) < 0)
        return -1;
    scoped_fd draft = open_beneath(chain->folder, DRAFT, O_PATH | O_DIRECTORY, 0);
    const char *seal = seal_of(draft);
    if (write_file(draft, SEAL_FILE, seal, strlen(seal)) < 0 ||
        renameat(chain->folder, DRAFT, chain->folder, *name) < 0)
        return fail_errno(error, "cannot write to %s", chain->path);
    return 0;
}

static int extend(struct chain *chain, struct error *error)
{
    const struct history *history = chain->history;
    const char **old = arena_alloc(sizeof *old);
    *old = objects_find_old_commit(history);
    const string_list groups[] = {{old, *old != NULL}, history->shared_tips, history->tips};
    if (chain->count + LENGTH(groups) > MAX_PARTS)
        set_count(chain, 0);
    for (size_t i = 0; i < LENGTH(groups); i++) {
        scoped_buffer ids = {.limit = 4 * GIB};
        struct part *part = &chain->parts[chain->count];
        if (objects_list(history, &groups[i], &chain->known, &ids, error) < 0)
            return -1;
        if (!ids.length)
            continue;
        if (make_part(chain, &ids, &part->name, error) < 0)
            return -1;
        part->tips = groups[i];
        set_count(chain, chain->count + 1);
    }
    return 0;
}

static int update(struct chain *chain, string_list *folders, struct error *error)
{
    scoped_buffer ids = {.limit = MAX_UNCHAINED_BYTES};
    read_chain(chain);
    if (update_hidden(chain, error) < 0)
        return -1;
    if (!chain->count ||
        objects_list(chain->history, &chain->history->tips, &chain->known, &ids, error) < 0) {
        buffer_free(&ids);
        if (extend(chain, error) < 0)
            return -1;
    }
    ids.limit = 4 * GIB;
    if (objects_list_staged(chain->history, &ids, error) < 0 ||
        make_part(chain, &ids, &chain->parts[chain->count].name, error) < 0 ||
        (chain->has_changed && write_chain(chain, error) < 0))
        return -1;
    for (size_t i = 0; i <= chain->count; i++) {
        if (!*chain->parts[i].name)
            continue;
        /* It is never closed, so the lock lasts as long as the run or the session. */
        int part = open_beneath(chain->folder, chain->parts[i].name, O_RDONLY | O_DIRECTORY, 0);
        if (part < 0 || flock(part, LOCK_SH | LOCK_NB) < 0)
            return fail_errno(error, "cannot lock a part of %s", chain->path);
        PUSH(*folders, path_join(chain->path, chain->parts[i].name));
    }
    return 0;
}

int history_pack_in_cache(const struct history *history, string_list *folders, struct error *error)
{
    const char *name = repository_name(history);
    scoped_fd cache = cache_open(CACHE_FOLDER, true, error);
    const char *path = cache < 0 ? NULL : path_real(path_join(cache_path(), CACHE_FOLDER));
    if (!path)
        return -1;
    mkdirat(cache, name, 0700);
    scoped_fd folder = open_beneath(cache, name, O_RDONLY | O_DIRECTORY, 0);
    while (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) < 0) {
        if (folder < 0 || errno != EWOULDBLOCK || signals_pending_cancel())
            return fail_errno(error, "cannot lock a folder in %s", path);
        becomes_readable(-1, LOCK_RETRY_MS);
    }
    struct chain chain = {.history = history, .path = path_join(path, name), .folder = folder};
    int outcome = update(&chain, folders, error);
    futimens(folder, NULL);
    if (outcome < 0)
        remove_entry(folder, DRAFT);
    if (outcome == 0 && chain.has_changed) {
        remove_unused_parts(folder);
        cache_sweep(cache, remove_repository);
    }
    free(chain.known.items);
    free(chain.hidden.items);
    return outcome;
}
