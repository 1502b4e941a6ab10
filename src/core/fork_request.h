/* What a sandbox's PID 1 sends to a template to get a fork of it as the job. It holds nothing of the request
 * that the job will serve. */
#pragma once

#include <limits.h>
#include <sched.h>
#include <stdbool.h>

/* In the order in which they are joined. The user namespace gives the right to join the others. */
static const char *const fork_namespaces[] = {"user", "pid", "mnt", "net", "ipc", "uts", "cgroup"};

/* The descriptors that come with a request. */
enum {
    FORK_NAMESPACES = sizeof fork_namespaces / sizeof *fork_namespaces,
    FORK_STREAMS = 4, /* the job's descriptors 0 to 3, which follow the namespaces */
    FORK_REPLY = FORK_NAMESPACES + FORK_STREAMS,
    FORK_FDS
};

/* Two replies come, in either order: the job's pid, once it is PID 1's child; and a 0 with the listener of
 * the job's filter, once the job has given up its privileges. */
struct fork_request {
    int filter;
    bool refuses_huge_pages;
    cpu_set_t cpus;
    char folder[PATH_MAX];
};
