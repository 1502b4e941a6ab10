/* Run by --batch, --mcp and the doctor: starts a worker, sends it its order, and reads its result. */
#include "run/worker.h"

#include "util/fd.h"

#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define FOR_PARENT "for_parent"

enum { PASSED_FDS = 3, STACK_BYTES = 65536 };

struct launch {
    int fds[PASSED_FDS];
    char numbers[PASSED_FDS][16];
    int error;
};

/* Runs in the parent's memory, until the exec. */
static int exec_worker(void *context)
{
    struct launch *launch = context;
    sigset_t cancel;
    /* SIGTERM is how a worker is cancelled, even if the caller ignores it. */
    sigemptyset(&cancel);
    sigaddset(&cancel, SIGTERM);
    sigprocmask(SIG_BLOCK, &cancel, NULL);
    signal(SIGTERM, SIG_DFL);
    for (size_t i = 0; i < PASSED_FDS; i++)
        fcntl(launch->fds[i], F_SETFD, 0);
    execl("/proc/self/exe", WORKER_PROGRAM, launch->numbers[0], launch->numbers[1], launch->numbers[2], NULL);
    launch->error = errno;
    _exit(EXIT_CANNOT_RUN);
}

/* The order goes in a file, so that sending it never waits for the worker. */
static int write_order(const struct buffer *order)
{
    scoped_fd file = memfd_create("order", MFD_CLOEXEC);
    return file < 0 || write_all(file, order->data, order->length) < 0 ? -1 : take_fd(&file);
}

/* Not posix_spawn, which needs clone3, and container filters refuse that. */
static void spawn(struct worker *worker, const struct buffer *order, int orders)
{
    static alignas(max_align_t) char stack[STACK_BYTES];
    int ends[2];
    scoped_fd file = write_order(order);
    if (file < 0 || pipe2(ends, O_CLOEXEC) < 0) {
        worker->start_error = errno;
        return;
    }
    scoped_fd reading = ends[0];
    scoped_fd writing = ends[1];
    struct launch launch = {.fds = {file, writing, orders}};
    for (size_t i = 0; i < PASSED_FDS; i++)
        snprintf(launch.numbers[i], sizeof launch.numbers[i], "%d", launch.fds[i]);
    worker->pid = clone(exec_worker, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &launch);
    worker->start_error = worker->pid < 0 ? errno : launch.error;
    if (!worker->start_error)
        worker->reply_pipe = take_fd(&reading);
}

void worker_start(struct worker *worker, const struct buffer *order, int offers)
{
    *worker = (struct worker){.reply_pipe = -1, .orders = -1};
    spawn(worker, order, offers);
}

void worker_stand_by(struct worker *worker, const struct buffer *blank_order)
{
    scoped_fd theirs = -1;
    *worker = (struct worker){.reply_pipe = -1, .orders = -1};
    if (make_socket_pair(SOCK_SEQPACKET, &worker->orders, &theirs) == 0)
        spawn(worker, blank_order, theirs);
}

bool worker_give(struct worker *worker, const struct buffer *order, int offers)
{
    scoped_fd orders = take_fd(&worker->orders);
    scoped_fd file = write_order(order);
    return file >= 0 && send_with_fds(orders, "", 1, (int[]){file, offers}, offers < 0 ? 1 : 2) == 0;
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

json_t *worker_reply(const struct result *result, const struct warm_report *warm)
{
    json_t *reply = result_to_json(result);
    json_object_set_new(reply, FOR_PARENT,
                        json_pack("[bbio]", result->met_shortage, result->preload_failed, warm->outcome,
                                  json_text(warm->why)));
    return reply;
}

json_t *worker_finish(struct worker *worker)
{
    int status = 0;
    close_fd(&worker->reply_pipe);
    close_fd(&worker->orders);
    if (worker->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(worker->pid, &status, 0));
    worker->pid = 0;
    worker->was_killed = WIFSIGNALED(status);
    /* Only the dynamic loader exits with this status, when it cannot open or map libc. */
    bool was_not_loaded = status == W_EXITCODE(EXIT_NOT_FOUND, 0);
    json_t *result = json_loadb(buffer_text(&worker->reply), worker->reply.length, JSON_ALLOW_NUL, NULL);
    buffer_free(&worker->reply);
    int met_shortage = false, preload_failed = false, outcome = WARM_NOT_TRIED;
    const char *why = "";
    json_unpack(json_object_get(result, FOR_PARENT), "[bbis]", &met_shortage, &preload_failed, &outcome,
                &why);
    worker->met_shortage = is_shortage(worker->start_error) || was_not_loaded || met_shortage;
    worker->preload_failed = preload_failed;
    worker->warm.outcome = (enum warm_outcome)outcome;
    snprintf(worker->warm.why, sizeof worker->warm.why, "%s", why);
    json_object_del(result, FOR_PARENT);
    if (result)
        return result;
    struct error error;
    error_set(&error, EXIT_OWN_FAILURE, worker->start_error,
              worker->start_error || was_not_loaded ? "cannot start a process for the run"
                                                    : "the run's supervisor was killed");
    return error_result(&error);
}

json_t *worker_wait(struct worker *worker)
{
    while (!worker_read(worker))
        continue;
    return worker_finish(worker);
}
