/* Run by PID 1 for a part of its set-up, and by a pool. */
#include "util/second_thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

enum { STACK_BYTES = 1 << 20 };

static void *run_work(void *context)
{
    struct second_thread *thread = context;
    thread->id = gettid();
    thread->work(thread->context);
    return NULL;
}

bool second_thread_start(struct second_thread *thread)
{
    cpu_set_t all;
    pthread_attr_t attributes;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof all, &all) < 0 || CPU_COUNT(&all) < 2)
        return false;
    cpu_set_t others = all;
    CPU_CLR((size_t)here, &others);
    if (pthread_attr_init(&attributes) != 0)
        return false;
    bool has_started = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                       pthread_attr_setaffinity_np(&attributes, sizeof others, &others) == 0 &&
                       pthread_create(&thread->handle, &attributes, run_work, thread) == 0;
    pthread_attr_destroy(&attributes);
    /* If the other cores are busy, it can have this one later. */
    if (has_started)
        pthread_setaffinity_np(thread->handle, sizeof all, &all);
    return has_started;
}

int second_thread_finish(struct second_thread *thread)
{
    if ((errno = pthread_join(thread->handle, NULL)))
        return -1;
    while (tgkill(getpid(), thread->id, 0) == 0)
        sched_yield();
    return 0;
}
