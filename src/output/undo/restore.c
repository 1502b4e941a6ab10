/* Puts a project's files back. All that it needs is first made in a staging folder. It then only renames, and
 * what it replaces goes to that folder too, so a failure can be reversed. It follows no link. */
#include "output/undo/internal.h"

#include "util/remove.h"
#include "util/units.h"

#include <stdio.h>

/* A folder at a time, since a path can be longer than the kernel takes. */
static int open_folder(const char *path, size_t length)
{
    int folder = open("/", O_PATH | O_CLOEXEC);
    for (const char *end = path + length; folder >= 0 && ++path < end;) {
        char part[PATH_MAX] = "";
        const char *stop = end - path < PATH_MAX ? end : memrchr(path, '/', PATH_MAX - 1);
        scoped_fd above = folder;
        if (!stop)
            return errno = ENAMETOOLONG, -1;
        folder = open_beneath(above, memcpy(part, path, (size_t)(stop - path)), O_PATH | O_DIRECTORY, 0);
        path = stop;
    }
    return folder;
}

static int open_parent(const struct difference *step)
{
    return open_folder(step->path, (size_t)(strrchr(step->path, '/') - step->path));
}

static const char *staging_name(const struct undo_store *store)
{
    return arena_format(".sbxrun-undo-%s", store->history.undo_id);
}

static int open_staging(const struct undo_store *store, const struct difference *step)
{
    scoped_fd root = open_folder(step->path, step->root_length);
    if (root < 0 || (mkdirat(root, staging_name(store), 0700) < 0 && errno != EEXIST))
        return -1;
    return open_beneath(root, staging_name(store), O_PATH | O_DIRECTORY, 0);
}

static int cannot_restore(struct undo_store *store, const struct difference *step)
{
    return fail_errno(store->error, "cannot restore %.500s", step->path);
}

