/* Keeps limits.disk in the host's folders that the job can write, where no file system does. */
#pragma once

#include "limits/shared_files.h"

/* What a count of the job's files found. */
struct disk_count {
    struct disk_use added;
    struct disk_use old_at_start; /* the size that the older files had when the period began */
    bool knows_old;
    struct disk_use falls; /* the period's, when the count began */
    uint64_t cpu_ms;       /* the job's, at the same moment */
    nanoseconds cost;
};

/* A stretch of time for which the job has the whole limit. */
struct disk_period {
    nanoseconds start; /* by the clock of files' times */
    struct disk_use first_free, last_free;
    struct disk_use falls; /* the sum of each fall in free space from one sample to the next */
    struct disk_count count;
};

struct shared_disk {
    const struct sandbox *sandbox;
    ARRAY(int) disks; /* a descriptor on each; empty if the job shares no folder */
    struct disk_use first_free;
    struct disk_period period, since_step;
    uint64_t cpu_ms; /* the job's, at the last sample */
    pid_t counter;   /* the child that is counting the job's files, or 0 */
    int answer;
    bool is_nearly_full;
    bool wants_pause; /* the limit has been passed while the count is still going on */
};

int shared_disk_start(struct shared_disk *disk, const struct sandbox *sandbox);
/* Returns an estimate of what the job has added. Unless it `waits`, a later call may give the verdict. */
struct disk_use shared_disk_measure(struct shared_disk *disk, uint64_t cpu_ms, bool waits);
/* Whether the sandbox has no process that could write. */
bool shared_disk_is_unused(const struct shared_disk *disk);
/* Each step has the whole limit, unless what an earlier one left running is still writing. */
void shared_disk_start_step(struct shared_disk *disk);
void shared_disk_end_step(struct shared_disk *disk);
