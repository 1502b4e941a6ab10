/* The supervisor: the loop that watches one sandbox from outside, and gives the verdict. */
#pragma once

#include "backend/backend.h"
#include "core/host_addresses.h"

#define SESSION_ENDED \
    "the session ended: it was closed, reached session.lifetime, or its server process ended"

struct job_writes;
struct supervisor;

/* Takes the streams of a spawned sandbox. The ceilings hold from here. The job is stopped if `session`, a
 * socket or -1, closes. */
struct supervisor *supervisor_new(struct backend *backend, struct limiter *limiter, int session);

/* The job is stopped if its proxy dies, which closes the other end of `control`. */
void supervisor_watch_proxy(struct supervisor *supervisor, pid_t proxy, int control,
                            struct wildcard_names *names);

/* Work that is done in the supervisor's loop. Either function may be NULL. */
struct observer {
    /* Returns when it is next due. If it sets `failure`, the job is stopped with that message. */
    nanoseconds (*look)(void *context, const char **failure);
    void (*before_stop)(void *context); /* the job's processes are still there */
    void *context;
    nanoseconds due;
};

void supervisor_add_observer(struct supervisor *supervisor, struct observer observer);

/* For a job that starts later. Each returns true once `fd` can be read or the backend is ready, and false
 * once the sandbox has ended and the result says why. The second pauses the sandbox, and samples nothing. */
bool supervisor_wait(struct supervisor *supervisor, int fd, nanoseconds timeout,
                     const char *start_timeout_message);
bool supervisor_wait_paused(struct supervisor *supervisor, int fd);

/* Starts the deadline and the input, and watches until every process is dead and the output is relayed. */
void supervisor_run_job(struct supervisor *supervisor);
/* The job is killed if this socket, unless it is 0, closes or brings a `struct error`. */
void supervisor_watch_guard(struct supervisor *supervisor, int guard, struct job_writes *writes);
/* The same, but a single byte is the answer to supervisor_ask_mount_watcher, and any other shorter message is
 * a warning. */
void supervisor_watch_mounts(struct supervisor *supervisor, int watcher);
