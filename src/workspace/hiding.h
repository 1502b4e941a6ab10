/* Decides which names of a folder are hidden from the job.
 *
 * A pattern matches the end of a path, in whole names and in any letter case, and hides all that a matching
 * folder holds. The built-in list does not apply to what is exempt, or to what lies in something that is
 * shown. The user's own list gives way only to a pattern of the user's mounts.show that names the hidden
 * thing, or a path through it. */
#pragma once

#include "core/spec.h"
#include "util/walk.h"

enum visibility { SHOWN, HIDDEN, HOLDS_SHOWN /* hidden, but the way to something that is not */ };

/* For a path whose folders are not in question. */
bool is_hidden(const struct hiding *hiding, const char *path);

/* For the path and each folder above it. */
bool is_within_hidden(const struct hiding *hiding, const char *path);

/* The same for the user's own list alone. */
bool is_hidden_by_user(const struct hiding *hiding, const char *path);

/* Whether the built-in list has the path or a folder above it, whatever is shown. */
bool is_on_built_in_list(const struct hiding *hiding, const char *path);

/* For each entry of a walk in turn, with its path from the top of the tree. `*hidden_depth` starts as 0. */
enum visibility hiding_visit(const struct hiding *hiding, const char *path, const struct walk_entry *entry,
                             unsigned *hidden_depth);

/* The first of the sorted paths that is `path` or lies within it, or NULL. */
const char *first_path_within(const string_list *sorted, const char *path);
bool is_among_paths(const string_list *sorted, const char *path);
int compare_paths(const void *a, const void *b);
