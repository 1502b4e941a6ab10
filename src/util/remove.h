/* Removing what nobody else is changing, whatever its depth and modes. No link is followed. These return -1
 * with errno set. */
#pragma once

int empty_folder(int folder);
/* It is no failure if there is nothing of that name. */
int remove_entry(int folder, const char *name);
