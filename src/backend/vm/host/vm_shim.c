/* The shim: the main process of a sandbox that holds an engine. It starts the engine, and relays the job's
 * streams and its connections to the proxy. It distrusts the guest, is the only process that parses the
 * guest's frames, and is confined like the engine. */
#include "backend/vm/host/internal.h"

#include "backend/vm/protocol/mux.h"
#include "util/fd.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

enum { KEPT_ERROR_BYTES = 700, ERROR_WAIT_MS = 300 };
enum { SUPERVISOR, ERRORS, OWN_FDS };

struct shim {
    const struct sandbox_spec *spec;
    const struct vm *vm;
    struct mux mux;
    int monitor, errors;
    struct buffer error_text;
    struct guest_message end;
    bool has_end, sent_end, is_done, sent_done, is_interrupted;
};

static void send_to_supervisor(const struct guest_message *message)
{
    send_with_fds(CHANNEL_FD, message, sizeof *message, NULL, 0);
}

/* Kills the engine, since a clean shutdown would only take time. */
static _Noreturn void finish(int status)
{
    kill(-1, SIGKILL);
    _exit(status);
}

static void read_errors(struct shim *shim)
{
    char chunk[4096];
    ssize_t got = read(shim->errors, chunk, sizeof chunk);
    if (got <= 0)
        close_fd(&shim->errors);
    for (ssize_t i = 0; i < got && shim->error_text.length < KEPT_ERROR_BYTES; i++)
        buffer_add(&shim->error_text, (unsigned char)chunk[i] < ' ' ? " " : chunk + i, 1);
}

static _Noreturn void report_failure(struct shim *shim, const char *what)
{
    struct guest_message message = {.kind = GUEST_FAILED};
    while (shim->errors >= 0 && shim->error_text.length < KEPT_ERROR_BYTES &&
           becomes_readable(shim->errors, ERROR_WAIT_MS))
        read_errors(shim);
    snprintf(message.text, sizeof message.text, "%s%s%s", what, shim->error_text.length ? "; it said: " : "",
             buffer_text(&shim->error_text));
    send_to_supervisor(&message);
    finish(EXIT_OWN_FAILURE);
}

/* runsc would start itself a second time to do this, which is an eighth of its time. */
static int become_root_of_own_namespace(void)
{
    const char *map = arena_format("0 %d 1", SANDBOX_ID);
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 ||
        write_text_at(AT_FDCWD, "/proc/self/uid_map", map) < 0)
        return -1;
    return write_text_at(AT_FDCWD, "/proc/self/gid_map", map);
}

static _Noreturn void become_engine(const string_list *argv, bool is_qemu, int mux, int monitor, int errors)
{
    /* runsc passes on only the three standard descriptors. */
    int wanted[] = {is_qemu ? open("/dev/null", O_RDONLY) : mux,
                    errors,
                    errors,
                    [ENGINE_MUX_FD] = mux,
                    [ENGINE_MEMORY_FD] = MEMORY_FD,
                    [ENGINE_MONITOR_FD] = monitor};
    int count = is_qemu ? (int)LENGTH(wanted) : ENGINE_MUX_FD;
    for (int fd = 0; fd < count; fd++)
        wanted[fd] = fcntl(wanted[fd], F_DUPFD, count);
    for (int fd = 0; fd < count; fd++)
        if (dup2(wanted[fd], fd) < 0)
            _exit(EXIT_OWN_FAILURE);
    if (close_all_but((int[]){0, 1, 2, 3, 4, 5}, (size_t)count) == 0 && chdir("/") == 0 &&
        (is_qemu || become_root_of_own_namespace() == 0))
        execve(argv->items[0], (char *const *)argv->items, (char *const[]){NULL});
    perror(argv->items[0]);
    _exit(EXIT_CANNOT_RUN);
}

static void start_engine(struct shim *shim)
{
    scoped_fd mux = -1;
    scoped_fd monitor = -1;
    int errors[2];
    pid_t pid = -1;
    if (make_socket_pair(SOCK_STREAM, &shim->mux.fd, &mux) < 0 ||
        make_socket_pair(SOCK_STREAM, &shim->monitor, &monitor) < 0 || pipe2(errors, O_CLOEXEC) < 0 ||
        (pid = fork()) < 0)
        report_failure(shim, arena_format("cannot start it: %s", strerror(errno)));
    if (pid == 0)
        become_engine(&shim->vm->argv, shim->vm->is_qemu, mux, monitor, errors[1]);
    shim->errors = errors[0];
    close(errors[1]);
    signal(SIGPIPE, SIG_IGN);
}

