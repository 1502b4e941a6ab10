/* The workers of one profile, some of them started ahead if it has run.preload. */
#pragma once

#include "run/worker.h"

enum { MAX_STANDBYS = 8 };

struct pool {
    size_t count;
    struct worker standbys[MAX_STANDBYS]; /* the oldest first */
};

/* Starts a standby for each free slot. Call it when a job ends, not when one starts, so that the imports do
 * not slow that job. */
void pool_fill(struct pool *pool, size_t free_slots, const struct buffer *blank_order);
/* Returns false if there is no standby. */
bool pool_give(struct pool *pool, struct worker *worker, const struct buffer *order);
void pool_close(struct pool *pool);
