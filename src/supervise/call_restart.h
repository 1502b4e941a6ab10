/* Keeps a system call that the supervisor observes from failing with EINTR where it otherwise would not. */
#pragma once

#include "supervise/handover.h"
#include "supervise/unwaited.h"

struct restarter {
    int filter, listener; /* the job's filter variant and seccomp listener */
    pid_t pid;            /* the helper process; 0 until it is first needed */
    int socket;
    bool has_failed; /* some process could not be traced */
    bool counts_children;
    _Atomic uint64_t *unwaited_us; /* shared with the helper; or NULL */
};

/* Traces the thread's process until its next exec, and restarts its interrupted calls. */
void restarter_trace(struct restarter *restarter, pid_t thread);
/* If the thread's process discards its children, traces them to count their CPU time. */
void restarter_watch_children(struct restarter *restarter, pid_t thread, enum child_handling children);
/* Returns true if the helper will answer the call, which it does once it has let go of the thread. */
bool restarter_hand_over(struct restarter *restarter, struct attach_call call);
void restarter_stop(struct restarter *restarter);
