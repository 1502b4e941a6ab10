/* Tells cheaply that no process of the job has run since the last full sample, so that none need be taken. */
#pragma once

#include "watch/tasks.h"

enum { MAX_STILL_TASKS = 64 };

struct stillness {
    size_t count;
    struct sleeper {
        int pid, fd;
        char counters[64];
    } sleepers[MAX_STILL_TASKS];
};

/* Call it before each full sample, and take that sample if it returns false. */
bool job_is_still(struct stillness *stillness, const struct tasks *tasks);
