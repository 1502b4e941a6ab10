/* Knows, without looking at them, that some files have not changed. Forks share it, since no event is ever
 * read. */
#pragma once

#include <stdbool.h>

/* Returns false if a change to the file, or to where its path leads, might go unnoticed. `*watch` starts as
 * -1. A change of the host's mounts always does. */
bool file_watch_add(int *watch, const char *path);
bool file_watch_is_quiet(int watch);
