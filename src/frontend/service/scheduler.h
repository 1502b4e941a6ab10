/* Decides how many workers run at once, for --batch and --mcp. A running job takes one slot. When the host is
 * short of processes, descriptors or namespaces, a task waits for a running one to end and is retried. */
#pragma once

#include "frontend/service/work_order.h"

struct scheduler {
    struct service *services;
    size_t service_count;
    size_t max_slots, running;
    size_t reduced_slots; /* the count that the last shortage left; 0 if there has been none */
    nanoseconds reduced_at;
    nanoseconds paused_until; /* 0 when not paused */
    unsigned pauses;          /* how many since a job last ran */
};

struct task {
    struct service *service;
    struct work_order order;
    bool needs_slot; /* it counts towards -j */
    bool is_running;
    struct worker worker;
};

void scheduler_init(struct scheduler *scheduler, size_t jobs, struct service *services, size_t count);
bool scheduler_has_free_slot(const struct scheduler *scheduler);
/* For poll: the milliseconds until the next call is due, or -1. It ends an expired pause, and idle spawners.
 */
int scheduler_timeout(struct scheduler *scheduler);
/* If the worker has no reply pipe afterwards, it did not start: call scheduler_finish at once. */
void scheduler_start(struct scheduler *scheduler, struct task *task);
/* Returns the result, or NULL if the job did not start and the task should be started again later. */
json_t *scheduler_finish(struct scheduler *scheduler, struct task *task);
void scheduler_fill_standbys(struct scheduler *scheduler);
void scheduler_close_standbys(struct scheduler *scheduler);
