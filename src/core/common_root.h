/* The part of a view that is the same for many jobs and that none can change. It is built once, in a mount
 * namespace in which no process stays, and each sandbox is given a clone. */
#pragma once

#include "core/spec.h"

/* The spec of that part: the common entries, and a mount point for each other. Returns false if it has none.
 */
bool common_root_spec(const struct sandbox_spec *whole, struct sandbox_spec *common);
/* Returns the mount namespace, or -1. */
int common_root_build(const struct sandbox_spec *common);
/* Returns a detached mount, or -1. Its own files belong to the job, whoever built it. */
int common_root_clone(int mounts, bool has_same_owner, const struct identity *job);
