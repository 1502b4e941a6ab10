/* The workers of one profile, some of them started ahead if it has run.preload. */
#pragma once

#include "run/worker.h"

enum { MAX_STANDBYS = 8 };

struct pool {
    size_t count;
    struct worker standbys[MAX_STANDBYS]; /* the oldest first */
};

/* Until there are as many as there are free places for a job. Called when a job ends and not when it starts,
 * so that the imports do not slow it. */
void pool_fill(struct pool *pool, size_t free_places, const struct buffer *blank_order);
/* `is_plain` says that the order has code and adds no file, so that a standby can take it. */
void pool_start(struct pool *pool, struct worker *worker, const struct buffer *order, bool is_plain);
void pool_close(struct pool *pool);
