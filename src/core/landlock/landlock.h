/* A sandbox with no namespaces. Landlock is the wall around files, and a tracer stands where PID 1 would.
 * The tracer maps the job's paths to a folder on the host, and Landlock decides. Changes of modes, times and
 * lengths it makes itself, only within that folder. A call can name only the job's own processes, terminals
 * and watches. A Unix socket stands for each TCP socket. sbxrun-isolation(7) says what stays open. */
#pragma once

#include "core/init.h"

enum { OLDEST_LANDLOCK_ABI = 2, MAX_NOTED_ATTEMPTS = 256, MAX_VFORKS = 256, UNIX_SOCKET_BYTES = 256 << 10 };

/* Within the store: what lasts for one run, even in a session. */
#define STORE_RUN "run"
/* A link to /proc/PID for each of the job's processes, and "1" for the tracer. The watchdog reads it. */
#define STORE_PROCESSES STORE_RUN "/processes"
/* The sockets that the job connects to. It cannot change this folder. */
#define STORE_SOCKETS STORE_RUN "/net"
#define STORE_GENERATED STORE_RUN "/root"
#define STORE_COPIES STORE_RUN "/copies"
#define PROXY_SOCKET STORE_SOCKETS "/p-%zu"

/* What a job can ask for and not get. */
enum lack { LACKS_UDP, LACKS_IPV6, LACKS_DATAGRAMS, LACKS_MEMFDS, LACKS_INOTIFY, LACKS_SEGMENTS, LACKS };

/* In memory that the tracer shares with the supervisor. */
struct tracer_counts {
    _Atomic uint64_t peak_tasks, disk_bytes, disk_inodes, cpu_ms;
    _Atomic uint64_t waiting_connections;           /* at most so many have been made and not accepted */
    _Atomic uint64_t mapped_bytes, longest_mapping; /* of the shared anonymous mappings that were asked for */
    _Atomic uint64_t tasks_started, tasks_before_step; /* the supervisor sets the second */
    _Atomic pid_t
        vfork_children[MAX_VFORKS]; /* children of vfork that still run in their parent's memory; or 0 */
    _Atomic bool out_of_bytes, out_of_inodes, is_step_measured, has_met[LACKS];
    /* The last row counts all that did not fit, and has no detail. */
    struct {
        bool is_network;
        _Atomic uint64_t count;
        char detail[64];
    } attempts[MAX_NOTED_ATTEMPTS];
};

struct tracer_setup {
    struct setup setup;
    const char *store, *scratch; /* real paths */
    struct tracer_counts *counts;
    /* Every abstract name of the job's starts with this, so it can name nobody else's. */
    char socket_prefix[PORT_PREFIX_BYTES + 1];
};

/* 0 if the kernel has no Landlock. */
int landlock_abi(void);

/* Each runs straight after a fork. The second keeps a session's folders, and runs no job. */
_Noreturn void tracer_main(struct tracer_setup *given);
_Noreturn void session_folders_main(struct tracer_setup *given);

/* As confine_proxy, with Landlock in place of namespaces. */
int landlock_confine_proxy(struct setup *setup);
