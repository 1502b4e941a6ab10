/* A process that cleans up if, and only if, its parent is killed first. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

struct janitor {
    pid_t pid; /* 0 when there is none */
    int lifeline;
};

/* `clean` runs in the janitor, which keeps only `fd` open. */
int janitor_start(struct janitor *janitor, void (*clean)(void *), void *context, int fd);
void janitor_dismiss(struct janitor *janitor);
