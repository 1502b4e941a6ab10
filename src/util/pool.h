/* Shares tasks between the caller and a few threads, which start only once there is enough to do. The caller
 * must not fork until it has finished the pool. */
#pragma once

#include "util/error.h"
#include "util/second_thread.h"

/* Few enough that tasks can hold a descriptor each. The kernel is slow to grow a table that threads share. */
enum { POOL_QUEUE = 16, POOL_THREADS = 3 };

/* Starts as zeros, but for `work`. */
struct pool {
    /* It gets every task, even after one has failed. Returns -1 if it fails. */
    int (*work)(void *task, struct error *error);
    _Atomic bool has_failed;

    pthread_mutex_t lock;
    pthread_cond_t has_news;
    void *queue[POOL_QUEUE];
    size_t added, taken, done, offered, thread_count;
    struct second_thread threads[POOL_THREADS];
    bool has_started, is_closed;
    struct error first_error;
};

/* Returns -1 once a task has failed. pool_finish then says why. */
int pool_add(struct pool *pool, void *task);
/* Adds the task only if a thread will soon be free for it. A task may do this too. */
bool pool_offer(struct pool *pool, void *task);
/* Waits for all tasks, and ends the threads. Returns the first failure of a task, or else `outcome`. */
int pool_finish(struct pool *pool, int outcome, struct error *error);
