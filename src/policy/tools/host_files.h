/* Small questions about the caller's files and variables. Results are kept for the life of the process. */
#pragma once

#include "util/memory.h"

/* The variable's value, or NULL if it is unset or empty. */
const char *variable(const char *name);
/* The absolute path in the variable, else `usual`. Either argument may be NULL. */
const char *folder_from(const char *name, const char *usual);
/* The path under the caller's home folder, or NULL if there is none. */
const char *in_home(const char *path);
/* The path under the folder that an XDG variable names, which is `usual` under the home folder by default. */
const char *in_xdg_folder(const char *name, const char *usual, const char *path);
/* The entries of the caller's PATH, as they are written. */
const string_list *caller_path(void);

bool has(const char *folder, const char *name);
bool is_program(const char *path);
/* Searches the caller's PATH from that entry, and moves `place` past the one that has the program. Relative
 * entries are skipped: they would let the job's folder choose it. */
const char *next_on_path(const char *name, size_t *place);
/* What the link points to, or NULL if it is not one. */
const char *link_target(const char *path);
/* The folder above, or NULL for the root folder. */
const char *folder_above(const char *folder);
/* The text of a small file, or NULL. `path` may be NULL. */
char *read_small_file(const char *path);

/* The lists below are in the arena, and cannot be added to. */
string_list split(const char *text, const char *separators);
/* The names in a folder, sorted. */
string_list names_in(const char *folder);
string_list glob_paths(const char *pattern, int flags);
/* The paths that match a glob with braces. The folder's own name is not read as a glob. */
string_list paths_matching(const char *folder, const char *pattern);
/* Moves the items into the arena. */
string_list kept_list(string_list list);
