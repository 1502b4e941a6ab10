/* Finds where a run's cgroup may be created. Used only by cgroup.c. */
#pragma once

#include "limits/cgroup.h"

/* Sets `parent`, `path` and `has_cpu`. `*is_own` is true if this process is that cgroup's only member. */
int cgroup_find_delegated(struct cgroup *cgroup, bool *is_own, struct error *error);
/* Whether a control file, such as cgroup.controllers, contains the word. */
bool cgroup_lists(int folder, const char *file, const char *word);
