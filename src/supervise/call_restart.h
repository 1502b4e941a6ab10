/* Keeps a system call that the supervisor observes from failing with EINTR where it otherwise would not. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct restarter {
    int filter, listener; /* the job's filter variant and seccomp listener */
    pid_t pid;            /* the helper process; 0 until it is first needed */
    int socket;
    bool has_failed; /* some process could not be traced */
};

/* Traces the thread's process until its next exec, and restarts its interrupted calls. */
void restarter_trace(struct restarter *restarter, pid_t thread);
void restarter_stop(struct restarter *restarter);
