/* Keeps a profile's standby workers, and gives an order to the oldest one. */
#include "run/standby_pool.h"

#include <string.h>

void pool_fill(struct pool *pool, size_t free_slots, const struct buffer *blank_order)
{
    while (pool->count < MIN(free_slots, MAX_STANDBYS))
        worker_stand_by(&pool->standbys[pool->count++], blank_order);
}

bool pool_give(struct pool *pool, struct worker *worker, const struct buffer *order)
{
    while (pool->count) {
        *worker = pool->standbys[0];
        memmove(pool->standbys, pool->standbys + 1, --pool->count * sizeof *pool->standbys);
        if (worker_give(worker, order, -1))
            return true;
        json_decref(worker_finish(worker));
    }
    return false;
}

void pool_close(struct pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        worker_cancel(&pool->standbys[i]);
    while (pool->count)
        json_decref(worker_finish(&pool->standbys[--pool->count]));
}
