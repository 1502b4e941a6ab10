/* The supervisor's handles on a sandbox. An engine fills them in. */
#pragma once

#include "core/init.h"
#include "limits/cgroup.h"

struct sandbox {
    const struct spec *spec;
    struct cgroup *cgroup;
    pid_t pid; /* of PID 1; 0 once it is reaped */
    int pidfd;
    int control;
    int storage[STORAGE_FDS];
    int monitors[MONITOR_FDS];
    int stdin_pipe[2];
    int stdout_pipe, stderr_pipe; /* stderr_pipe is -1 when the two streams share one */
    int channel;                  /* to a job that starts later */
    uint64_t staged_bytes, work_tree_bytes;
    bool lost_output; /* /out never came out of the guest whole */
};
