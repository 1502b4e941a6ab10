/* A private folder in TMPDIR that is removed even if this process is killed. */
#pragma once

#include "util/error.h"

#include <sys/types.h>

struct temporary_folder {
    const char *path;
    pid_t cleaner;
    int lifeline;
};

/* Follow it with temporary_folder_remove, also if it fails. */
int temporary_folder_make(struct temporary_folder *folder, const char *purpose, struct error *error);
void temporary_folder_remove(struct temporary_folder *folder);
