/* While requests come in quick succession, their workers are forks of a *spawner*, which saves an exec for
 * each. A spawner is a worker that has the service's settings and never gets a request. So its forks hold
 * nothing of any other request either. They are children of --batch or --mcp, as all workers are. */
#pragma once

#include "run/worker.h"
#include "util/clock.h"

struct spawner {
    struct worker process; /* its pid is 0 while there is none */
    unsigned orders;       /* how many have come with no pause between */
    nanoseconds last_order;
};

struct service;
struct work_order;
/* Returns false if no fork is ready. `offers` is a template's socket, or -1. */
bool spawner_give(struct service *service, struct worker *worker, const struct work_order *order, int offers);
/* Closes it once the requests have paused. Returns the milliseconds until that is due, or -1. */
int spawner_timeout(struct spawner *spawner);
void spawner_close(struct spawner *spawner);

/* Run by the spawner. Returns only in a fork, with the descriptors replaced by the fork's own. */
void spawner_serve(int *orders, int *reply_pipe);
