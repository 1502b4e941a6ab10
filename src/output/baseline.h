/* Where a session's files came from, and what they held then. A delivery back to that place must not undo
 * what the caller has done there since. */
#pragma once

#include "util/pack.h"

struct baseline_file {
    const char *path;   /* within /job */
    const char *source; /* the real path on the host; NULL for the same path in the work tree */
    uint64_t size;
    const char *sha256;
};

struct baseline {
    const char *work_tree;             /* or NULL */
    ARRAY(struct baseline_file) files; /* sorted by path */
};

/* Adds the regular file `name` of `folder` to a record. */
int baseline_pack(struct buffer *record, int folder, const char *name, const char *path, const char *source);
/* Of two entries for one path, the later stands. */
void baseline_unpack(struct baseline *baseline, struct unpacker *record);
