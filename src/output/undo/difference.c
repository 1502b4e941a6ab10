/* Compares two snapshots. It reads only the listings that differ. */
#include "output/undo/internal.h"

#include <fnmatch.h>

/* Within git's folder, in its store of objects, or in one that the later snapshot is the first to have. */
enum place { IN_WORK_TREE, IN_GIT, IN_OBJECTS, IN_NEW_OBJECTS };

struct comparison {
    struct undo_store *store;
    difference_list *list;
    size_t root_length;
};

bool nodes_agree(const struct node *a, const struct node *b)
{
    if (!a->mode || !b->mode)
        return a->mode == b->mode;
    return a->mode == b->mode && a->saving == b->saving &&
           (S_ISDIR(a->mode) || same(a->digest.hex, b->digest.hex));
}

bool may_be_git_index(const struct difference *difference)
{
    return difference->is_git && same(path_name(difference->path), "index");
}

static bool is_noticed(const struct difference *difference)
{
    const struct node *before = &difference->before, *after = &difference->after;
    if (nodes_agree(before, after))
        return false;
    /* No job can change a hidden file. A folder or a large file may only have begun to be saved, or ceased.
     */
    if (before->mode && after->mode && before->saving != SAVED)
        return before->saving == NOT_SAVED_REBUILT
                   ? !S_ISDIR(after->mode)
                   : before->saving == NOT_SAVED_LARGE && after->saving == NOT_SAVED_LARGE;
    return !S_ISDIR(before->mode) || after->saving != NOT_SAVED_REBUILT;
}

static bool is_refresh(struct undo_store *store, const struct difference *difference)
{
    const struct node *before = &difference->before, *after = &difference->after;
    scoped_buffer index = {0};
    return may_be_git_index(difference) && S_ISREG(before->mode) && S_ISREG(after->mode) &&
           before->saving == SAVED && after->saving == SAVED &&
           object_read(store, &after->digest, &index) == 0 &&
           git_indexes_agree(store, &before->digest, (struct bytes){index.data, index.length});
}

static bool is_object_name(const char *name)
{
    return fnmatch("@(+([0-9a-f])|pack|pack-+([0-9a-f]).+([a-z]))", name, FNM_EXTMATCH) == 0;
}

static int compare_listings(struct comparison *comparison, const struct difference *folder, enum place place,
                            unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): WALK_MAX_DEPTH bounds it. */
static int compare_nodes(struct comparison *comparison, struct difference *found, enum place place,
                         unsigned depth)
{
    const struct node *before = &found->before, *after = &found->after;
    const char *name = path_name(found->path);
    if (depth == 1 && (!before->mode || !after->mode))
        return 0;
    if (depth == 1)
        comparison->root_length = strlen(found->path);
    if (place == IN_WORK_TREE &&
        (depth == 1 ? !same(found->path, comparison->store->project->top) : same(name, ".git")))
        place = IN_GIT;
    else if (place == IN_GIT && same(name, "objects") &&
             !strstr(found->path + comparison->root_length, "/refs/"))
        place = before->mode || ends_with(found->path, "/lfs/objects") ? IN_OBJECTS : IN_NEW_OBJECTS;
    found->root_length = comparison->root_length;
    found->order = comparison->list->count;
    found->is_git = place != IN_WORK_TREE;
    found->is_git_object = place == IN_OBJECTS && is_object_name(name);
    found->is_refresh = is_refresh(comparison->store, found);
    if (is_noticed(found))
        PUSH(*comparison->list, *found);
    bool is_unknown = (S_ISDIR(before->mode) && before->saving != SAVED) ||
                      (S_ISDIR(before->mode) && after->saving == NOT_SAVED_REBUILT);
    return is_unknown || depth > WALK_MAX_DEPTH ? 0 : compare_listings(comparison, found, place, depth);
}

