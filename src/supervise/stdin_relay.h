/* Carries the caller's standard input to the job, and takes from the caller only what the job has read. */
#pragma once

#include "util/caller.h"
#include "util/clock.h"
#include "util/memory.h"

#include <poll.h>

enum stdin_relay_source {
    STDIN_RELAY_BYTES,
    STDIN_RELAY_FILE,
    STDIN_RELAY_PIPE,
    STDIN_RELAY_SOCKET,
    STDIN_RELAY_DEVICE
};

struct stdin_relay {
    enum stdin_relay_source source;
    int from;
    int pipe[2]; /* the job's; we keep the read end to see how much is left in it */
    struct bytes bytes;
    int64_t offset; /* how far the source has been copied */
    size_t lent;    /* in the job's pipe or read by the job, but not yet taken from the caller */
    /* For a pipe or a socket: */
    int changes;  /* an epoll that wakes when data comes, or when the job's pipe stops being full */
    int spare[2]; /* a pipe to skip what is lent already */
    int discard;  /* /dev/null */
    nanoseconds retry_at, retry_delay; /* NEVER unless there is something that no event would show */
    int read_error;
};

void stdin_relay_start(struct stdin_relay *stdin_relay, const struct caller *caller, const int job_pipe[2]);
struct pollfd stdin_relay_wants(const struct stdin_relay *stdin_relay);
/* When that descriptor is ready, or at `retry_at`. */
void stdin_relay_move(struct stdin_relay *stdin_relay);
void stdin_relay_finish(struct stdin_relay *stdin_relay);
