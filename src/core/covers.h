/* Covers: the mounts that keep a job in place from some of the project's files. They come and go while the
 * job runs, so they are not part of the view. */
#pragma once

#include "core/init.h"

/* From the weakest to the strongest. */
enum cover_kind {
    COVER_PINNED,    /* a folder that cannot be renamed or removed */
    COVER_READ_ONLY, /* with all that it holds */
    COVER_REPLACED,  /* by a read-only file with other content */
    COVER_COPIED,    /* the same, but the job can write to it */
    COVER_HIDDEN,    /* by a file or folder that cannot be opened */
};

enum cover_cause { FOR_SECRET, FOR_PROTECTION, FOR_GIT, FOR_SIZE, FOR_OUTSIDE, FOR_OTHER_COVER };

/* What a cover shows of who made the file. */
enum cover_proof {
    PROVES_NOTHING, /* the job may have, and may still have it open */
    PROVES_EARLIER, /* not this job, but perhaps an earlier one */
    PROVES_HOSTS,   /* it was judged as something that the host runs */
};

struct cover {
    const char *path; /* absolute, and the same on the host */
    enum cover_kind kind;
    enum cover_cause cause;
    struct bytes content;
    uint64_t mount_id; /* 0 until it is mounted */
    enum cover_proof proof;
    bool is_editable; /* a config with no credential: the guard takes some changes to it, and an undo restores
                         it */
};

/* Sorted by path, with no path twice. */
typedef ARRAY(struct cover) cover_list;

const struct cover *cover_find(const cover_list *covers, const char *path);
/* Where the file of a COVER_COPIED is, from the sandbox's root. */
const char *cover_copy_path(const struct cover *cover);

/* Takes the sandbox's covers from `mounted` to `wanted`. It moves this process into the sandbox's user and
 * mount namespaces for good. */
int covers_apply(const int handles[COVER_FDS], const cover_list *mounted, cover_list *wanted,
                 struct error *error);
/* The first half of that. An ordinary user can then read and rename their files whatever the modes are. */
int covers_take_rights(const int handles[COVER_FDS]);
