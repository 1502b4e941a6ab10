/* A run in a child process, for the modes that make many. The child holds no descriptor of any other run, and
 * all that it allocates ends with it. If the parent dies, the run is cancelled. */
#pragma once

#include "report/json.h"

#include <sys/types.h>

struct worker {
    pid_t pid;
    int reply_pipe; /* -1 once the reply is whole */
    struct buffer reply;
    int start_error;
};

/* Runs in the child. An error becomes the result. */
typedef int request_maker(void *context, struct request *request, struct error *error);

void worker_start(struct worker *worker, request_maker *make_request, void *context);
/* Reads once. Returns true when the reply is whole. */
bool worker_read(struct worker *worker);
void worker_cancel(const struct worker *worker);
/* Reaps the child, and returns its result, or an `error` result if it gave none. */
json_t *worker_finish(struct worker *worker);

json_t *error_result(const struct error *error);
