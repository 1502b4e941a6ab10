/* What git knew of an image's working folder before the job. */
#pragma once

#include "util/buffer.h"
#include "util/memory.h"

struct ignore_file {
    const char *path;
    struct bytes content;
};

/* Paths are absolute within the image, except those in `tracked`. */
struct image_git {
    string_list tops;    /* of each repository, or the working folder if it is in none; sorted by strcmp */
    string_list tracked; /* from the working folder; sorted by path_compare */
    string_list unknown; /* folders in which any file may be tracked; sorted by strcmp */
    const char *unread;  /* a repository whose index could not be read; or NULL */
    ARRAY(struct ignore_file) ignore_files;
};

struct job_snapshot;

/* Fills the snapshot's `git`, once it has its entries and their content. */
void image_git_read(struct job_snapshot *snapshot);
