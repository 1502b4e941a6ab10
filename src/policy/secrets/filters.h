/* Finds the tracked files whose secrets a git filter keeps out of the repository. No filter is run. */
#pragma once

#include "policy/secrets/tracked.h"

/* Whether the repository around this real path names a filter at its top. It does not run git. */
bool filters_are_used_around(const char *path);

/* Fills `encrypted` and `plain_filters`, once the entries are sorted. */
int filters_find_encrypted(struct tracked_files *files, struct error *error);
