/* Run by a parallel step: sends its job to the sandbox's PID 1. The job's reaper then takes the commands and
 * makes the reports that PID 1 does for a job with a sandbox of its own. */
#include "backend/joined/joined.h"

#include "backend/namespace/namespace.h"
#include "core/control.h"
#include "core/job_order.h"
#include "util/fd.h"

#include <poll.h>

struct joined {
    int orders;
    int pipes[3]; /* those that background processes still hold */
    size_t pipe_count;
};

static struct event next_event(struct backend *backend)
{
    struct event event = namespace_next_event(backend);
    /* The reaper has been killed, so PID 1 kills the job. */
    if (event.kind == EVENT_GONE)
        event.status = STATUS_OK;
    return event;
}

static void keep_pipe(struct backend *backend, int pipe)
{
    struct joined *joined = backend->state;
    struct pollfd has_no_writer = {pipe, 0, 0};
    if (poll(&has_no_writer, 1, 0) == 0)
        joined->pipes[joined->pipe_count++] = fcntl(pipe, F_DUPFD_CLOEXEC, 0);
}

static void finish(struct backend *backend)
{
    struct joined *joined = backend->state;
    while (joined->pipe_count) {
        scoped_fd pipe = joined->pipes[--joined->pipe_count];
        send_with_fds(joined->orders, &(char){ORDER_DRAIN}, 1, &pipe, 1);
    }
}

static const struct backend_ops joined_backend = {.next_event = next_event,
                                                  .signal = namespace_signal,
                                                  .keep_pipe = keep_pipe,
                                                  .finish = finish,
                                                  .destroy = namespace_destroy};

int joined_start(struct backend *backend, int orders, struct error *error)
{
    struct sandbox *sandbox = &backend->sandbox;
    struct joined *joined = backend->state = arena_alloc(sizeof *joined);
    struct setup setup;
    joined->orders = orders;
    backend->ops = &joined_backend;
    backend->host = backend->spec;
    backend->event_fd = -1;
    backend->wake_at = NEVER;
    sandbox_clear(sandbox, backend->spec, backend->job, &backend->resources, &setup);
    scoped_fd file = job_order_write(backend->job, &backend->spec->terminal);
    bool is_sent = file >= 0 && sandbox_open_channels(sandbox, &setup) >= 0 &&
                   send_with_fds(orders, &(char){ORDER_START_JOB}, 1,
                                 (int[]){[ORDER_CONTROL] = setup.control,
                                         [ORDER_SPEC] = file,
                                         [ORDER_STDOUT] = setup.streams[1],
                                         [ORDER_STDERR] = setup.streams[2],
                                         [ORDER_STDIN] = setup.streams[0]},
                                 backend->spec->stdin_kind == STDIN_NULL ? ORDER_STDIN : ORDER_FDS) == 0;
    if (!is_sent)
        (void)fail_errno(error, "cannot send the job to the session's sandbox");
    setup_close_channels(&setup);
    if (!is_sent || sandbox_receive_terminals(sandbox, error) < 0)
        return -1;
    return control_receive(sandbox->control, INIT_READY, &sandbox->pidfd, 1, error);
}
