/* Carries the caller's standard input to the job, and takes from the caller only what the job has read. */
#pragma once

#include "base/clock.h"
#include "plan/request.h"

#include <poll.h>

enum feed_source { FEED_BYTES, FEED_FILE, FEED_PIPE, FEED_SOCKET, FEED_DEVICE };

struct feed {
    enum feed_source source;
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

void feed_start(struct feed *feed, const struct request *request, const int job_pipe[2]);
struct pollfd feed_wants(const struct feed *feed);
/* When that descriptor is ready, or at `retry_at`. */
void feed_move(struct feed *feed);
void feed_finish(struct feed *feed);
