/* Run by a worker, from its exec: reads its one order, carries it out, and writes the result. */
#include "frontend/modes.h"

#include "frontend/doctor/probe_run.h"
#include "frontend/mcp/files.h"
#include "frontend/service/work_order.h"
#include "run/cases.h"
#include "run/run.h"
#include "run/session/session.h"
#include "run/standby.h"
#include "run/warm/warm.h"
#include "util/fd.h"
#include "util/signals.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/prctl.h>

struct work {
    struct service service;
    struct work_order order;
    struct request request;
    json_t *cases; /* their results; or NULL */
    json_t *block; /* what a transfer of a file answers; or NULL */
    struct warm_report warm;
    int reply_pipe, orders, signal_fd;
};

/* Only where that is worth the faults that follow it. */
static void trim_heap(void)
{
    static const char *start;
    start = start ? start : sbrk(0);
    if ((const char *)sbrk(0) - start > 256 * 1024)
        malloc_trim(0);
}

static int prepare(struct work *work, int file, struct error *error)
{
    if (close_all_but((int[]){0, 1, 2, file, work->reply_pipe, work->orders}, 6) < 0 ||
        fcntl(work->reply_pipe, F_SETFD, FD_CLOEXEC) < 0 ||
        (work->orders >= 0 && fcntl(work->orders, F_SETFD, FD_CLOEXEC) < 0) ||
        (work->signal_fd = signals_take_over()) < 0)
        return fail_errno(error, "cannot prepare a process for the run");
    return 0;
}

/* Closes the file. */
static int read_order(struct work *work, int *file, struct error *error)
{
    scoped_fd taken = take_fd(file);
    struct request *request = &work->request;
    if (work_order_unpack(taken, &work->service, &work->order, error) < 0)
        return -1;
    if (work->order.kind == ORDER_PROBE)
        probe_make_request(&work->service.profile, work->order.fields, request);
    else if (work_order_make_request(&work->service, &work->order, request, error) < 0)
        return -1;
    request->caller.captures = request->wants_result = true;
    request->caller.signal_fd = work->signal_fd;
    request->caller.hangup_fd = work->reply_pipe;
    trim_heap(); /* the sandbox's first process starts as a copy of this one */
    return 0;
}

/* A template's socket may come with it, and takes the place of ours. */
static int receive_order(struct work *work, struct error *error)
{
    int fds[2];
    scoped_fd orders = take_fd(&work->orders);
    if (receive_with_fds(orders, &(char){0}, 1, fds, LENGTH(fds)) != 1)
        return fail(error, "cancelled");
    work->orders = fds[1];
    return read_order(work, &fds[0], error);
}

static int stand_by(struct work *work, struct result *result, struct error *error)
{
    struct standby *standby = standby_await(&work->request, work->orders);
    int outcome = becomes_readable(work->orders, 0) ? receive_order(work, error) : fail(error, "cancelled");
    standby_run(standby, outcome < 0 ? NULL : &work->request, result);
    return outcome;
}

static int carry_out(struct work *work, struct result *result, struct error *error)
{
    if (work->order.kind == ORDER_SPAWNER) {
        spawner_serve(&work->orders, &work->reply_pipe);
        result_init(result); /* for an id of its own */
        if (receive_order(work, error) < 0)
            return -1;
    }
    switch (work->order.kind) {
    case ORDER_STAND_BY:
        return stand_by(work, result, error);
    case ORDER_TEMPLATE:
        template_serve(&work->request, work->service.template.slots, work->orders);
        return 0;
    case ORDER_OPEN_SESSION:
        /* As in the audit log, the result has the session's id as its own. */
        return session_open(&work->request, getppid(), result->id, error);
    case ORDER_CLOSE_SESSION:
        return session_expire(work->order.session, error);
    case ORDER_TRANSFER_FILE:
        work->block = files_transfer(work->order.session, work->order.fields, &work->request, result, error);
        return work->block ? 0 : -1;
    default:
        if (work->request.cases.count)
            work->cases = cases_run(&work->request, work->orders, result, &work->warm);
        else if (work->orders >= 0)
            work->warm = warm_run(&work->request, work->orders, result);
        else
            run(&work->request, result);
        return 0;
    }
}

void worker_main(char **descriptors)
{
    static struct work work;
    static struct result result;
    struct error error;
    int file = (int)strtol(descriptors[0], NULL, 10);
    work.reply_pipe = (int)strtol(descriptors[1], NULL, 10);
    work.orders = (int)strtol(descriptors[2], NULL, 10);
    trim_heap();
    result_init(&result);
    prctl(PR_SET_NAME, "sbxrun"); /* the exec made it "exe" */
    if (prepare(&work, file, &error) < 0 || read_order(&work, &file, &error) < 0 ||
        carry_out(&work, &result, &error) < 0) {
        result_set_error(&result, &error);
        result.met_shortage = is_shortage(error.number);
    }

    /* A slow client can keep us waiting to write, so only the line is held meanwhile. */
    struct buffer line = {0};
    json_t *reply = worker_reply(&result, &work.warm);
    if (work.cases)
        json_object_set_new(reply, "cases", work.cases);
    if (work.block)
        json_object_set_new(reply, "block", work.block);
    json_add_line(&line, reply);
    json_decref(reply);
    trim_heap();
    /* If the parent has gone, the session may be tied to whoever adopted us. */
    if (write_all(work.reply_pipe, line.data, line.length) < 0 && work.order.kind == ORDER_OPEN_SESSION)
        session_close(result.id, &error);
    exit(0);
}
