/* Decides which of a project's files are covered while a job works in place. A scan looks only at the paths
 * that have changed, and keeps the last scan's word on the others. */
#pragma once

#include "core/covers.h"
#include "policy/policy.h"

struct project_scan {
    struct policy *policy;
    string_list changed;               /* absolute, sorted, and none within another */
    const cover_list *earlier;         /* from the last scan */
    const string_list *lately_covered; /* paths that lost their cover a moment ago, as when an editor saves */

    /* Whether any process of the sandbox has run since the last scan, so that what is new may be the job's.
     */
    bool (*job_has_run)(const struct project_scan *scan);

    /* Whether a process of the sandbox has bound this socket. */
    bool (*job_has_socket)(const struct project_scan *scan, const struct stat *file);

    /* By the clock of files' times: when the first job began, or NEVER; and the last scan of all changes. */
    nanoseconds began, last_complete;
    int state; /* the caller's state folder */

    /* Called for each folder before it is listed. Changes in one that `can_wait` are scanned between jobs. */
    int (*watch)(struct project_scan *scan, const char *folder, bool can_wait, struct error *error);

    /* The outcome. */
    cover_list covers;
    string_list moved_aside; /* what the job made, and the host would have run */
    string_list warnings;
};

/* `too_large` are files to make read-only; NULL keeps the earlier ones. */
int project_scan_run(struct project_scan *scan, const string_list *too_large, struct error *error);

/* Whether a file with this path is covered or moved aside, whatever it holds. */
bool project_name_is_guarded(const struct policy *policy, const char *path);

/* For the parts of the scan. */
void scan_cover(struct project_scan *scan, const char *path, enum cover_kind kind, enum cover_cause cause);
/* Whether the job may have made what is at this path, which would be covered if it had been there before. */
bool scan_is_jobs(const struct project_scan *scan, const char *path);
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

/* hard_links.c: once the covers are sorted. Returns the files that still have a name outside the project. */
string_list hard_links_break(const struct project_scan *scan, linked_files files);

/* protection.c: makes a file or folder read-only, with what a link leads to; or moves it aside if it is the
 * job's. */
int scan_protect(struct project_scan *scan, const char *path, enum cover_cause cause, struct error *error);
/* Whether workdir.protect has this path of the project. */
bool is_protected(const struct policy *policy, const char *path);

/* git_folder.c: guards one repository. `path` is a .git, or a guarded mount that is not the project. */
int scan_git_folder(struct project_scan *scan, const char *path, struct error *error);
