/* Standard input that is a regular file stays one for the job, so that fstat, lseek and mmap work on it. */
#pragma once

#include "util/error.h"

/* Returns a read-only descriptor of a copy that nobody can change. The job never holds the caller's own file.
 */
int stdin_file_copy(int original, struct error *error);

/* Moves the caller's position to where the job left its own. */
void stdin_file_finish(int original, int copy);
