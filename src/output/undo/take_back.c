/* --undo and --history. An undo is noted in the history before it changes a file, so that after a kill the
 * next command can finish it. */
#include "output/undo/internal.h"

#include "util/string_set.h"

enum { SHORTEST_ID = 4 };

static const struct undo_entry *find_entry(const struct history *history, const char *id)
{
    for (size_t i = history->entries.count; i-- > 0;)
        if (same(history->entries.items[i].id, id))
            return &history->entries.items[i];
    return NULL;
}

/* The undo's own entries are those of its target, backwards. */
static void note_undone(struct history *history)
{
    for (size_t i = history->entries.count; i-- > 0;) {
        struct undo_entry entry = history->entries.items[i];
        if (same(entry.id, history->undo_target))
            PUSH(history->entries,
                 (struct undo_entry){history->undo_id, entry.command, entry.id, ENTRY_UNDO,
                                     (uint64_t)time(NULL), false, entry.after, entry.before});
    }
    const char *id = history->undo_target, *next = "";
    for (size_t i = history->entries.count; i-- > 0;) {
        struct undo_entry *entry = &history->entries.items[i];
        if (!same(entry->id, id) && !same(entry->id, next))
            continue;
        id = entry->id;
        next = entry->kind == ENTRY_UNDO ? entry->related : "";
        entry->is_undone = !entry->is_undone;
    }
}

static int refuse_conflict(struct undo_store *store, const struct undo_entry *target, const char *path)
{
    const entry_list *entries = &store->history.entries;
    for (const struct undo_entry *entry = &entries->items[entries->count - 1]; entry > entries->items;
         entry--) {
        difference_list list = {0};
        bool has_path = false;
        if (entry == target)
            break;
        if (!entry->is_undone && entry->kind != ENTRY_UNDO)
            differences_add(store, entry->before, entry->after, &list);
        FOR_EACH (difference, list)
            has_path |= path_within(path, difference->path);
        free(list.items);
        if (has_path)
            return fail(
                store->error,
                "nothing is undone: %.500s was changed again %s; take that back first, with --undo=%.12s",
                path,
                entry->kind == ENTRY_BETWEEN
                    ? "between two commands, by you or by a process that was left running"
                    : "by a later run",
                entry->id);
    }
    return fail(store->error,
                "nothing is undone: %.500s has changed since the run %.12s, and an undo would overwrite "
                "that; put it back as the run left it, or see --history",
                path, target->id);
}

static int set_phase(struct undo_store *store, enum undo_phase phase)
{
    store->history.phase = phase;
    return history_save(store);
}

/* `all` are the target's differences, and `due` those of them that are still to be taken back. */
static int carry_out(struct undo_store *store, const difference_list *all, const difference_list *due,
                     struct undo_report *report)
{
    struct history *history = &store->history;
    bool is_mixed = history->phase == UNDO_MOVING;
    if ((!is_mixed && set_phase(store, UNDO_PREPARING) < 0) || restore_prepare(store, due) < 0 ||
        set_phase(store, UNDO_MOVING) < 0 || restore_move(store, due, &report->notes, &is_mixed) < 0) {
        struct error cause = *store->error;
        is_mixed = is_mixed || (history->phase == UNDO_MOVING && set_phase(store, UNDO_PREPARING) < 0);
        if (!is_mixed && restore_clean(store, all) == 0)
            set_phase(store, UNDO_NONE);
        *store->error = cause;
        return fail_within(store->error, is_mixed
                                             ? "the undo is not complete, and the next --undo finishes it"
                                             : "nothing is undone");
    }
    report->id = history->undo_id;
    if (restore_clean(store, all) < 0)
        return fail_within(store->error, "the files are restored, and the next --undo finishes the rest");
    modes_put_back(store);
    note_undone(history);
    if (set_phase(store, UNDO_NONE) < 0)
        return fail_within(store->error, "the files are restored, and the next --undo finishes the rest");
    return 0;
}

static bool is_gone(const struct undo_store *store, const char *path)
{
    struct stat status;
    return lstat(path_join(store->project->top, path), &status) < 0 && errno == ENOENT;
}

static int take_back(struct undo_store *store, const struct undo_entry *target, struct undo_report *report)
{
    static const char *const reasons[SAVINGS] = {[NOT_SAVED_HIDDEN] = "hidden",
                                                 [NOT_SAVED_REBUILT] = "in workdir.unsaved",
                                                 [NOT_SAVED_LARGE] = "too large for the undo store"};
    difference_list all = {0}, due = {0};
    const char *conflict = NULL;
    bool resumes = store->history.phase == UNDO_MOVING;
    int outcome = differences_of(store, target->id, &all, &conflict);
    FOR_EACH (difference, all) {
        PUSH(due, *difference);
        if (difference->before.saving == NOT_SAVED_REBUILT)
            PUSH(report->notes, arena_format("%.500s was not saved, and has to be rebuilt (workdir.unsaved)",
                                             difference->path));
        else if (!difference->before.mode && difference->after.mode && !difference->is_git &&
                 !can_be_taken_back(difference) && !is_gone(store, difference->path))
            PUSH(report->notes, arena_format("%.500s stays, since it is %s and so has no copy",
                                             difference->path, reasons[difference->after.saving]));
    }
    report->target = *target;
    report->changes = differences_summary(store, &all);
    restore_lift_modes(store, &all);
    /* An undo that was cut short has to be finished in any case. */
    if (outcome == 0 && leave_other_worktrees(store, &all, &due, &report->notes) < 0 &&
        store->history.phase == UNDO_NONE)
        outcome = -1;
    if (outcome == 0 && store->history.phase != UNDO_NONE)
        outcome = restore_clean(store, &all);
    if (outcome == 0 && store->history.phase == UNDO_PREPARING)
        outcome = set_phase(store, UNDO_NONE);
    else if (outcome == 0 && (outcome = restore_check(store, &due, resumes, &conflict, &report->notes)) == 0)
        outcome = conflict && !resumes ? refuse_conflict(store, target, conflict)
                                       : carry_out(store, &all, &due, report);
    if (conflict && resumes)
        PUSH(report->notes,
             arena_format("%.500s was edited after the undo was cut short, and stays", conflict));
    modes_put_back(store);
    free(all.items);
    free(due.items);
    return outcome;
}

