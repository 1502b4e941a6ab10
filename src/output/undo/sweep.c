/* Keeps the store within workdir.undo_size and workdir.undo_retain.
 *
 * The project as it is may take a third of the size, and so may the newest entry. Earlier entries have the
 * last third to themselves, so that no one run can push them out. */
#include "output/undo/internal.h"

#include "util/string_set.h"
#include "util/units.h"

enum { MAX_ENTRIES = 2000, SWEEP_SECONDS = 24 * 3600 };

struct marks {
    struct undo_store *store;
    struct string_set needed;
    uint64_t bytes;
};

/* NOLINTNEXTLINE(misc-no-recursion): WALK_MAX_DEPTH bounds it. */
static int mark(struct marks *marks, const struct node *node, unsigned depth)
{
    scoped_listing listing = {0};
    /* A file can have the same bytes as a listing. */
    char key[SHA256_HEX + 2] = {S_ISDIR(node->mode) ? 'd' : 'f'};
    memcpy(key + 1, node->digest.hex, SHA256_HEX);
    if (!node->mode || node->saving != SAVED || set_has(&marks->needed, key) || depth > WALK_MAX_DEPTH + 1)
        return 0;
    set_add(&marks->needed, arena_string(key));
    if (listing_read(marks->store, node, depth == 0, &listing) < 0)
        return -1;
    marks->bytes += node->size + listing.bytes.length;
    FOR_EACH (child, listing.nodes)
        if (mark(marks, child, depth + 1) < 0)
            return -1;
    return 0;
}

static int mark_snapshot(struct marks *marks, struct digest digest)
{
    struct node top = snapshot_top(digest);
    return mark(marks, &top, 0);
}

static void drop_entries(entry_list *entries, const struct string_set *ids)
{
    size_t kept = 0;
    FOR_EACH (entry, *entries)
        if (!set_has(ids, entry->id))
            entries->items[kept++] = *entry;
    entries->count = kept;
}

/* What only leads back to undone work has the room that the rest leaves. */
static int mark_entries(struct marks *marks, struct string_set *dropped)
{
    const entry_list *entries = &marks->store->history.entries;
    const char *newest = entries->count ? entries->items[entries->count - 1].id : "";
    uint64_t limit = UINT64_MAX;
    for (int pass = 0; pass < 3; pass++) {
        bool is_full = false;
        for (size_t i = entries->count; i-- > 0;) {
            const struct undo_entry *entry = &entries->items[i];
            size_t count = marks->needed.added.count;
            uint64_t bytes = marks->bytes;
            if (pass != (same(entry->id, newest) ? 0 : entry->is_undone || entry->kind == ENTRY_UNDO ? 2 : 1))
                continue;
            if (!is_full &&
                (mark_snapshot(marks, entry->before) < 0 || mark_snapshot(marks, entry->after) < 0))
                return -1;
            if (is_full || marks->bytes > limit) {
                is_full = pass == 1;
                set_add(dropped, entry->id);
                set_truncate(&marks->needed, count);
                marks->bytes = bytes;
            }
        }
        uint64_t size = marks->store->project->settings.size;
        limit = pass ? limit : MAX(size, marks->bytes + size / 3);
    }
    return 0;
}

static void delete_unmarked(const struct marks *marks)
{
    char key[NAME_MAX + 2];
    scoped_dir objects = open_listing(marks->store->objects, ".");
    for (struct dirent *object; objects && (object = next_entry(objects));) {
        memcpy(key + 1, object->d_name, strlen(object->d_name) + 1);
        *key = 'f';
        bool is_needed = set_has(&marks->needed, key);
        *key = 'd';
        if (!is_needed && !set_has(&marks->needed, key))
            unlinkat(marks->store->objects, object->d_name, 0);
    }
}

int history_trim_and_save(struct undo_store *store)
{
    struct history *history = &store->history;
    const struct undo_settings *settings = &store->project->settings;
    struct string_set dropped = {0};
    struct marks marks = {.store = store};
    uint64_t now = (uint64_t)time(NULL);
    for (size_t i = 0; i < history->entries.count; i++) {
        bool is_old = excess(now, history->entries.items[i].time) * 1000 > settings->retain_ms;
        store->must_sweep |= is_old;
        if (is_old || i + MAX_ENTRIES < history->entries.count)
            set_add(&dropped, history->entries.items[i].id);
    }
    drop_entries(&history->entries, &dropped);
    /* A sweep that fails costs only room, and is tried again. */
    bool sweeps = (store->must_sweep || history->bytes_since_sweep > settings->size / 16 ||
                   now - history->sweep_time > SWEEP_SECONDS) &&
                  mark_snapshot(&marks, history->last) == 0;
    FOR_EACH (run, history->open)
        sweeps = sweeps && mark_snapshot(&marks, run->start) == 0;
    if ((sweeps = sweeps && mark_entries(&marks, &dropped) == 0)) {
        drop_entries(&history->entries, &dropped);
        history->bytes_since_sweep = 0;
        history->sweep_time = now;
    }
    int outcome = history_save(store);
    if (outcome == 0 && sweeps) {
        delete_unmarked(&marks);
        stores_expire();
    }
    set_free(&dropped);
    set_free(&marks.needed);
    return outcome;
}
