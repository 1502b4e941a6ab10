/* Decides how many workers run at once, for --batch and --mcp. When the host is short of processes,
 * descriptors or namespaces, a task waits for a running one to end and is tried again. */
#pragma once

#include "frontend/service/work_order.h"

struct scheduler {
    struct service *services;
    size_t service_count;
    size_t most, running;
    size_t places;          /* since the last shortage; 0 if there has been none */
    nanoseconds cut_at;     /* when that was */
    nanoseconds resumes_at; /* the end of a pause */
    unsigned pauses;        /* since a job last ran */
};

struct task {
    struct service *service;
    struct work_order order;
    bool takes_place; /* it counts towards -j */
    bool is_running;
    struct worker worker;
};

void scheduler_init(struct scheduler *scheduler, size_t jobs, struct service *services, size_t count);
bool scheduler_has_place(const struct scheduler *scheduler);
/* For poll: the milliseconds until a place may come free with no other event, or -1. It ends a pause that
 * is over. */
int scheduler_timeout(struct scheduler *scheduler);
/* If the worker then has no reply pipe, the task must be finished at once. */
void scheduler_start(struct scheduler *scheduler, struct task *task);
/* Returns the result, or NULL if the job did not start and the task should be started again later. */
json_t *scheduler_finish(struct scheduler *scheduler, struct task *task);
void scheduler_fill_standbys(struct scheduler *scheduler);
void scheduler_close_standbys(struct scheduler *scheduler);
