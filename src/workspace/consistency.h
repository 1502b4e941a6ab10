/* Makes sure that what the job gets is what the host had at one moment. */
#pragma once

#include "util/clock.h"
#include "util/memory.h"

#include <sys/stat.h>

struct copied_file {
    const char *source; /* on the host */
    nanoseconds changed;
    off_t size;
};

struct copied_files {
    nanoseconds start; /* by the clock of files' times */
    ARRAY(struct copied_file) files;
    _Atomic unsigned whole_files_watched;
};

/* Where the open file is on the host. */
const char *real_path_of(int file);
bool is_unchanged(const struct stat *before, const struct stat *after);
/* Fails with ESTALE if one file was copied before a change and another after one. Frees the list. */
int copied_files_check(struct copied_files *copied, struct error *error);