/* NOLINTNEXTLINE(misc-no-recursion): WALK_MAX_DEPTH bounds it. */
static int compare_listings(struct comparison *comparison, const struct difference *folder, enum place place,
                            unsigned depth)
{
    scoped_listing before = {0};
    scoped_listing after = {0};
    if (listing_read(comparison->store, &folder->before, depth == 0, &before) < 0 ||
        listing_read(comparison->store, &folder->after, depth == 0, &after) < 0)
        return -1;
    for (size_t i = 0, j = 0; i < before.nodes.count || j < after.nodes.count;) {
        int order = i == before.nodes.count  ? 1
                    : j == after.nodes.count ? -1
                                             : strcmp(before.nodes.items[i].name, after.nodes.items[j].name);
        struct difference found = {0};
        if (order <= 0)
            found.before = before.nodes.items[i++];
        if (order >= 0)
            found.after = after.nodes.items[j++];
        if (nodes_agree(&found.before, &found.after) && same(found.before.digest.hex, found.after.digest.hex))
            continue;
        const char *name = order <= 0 ? found.before.name : found.after.name;
        found.path = depth ? arena_format("%s/%s", folder->path, name) : arena_string(name);
        found.before.name = found.after.name = NULL;
        if (compare_nodes(comparison, &found, place, depth + 1) < 0)
            return -1;
    }
    return 0;
}

int differences_add(struct undo_store *store, struct digest before, struct digest after,
                    difference_list *list)
{
    struct difference top = {.path = "", .before = snapshot_top(before), .after = snapshot_top(after)};
    return same(before.hex, after.hex)
               ? 0
               : compare_listings(&(struct comparison){store, list, 0}, &top, IN_WORK_TREE, 0);
}

static int compare_differences(const void *a, const void *b)
{
    const struct difference *first = a, *second = b;
    int order = path_compare(first->path, second->path);
    return order ? order : (first->order > second->order) - (first->order < second->order);
}

int differences_of(struct undo_store *store, const char *id, difference_list *list, const char **interleaved)
{
    FOR_EACH (entry, store->history.entries)
        if (same(entry->id, id) && differences_add(store, entry->before, entry->after, list) < 0)
            return -1;
    SORT(*list, compare_differences);
    size_t kept = 0;
    FOR_EACH (next, *list) {
        struct difference *last = kept ? &list->items[kept - 1] : NULL;
        if (!last || !same(last->path, next->path)) {
            list->items[kept++] = *next;
            continue;
        }
        struct difference gap = *last;
        gap.before = last->after;
        gap.after = next->before;
        if (is_noticed(&gap) && !is_refresh(store, &gap))
            *interleaved = next->path;
        last->after = next->after;
        last->is_refresh = is_refresh(store, last);
        kept -= nodes_agree(&last->before, &last->after);
    }
    list->count = kept;
    return 0;
}

bool can_be_taken_back(const struct difference *difference)
{
    const struct node *before = &difference->before, *after = &difference->after;
    if (before->mode)
        return before->saving == SAVED && !S_ISSOCK(before->mode) && !S_ISCHR(before->mode) &&
               !S_ISBLK(before->mode);
    /* A later commit may need an object that this run was the first to write. */
    return !difference->is_git_object && after->saving == SAVED;
}

/* A folder is listed only if nothing in it is. */
struct undo_changes differences_summary(const struct undo_store *store, const difference_list *list)
{
    struct undo_changes changes = {0};
    FOR_EACH (next, *list) {
        bool has_contents = next + 1 < list->items + list->count && path_within(next[1].path, next->path);
        bool had = next->before.mode && !(has_contents && S_ISDIR(next->before.mode));
        bool has = next->after.mode && !(has_contents && S_ISDIR(next->after.mode));
        const char *own = next->path + strlen(store->project->top);
        changes.has_git |= next->is_git && !next->is_refresh;
        if (!next->is_git && (had || has) && changes.count++ < MAX_LISTED_CHANGES)
            PUSH(changes.listed, (struct changed_file){*own ? own + 1 : ".",
                                                       !had  ? CHANGE_ADDED
                                                       : has ? CHANGE_MODIFIED
                                                             : CHANGE_DELETED,
                                                       true});
    }
    return changes;
}
