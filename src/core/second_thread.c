/* Run by PID 1: a second thread for a part of the set-up, which starts on another core. */
#include "core/internal.h"

#include <errno.h>
#include <signal.h>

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
    if (pthread_attr_init(&attributes) != 0 || pthread_attr_setstacksize(&attributes, STACK_BYTES) != 0 ||
        pthread_attr_setaffinity_np(&attributes, sizeof others, &others) != 0 ||
        pthread_create(&thread->handle, &attributes, run_work, thread) != 0)
        return false;
    /* If the other cores are busy, it can have this one later. */
    pthread_setaffinity_np(thread->handle, sizeof all, &all);
    return true;
}

void second_thread_finish(struct second_thread *thread)
{
    must((errno = pthread_join(thread->handle, NULL)) ? -1 : 0, "wait for the second thread");
    while (tgkill(getpid(), thread->id, 0) == 0)
        sched_yield();
}
