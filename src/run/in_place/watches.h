/* Which paths of a project have changed, by inotify. */
#pragma once

#include "policy/policy.h"
#include "supervise/job_writes.h"
#include "util/string_set.h"

struct watched_folder {
    char *path;
    bool can_wait;
};

struct watches {
    const struct policy *policy;
    struct job_writes *writes; /* or NULL */
    int inotify;
    ARRAY(struct watched_folder) folders; /* by watch descriptor */
    struct string_set urgent, waiting;    /* the changed paths, which this owns */
};

/* Returns the watch descriptor. This may be called in a child, and watches_remember in the parent. */
int watches_add(const struct watches *watches, const char *folder);
void watches_remember(struct watches *watches, int descriptor, const char *folder, bool can_wait);

void watches_note(struct string_set *changed, const char *path);
/* Notes each guarded mount as changed. */
void watches_note_all(struct watches *watches);
/* Notes every event so far. */
void watches_read(struct watches *watches);
void watches_clear(struct string_set *changed);
