/* Decides which of the caller's files a job does not get. Every way in asks here: a copied folder, the git
 * index, an argument, a program and a mount. */
#pragma once

#include "workspace/hiding.h"

/* Returns 1 if the entry is the audit log or other runs' data, and else 0. A credential's file is an error.
 */
int entry_is_excluded(const struct sandbox_spec *spec, int folder, const char *name, struct error *error);
/* The same for a path under `top`, and for each folder on the way to it. */
int path_is_excluded(const struct sandbox_spec *spec, const char *top, const char *path, struct error *error);
/* The same for a path in the work tree, where mounts.hide applies too. */
int tree_path_is_excluded(const struct sandbox_spec *spec, const char *path, struct error *error);
int refuse_credential(const struct exclusion *file, struct error *error);
