/* A process that cleans up if, and only if, its parent is killed first. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

struct cleaner {
    pid_t pid; /* 0 when there is none */
    int lifeline;
};

/* `clean` runs in the janitor, which keeps only `fd` open. */
int cleaner_start(struct cleaner *cleaner, void (*clean)(void *), void *context, int fd);
void cleaner_dismiss(struct cleaner *cleaner);
