/* The work trees of a repository share git's folder, so a snapshot also has what was done in the others. A
 * job cannot write their HEAD and index, and so an undo leaves those, and the branches that moved with them.
 */
#include "output/undo/internal.h"

#include "util/units.h"

#include <fnmatch.h>

#define OF_MAIN_TREE "@(?(*_)HEAD|*MERGE*|*MSG|index|sharedindex.*|logs/HEAD|@(rebase-*|sequencer)?(/*))"

static const char *line_in(const char *folder, const char *name, const char *label)
{
    scoped_buffer text = {.limit = PATH_MAX};
    if (read_regular(path_join(folder, name), &text) < 0 || !starts_with(buffer_text(&text), label))
        return "";
    const char *line = buffer_text(&text) + strlen(label);
    return arena_bytes(line, strcspn(line, "\r\n"));
}

static const char *git_folder_in(const char *tree)
{
    const char *named = line_in(tree, ".git", "gitdir: "),
               *real = path_real(path_join(tree, *named ? named : ".git"));
    return real ? real : "";
}

static const struct difference *find(const difference_list *list, const char *folder, const char *name)
{
    const char *path = path_join(folder, name);
    FOR_EACH (step, *list)
        if (same(step->path, path))
            return step;
    return NULL;
}

struct repository_changes {
    const difference_list *all;
    const char *own, *common; /* git's folders */
    struct undo_store *store;
    string_list *notes;
};

/* Keeps the undo out of the folder. Returns whether it had anything to do there. */
static bool leave_folder(const char *folder, difference_list *due)
{
    size_t kept = 0, all = due->count;
    FOR_EACH (step, *due)
        if (!path_within(step->path, folder))
            due->items[kept++] = *step;
    due->count = kept;
    return kept < all;
}

/* Git's reftable format has all the branches in the same files, so they cannot be taken back one by one. A
 * linked tree has tables of its own, which change with its HEAD. */
static void leave_reftable(const struct repository_changes *changes, const char *folder, difference_list *due)
{
    const char *tables = path_join(changes->common, "reftable");
    if (access(path_join(tables, "tables.list"), F_OK) < 0 ||
        !find(changes->all, folder, "reftable/tables.list"))
        return;
    if (leave_folder(tables, due))
        PUSH(*changes->notes, "git's refs stay, since another work tree was in use and a reftable holds them "
                              "all; if the job committed, see git reflog");
}

/* `folder` is git's for the other work tree. */
static int leave_work_of(const struct repository_changes *changes, const char *folder, difference_list *due)
{
    const char *common = changes->common, *head = line_in(folder, "HEAD", "ref: "),
               *own_head = line_in(changes->own, "HEAD", "ref: "), *packed = NULL, *moves = "";
    const struct difference *log = find(changes->all, folder, "logs/HEAD");
    scoped_buffer text = {.limit = 512 * MIB};
    if (log && read_regular(log->path, &text) == 0)
        moves = buffer_text(&text) + MIN(text.length, MIN(log->before.size, log->after.size));
    if (*moves && access(path_join(common, head), F_OK) < 0)
        packed = head;
    size_t kept = 0;
    FOR_EACH (step, *due) {
        const char *name = below(step->path, common),
                   *ref = name && starts_with(name, "logs/") ? name + strlen("logs/") : name;
        bool has_moved = ref && *moves && !same(ref, own_head) &&
                         (starts_with(ref, "refs/heads/")
                              ? same(ref, head) || strstr(moves, arena_format("moving from %s to ",
                                                                              ref + strlen("refs/heads/")))
                              : same(ref, "refs/stash") && strstr(moves, "reset: moving to HEAD\n"));
        if (has_moved && ref == name && access(step->path, F_OK) < 0)
            packed = ref;
        else if (has_moved && ref == name)
            PUSH(*changes->notes, arena_format("%.500s stays, since another work tree has changed it", ref));
        if (!has_moved && !(same(folder, common) ? name && fnmatch(OF_MAIN_TREE, name, FNM_EXTMATCH) == 0
                                                 : path_within(step->path, folder)))
            due->items[kept++] = *step;
    }
    due->count = kept;
    leave_reftable(changes, folder, due);
    return packed && find(changes->all, common, "packed-refs")
               ? fail(changes->store->error,
                      "nothing is undone: another work tree changed %.500s during the run, and git has "
                      "packed it with the "
                      "run's own refs; commit to it once more, and try again",
                      packed)
               : 0;
}

/* An amended message, an empty commit or a soft reset changes neither HEAD nor the index. */
static bool main_tree_was_used(const struct repository_changes *changes)
{
    static const char *const signs[] = {"HEAD", "index", "COMMIT_EDITMSG", "ORIG_HEAD"};
    for (size_t i = 0; i < LENGTH(signs); i++)
        if (find(changes->all, changes->common, signs[i]))
            return true;
    return false;
}

int leave_other_worktrees(struct undo_store *store, const difference_list *all, difference_list *due,
                          string_list *notes)
{
    const char *top = store->project->top, *own = git_folder_in(top), *last = "";
    if (!*own)
        return 0;
    bool is_linked = !path_within(own, top) && same(path_name(path_parent(own)), "worktrees");
    struct repository_changes changes = {all, own, is_linked ? path_parent(path_parent(own)) : own, store,
                                         notes};
    const char *linked = path_join(changes.common, "worktrees");
    /* The main tree's submodules. */
    if (is_linked && !find(all, changes.common, "modules"))
        leave_folder(path_join(changes.common, "modules"), due);
    int outcome =
        is_linked && main_tree_was_used(&changes) ? leave_work_of(&changes, changes.common, due) : 0;
    FOR_EACH (step, *all) {
        const char *name = below(step->path, linked),
                   *folder = name ? path_join(linked, arena_bytes(name, strcspn(name, "/"))) : last;
        if (same(folder, last))
            continue;
        /* The tree has to name the folder in turn, where the job could not write. */
        const char *tree = path_real(path_parent(path_join(folder, line_in(last = folder, "gitdir", ""))));
        if (tree && !path_within(tree, top) && !path_within(tree, changes.common) &&
            same(git_folder_in(tree), folder))
            outcome |= leave_work_of(&changes, folder, due);
    }
    return outcome;
}
