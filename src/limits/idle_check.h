/* Tells cheaply that no process of the job has run since the last full sample, so that none need be taken. */
#pragma once

#include "limits/tasks.h"

enum { MAX_STILL_TASKS = 64 };

struct idle_check {
    size_t count;
    struct sleeper {
        int pid, fd;
        char counters[64];
    } sleepers[MAX_STILL_TASKS];
};

/* Call it before each full sample, and take that sample if it returns false. */
bool job_is_idle(struct idle_check *idle_check, const struct tasks *tasks);
