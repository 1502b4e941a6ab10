/* A thread that starts on another core, where the kernel would leave it beside its maker for a while. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

struct second_thread {
    void (*work)(void *);
    void *context;
    pthread_t handle;
    pid_t id;
};

/* Returns false if there is no other core, or no thread can be made. The caller then does the work itself. */
bool second_thread_start(struct second_thread *thread);
/* Returns once the kernel has forgotten the thread, or with -1. */
int second_thread_finish(struct second_thread *thread);
