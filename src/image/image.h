/* Turns the path of an image into a folder that holds its files. */
#pragma once

#include "util/memory.h"

/* All of its texts but `folder` and `digest` come from the image, and are untrusted. */
struct image {
    /* A real path. What was unpacked belongs to the caller, root too, and its owner can read and write all of
     * it. Its links are as the image has them, so resolve paths in it only with RESOLVE_IN_ROOT. */
    const char *folder;
    const char *digest;  /* "sha256:" and that of its configuration; NULL for a folder, which can change */
    const char *workdir; /* absolute and tidy, or NULL. It may not exist */
    string_list env;     /* NAME=VALUE */
};

/* Unpacks the image if it is not in the cache. It stays there while this process or a fork of it lives; no
 * descriptor has to be kept open for that. */
int image_open(const char *path, struct image *image, struct error *error);
