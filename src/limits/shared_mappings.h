/* The watchdog's count of shared anonymous mappings. Their pages stay allocated even when they are in no
 * process's page tables, and then show only in the host's total of shared memory. So the job is charged the
 * change in that total, up to the length that it has mapped. */
#pragma once

#include "limits/tasks.h"

struct mappings {
    uint64_t requested, longest; /* the sum of all lengths that the job asked for, and the largest */
    uint64_t still_mapped;       /* `requested`, less what the last scan found unmapped */
    int failed_scans;
    bool are_unreported; /* so any number of any length may exist */
    /* The job's part of the host's total, including its tmpfs files. The files are subtracted afterwards,
     * because a deleted file leaves the host's total page by page, but its file system's all at once. */
    uint64_t job_share, host_total;
};

/* The host's shared memory, and the part of it that is `known` exactly to be the job's. */
struct shared_reading {
    uint64_t host_total, known;
    uint64_t inputs; /* input files also show as shared memory in a process that maps them */
};

uint64_t host_shared_memory(void);
void mappings_start(struct mappings *mappings, struct shared_reading now);
void mappings_assume_any(struct mappings *mappings);
void mappings_add(struct mappings *mappings, uint64_t length);
/* The same for any number of them, given the new total. */
void mappings_raise(struct mappings *mappings, uint64_t requested, uint64_t longest);
/* `room` is the memory left under the limit. An estimate that fits in it is returned without a scan. */
uint64_t mappings_measure(struct mappings *mappings, const struct tasks *tasks, struct shared_reading now,
                          uint64_t room);
