/* Takes a snapshot in two passes: the first lists the project on several threads, and the second saves what
 * is new and fits. A job may have made any of it, and may be changing it meanwhile. */
#include "output/undo/internal.h"

#include "util/pool.h"
#include "util/units.h"
#include "workspace/hiding.h"

#include <fnmatch.h>

enum { MAX_TRIES = 4 };

struct item {
    struct node node; /* its digest is "" until it is known */
    struct stamp stamp;
    ARRAY(struct item) children;
};

/* What the threads of the first pass share. */
struct survey {
    struct pool pool;
    pthread_mutex_t lock; /* also of the store, and of `not_saved` */
    struct tracked_paths tracked;
    inode_list new_sizes;
    _Atomic uint64_t saved_bytes;
    _Atomic bool may_have_lifts;
};

/* Each task of the first pass has a copy, with its own path and error. */
struct snapshot {
    struct undo_store *store;
    struct survey *survey;
    struct error *error;
    string_list hidden, *not_saved;
    struct buffer path;
    stamp_list known, stamps;
    uint64_t size_limit;
    nanoseconds start;
    bool has_read, has_new_stamps;
    bool is_blind; /* it is not known what is hidden, so all new content counts as that */
};

struct folder_task {
    struct snapshot snapshot;
    struct item *item;
    int folder;
    unsigned depth;
};

static bool matches(const char *pattern, const char *path)
{
    return fnmatch(pattern, strchr(pattern, '/') ? path : path_name(path), FNM_PATHNAME) == 0;
}

/* After a failure it says yes, so that more is saved. */
static bool was_saved(struct undo_store *store, const char *path)
{
    struct node node = snapshot_top(store->history.last);
    const char *name = store->project->top;
    for (bool is_top = true; name; is_top = false) {
        scoped_listing listing = {0};
        if (listing_read(store, &node, is_top, &listing) < 0)
            return true;
        const struct node *found = listing_find(&listing, name);
        if (!found)
            return false;
        node = *found;
        size_t length = strcspn(path, "/");
        name = length ? arena_bytes(path, length) : NULL;
        path += length + (path[length] == '/');
    }
    return is_saved_folder(&node);
}

/* Only the name counts, and a folder that has been saved stays so until the user names it anew. So nothing
 * that a job writes, not even the index, can end the saving of a folder. */
static bool is_rebuilt(struct snapshot *snapshot)
{
    struct undo_store *store = snapshot->store;
    const char *top = store->project->top, *path = snapshot->path.data, *own = path + strlen(top) + 1;
    bool is_named = false, is_newly_named = false;
    if (!path_within(path, top) || same(path, top) || strstr(own - 1, "/.git/"))
        return false;
    FOR_EACH (pattern, store->project->settings.unsaved)
        if (matches(*pattern, own)) {
            is_named = true;
            is_newly_named |= !list_has(&store->history.settings.unsaved, *pattern);
        }
    if (!is_named)
        return false;
    pthread_mutex_lock(&snapshot->survey->lock);
    bool is_left_out =
        (is_newly_named || !was_saved(store, own)) && !git_tracks_within(&snapshot->survey->tracked, path);
    pthread_mutex_unlock(&snapshot->survey->lock);
    return is_left_out;
}

static bool is_gone(int number)
{
    return number == ENOENT || number == ENOTDIR || number == ELOOP || number == ENXIO || number == EINVAL;
}

static int cannot_save(struct snapshot *snapshot)
{
    return fail_errno(snapshot->error, "cannot save %.500s for --undo", snapshot->path.data);
}

static void leave_out(struct snapshot *snapshot, struct item *item, enum saving saving,
                      const struct stat *status)
{
    item->node.saving = saving;
    item->node.digest = stamp_digest(status);
    pthread_mutex_lock(&snapshot->survey->lock);
    if (saving == NOT_SAVED_LARGE && snapshot->not_saved)
        PUSH(*snapshot->not_saved, arena_string(snapshot->path.data));
    pthread_mutex_unlock(&snapshot->survey->lock);
}

