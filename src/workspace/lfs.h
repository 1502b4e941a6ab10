/* Reads the pointers that Git LFS commits in place of large files. */
#pragma once

#include "util/buffer.h"

#include <stdint.h>

enum { MAX_LFS_POINTER_BYTES = 1024 };

struct lfs_object {
    const char *id;   /* the SHA-256 of the content */
    const char *path; /* from the repository's folder */
    uint64_t size;
};

bool is_lfs_pointer(struct bytes content);
bool lfs_pointer_read(struct bytes content, struct lfs_object *object);
