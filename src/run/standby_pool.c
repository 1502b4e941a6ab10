/* Keeps a profile's standby workers, and gives an order to the oldest one or to a new worker. */
#include "run/standby_pool.h"

#include <string.h>

void pool_fill(struct pool *pool, size_t free_slots, const struct buffer *blank_order)
{
    while (pool->count < MIN(free_slots, MAX_STANDBYS))
        worker_stand_by(&pool->standbys[pool->count++], blank_order);
}

void pool_start(struct pool *pool, struct worker *worker, const struct buffer *order, bool fits_standby)
{
    while (fits_standby && pool->count) {
        *worker = pool->standbys[0];
        memmove(pool->standbys, pool->standbys + 1, --pool->count * sizeof *pool->standbys);
        if (worker_give(worker, order))
            return;
        json_decref(worker_finish(worker));
    }
    worker_start(worker, order);
}

void pool_close(struct pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        worker_cancel(&pool->standbys[i]);
    while (pool->count)
        json_decref(worker_finish(&pool->standbys[--pool->count]));
}
