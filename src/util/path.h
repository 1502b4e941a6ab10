/* Operations on paths. Returned strings are in the arena, or point into the argument. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

const char *path_name(const char *path);
const char *path_parent(const char *path);
/* The last ".xyz" of the name, or "". */
const char *path_suffix(const char *path);
/* Returns `path` unchanged if it is absolute. */
const char *path_join(const char *folder, const char *path);
/* Removes empty and "." parts, and resolves ".." where it can, by text alone. "." becomes "". */
const char *path_tidy(const char *path);
/* `tidy` must be as large as `path`, and may be the same memory. */
char *path_tidy_into(char *tidy, const char *path);
/* Whether `path` is `folder` or lies under it. Both must be tidy. */
bool path_within(const char *path, const char *folder);
/* The path relative to the folder, or NULL if it is not under it. Both are absolute and tidy. */
const char *below(const char *path, const char *folder);
/* Whether `path` is a relative, tidy path with no "..". */
bool path_stays_below(const char *path);
/* Like strcmp, but a folder's contents come straight after it. */
int path_compare(const char *a, const char *b);

/* The absolute path with every link resolved, or NULL. */
const char *path_real(const char *path);
/* Whether `path` has the device and inode of `file`. False if `path` is NULL. */
bool path_is_file(const char *path, const struct stat *file);
/* Opens a folder, after making it and any missing parent. */
int open_or_make_folder(const char *path, mode_t mode);
