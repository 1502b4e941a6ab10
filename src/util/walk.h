/* Walks a folder tree by descriptor, and follows no link. */
#pragma once

#include "util/error.h"

#include <stddef.h>

struct walk_entry {
    int folder;
    const char *name;
    const char *path;   /* from the top of the walk */
    unsigned char type; /* DT_* */
    unsigned depth;     /* 1 for the top folder's own entries */
};

enum { WALK_SKIP = 0, WALK_ENTER = 1, WALK_MAX_DEPTH = 128 };

struct walk {
    /* Returns WALK_SKIP, WALK_ENTER (for a folder) or -1. */
    int (*visit)(const struct walk_entry *entry, void *context, struct error *error);
    /* Optional. Called after a folder's contents. */
    int (*leave)(const struct walk_entry *entry, void *context, struct error *error);
    void *context;
};

int walk_folder(int folder, const struct walk *walk, struct error *error);
