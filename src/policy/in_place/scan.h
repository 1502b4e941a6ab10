/* Decides which of a project's files are covered while a job works in place. A scan looks only at the paths
 * that have changed, and keeps the last scan's word on the others. */
#pragma once

#include "core/covers.h"
#include "policy/policy.h"
#include "util/string_set.h"

#define ASIDE_SUFFIX ".sbxrun-untrusted"

struct project_scan {
    struct policy *policy;
    string_list changed; /* absolute, sorted, and none within another */
    bool is_thorough;    /* it has the changes that could wait too, as before and after each job */
    bool is_for_undo;    /* no job follows it */
    const struct string_set *earlier_notes; /* see notes.h */
    const cover_list *earlier;              /* from the last scan */
    const string_list *lately_covered; /* paths that lost their cover a moment ago, as when an editor saves */
    string_list lately_hidden;         /* the same, where the cover did not prove the file the host's */

    /* Whether any process of the sandbox has run since the last scan, so that what is new may be the job's.
     */
    bool (*job_has_run)(const struct project_scan *scan);

    /* Whether the job has made, renamed and opened for writing no file at all since then. It may be NULL. */
    bool (*job_has_only_read)(const struct project_scan *scan, nanoseconds time);

    /* Whether the job may have made this FIFO, which was born then. NULL if its calls are not known. */
    bool (*job_made_fifo)(const struct project_scan *scan, const char *path, nanoseconds birth);

    /* Whether a process of the sandbox has bound this socket. */
    bool (*job_has_socket)(const struct project_scan *scan, const struct stat *file);

    /* By the clock of files' times: when the first job began, or NEVER; and the last scan of all changes. */
    nanoseconds began, last_complete;
    int state, sandbox_root; /* the first is the caller's state folder */
    const char
        *edited_config; /* an editable cover, over which the job's git wants to rename its lock; or NULL */

    /* Called for each folder before it is listed. Changes in one that `can_wait` are scanned between jobs. */
    void (*watch)(struct project_scan *scan, const char *folder, bool can_wait);

    /* The outcome. */
    cover_list covers;
    string_list moved_aside; /* what the job made, and the host would have run */
    string_list renamed;     /* the new paths of the folders among those, which have to be scanned in turn */
    string_list warnings, alerts; /* the second are shown however quiet the caller is */
    struct string_set notes;
};

/* `too_large` are files to make read-only; NULL keeps the earlier ones. */
int project_scan_run(struct project_scan *scan, const string_list *too_large, struct error *error);

/* scan_once.c. All that has changed since `earlier`, if that is not NULL, is taken for a job's work. */
int scan_once(struct project_scan *scan, struct policy *policy, const struct project_scan *earlier,
              struct error *error);

/* Whether a file with this path is covered or moved aside, whatever it holds. */
bool project_name_is_guarded(const struct policy *policy, const char *path);

/* For the parts of the scan. */
void scan_cover(struct project_scan *scan, const char *path, enum cover_kind kind, enum cover_cause cause);
/* Whether the job may have made what is at this path, which would be covered if it had been there before. */
bool scan_is_jobs(const struct project_scan *scan, const char *path);
/* Whether the last scan hid it, or something in it, as a secret. */
bool scan_holds_secret(const struct project_scan *scan, const char *path);
/* Watches a folder and returns WALK_ENTER, unless it cannot be scanned. */
int scan_enter_folder(struct project_scan *scan, const char *path, bool can_wait, struct error *error);
int scan_move_aside_to(struct project_scan *scan, const char *path, const char *place, struct error *error);
int scan_move_aside(struct project_scan *scan, const char *path, struct error *error);

/* outside.c: covers an entry through which the job could reach past the project. It returns whether it hid
 * it. */
struct linked_file {
    const char *path;
    dev_t device;
    ino_t inode;
    nlink_t names;
};
typedef ARRAY(struct linked_file) linked_files;
bool scan_for_outside(struct project_scan *scan, int folder, const char *path, linked_files *linked);

/* hard_links.c: once the covers are sorted. Returns whether it has added some. */
bool hard_links_break(struct project_scan *scan, linked_files files);

/* protection.c: makes what the path leads to read-only, with each link on the way; or moves it aside if it is
 * the job's. `is_hosts` if it was an ordinary file until a change of the host's made it matter. */
int scan_protect(struct project_scan *scan, const char *path, enum cover_cause cause, bool is_hosts,
                 struct error *error);
/* For each entry of the project. */
int scan_protect_entry(struct project_scan *scan, const char *path, unsigned char type, struct error *error);
/* Once the entries have been seen: what links lead to, and the profile. */
int scan_protect_noted(struct project_scan *scan, struct error *error);
/* Whether workdir.protect has this path of the project, and whether workdir.unprotect has. */
bool is_protected(const struct policy *policy, const char *path);
bool is_unprotected(const struct project_scan *scan, const char *path);

/* git_folder.c: whether it is a .git or lies in one, or in a guarded mount that is not the project. */
bool belongs_to_git(const struct policy *policy, const char *path);
int scan_git_path(struct project_scan *scan, const char *path, linked_files *linked, struct error *error);
/* For each other entry, which may be a part of a bare repository. */
void scan_note_git_folder(struct project_scan *scan, const char *path);
/* Once the entries have been seen, and before git is asked about any repository. */
int scan_repositories(struct project_scan *scan, struct error *error);
/* git_objects.c and git_state.c: once the covers are sorted. */
int scan_git_objects(struct project_scan *scan, struct error *error);
void scan_git_excludes(struct project_scan *scan);
/* git_commits.c: the same. */
void scan_git_commits(struct project_scan *scan);
/* git_edit.c and git_state.c: before all else, these take the job's changes to covered files to the real
 * ones. The first removes the lock if it did. */
void scan_edit_config(struct project_scan *scan, const char *path);
void scan_append_to_logs(struct project_scan *scan);
