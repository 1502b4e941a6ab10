/* The watchdog's count of shared anonymous mappings. Their pages stay in memory when no process maps them,
 * and then show only in the host's total. So the job is charged the change in that total, but no more than it
 * has mapped. */
#pragma once

#include "watch/tasks.h"

struct mappings {
    uint64_t announced, longest; /* the sum of all lengths that the job asked for, and the largest */
    uint64_t still_mapped;       /* the same, less what seemed to be unmapped at the last look */
    int unclear_looks;
    uint64_t charged;
    uint64_t host_total, known; /* the host's shared memory, and how much of it is the job's in other forms */
};

void mappings_start(struct mappings *mappings, uint64_t known);
void mappings_announce(struct mappings *mappings, uint64_t length);
/* `room` is what may be held before it matters how much exactly. */
uint64_t mappings_measure(struct mappings *mappings, const struct tasks *tasks, uint64_t known,
                          uint64_t room);
/* The host's total, if the job has such mappings. Where the job is known not to have run since the last
 * measure, this can replace `host_total`, so that the change is not charged. */
uint64_t mappings_host_total(const struct mappings *mappings);
