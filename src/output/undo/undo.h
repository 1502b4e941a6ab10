/* The undo store: snapshots of a project, and the history of the runs that changed it.
 *
 * The history is one line of snapshots, taken whenever a run begins or ends. What differs between two
 * neighbours is an entry, so a run that others overlapped can have several. */
#pragma once

#include "result/result.h"

struct digest {
    char hex[SHA256_HEX + 1];
};

/* These numbers are in the store. */
enum entry_kind {
    ENTRY_RUN,
    ENTRY_KILLED,  /* a run that was closed later, since its sbxrun was killed */
    ENTRY_APPLY,   /* by --apply */
    ENTRY_BETWEEN, /* by a process that was left running, or by the person */
    ENTRY_UNDO,
    ENTRY_KINDS
};

struct undo_entry {
    const char *id, *command;
    const char *related; /* the id that an undo took back; else the ids of the other runs at the time */
    uint64_t kind, time, is_undone;
    struct digest before, after;
};

typedef ARRAY(struct undo_entry) entry_list;
typedef ARRAY(struct changed_file) change_list;

struct undo_settings {
    string_list unsaved;
    uint64_t size, retain_ms;
};

struct undo_project {
    const char *top;
    struct undo_settings settings; /* with no size, those of the last run, which also says what is hidden */
    string_list git_folders;       /* outside `top`, and writable too */
    /* Gives the absolute paths of what is hidden now. It may add to `git_folders`. */
    int (*find_hidden)(struct undo_project *project, string_list *hidden, struct error *error);
};

enum { MAX_LISTED_CHANGES = 1000, UNDO_COMMAND_BYTES = 200 };

struct undo_changes {
    change_list listed; /* of the work tree */
    size_t count;       /* with those that are not listed */
    bool has_git;
};

/* For a process that does nothing else: lets an ordinary user at their files, whatever the modes are. */
void undo_take_rights(void);

/* The run counts as killed once this process has closed the descriptor. */
int undo_mark_running(const char *top, const char *id, struct error *error);
/* Saves the project. The job must not be able to change the absolute paths in `not_saved`. `session` is a
 * process that lives for as long as the job's processes can; or 0 if they end with it. */
int undo_begin_run(struct undo_project *project, const char *id, const char *command, pid_t session,
                   string_list *not_saved, struct error *error);
int undo_end_run(struct undo_project *project, const char *id, struct undo_changes *changes,
                 struct error *error);

/* For --apply, which saves only the sorted paths that it writes. The store is locked between the two. */
struct undo_store *undo_begin_apply(struct undo_project *project, const string_list *paths,
                                    struct error *error);
int undo_end_apply(struct undo_store *store, const char *id, const char *command, struct error *error);

struct undo_report {
    struct undo_entry target;
    const char *id; /* of the undo itself */
    struct undo_changes changes;
    string_list notes;
};

/* `id` may be the start of one, or NULL for the last run. */
int undo_take_back(struct undo_project *project, const char *id, struct undo_report *report,
                   struct error *error);
/* Calls `show` for each id, the newest first. */
int undo_list(struct undo_project *project,
              void (*show)(const struct undo_entry *entry, const struct undo_changes *changes),
              struct error *error);
bool undo_has_history(const char *top);
/* Deletes the project's whole state folder. It fails with EBUSY while a job is running. */
int undo_forget(const char *top, struct error *error);
