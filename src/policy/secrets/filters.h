/* Finds the tracked files whose secrets a git filter keeps out of the repository. No filter is run. */
#pragma once

#include "policy/secrets/tracked.h"

/* Fills `encrypted` and `plain_filters`, once the entries are sorted. */
int filters_find_encrypted(struct tracked_files *files, struct error *error);
