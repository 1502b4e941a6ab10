/* A run in a child process, for the modes that make many. The child holds no descriptor of any other run, and
 * all that it allocates ends with it. If the parent dies, the run is cancelled. */
#pragma once

#include "report/json.h"

#include <sys/types.h>

struct worker {
    pid_t pid;
    int reply_pipe; /* -1 once the reply is whole */
    int orders;     /* -1 unless it stands by */
    struct buffer reply;
    int start_error;
};

/* Turns an order into a request, in the child. An error becomes the result. With no order, it makes the
 * request that a standby is built for. */
struct request_maker {
    int (*make)(const void *context, json_t *order, struct request *request, struct error *error);
    const void *context;
};

void worker_start(struct worker *worker, struct request_maker maker, json_t *order);
void worker_stand_by(struct worker *worker, struct request_maker maker);
/* Returns false if the standby has died. */
bool worker_give(struct worker *worker, const json_t *order);
/* Reads once. Returns true when the reply is whole. */
bool worker_read(struct worker *worker);
void worker_cancel(const struct worker *worker);
/* Reaps the child, and returns its result, or an `error` result if it gave none. */
json_t *worker_finish(struct worker *worker);

json_t *error_result(const struct error *error);
