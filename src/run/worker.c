#include "run/worker.h"

#include "base/fd.h"
#include "base/signals.h"
#include "run/run.h"
#include "run/standby.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct work {
    struct request_maker maker;
    json_t *order;
    int reply_pipe, orders, signal_fd;
};

static int make_request(const struct work *work, struct request *request, struct error *error)
{
    if (work->maker.make(work->maker.context, work->order, request, error) < 0)
        return -1;
    request->capture = request->wants_result = true;
    request->signal_fd = work->signal_fd;
    request->hangup_fd = work->reply_pipe;
    return 0;
}

static json_t *receive_order(int orders)
{
    scoped_fd file = -1;
    scoped_buffer text = {0};
    if (!becomes_readable(orders, 0) || receive_with_fds(orders, &(char){0}, 1, &file, 1) != 1 ||
        lseek(file, 0, SEEK_SET) < 0 || buffer_read(&text, file) < 0)
        return NULL;
    return json_loadb(text.data, text.length, JSON_ALLOW_NUL, NULL);
}

static int obey(struct work *work, struct result *result, struct error *error)
{
    static struct request request;
    struct standby *standby = NULL;
    if (work->orders >= 0) {
        if (make_request(work, &request, error) < 0)
            return -1;
        standby = standby_await(&request, work->orders);
        work->order = receive_order(work->orders);
    }
    int outcome = standby && !work->order ? fail(error, "cancelled") : make_request(work, &request, error);
    if (standby)
        standby_run(standby, outcome < 0 ? NULL : &request, result);
    else if (outcome == 0)
        run(&request, result);
    return outcome;
}

static _Noreturn void become_worker(struct work *work)
{
    struct result result;
    struct error error;
    result_init(&result);
    signal(SIGTERM, SIG_DFL); /* it is how we are cancelled, even if the caller ignores it */
    if (close_all_but((int[]){0, 1, 2, work->reply_pipe, work->orders}, 5) < 0 ||
                (work->signal_fd = signals_take_over()) < 0
            ? fail_errno(&error, "cannot prepare a process for the run") < 0
            : obey(work, &result, &error) < 0)
        result_set_error(&result, &error);
    _exit(json_write_line(work->reply_pipe, result_to_json(&result)) < 0);
}

static void fork_worker(struct worker *worker, struct work work)
{
    int ends[2] = {-1, -1};
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    work.reply_pipe = ends[1];
    if (pid == 0)
        become_worker(&work);
    *worker =
        (struct worker){.pid = pid, .reply_pipe = ends[0], .orders = -1, .start_error = pid < 0 ? errno : 0};
    close_fd(&ends[1]);
    if (pid < 0)
        close_fd(&worker->reply_pipe);
}

void worker_start(struct worker *worker, struct request_maker maker, json_t *order)
{
    fork_worker(worker, (struct work){.maker = maker, .order = order, .orders = -1});
}

void worker_stand_by(struct worker *worker, struct request_maker maker)
{
    int ours;
    scoped_fd theirs = -1;
    *worker = (struct worker){.reply_pipe = -1, .orders = -1};
    if (make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0)
        return;
    fork_worker(worker, (struct work){.maker = maker, .orders = theirs});
    worker->orders = ours;
}

/* In a file, so that giving it never waits for a standby that is still importing. */
bool worker_give(struct worker *worker, const json_t *order)
{
    scoped_fd orders = take_fd(&worker->orders);
    scoped_fd file = memfd_create("order", MFD_CLOEXEC);
    return file >= 0 && json_write_line(file, order) == 0 && send_with_fds(orders, "", 1, &file, 1) == 0;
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
    close_fd(&worker->orders);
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
