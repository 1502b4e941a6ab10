/* Keeps the supervisor's watching from changing what a system call returns. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct restarter {
    int filter, listener; /* the job's */
    pid_t pid;            /* 0 until it is first needed */
    int socket;
    bool has_failed; /* some process could not be traced */
};

/* From now until its next exec, no signal makes this thread's process fail a call that we observe. */
void restarter_follow(struct restarter *restarter, pid_t thread);
void restarter_stop(struct restarter *restarter);
