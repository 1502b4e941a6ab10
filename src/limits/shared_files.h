/* Adds up the files in the host's folders that a job can write, and the deleted ones that it holds open. */
#pragma once

#include "core/sandbox.h"

struct disk_use {
    uint64_t bytes, inodes;
    bool out_of_bytes, out_of_inodes;
};

/* A file is old if it was created before the given time, or if its file system does not say when. */
struct shared_files {
    struct disk_use created, old;
    struct disk_use changed; /* of the old ones, so an upper bound on what they have gained */
};

/* Returns -1 if some file could not be counted, or once the created ones exceed `enough`. */
int shared_files_count(const struct sandbox *sandbox, nanoseconds since, struct disk_use enough,
                       struct shared_files *files);

static inline bool disk_use_exceeds(struct disk_use use, struct disk_use most)
{
    return use.bytes > most.bytes || use.inodes > most.inodes;
}
