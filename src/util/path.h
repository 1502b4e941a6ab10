/* Paths as text. Results are kept for the life of the process. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

const char *path_name(const char *path);
const char *path_parent(const char *path);
/* The last ".xyz" of the name, or "". */
const char *path_suffix(const char *path);
/* `path` itself if it is absolute. */
const char *path_join(const char *folder, const char *path);
/* Without empty and "." parts, and with each ".." applied that can be. "." becomes "". */
const char *path_tidy(const char *path);
/* `tidy` has room for `path`, and may be it. */
char *path_tidy_into(char *tidy, const char *path);
/* Whether `path` is `folder` or lies under it. Both are tidy. */
bool path_within(const char *path, const char *folder);
/* Whether it is a relative, tidy path with no "..". */
bool path_stays_below(const char *path);
/* Like strcmp, but a folder's contents come straight after it. */
int path_compare(const char *a, const char *b);

/* With every link followed, or NULL. */
const char *path_real(const char *path);
/* Whether it leads to that very file. NULL leads to none. */
bool path_is_file(const char *path, const struct stat *file);
/* Opens a folder, after making it and any missing parent. */
int open_or_make_folder(const char *path, mode_t mode);