static void on_guest_message(void *context, const struct guest_message *message)
{
    struct shim *shim = context;
    if (message->kind == GUEST_ENDED && !shim->has_end) {
        shim->end = *message;
        shim->has_end = true;
    } else if (message->kind == GUEST_DONE && shim->has_end) {
        shim->is_done = true;
    } else {
        send_to_supervisor(message);
    }
}

/* The end is reported only after the output is relayed, as if the job were blocked on a full pipe. */
static void report_end(struct shim *shim)
{
    bool is_relayed = mux_output_is_relayed(&shim->mux);
    if (shim->has_end && !shim->sent_end && (is_relayed || shim->is_interrupted)) {
        send_to_supervisor(&shim->end);
        shim->sent_end = true;
    }
    if (shim->sent_end && shim->is_done && !shim->sent_done) {
        send_to_supervisor(&(struct guest_message){.kind = GUEST_DONE});
        shim->sent_done = true;
    }
    if (shim->sent_done && is_relayed)
        finish(0);
}

static void receive_from_supervisor(struct shim *shim)
{
    struct guest_message message;
    if (read(CHANNEL_FD, &message, sizeof message) != sizeof message)
        finish(EXIT_OWN_FAILURE);
    shim->is_interrupted |= message.kind == GUEST_INTERRUPT;
    mux_send_message(&shim->mux, &message);
}

static _Noreturn void relay(struct shim *shim)
{
    struct mux *mux = &shim->mux;
    buffer_add(&mux->out, shim->vm->packed_job.data, shim->vm->packed_job.length);
    fcntl(mux->fd, F_SETFL, O_NONBLOCK);
    mux_open_stream(mux, STREAM_STDIN, STDIN_FILENO, -1);
    mux_open_stream(mux, STREAM_STDOUT, -1, STDOUT_FILENO);
    mux_open_stream(mux, STREAM_STDERR, -1, STDERR_FILENO);
    while (!mux->is_broken) {
        struct pollfd own[OWN_FDS] = {
            [SUPERVISOR] = {CHANNEL_FD, POLLIN, 0}, [ERRORS] = {shim->errors, POLLIN, 0}};
        mux_poll(mux, own, OWN_FDS);
        if (own[SUPERVISOR].revents)
            receive_from_supervisor(shim);
        if (own[ERRORS].revents)
            read_errors(shim);
        report_end(shim);
    }
    report_failure(shim, "it ended, or its guest broke the protocol");
}

/* The guest's first process sends one byte when it is ready for a spec. */
static _Noreturn void boot_and_save(struct shim *shim)
{
    struct pollfd either[] = {{shim->mux.fd, POLLIN, 0}, {shim->errors, POLLIN, 0}};
    struct error error;
    while (poll(either, LENGTH(either), -1) > 0 && !either[0].revents) {
        read_errors(shim);
        either[1].fd = shim->errors;
    }
    if (read(shim->mux.fd, &(char){0}, 1) != 1)
        report_failure(shim, "the guest did not boot");
    if (monitor_save(shim->monitor, STATE_FD, &error) < 0)
        report_failure(shim, error.text);
    send_to_supervisor(&(struct guest_message){.kind = GUEST_DONE});
    finish(0);
}

static int connect_to_proxy(void *context, const struct tcp_address *wanted)
{
    const struct shim *shim = context;
    FOR_EACH (at, shim->spec->network.listeners)
        if (tcp_address_equals(at, wanted))
            return proxy_port_connect(at);
    return -1;
}

int vm_shim_main(const struct sandbox_spec *spec, void *vm)
{
    static struct shim shim;
    struct error error;
    shim = (struct shim){.spec = spec,
                         .vm = vm,
                         .errors = -1,
                         .mux = {.on_message = on_guest_message,
                                 .connect = spec->network.has_proxy ? connect_to_proxy : NULL,
                                 .context = &shim}};
    int kept[] = {0, 1, 2, CHANNEL_FD, MEMORY_FD, STATE_FD};
    if (close_all_but(kept, shim.vm->is_qemu ? LENGTH(kept) : CHANNEL_FD + 1) < 0)
        return EXIT_OWN_FAILURE;
    start_engine(&shim);
    if (!shim.vm->packed_job.length)
        boot_and_save(&shim);
    if (shim.vm->is_qemu && monitor_restore(shim.monitor, STATE_FD, &error) < 0)
        report_failure(&shim, error.text);
    relay(&shim);
}
