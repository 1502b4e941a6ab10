/* Removes folders of any depth and mode, and follows no link. Nothing else may change them meanwhile. On
 * failure these return -1 and set errno. */
#pragma once

#include <sys/types.h>

/* Follows no link, even if a running job puts one in the folder's place. */
int folder_set_mode(int parent, const char *name, mode_t mode);

int empty_folder(int folder);
/* Succeeds if the entry does not exist. */
int remove_entry(int folder, const char *name);
