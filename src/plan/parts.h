/* The steps of plan_make. Private to plan/. */
#pragma once

#include "plan/plan.h"

int cpus_choose(struct plan *plan, struct error *error);
/* The path relative to the folder, or NULL if it is not under it. Both are absolute and tidy. */
const char *below(const char *path, const char *folder);
/* The path relative to /job, if this host path names a file of the session's work tree; else NULL. */
const char *session_tree_path(const struct plan *plan, const char *path);
int inputs_plan(struct plan *plan, struct error *error);
int network_plan_make(struct plan *plan, struct error *error);
void variable_set(struct plan *plan, const char *name, const char *value, const char *place);

void view_add(struct plan *plan, enum step_kind kind, const char *target, const char *source,
              const char *reason);
int view_bind(struct plan *plan, const char *source, const char *target, const char *reason,
              struct error *error);
/* Puts an empty file or folder over one that a mount would show. */
void view_cover(struct plan *plan, const char *target, bool is_folder, const char *reason);
/* Covers the names in mounts.hide within a folder that is mounted at its own path. */
int view_cover_hidden(struct plan *plan, const char *folder, struct error *error);
/* Whether the work tree's copy takes the place of this path of the mount. */
bool view_shows_copy_at(const struct plan *plan, const struct view_step *mount, const char *path);
/* Makes the work tree's host path lead to the copy, where a program needs that or a mount shows the tree. */
void view_add_tree_path(struct plan *plan);
bool view_is_system_path(const char *path);
int view_add_system_folders(struct plan *plan, struct error *error);
int view_add_system(struct plan *plan, struct error *error);
int view_add_profile_mounts(struct plan *plan, struct error *error);
/* Orders the steps, and drops those that another already covers. */
int view_finish(struct plan *plan, struct error *error);
void generated_files_add(struct plan *plan);

/* Finds a program as the caller's shell would, adds what it needs to the view, and gives its path inside. */
int program_expose(struct plan *plan, const char *name, const char **path, struct error *error);
/* If `path` is a version manager's shim, replaces it with the program that the shim would start, or with NULL
 * if the shim defers to the rest of PATH. */
int shim_resolve(const char **path, struct error *error);