/* Returns 1 if the file is as the node says, 0 if not, or -1. */
static int is_as(struct undo_store *store, const struct difference *step, int folder, const char *name,
                 const struct node *node)
{
    struct stat status;
    struct digest digest;
    char target[PATH_MAX];
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? !node->mode : -1;
    mode_lift(store, folder, name, &status);
    if (node->saving != SAVED)
        return same(stamp_digest(&status).hex, node->digest.hex);
    /* The guard opens a folder that a job has closed, in order to search it. */
    if (node == &step->after && S_ISDIR(node->mode) && ~node->mode & (S_IRUSR | S_IXUSR) &&
        status.st_mode == (S_IFDIR | S_IRWXU))
        return 1;
    if (status.st_mode != node->mode || !(S_ISREG(node->mode) || S_ISLNK(node->mode)))
        return status.st_mode == node->mode;
    if (S_ISLNK(node->mode)) {
        ssize_t length = readlinkat(folder, name, target, sizeof target);
        return length < 0 ? -1 : same(digest_of(target, (size_t)length).hex, node->digest.hex);
    }
    if ((uint64_t)status.st_size != node->size && !may_be_git_index(step))
        return 0;
    scoped_fd file = open_beneath(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (file < 0 || digest_of_file(file, &digest) < 0)
        return -1;
    if (same(digest.hex, node->digest.hex) || !may_be_git_index(step) || node != &step->after)
        return same(digest.hex, node->digest.hex);
    scoped_buffer index = {.limit = 512 * MIB};
    return buffer_read(&index, file) < 0
               ? -1
               : git_indexes_agree(store, &node->digest, (struct bytes){index.data, index.length});
}

static int compare_with_step(const void *path, const void *step)
{
    return path_compare(path, ((const struct difference *)step)->path);
}

enum verdict { IS_RESTORED, IS_DUE, HAS_CHANGED };

/* `due` are the steps before it. A step whose file has gone is changed to say so. */
static int judge(struct undo_store *store, struct difference *step, const difference_list *due,
                 bool may_be_gone)
{
    const char *name = path_name(step->path);
    const struct difference *above =
        bsearch(path_parent(step->path), due->items, due->count, sizeof *step, compare_with_step);
    bool has_new_folder = above && S_ISDIR(above->before.mode) && !is_saved_folder(&above->after);
    scoped_fd folder = has_new_folder ? -1 : open_parent(step);
    if (folder < 0 && !has_new_folder && errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
        return -1;
    if (folder < 0) {
        step->after = (struct node){0};
        return !step->before.mode ? IS_RESTORED : has_new_folder ? IS_DUE : HAS_CHANGED;
    }
    int found = is_as(store, step, folder, name, &step->before);
    if (found)
        return found < 0 ? -1 : IS_RESTORED;
    found = is_as(store, step, folder, name, &step->after);
    /* Nothing is lost by restoring a file whose unsaved successor the person has deleted. */
    if (!found && (may_be_gone || step->after.saving != SAVED) &&
        (found = is_as(store, step, folder, name, &(struct node){0})))
        step->after = (struct node){0};
    return found < 0 ? -1 : found ? IS_DUE : HAS_CHANGED;
}

static void lift_down_to(struct undo_store *store, const struct difference *step, size_t length)
{
    struct stat status;
    const char *path = arena_bytes(step->path, length);
    scoped_fd folder = open_folder(path, (size_t)(strrchr(path, '/') - path));
    if (folder >= 0 && fstatat(folder, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0)
        mode_lift(store, folder, path_name(path), &status);
}

void restore_lift_modes(struct undo_store *store, const difference_list *list)
{
    const char *previous = "";
    for (size_t i = 0; geteuid() != 0 && i < list->count; previous = list->items[i++].path) {
        const struct difference *step = &list->items[i];
        size_t length = 0;
        while (previous[length] && previous[length] == step->path[length])
            length++;
        for (length = MAX(length, step->root_length); length <= strlen(step->path); length++)
            if (step->path[length] == '/' || (!step->path[length] && S_ISDIR(step->after.mode)))
                lift_down_to(store, step, length);
    }
}

static bool starts_as(int file, const struct node *node)
{
    char block[1 << 16];
    struct sha256 hash;
    struct digest digest;
    if (!S_ISREG(node->mode) || node->saving != SAVED)
        return false;
    sha256_start(&hash);
    for (uint64_t done = 0; done < node->size;) {
        ssize_t got = pread(file, block, MIN(sizeof block, node->size - done), (off_t)done);
        if (got <= 0)
            return false;
        sha256_add(&hash, block, (size_t)got);
        done += (uint64_t)got;
    }
    sha256_end(&hash, digest.hex);
    return same(digest.hex, node->digest.hex);
}

/* A server's log goes on growing after the run. Such a file is kept, and does not hold up the rest. */
static enum verdict judge_changed(struct difference *step, struct tracked_paths *tracked, string_list *notes)
{
    struct stat status;
    scoped_fd folder = step->is_git ? -1 : open_parent(step);
    scoped_fd file = open_beneath(folder, path_name(step->path), O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
        git_tracks_within(tracked, step->path))
        return HAS_CHANGED;
    bool has_before = starts_as(file, &step->before);
    if (step->after.mode ? !starts_as(file, &step->after) && !(step->after.saving == NOT_SAVED_LARGE &&
                                                               (uint64_t)status.st_size > step->after.size)
                         : !has_before)
        return HAS_CHANGED;
    if (has_before || !step->before.mode) {
        PUSH(*notes, arena_format("%.500s stays, since more has been written to it", step->path));
        return IS_RESTORED;
    }
    /* So it is renamed to make room for what the run overwrote. */
    step->after.saving = NOT_SAVED_LARGE;
    return IS_DUE;
}

int restore_check(struct undo_store *store, difference_list *list, bool drops, const char **conflict,
                  string_list *notes)
{
    struct tracked_paths tracked = {0};
    difference_list due = {list->items, 0};
    FOR_EACH (step, *list) {
        int verdict = can_be_taken_back(step) ? judge(store, step, &due, drops) : IS_RESTORED;
        if (verdict < 0)
            return free(tracked.paths.items), cannot_restore(store, step);
        if (verdict == HAS_CHANGED)
            verdict = (int)judge_changed(step, &tracked, notes);
        if (verdict == HAS_CHANGED && !*conflict && !step->is_refresh)
            *conflict = step->path;
        if (verdict == IS_DUE)
            due.items[due.count++] = *step;
    }
    list->count = due.count;
    free(tracked.paths.items);
    return 0;
}

static bool keeps_folder(const struct difference *step)
{
    return S_ISDIR(step->before.mode) && is_saved_folder(&step->after);
}

/* Through a descriptor, since a running job could put a link in the name's place. */
static int set_attributes(const struct undo_store *store, int folder, const char *name,
                          const struct node *node)
{
    struct stat status;
    scoped_fd file = open_beneath(folder, name, O_PATH | O_NOFOLLOW, 0);
    if (file < 0 || fstat(file, &status) < 0)
        return -1;
    if ((status.st_mode ^ node->mode) & S_IFMT || (!S_ISDIR(status.st_mode) && status.st_nlink != 1))
        return errno = ESTALE, -1;
    mode_t *lifted = mode_before_lift(store, &status);
    if (lifted)
        return *lifted = node->mode, 0;
    if (geteuid() == 0 && fchownat(file, "", node->uid, node->gid, AT_EMPTY_PATH) < 0)
        return -1;
    return S_ISLNK(node->mode) ? 0 : chmod(arena_format("/proc/self/fd/%d", file), node->mode & ALLPERMS);
}

static const char *staged_name(const char *prefix, const struct difference *step)
{
    return arena_format("%s-%zu", prefix, step->order);
}

static int prepare_step(struct undo_store *store, const struct difference *step)
{
    const struct node *node = &step->before;
    const char *name = staged_name("new", step);
    scoped_buffer target = {0};
    scoped_fd staging = open_staging(store, step);
    if (staging < 0)
        return cannot_restore(store, step);
    if (!node->mode)
        return 0;
    scoped_fd file = S_ISREG(node->mode) ? open_beneath(staging, name, O_RDWR | O_CREAT | O_EXCL, 0600) : -1;
    if ((file >= 0 && object_copy(store, node, file) < 0) ||
        (S_ISLNK(node->mode) && object_read(store, &node->digest, &target) < 0))
        return -1;
    int made = S_ISREG(node->mode)   ? (file < 0 ? -1 : close(take_fd(&file)))
               : S_ISLNK(node->mode) ? symlinkat(buffer_text(&target), staging, name)
               : S_ISDIR(node->mode) ? mkdirat(staging, name, 0700)
                                     : mkfifoat(staging, name, 0600);
    return made < 0 || set_attributes(store, staging, name, node) < 0 ? cannot_restore(store, step) : 0;
}

int restore_prepare(struct undo_store *store, const difference_list *list)
{
    FOR_EACH (step, *list)
        if (!keeps_folder(step) && prepare_step(store, step) < 0)
            return -1;
    return 0;
}

static int move(int from, const char *old_name, int to, const char *new_name)
{
    if (renameat2(from, old_name, to, new_name, RENAME_NOREPLACE) == 0)
        return 0;
    /* NFS lacks that flag. */
    if (errno != EINVAL)
        return -1;
    return faccessat(to, new_name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? errno = EEXIST, -1
                                                                   : renameat(from, old_name, to, new_name);
}

enum action { MOVE_OUT, MOVE_ASIDE, MOVE_IN, SET_MODE };

struct mover {
    struct undo_store *store;
    ARRAY(struct done_action {
        const struct difference *step;
        enum action action;
    })
    done;
    string_list *notes;
};

static const char *aside_name(const struct undo_store *store, const struct difference *step)
{
    return arena_format("%.200s.sbxrun-%.8s", path_name(step->path), store->history.undo_id);
}

static int act(const struct undo_store *store, const struct difference *step, enum action action,
               bool reverses)
{
    const char *name = path_name(step->path);
    scoped_fd folder = open_parent(step);
    if (folder < 0 || action == SET_MODE)
        return folder < 0 ? -1 : set_attributes(store, folder, name, reverses ? &step->after : &step->before);
    scoped_fd other = action == MOVE_ASIDE ? open_parent(step) : open_staging(store, step);
    const char *other_name =
        action == MOVE_ASIDE ? aside_name(store, step) : staged_name(action == MOVE_IN ? "new" : "old", step);
    if (other < 0)
        return -1;
    return (action == MOVE_IN) != reverses ? move(other, other_name, folder, name)
                                           : move(folder, name, other, other_name);
}

static int perform(struct mover *mover, const struct difference *step, enum action action)
{
    if (act(mover->store, step, action, false) < 0)
        return cannot_restore(mover->store, step);
    PUSH(mover->done, (struct done_action){step, action});
    return 0;
}

/* Returns 1 if it is, 0 if not, or -1. */
static int is_empty_folder(int parent, const char *name)
{
    scoped_dir listing = parent < 0 ? NULL : open_listing(parent, name);
    return listing && next_entry(listing) ? 0 : listing && !errno ? 1 : -1;
}

/* What the store has no copy of stays in the project: a hidden or large file, or a folder that still holds
 * something. */
static int clear_place(struct mover *mover, const struct difference *step)
{
    struct undo_store *store = mover->store;
    bool is_folder = S_ISDIR(step->after.mode);
    scoped_fd folder = is_folder ? open_parent(step) : -1;
    int may_go = is_saved_folder(&step->after) ? is_empty_folder(folder, path_name(step->path))
                                               : !is_folder && step->after.saving == SAVED;
    if (may_go < 0)
        return cannot_restore(store, step);
    if (!may_go && !step->before.mode)
        return 0;
    if (!may_go) {
        PUSH(*mover->notes, arena_format("what was at %.500s is not saved, so it is now %s", step->path,
                                         aside_name(store, step)));
        return perform(mover, step, MOVE_ASIDE);
    }
    if (perform(mover, step, MOVE_OUT) < 0)
        return -1;
    /* It may have been edited since the check. */
    scoped_fd staging = open_staging(store, step);
    const char *name = staged_name("old", step);
    int is_same = staging < 0 ? -1
                  : is_folder ? is_empty_folder(staging, name)
                              : is_as(store, step, staging, name, &step->after);
    if (is_same < 0)
        return cannot_restore(store, step);
    return is_same ? 0 : fail(store->error, "%.500s is being changed", step->path);
}

int restore_move(struct undo_store *store, const difference_list *list, string_list *notes, bool *is_mixed)
{
    struct mover mover = {.store = store, .notes = notes};
    int outcome = 0;
    for (size_t i = list->count; outcome == 0 && i-- > 0;)
        if (list->items[i].after.mode && !keeps_folder(&list->items[i]))
            outcome = clear_place(&mover, &list->items[i]);
    FOR_EACH (step, *list)
        if (outcome == 0 && step->before.mode)
            outcome = perform(&mover, step, keeps_folder(step) ? SET_MODE : MOVE_IN);
    for (size_t i = mover.done.count; outcome < 0 && i-- > 0;)
        *is_mixed |= act(store, mover.done.items[i].step, mover.done.items[i].action, true) < 0;
    free(mover.done.items);
    return outcome;
}

int restore_clean(struct undo_store *store, const difference_list *list)
{
    const struct difference *last = NULL;
    FOR_EACH (step, *list) {
        if (last && last->root_length == step->root_length &&
            !memcmp(last->path, step->path, step->root_length))
            continue;
        last = step;
        scoped_fd root = open_folder(step->path, step->root_length);
        if (root < 0 ? errno != ENOENT : remove_entry(root, staging_name(store)) < 0)
            return fail_errno(store->error, "cannot remove %.*s/%s", (int)step->root_length, step->path,
                              staging_name(store));
    }
    return 0;
}
