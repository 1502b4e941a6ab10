/* The watcher: a process that covers the secrets that the host saves in a mounted folder while the sandbox
 * runs. Where it cannot cover one, the sandbox is stopped. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct run;

struct mount_watcher {
    pid_t pid; /* 0 until it is needed */
    int socket;
};

/* Has the supervisor start it once the job has run for a moment, so that a short job pays nothing. */
void mount_watcher_schedule(struct run *run);
/* Before a step of a session: returns once all is covered, or false once the sandbox has ended. */
bool mount_watcher_catch_up(struct run *run);
void mount_watcher_stop(struct run *run);