static size_t enter(struct snapshot *snapshot, const char *name)
{
    size_t length = snapshot->path.length;
    buffer_add(&snapshot->path, "/", length > 0);
    buffer_add_string(&snapshot->path, name);
    return length;
}

static bool is_wanted(const struct snapshot *snapshot)
{
    const struct undo_project *project = snapshot->store->project;
    const char *path = snapshot->path.data;
    if (snapshot->store->only)
        return first_path_within(snapshot->store->only, path + strlen(project->top) + 1);
    return !same(path, project->top) && !list_has(&project->git_folders, path);
}

/* A root is named by its absolute path, in which no link is followed either. */
static int open_item(int folder, const struct item *item, int flags)
{
    return open_beneath(folder, item->node.name + (*item->node.name == '/'), flags, 0);
}

/* The flag is set before a mode is lifted, so a thread that sees such a mode through a hard link sees it too.
 */
static void lift_if_needed(struct snapshot *snapshot, int folder, const char *name, struct stat *status)
{
    struct survey *survey = snapshot->survey;
    mode_t needed = S_ISDIR(status->st_mode) ? S_IRWXU : S_IRUSR;
    if ((status->st_mode & needed) == needed && !survey->may_have_lifts)
        return;
    pthread_mutex_lock(&survey->lock);
    survey->may_have_lifts = true;
    mode_lift(snapshot->store, folder, name, status);
    survey->may_have_lifts = snapshot->store->lifts.count;
    pthread_mutex_unlock(&survey->lock);
}

static void make_listing(const struct item *item, struct buffer *listing)
{
    const char *previous = "";
    FOR_EACH (child, item->children)
        /* A folder that is changing can list a name twice. */
        if (child->node.mode && *child->node.digest.hex && !same(previous, child->node.name)) {
            listing_add(listing, &child->node);
            previous = child->node.name;
        }
}

/* The second pass then has nothing to do there. */
static void recognise_folder(const struct undo_store *store, struct item *item)
{
    scoped_buffer listing = {0};
    struct stat status;
    FOR_EACH (child, item->children)
        if (!*child->node.digest.hex)
            return;
    make_listing(item, &listing);
    struct digest digest = digest_of(listing.data, listing.length);
    if (fstatat(store->objects, digest.hex, &status, 0) == 0 && (size_t)status.st_size == listing.length)
        item->node.digest = digest;
}

enum listed { FAILED = -1, LISTED, HANDED_ON /* another thread may be writing to the item */ };

static enum listed list_item(struct snapshot *snapshot, int folder, struct item *item, unsigned depth);

static int read_children(struct snapshot *snapshot, DIR *listing, struct item *item)
{
    string_list names = {0};
    for (struct dirent *entry; (entry = next_entry(listing));) {
        size_t length = enter(snapshot, entry->d_name);
        if (is_wanted(snapshot))
            PUSH(names, arena_string(entry->d_name));
        buffer_truncate(&snapshot->path, length);
    }
    int outcome = errno && errno != ENOENT ? cannot_save(snapshot) : 0;
    SORT(names, compare_strings);
    item->children.items = resize(NULL, names.count * sizeof *item);
    FOR_EACH (name, names)
        item->children.items[item->children.count++] = (struct item){.node.name = *name};
    free(names.items);
    return outcome;
}

