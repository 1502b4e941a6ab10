/* The state shared by the files of output/changes/. */
#pragma once

#include "output/changes/changes.h"
#include "output/internal.h"

/* Why a change, or a part of one, does not come back. */
enum omission {
    OMITTED_NOT,
    OMITTED_GIT,
    OMITTED_HIDDEN,
    OMITTED_SPECIAL,
    OMITTED_DEEP,
    OMITTED_IGNORED,
    OMITTED_LAYER,
    /* These are in the patch. */
    UNAPPLIED_NAME,
    UNAPPLIED_LINK,
    UNAPPLIED_MODE,
    OMISSIONS
};

struct change {
    const char *path;
    const struct snapshot_entry *before; /* NULL if it was added */
    mode_t mode;                         /* 0 if it was deleted */
    uint64_t size;
    bool has_new_content, is_applied;
    enum omission omission;
};

enum { MAX_OMITTED_NAMES = 3 };

struct omitted {
    size_t count;
    const char *names[MAX_OMITTED_NAMES];
};

struct changes {
    const struct spec *spec;
    const struct caller *caller;
    const struct job_snapshot *snapshot;
    struct result *result;
    int job;

    ARRAY(struct change) list; /* sorted by path */
    struct omitted omitted[OMISSIONS];
    const char *prefix; /* from the top of the repository to the work tree, with a final slash; or "" */
    const char *object_format; /* the repository's */

    struct error error;
    bool is_refused; /* the error is the fault of the changes, and not a failure of ours */
};

#define refuse_changes(changes, ...) ((changes)->is_refused = true, fail(&(changes)->error, __VA_ARGS__))

/* changes.c */
void note_omission(struct changes *changes, enum omission omission, const char *path);
/* Whether a glob of workdir.apply covers it. */
bool is_named(const struct changes *changes, const struct change *change);

/* compare.c: fills the list. */
int changes_find(struct changes *changes);

/* ask_git.c: marks what git ignores or owns, and sets `prefix` and `object_format`. */
int changes_ask_git(struct changes *changes);

/* patch.c */
int changes_write_patch(struct changes *changes);

/* apply.c */
int changes_apply(struct changes *changes);
