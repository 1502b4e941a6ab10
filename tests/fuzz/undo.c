/* The fuzz target for what the undo store reads: its history, a folder's listing, and git's index. */
#include "fuzz.h"

#include "output/undo/internal.h"
#include "util/git_index.h"

#include <assert.h>

void fuzz_undo(char *text, size_t length)
{
    scoped_store store = {.folder = -1, .objects = -1};
    if (history_parse(&store.history, (struct bytes){text, length}))
        FOR_EACH (entry, store.history.entries)
            assert(entry->kind < ENTRY_KINDS && (!*entry->after.hex || is_digest(entry->after.hex)));
    for (int is_top = 0; is_top < 2; is_top++) {
        scoped_listing listing = {0};
        scoped_buffer again = {0};
        buffer_add(&listing.bytes, text, length);
        if (!listing_parse(&listing, is_top))
            continue;
        FOR_EACH (node, listing.nodes) {
            assert(path_stays_below(node->name + is_top) && listing_find(&listing, node->name) == node);
            listing_add(&again, node);
        }
        assert(again.length == length && !memcmp(buffer_text(&again), text, length));
    }
    /* The fuzzer would take long to find an index's header by itself. */
    string_list paths = {0};
    scoped_buffer index = {0};
    buffer_add(&index,
               (char[]){'D', 'I', 'R', 'C', 0, 0, 0, (char)(2 + length % 3), 0, 0, 0, (char)(length / 3 % 3)},
               12);
    buffer_add(&index, text, length);
    git_index_parse((struct bytes){index.data, index.length}, &(struct digest){""}, &paths);
    index_stays_in_tree((struct bytes){index.data, index.length}, 20);
    free(paths.items);
}

void seed_undo(struct buffer *out)
{
    listing_add(out, &(struct node){.name = "a", .mode = S_IFREG, .digest = digest_of("", 0)});
    listing_add(out, &(struct node){.name = "b", .mode = S_IFDIR, .digest = digest_of("", 0)});
}