/* Closes the folder. NOLINTNEXTLINE(misc-no-recursion): WALK_MAX_DEPTH bounds it. */
static enum listed list_folder(struct snapshot *snapshot, int folder, struct item *item, unsigned depth)
{
    scoped_dir listing = fdopendir(folder);
    if (!listing)
        return close_fd(&folder), cannot_save(snapshot);
    if (read_children(snapshot, listing, item) < 0)
        return FAILED;
    bool is_whole = true;
    uint64_t saved_bytes = 0;
    FOR_EACH (child, item->children) {
        size_t length = enter(snapshot, child->node.name);
        enum listed listed = list_item(snapshot, folder, child, depth + 1);
        if (listed == FAILED)
            return FAILED;
        is_whole &= listed == LISTED;
        saved_bytes += *child->stamp.digest.hex ? child->stamp.size : 0;
        buffer_truncate(&snapshot->path, length);
    }
    snapshot->survey->saved_bytes += saved_bytes;
    if (is_whole)
        recognise_folder(snapshot->store, item);
    return LISTED;
}

static int do_folder_task(void *context, struct error *error)
{
    scoped struct folder_task *task = context;
    task->snapshot.error = error;
    enum listed listed = list_folder(&task->snapshot, task->folder, task->item, task->depth);
    buffer_free(&task->snapshot.path);
    return listed == FAILED ? -1 : 0;
}

