/* Relays the caller's standard input to the job, and consumes only what the job has read. */
#pragma once

#include "util/caller.h"
#include "util/clock.h"
#include "util/memory.h"

#include <poll.h>

enum stdin_relay_source { FROM_BYTES, FROM_FILE, FROM_PIPE, FROM_SOCKET, FROM_DEVICE };

struct stdin_relay {
    enum stdin_relay_source source;
    int from;
    int pipe[2]; /* the job's stdin; the read end is kept to see how much is unread */
    struct bytes bytes;
    int64_t offset; /* how far the source has been copied */
    size_t copied;  /* bytes put in the job's pipe, but not yet consumed from the source */
    /* For a pipe or a socket: */
    int epoll;        /* wakes when data arrives, or when the job's pipe stops being full */
    int skip_pipe[2]; /* for dropping the bytes that the job already has */
    int dev_null;
    nanoseconds retry_at, retry_delay; /* retry_at is NEVER unless progress needs polling */
    int read_error;
};

void stdin_relay_start(struct stdin_relay *relay, const struct caller *caller, const int job_pipe[2]);
struct pollfd stdin_relay_pollfd(const struct stdin_relay *relay);
/* Call when the descriptor from stdin_relay_pollfd is ready, or at `retry_at`. */
void stdin_relay_move(struct stdin_relay *relay);
void stdin_relay_finish(struct stdin_relay *relay);
