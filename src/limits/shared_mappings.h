/* The watchdog's count of shared anonymous mappings. Their pages stay in memory when no process maps them,
 * and then show only in the host's total. So the job is charged the change in that total, but no more than it
 * has mapped. */
#pragma once

#include "limits/tasks.h"

struct mappings {
    uint64_t announced, longest; /* the sum of all lengths that the job asked for, and the largest */
    uint64_t still_mapped;       /* the same, less what seemed to be unmapped at the last look */
    int unclear_looks;
    /* The job's part of the host's total, its files included. They are taken off only afterwards, because the
     * host sees a large file go page by page, and its file system all at once. */
    uint64_t share, host_total;
};

/* The host's shared memory, and how much of it is the job's in forms that are counted exactly. */
struct shared_reading {
    uint64_t host_total, known;
    uint64_t inputs; /* they too show as shared memory in a process that maps them */
};

uint64_t host_shared_memory(void);
void mappings_start(struct mappings *mappings, struct shared_reading now);
void mappings_announce(struct mappings *mappings, uint64_t length);
/* `room` is what may be held before it matters how much exactly. */
uint64_t mappings_measure(struct mappings *mappings, const struct tasks *tasks, struct shared_reading now,
                          uint64_t room);
