/* The steps of plan_make. Private to plan/. */
#pragma once

#include "core/spec.h"

int cpus_choose(struct spec *spec, struct error *error);
/* The path relative to the folder, or NULL if it is not under it. Both are absolute and tidy. */
const char *below(const char *path, const char *folder);
/* The path relative to /job, if this host path names a file of the session's work tree; else NULL. */
const char *session_tree_path(const struct spec *spec, const char *path);
int inputs_spec(struct spec *spec, struct error *error);
int network_spec_make(struct spec *spec, struct error *error);
void variable_set(struct spec *spec, const char *name, const char *value, const char *place);

void view_add(struct spec *spec, enum view_kind kind, const char *target, const char *source,
              const char *reason);
int view_bind(struct spec *spec, const char *source, const char *target, const char *reason,
              struct error *error);
/* Puts an empty file or folder over one that a mount would show. */
void view_cover(struct spec *spec, const char *target, bool is_folder, const char *reason);
/* Covers the names in mounts.hide within a folder that is mounted at its own path. */
int view_cover_hidden(struct spec *spec, const char *folder, struct error *error);
/* Whether the work tree's copy takes the place of this path of the mount. */
bool view_shows_copy_at(const struct spec *spec, const struct view_entry *mount, const char *path);
/* Makes the work tree's host path lead to the copy, where a program needs that or a mount shows the tree. */
void view_add_tree_path(struct spec *spec);
bool view_is_system_path(const char *path);
int view_add_system_folders(struct spec *spec, struct error *error);
int view_add_system(struct spec *spec, struct error *error);
int view_add_profile_mounts(struct spec *spec, struct error *error);
/* Orders the steps, and drops those that another already covers. */
int view_finish(struct spec *spec, struct error *error);
void generated_files_add(struct spec *spec);

/* Finds a program as the caller's shell would, adds what it needs to the view, and gives its path inside. */
int program_expose(struct spec *spec, const char *name, const char **path, struct error *error);
/* If `path` is a version manager's shim, replaces it with the program that the shim would start, or with NULL
 * if the shim defers to the rest of PATH. */
int shim_resolve(const char **path, struct error *error);
