/* A cheap test that no process of the job has run since the last full sample, so the next can be skipped. */
#pragma once

#include "limits/tasks.h"

enum { MAX_IDLE_TASKS = 64 };

struct idle_check {
    size_t count;
    struct schedstat {
        int pid, fd;
        char counters[64];
    } schedstats[MAX_IDLE_TASKS];
};

/* Call before each full sample, and take the sample if it returns false. */
bool job_is_idle(struct idle_check *idle_check, const struct tasks *tasks);
