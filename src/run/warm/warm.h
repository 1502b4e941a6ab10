/* Warm starts. A *template* is a sandboxed interpreter that has imported run.preload and is never given a
 * job. Each job is a *fork* of it, in a fresh sandbox.
 *
 * A template has a worker of its own, which puts one message on a socket: the *offer*. The jobs' workers
 * share the other end, and only peek at it. The template ends when the last copy of that end is closed. */
#pragma once

#include "policy/request.h"
#include "result/json.h"

enum warm_outcome {
    WARM_NOT_TRIED,
    WARM_FORKED,
    WARM_UNFIT,       /* this request needs another interpreter than the template */
    WARM_OUTDATED,    /* the template's inputs have changed */
    WARM_FORK_FAILED, /* the template is dead, or its fork did not pass the checks */
    WARM_NO_TEMPLATE, /* it could not be made */
};

struct warm_report {
    enum warm_outcome outcome;
    char why[512]; /* for display; empty if the job was forked */
};

/* `blank` is the request with no code, and `slots` the most jobs that run at once. */
void template_serve(const struct request *blank, size_t slots, int offers);
/* Runs the request in a fork if it can, and else cold. */
struct warm_report warm_run(const struct request *request, int offers, struct result *result);
