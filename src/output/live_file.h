/* Reads the files of a sandbox whose processes are still running. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Opens a regular file from an O_PATH descriptor, although the job may have taken its permissions away. */
int reopen_to_read(int entry);
/* The same for an entry of a folder. `status` is of what was opened. */
int live_file_open(int folder, const char *name, struct stat *status);
/* The same for a folder that is about to be walked. A failure shows when it is read. */
void live_folder_restore_access(int folder, const char *name);
/* Whether any process has it open, or mapped, for writing. */
bool live_file_has_writer(int file);
/* Copies it, and returns 1 if it had no writer and did not change meanwhile, 0 if not, or -1. */
int live_file_copy(int file, const struct stat *status, int copy);
