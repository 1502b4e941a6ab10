#include "run/worker.h"

#include "base/fd.h"
#include "base/signals.h"
#include "run/run.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static _Noreturn void work(int reply_pipe, request_maker *make_request, void *context)
{
    struct request request;
    struct result result;
    struct error error;
    result_init(&result);
    signal(SIGTERM, SIG_DFL); /* it is how we are cancelled, even if the caller ignores it */
    int signal_fd = close_all_but((int[]){0, 1, 2, reply_pipe}, 4) < 0 ? -1 : signals_take_over();
    if (signal_fd < 0 ? fail_errno(&error, "cannot prepare a process for the run") < 0
                      : make_request(context, &request, &error) < 0) {
        result_set_error(&result, &error);
    } else {
        request.capture = request.wants_result = true;
        request.signal_fd = signal_fd;
        request.hangup_fd = reply_pipe;
        run(&request, &result);
    }
    _exit(json_write_line(reply_pipe, result_to_json(&result)) < 0);
}

void worker_start(struct worker *worker, request_maker *make_request, void *context)
{
    int ends[2] = {-1, -1};
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0)
        work(ends[1], make_request, context);
    *worker = (struct worker){.pid = pid, .reply_pipe = ends[0], .start_error = pid < 0 ? errno : 0};
    close_fd(&ends[1]);
    if (pid < 0)
        close_fd(&worker->reply_pipe);
}

bool worker_read(struct worker *worker)
{
    static char chunk[65536];
    ssize_t got = worker->reply_pipe < 0 ? 0 : read_some(worker->reply_pipe, chunk, sizeof chunk);
    if (got > 0)
        buffer_add(&worker->reply, chunk, (size_t)got);
    if (got <= 0 || chunk[got - 1] == '\n')
        close_fd(&worker->reply_pipe);
    return worker->reply_pipe < 0;
}

void worker_cancel(const struct worker *worker)
{
    if (worker->pid > 0)
        kill(worker->pid, SIGTERM);
}

json_t *error_result(const struct error *error)
{
    struct result result;
    result_init(&result);
    result_set(&result, STATUS_ERROR, error->text);
    return result_to_json(&result);
}

json_t *worker_finish(struct worker *worker)
{
    close_fd(&worker->reply_pipe);
    if (worker->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
    worker->pid = 0;
    json_t *result = json_loadb(buffer_text(&worker->reply), worker->reply.length, JSON_ALLOW_NUL, NULL);
    buffer_free(&worker->reply);
    if (result)
        return result;
    struct error error;
    error_set(&error, EXIT_OWN_FAILURE, worker->start_error,
              worker->start_error ? "cannot start a process for the run" : "the run's supervisor was killed");
    return error_result(&error);
}
