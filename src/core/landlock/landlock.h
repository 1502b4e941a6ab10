/* A sandbox with no namespaces. Landlock is the wall around files, and a tracer stands where PID 1 would.
 * sbxrun-isolation(7) has the design. */
#pragma once

#include "core/init.h"

enum { OLDEST_LANDLOCK_ABI = 2, MAX_NOTED_ATTEMPTS = 64 };

/* Within the store: what lasts for one run, even in a session. */
#define STORE_RUN "run"
/* A link to /proc/PID for each of the job's processes, and "1" for the tracer. The watchdog reads it. */
#define STORE_PROCESSES STORE_RUN "/processes"
/* The sockets that the job connects to. It cannot change this folder. */
#define STORE_SOCKETS STORE_RUN "/net"
#define PROXY_SOCKET STORE_SOCKETS "/proxy"

/* The tracer keeps what it knows of a socket in the socket's times, which the job cannot set. A new socket
 * may have an old one's times, so they also hold its inode number. */
enum {
    SOCKET_IS_INET = 1,
    SOCKET_LISTENS = 2,
    SOCKET_MARK_RANGE = 4,
    MAX_BACKLOG = 64,
    UNIX_SOCKET_BYTES = 256 << 10
};

static inline int socket_marks(const struct stat *status)
{
    return (ino_t)status->st_mtime / SOCKET_MARK_RANGE == status->st_ino
               ? (int)(status->st_mtime % SOCKET_MARK_RANGE)
               : 0;
}

/* In memory that the tracer shares with the supervisor. */
struct tracer_counts {
    _Atomic uint64_t peak_tasks, disk_bytes, disk_inodes;
    _Atomic bool out_of_bytes, out_of_inodes;
    struct {
        bool is_network;
        uint64_t count;
        char detail[64];
    } attempts[MAX_NOTED_ATTEMPTS];
};

struct tracer_setup {
    struct setup setup;
    const char *store, *scratch; /* real paths */
    struct tracer_counts *counts;
};

/* 0 if the kernel has no Landlock. */
int landlock_abi(void);

/* Each runs straight after a fork. The second keeps a session's folders, and runs no job. */
_Noreturn void tracer_main(struct tracer_setup *given);
_Noreturn void session_folders_main(struct tracer_setup *given);

/* As confine_proxy, with Landlock in place of namespaces. */
int landlock_confine_proxy(struct setup *setup);
