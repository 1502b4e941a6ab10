/* Keeps limits.disk in the host's folders that the job can write, where no file system does. */
#pragma once

#include "core/sandbox.h"

struct disk_use {
    uint64_t bytes, inodes;
    bool out_of_bytes, out_of_inodes;
};

/* A stretch of time, and what the disks had free at its start. */
struct disk_period {
    nanoseconds start; /* by the clock of files' times */
    struct disk_use free;
};

struct shared_disk {
    const struct sandbox *sandbox;
    ARRAY(int) disks; /* a descriptor on each; empty if the job shares no folder */
    struct disk_use first_free;
    struct disk_period counted, since_step;
    struct disk_use others; /* the part of the fall in free space that was found not to be the job's */
    pid_t counter;          /* the child that is counting the job's files, or 0 */
    int answer;
    bool is_nearly_full;
    bool wants_pause; /* the limit has been passed while the count is still going on */
};

int shared_disk_start(struct shared_disk *disk, const struct sandbox *sandbox);
/* Returns an upper bound on what the job has added. Unless it `waits`, a later call may give the verdict. */
struct disk_use shared_disk_measure(struct shared_disk *disk, bool waits);
/* Whether the sandbox has no process that could write. */
bool shared_disk_is_unused(const struct shared_disk *disk);
/* Each step has the whole limit, unless what an earlier one left running is still writing. */
void shared_disk_start_step(struct shared_disk *disk);
void shared_disk_end_step(struct shared_disk *disk);
