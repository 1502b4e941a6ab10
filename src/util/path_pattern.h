/* Matches relative paths against globs that start at the top of a folder, as a shell's do. A part that is
 * only two stars stands for any number of folders, and no wildcard matches a leading dot. */
#pragma once

#include "util/memory.h"

enum {
    PATTERN_NAMES_IT = 1,
    PATTERN_NAMES_ABOVE = 2,    /* a folder that holds it */
    PATTERN_MAY_NAME_BELOW = 4, /* if it is a folder, something within it */
    PATTERN_COVERS = PATTERN_NAMES_IT | PATTERN_NAMES_ABOVE,
};

/* These return the flags above. */
unsigned pattern_match(const char *pattern, const char *path);
unsigned patterns_match(const string_list *patterns, const char *path);
