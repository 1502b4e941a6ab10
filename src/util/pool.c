/* A bounded queue. The caller takes a task itself when the queue is full, so all works with no thread too. */
#include "util/pool.h"

#include <sched.h>

/* The lock is held before and after. */
static void do_oldest(struct pool *pool)
{
    struct error error;
    void *task = pool->queue[pool->taken++ % POOL_QUEUE];
    pthread_mutex_unlock(&pool->lock);
    int outcome = pool->work(task, &error);
    pthread_mutex_lock(&pool->lock);
    if (outcome < 0 && !pool->has_failed) {
        pool->first_error = error;
        pool->has_failed = true;
    }
    if (++pool->done == pool->added && pool->is_closed)
        pthread_cond_broadcast(&pool->has_news);
}

static void serve(void *context)
{
    struct pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    while (pool->done < pool->added || !pool->is_closed)
        if (pool->taken < pool->added)
            do_oldest(pool);
        else
            pthread_cond_wait(&pool->has_news, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

static void start_threads(struct pool *pool)
{
    cpu_set_t cores;
    size_t wanted = sched_getaffinity(0, sizeof cores, &cores) < 0 ? 0 : (size_t)CPU_COUNT(&cores) - 1;
    pool->has_started = true;
    for (; pool->thread_count < MIN(wanted, POOL_THREADS); pool->thread_count++) {
        pool->threads[pool->thread_count] = (struct second_thread){.work = serve, .context = pool};
        if (!second_thread_start(&pool->threads[pool->thread_count]))
            return;
    }
}

int pool_add(struct pool *pool, void *task)
{
    if (!pool->has_started && pool->added == POOL_QUEUE)
        start_threads(pool);
    pthread_mutex_lock(&pool->lock);
    if (pool->added - pool->taken == POOL_QUEUE)
        do_oldest(pool);
    pool->queue[pool->added++ % POOL_QUEUE] = task;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->has_news);
    return pool->has_failed ? -1 : 0;
}

bool pool_offer(struct pool *pool, void *task)
{
    if (!pool->has_started && ++pool->offered == POOL_QUEUE)
        start_threads(pool);
    pthread_mutex_lock(&pool->lock);
    bool is_taken = pool->thread_count && pool->added - pool->taken < POOL_QUEUE;
    if (is_taken)
        pool->queue[pool->added++ % POOL_QUEUE] = task;
    pthread_mutex_unlock(&pool->lock);
    if (is_taken)
        pthread_cond_signal(&pool->has_news);
    return is_taken;
}

int pool_finish(struct pool *pool, int outcome, struct error *error)
{
    pthread_mutex_lock(&pool->lock);
    pool->is_closed = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->has_news);
    serve(pool);
    for (size_t i = 0; i < pool->thread_count; i++)
        second_thread_finish(&pool->threads[i]);
    if (!pool->has_failed)
        return outcome;
    *error = pool->first_error;
    return -1;
}
