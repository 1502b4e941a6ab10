/* A process that removes the run's cgroup if sbxrun is killed before it can do so itself. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

struct cleaner {
    pid_t pid; /* 0 when there is none */
    int write_end;
};

/* `clean` runs in the cleaner process, where `fd` is the only inherited descriptor. */
int cleaner_start(struct cleaner *cleaner, void (*clean)(void *), void *context, int fd);
void cleaner_stop(struct cleaner *cleaner);
