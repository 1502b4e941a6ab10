/* Adds to the history when a run begins or ends, and for --apply. */
#include "output/undo/internal.h"

#include <sched.h>
#include <signal.h>

/* In a user namespace of its own, a process has every right to the files of the ids that are mapped. */
void undo_take_rights(void)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (uid == 0 || unshare(CLONE_NEWUSER) < 0)
        return;
    write_text_at(AT_FDCWD, "/proc/self/uid_map", arena_format("%u %u 1", uid, uid));
    write_text_at(AT_FDCWD, "/proc/self/setgroups", "deny");
    write_text_at(AT_FDCWD, "/proc/self/gid_map", arena_format("%u %u 1", gid, gid));
}

static int add_entry(struct undo_store *store, struct undo_entry entry)
{
    difference_list list = {0};
    int outcome = differences_add(store, entry.before, entry.after, &list);
    bool is_worth_keeping = false;
    /* An undo leaves a large file, but has to say so. */
    FOR_EACH (difference, list)
        is_worth_keeping |=
            (can_be_taken_back(difference) && !difference->is_refresh) ||
            (!difference->is_git && !difference->before.mode && difference->after.saving == NOT_SAVED_LARGE);
    free(list.items);
    entry.time = (uint64_t)time(NULL);
    if (outcome == 0 && is_worth_keeping)
        PUSH(store->history.entries, entry);
    return outcome;
}

/* Nothing says which of several open runs wrote a file. It goes to the one that ends, or else the newest. */
int record_changes(struct undo_store *store, const char *ending_id, string_list *not_saved)
{
    struct history *history = &store->history;
    char id[2 * ID_BYTES + 1];
    random_id(id);
    struct undo_entry entry = {arena_string(id), "", "", ENTRY_BETWEEN, .before = history->last};
    bool is_recorded = history->open.count || history->sessions.count, has_ended = false;
    size_t kept = 0;
    FOR_EACH (run, history->open) {
        bool ends = ending_id && same(run->id, ending_id), is_killed = !ends && !run_is_alive(store, run->id);
        if (ends || (!has_ended && (is_killed || !run->is_outlived))) {
            entry.id = run->id;
            entry.command = run->command;
            entry.kind = is_killed ? ENTRY_KILLED : ENTRY_RUN;
        }
        for (size_t i = 0; ends && i < kept; i++)
            history->open.items[i].is_outlived = true;
        has_ended |= ends || is_killed;
        entry.related = arena_format("%s %s", entry.related, run->id);
        if (!ends && !is_killed)
            history->open.items[kept++] = *run;
    }
    history->open.count = kept;
    kept = 0;
    FOR_EACH (session, history->sessions)
        if (*session > 0 && kill(*session, 0) == 0)
            history->sessions.items[kept++] = *session;
    history->sessions.count = kept;
    if (snapshot_take(store, &entry.after, not_saved) < 0 || (is_recorded && add_entry(store, entry) < 0))
        return -1;
    history->last = entry.after;
    settings_copy(&history->settings, &store->project->settings);
    return 0;
}

static int open_for_writing(struct undo_store *store, struct undo_project *project, struct error *error)
{
    return store_open(store, project, error) < 0 ? -1 : finish_killed_undo(store, &(struct undo_report){0});
}

int undo_begin_run(struct undo_project *project, const char *id, const char *command, pid_t session,
                   string_list *not_saved, struct error *error)
{
    scoped_store store;
    if (open_for_writing(&store, project, error) < 0 || record_changes(&store, NULL, not_saved) < 0)
        return -1;
    FOR_EACH (known, store.history.sessions)
        session = *known == session ? 0 : session;
    if (session > 0)
        PUSH(store.history.sessions, session);
    reserve_make(&store);
    PUSH(store.history.open, (struct open_run){id, command, store.history.last, false});
    return history_trim_and_save(&store);
}

int undo_end_run(struct undo_project *project, const char *id, struct undo_changes *changes,
                 struct error *error)
{
    scoped_store store;
    difference_list list = {0};
    struct digest start = {""};
    /* --forget may have come first. */
    if (!undo_has_history(project->top))
        return store = (struct undo_store){.folder = -1, .objects = -1}, 0;
    if (open_for_writing(&store, project, error) < 0)
        return -1;
    FOR_EACH (run, store.history.open)
        if (same(run->id, id))
            start = run->start;
    if (!*start.hex)
        return 0;

    int outcome =
        record_changes(&store, id, NULL) < 0 ? -1 : differences_add(&store, start, store.history.last, &list);
    *changes = differences_summary(&store, &list);
    free(list.items);
    return outcome < 0 ? -1 : history_trim_and_save(&store);
}

struct undo_store *undo_begin_apply(struct undo_project *project, const string_list *paths,
                                    struct error *error)
{
    struct undo_store *store = arena_alloc(sizeof *store);
    string_list not_saved = {0};
    int outcome = open_for_writing(store, project, error);
    store->only = paths;
    outcome = outcome < 0 ? -1 : snapshot_take(store, &store->before_apply, &not_saved);
    if (outcome == 0 && not_saved.count)
        outcome = fail(error, "%.300s is too large to save (workdir.undo_size)", not_saved.items[0]);
    free(not_saved.items);
    if (outcome < 0)
        store_close(store);
    return outcome < 0 ? NULL : store;
}

int undo_end_apply(struct undo_store *store, const char *id, const char *command, struct error *error)
{
    struct undo_entry entry = {id, command, "", ENTRY_APPLY, .before = store->before_apply};
    store->error = error;
    if (!*store->history.last.hex)
        settings_copy(&store->history.settings, &store->project->settings);
    int outcome = snapshot_take(store, &entry.after, NULL) < 0 || add_entry(store, entry) < 0
                      ? -1
                      : history_trim_and_save(store);
    store_close(store);
    return outcome;
}
