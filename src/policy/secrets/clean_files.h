/* Remembers which files of a folder held no secret, so that a later run need not read them again. */
#pragma once

#include "util/buffer.h"

#include <sys/stat.h>

struct clean_files {
    const char *folder;
    bool is_loaded;
    struct buffer known, seen; /* of struct stamp; the first is sorted */
    size_t new_files, new_bytes;
};

/* `check` tells apart the ways in which one file can be checked. */
bool clean_files_have(struct clean_files *files, const struct stat *file, unsigned check);
void clean_files_add(struct clean_files *files, const struct stat *file, unsigned check);
/* Saves them, if that is worth it and possible, and frees them. */
void clean_files_close(struct clean_files *files);
