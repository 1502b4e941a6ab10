/* Decides which of the caller's files a job does not get. Every way in asks here: a copied folder, the git
 * index, an argument, a program and a mount. */
#pragma once

#include "core/spec.h"

/* mounts.hide. A pattern matches the end of a path, in whole names. */
bool is_hidden(const string_list *hidden, const char *path);
/* The same for the path and each folder above it. */
bool is_within_hidden(const string_list *hidden, const char *path);

/* Returns 1 if the entry is the audit log or other runs' data, and else 0. A credential's file is an error.
 */
int entry_is_excluded(const struct spec *spec, int folder, const char *name, struct error *error);
/* The same for a path under `top`, and for each folder on the way to it. */
int path_is_excluded(const struct spec *spec, const char *top, const char *path, struct error *error);
/* The same for a path in the work tree, where mounts.hide applies too. */
int tree_path_is_excluded(const struct spec *spec, const char *path, struct error *error);
int refuse_credential(const struct exclusion *file, struct error *error);