int finish_killed_undo(struct undo_store *store, struct undo_report *report)
{
    struct history *history = &store->history;
    const struct undo_entry *target =
        history->phase == UNDO_NONE ? NULL : find_entry(history, history->undo_target);
    return target ? take_back(store, target, report) : 0;
}

/* A run that was killed, or a process that is still there, may have changed files since the last snapshot. */
static bool may_have_changed(const struct history *history)
{
    return history->open.count || history->sessions.count;
}

static int catch_up(struct undo_store *store)
{
    if (may_have_changed(&store->history) && record_changes(store, NULL, NULL) < 0)
        return -1;
    return history_save(store);
}

static const struct undo_entry *choose(struct undo_store *store, const char *id)
{
    const entry_list *entries = &store->history.entries;
    const struct undo_entry *found = NULL, *overlapping = NULL;
    for (size_t i = entries->count; i-- > 0;) {
        const struct undo_entry *entry = &entries->items[i];
        if (!id && !entry->is_undone && entry->kind < ENTRY_BETWEEN && !run_is_alive(store, entry->id))
            return entry;
        if (!id || strlen(id) < SHORTEST_ID)
            continue;
        if (!overlapping && !entry->is_undone && strstr(entry->related, arena_format(" %s", id)))
            overlapping = entry;
        if (starts_with(entry->id, id) && found && !same(found->id, entry->id))
            return (void)fail(store->error, "several ids start with %s; give more of it", id), NULL;
        found = !found && starts_with(entry->id, id) ? entry : found;
    }
    if (found && !found->is_undone && !run_is_alive(store, found->id))
        return found;
    if (found)
        (void)fail(store->error, "%.12s is %s; see --history", found->id,
                   found->is_undone ? "undone already" : "still running");
    else if (overlapping)
        (void)fail(
            store->error,
            "%.40s ran at the same time as another run, which has the changes of both; use --undo=%.12s", id,
            overlapping->id);
    else if (id)
        (void)fail(store->error, "no run with the id %.40s has changed %s; see --history", id,
                   store->project->top);
    else
        (void)fail(store->error, "there is no run to undo in %s%s", store->project->top,
                   entries->count ? "; see --history" : "");
    return NULL;
}

int undo_take_back(struct undo_project *project, const char *id, struct undo_report *report,
                   struct error *error)
{
    char own_id[2 * ID_BYTES + 1];
    if (!undo_has_history(project->top))
        return fail(error, "there is no run to undo in %s; -w DIR names another project", project->top);
    scoped_store store;
    if (store_open(&store, project, error) < 0 || finish_killed_undo(&store, report) < 0)
        return -1;
    /* This command is most likely the killed one, tried again. */
    if (!report->id || (id && !starts_with(report->target.id, id))) {
        *report = (struct undo_report){0};
        const struct undo_entry *target = catch_up(&store) < 0 ? NULL : choose(&store, id);
        if (!target)
            return -1;
        random_id(own_id);
        store.history.undo_id = arena_string(own_id);
        store.history.undo_target = target->id;
        if (take_back(&store, target, report) < 0)
            return -1;
    }
    /* So that the undo's own changes are not taken for a job's. */
    struct digest now;
    if (may_have_changed(&store.history) && snapshot_take(&store, &now, NULL) == 0) {
        store.history.last = now;
        history_save(&store);
    }
    return 0;
}

int undo_list(struct undo_project *project,
              void (*show)(const struct undo_entry *entry, const struct undo_changes *changes),
              struct error *error)
{
    if (!undo_has_history(project->top))
        return 0;
    scoped_store store;
    struct string_set shown = {0};
    int outcome = store_open(&store, project, error);
    if (outcome == 0 && store.history.phase == UNDO_NONE && may_have_changed(&store.history))
        outcome = catch_up(&store);
    /* A reader that stalls must not hold up the next command. */
    close_fd(&store.folder);
    for (size_t i = store.history.entries.count; outcome == 0 && i-- > 0;) {
        const struct undo_entry *entry = &store.history.entries.items[i];
        difference_list list = {0};
        if (set_add(&shown, entry->id) &&
            (outcome = differences_of(&store, entry->id, &list, &(const char *){NULL})) == 0) {
            struct undo_changes changes = differences_summary(&store, &list);
            show(entry, &changes);
            free(changes.listed.items);
        }
        free(list.items);
    }
    set_free(&shown);
    return outcome;
}