static bool hand_on(const struct snapshot *snapshot, int folder, struct item *item, unsigned depth)
{
    struct folder_task *task = resize(NULL, sizeof *task);
    *task = (struct folder_task){*snapshot, item, folder, depth};
    task->snapshot.path = (struct buffer){0};
    buffer_add_string(&task->snapshot.path, snapshot->path.data);
    if (pool_offer(&snapshot->survey->pool, task))
        return true;
    buffer_free(&task->snapshot.path);
    free(task);
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): WALK_MAX_DEPTH bounds it. */
static enum listed list_item(struct snapshot *snapshot, int folder, struct item *item, unsigned depth)
{
    struct stat status;
    struct node *node = &item->node;
    if (fstatat(folder, node->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : cannot_save(snapshot);
    lift_if_needed(snapshot, folder, node->name, &status);
    bool has_content = S_ISREG(status.st_mode) || S_ISLNK(status.st_mode);
    *node = (struct node){node->name,    status.st_mode, SAVED,
                          status.st_uid, status.st_gid,  has_content ? (uint64_t)status.st_size : 0,
                          {""}};
    item->stamp = file_stamp(&status);
    const struct stamp *known = has_content ? stamps_look_up(&snapshot->known, &item->stamp) : NULL;
    /* The guard hides a folder that is too deep. */
    if (is_among_paths(&snapshot->hidden, snapshot->path.data) ||
        (S_ISDIR(node->mode) && depth >= WALK_MAX_DEPTH)) {
        leave_out(snapshot, item, NOT_SAVED_HIDDEN, &status);
    } else if (known) {
        item->stamp = *known;
        node->digest = known->digest;
    } else if (has_content) {
        pthread_mutex_lock(&snapshot->survey->lock);
        PUSH(snapshot->survey->new_sizes, node->size);
        pthread_mutex_unlock(&snapshot->survey->lock);
    } else if (!S_ISDIR(node->mode)) {
        node->digest = digest_of("", 0);
    } else if (!snapshot->store->only && is_rebuilt(snapshot)) {
        leave_out(snapshot, item, NOT_SAVED_REBUILT, &status);
    } else {
        scoped_fd opened = open_item(folder, item, O_RDONLY | O_DIRECTORY);
        if (opened >= 0 && faccessat(opened, ".", X_OK, AT_EACCESS) == 0) {
            int below = take_fd(&opened);
            return hand_on(snapshot, below, item, depth) ? HANDED_ON
                                                         : list_folder(snapshot, below, item, depth);
        }
        if (errno != EACCES)
            return node->mode = 0, is_gone(errno) ? 0 : cannot_save(snapshot);
        leave_out(snapshot, item, NOT_SAVED_LARGE, &status);
    }
    return 0;
}

static int compare_sizes(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* What is saved already keeps its place, and the smallest of the rest get the room that is left. */
static void choose_size_limit(struct snapshot *snapshot)
{
    uint64_t size = snapshot->store->project->settings.size,
             room = excess(size / 3, snapshot->survey->saved_bytes);
    snapshot->size_limit = size / 16;
    SORT(snapshot->survey->new_sizes, compare_sizes);
    FOR_EACH (next, snapshot->survey->new_sizes) {
        if (*next > room) {
            snapshot->size_limit = MIN(snapshot->size_limit, *next - 1);
            return;
        }
        room -= *next;
    }
}

static int save_content(struct snapshot *snapshot, int folder, struct item *item)
{
    struct node *node = &item->node;
    struct stat status;
    char target[PATH_MAX];
    if (S_ISLNK(node->mode)) {
        ssize_t length = readlinkat(folder, node->name, target, sizeof target);
        return length < 0
                   ? -1
                   : object_put(snapshot->store, (struct bytes){target, (size_t)length}, &node->digest);
    }
    scoped_fd file = open_item(folder, item, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (file < 0 || fstat(file, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > snapshot->size_limit)
        return errno = EFBIG, -1;
    item->stamp = file_stamp(&status);
    node->size = item->stamp.size;
    if (snapshot->is_blind)
        return digest_of_file(file, &node->digest) < 0                               ? -1
               : faccessat(snapshot->store->objects, node->digest.hex, F_OK, 0) == 0 ? 0
                                                                                     : (errno = ENOKEY, -1);
    snapshot->has_read = true;
    return object_put_file(snapshot->store, file, node->size, &node->digest);
}

static int save_file(struct snapshot *snapshot, int folder, struct item *item)
{
    struct stat status;
    if (save_content(snapshot, folder, item) == 0) {
        if (stamp_is_reliable(&item->stamp, snapshot->start)) {
            item->stamp.digest = item->node.digest;
            snapshot->has_new_stamps = true;
        }
        return 0;
    }
    enum saving saving = errno == ENOKEY ? NOT_SAVED_HIDDEN : NOT_SAVED_LARGE;
    bool is_left_out = errno == ENOKEY || errno == EFBIG || errno == EACCES ||
                       (!snapshot->not_saved && (errno == ENOSPC || errno == EDQUOT));
    if (!is_left_out || fstatat(folder, item->node.name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return item->node.mode = 0, is_gone(errno) ? 0 : cannot_save(snapshot);
    leave_out(snapshot, item, saving, &status);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): WALK_MAX_DEPTH bounds it. */
static int save_folder(struct snapshot *snapshot, int folder, struct item *item)
{
    scoped_buffer listing = {0};
    FOR_EACH (child, item->children) {
        struct node *node = &child->node;
        size_t length = enter(snapshot, node->name);
        if (S_ISDIR(node->mode) && !*node->digest.hex) {
            scoped_fd below = open_item(folder, child, O_PATH | O_DIRECTORY);
            if (below < 0 && !is_gone(errno))
                return cannot_save(snapshot);
            if (below >= 0 && save_folder(snapshot, below, child) < 0)
                return -1;
        } else if (node->mode && !*node->digest.hex && save_file(snapshot, folder, child) < 0) {
            return -1;
        }
        buffer_truncate(&snapshot->path, length);
    }
    make_listing(item, &listing);
    while (object_put(snapshot->store, (struct bytes){listing.data, listing.length}, &item->node.digest) < 0)
        if (snapshot->not_saved || !reserve_spend(snapshot->store))
            return fail_errno(snapshot->store->error, "cannot write to the undo store");
    return 0;
}

/* Its stamps go to the list, if there is one. NOLINTNEXTLINE(misc-no-recursion): WALK_MAX_DEPTH bounds it. */
static void item_free(struct item *item, stamp_list *stamps)
{
    if (stamps && *item->stamp.digest.hex)
        PUSH(*stamps, item->stamp);
    FOR_EACH (child, item->children)
        item_free(child, *item->node.digest.hex ? stamps : NULL); /* a folder that has gone is not saved */
    free(item->children.items);
}

static int take_once(struct snapshot *snapshot, struct digest *digest)
{
    const struct undo_project *project = snapshot->store->project;
    struct item top = {0};
    struct survey survey = {.pool.work = do_folder_task, .may_have_lifts = snapshot->store->lifts.count};
    snapshot->survey = &survey;
    scoped_fd root = open("/", O_PATH | O_CLOEXEC);
    int outcome = root < 0 ? fail_errno(snapshot->store->error, "cannot open /") : 0;
    PUSH(top.children, (struct item){.node.name = project->top});
    FOR_EACH (folder, project->git_folders)
        PUSH(top.children, (struct item){.node.name = *folder});
    SORT(top.children, compare_strings);
    FOR_EACH (child, top.children) {
        enter(snapshot, child->node.name);
        outcome = outcome < 0 ? -1 : list_item(snapshot, root, child, 0);
        buffer_truncate(&snapshot->path, 0);
    }
    outcome = pool_finish(&survey.pool, MIN(outcome, 0), snapshot->error);
    choose_size_limit(snapshot);
    outcome = outcome < 0 ? -1 : save_folder(snapshot, root, &top);
    *digest = top.node.digest;
    modes_put_back(snapshot->store);
    snapshot->has_new_stamps |= !same(digest->hex, snapshot->store->history.last.hex);
    item_free(&top, snapshot->has_new_stamps ? &snapshot->stamps : NULL);
    buffer_free(&snapshot->path);
    free(survey.new_sizes.items);
    free(survey.tracked.paths.items);
    snapshot->survey = NULL;
    return outcome;
}

/* Returns how many paths were not in the list. */
static int add_hidden(struct undo_store *store, string_list *hidden)
{
    string_list now = {0}, earlier = *hidden;
    if (store->project->find_hidden && store->project->find_hidden(store->project, &now, store->error) < 0)
        return -1;
    int added = 0;
    FOR_EACH (path, now)
        added += !is_among_paths(&earlier, *path);
    SORT(now, compare_paths);
    string_list found = now;
    now = (string_list){0};
    FOR_EACH (path, earlier)
        if (!is_among_paths(&found, *path))
            PUSH(now, *path);
    FOR_EACH (path, found)
        PUSH(now, *path);
    SORT(now, compare_paths);
    free(found.items);
    free(earlier.items);
    *hidden = now;
    return added;
}

int snapshot_take(struct undo_store *store, struct digest *top, string_list *not_saved)
{
    string_list hidden = {0};
    for (size_t i = 0; store->follows_last_run && i < store->history.hidden.count; i++)
        PUSH(hidden, store->history.hidden.items[i]);
    SORT(hidden, compare_paths);
    /* A job that makes the search for secrets fail must not block its own undo. */
    bool is_blind = add_hidden(store, &hidden) < 0;
    int added = is_blind && not_saved ? -1 : 1;
    /* A secret that was written after the question may have been read. The snapshot is then taken again. */
    for (int tries = 1; added > 0; tries++) {
        struct snapshot snapshot = {.store = store,
                                    .error = store->error,
                                    .hidden = hidden,
                                    .not_saved = not_saved,
                                    .is_blind = is_blind,
                                    .known = stamps_map(store),
                                    .start = read_clock(CLOCK_REALTIME_COARSE)};
        if (not_saved)
            not_saved->count = 0;
        added = take_once(&snapshot, top) < 0 ? -1 : snapshot.has_read ? add_hidden(store, &hidden) : 0;
        store->must_sweep |= added > 0;
        is_blind = tries >= MAX_TRIES;
        if (added > 0 && is_blind && not_saved)
            added = fail(store->error,
                         "cannot save the project for --undo while new secrets keep appearing in it");
        if (added == 0 && !store->only && snapshot.has_new_stamps)
            stamps_save(store, &snapshot.stamps, top);
        stamps_unmap(&snapshot.known);
        free(snapshot.stamps.items);
    }
    free(store->only ? hidden.items : store->history.hidden.items);
    if (!store->only)
        store->history.hidden = hidden;
    return added;
}
