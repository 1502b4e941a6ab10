/* Private to the cgroup code. */
#pragma once

#include "limits/cgroup.h"

/* Sets `parent` and `path`. `is_own` says that it is the very cgroup that we are in, alone. */
int cgroup_find_place(struct cgroup *cgroup, bool *is_own, struct error *error);
bool cgroup_lists(int folder, const char *file, const char *word);
