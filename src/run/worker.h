/* The parent's side of a worker: a process that carries out one order, for the modes that have many. It comes
 * from a fresh exec, or from a process that has had no request. So neither it nor a sandbox cloned from it
 * holds memory or a descriptor of any other request. If the parent dies, the run is cancelled. */
#pragma once

#include "result/json.h"
#include "run/warm/warm.h"

#include <sys/types.h>

/* Its arguments are three descriptors: the order's file, the reply's pipe, and a socket or -1. That is a
 * standby's for its order, or a template's for its offer. */
#define WORKER_PROGRAM "sbxrun-worker"

struct worker {
    pid_t pid;
    int reply_pipe; /* -1 once the reply is whole */
    int orders;     /* -1 unless it stands by */
    struct buffer reply;
    unsigned template_generation; /* of the template that it was offered, or 0 */
    int start_error;

    /* Set by worker_finish. */
    bool met_shortage, preload_failed, was_killed;
    struct warm_report warm;
};

/* `offers` is a template's socket, or -1. */
void worker_start(struct worker *worker, const struct buffer *order, int offers);
void worker_stand_by(struct worker *worker, const struct buffer *blank_order);
/* For a worker that waits for its order. Returns false if it has died. */
bool worker_give(struct worker *worker, const struct buffer *order, int offers);
/* Reads once. Returns true when the reply is whole. */
bool worker_read(struct worker *worker);
void worker_cancel(const struct worker *worker);
/* Reaps the child, and returns its result, or an `error` result if it gave none. */
json_t *worker_finish(struct worker *worker);
/* The same, once the whole reply has come. */
json_t *worker_wait(struct worker *worker);

/* In the worker: the result, and in one more field all that only worker_finish reads. */
json_t *worker_reply(const struct result *result, const struct warm_report *warm);

json_t *error_result(const struct error *error);
