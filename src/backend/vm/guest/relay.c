/* The relay: a process in the guest that carries the job's streams and connections, and the first process's
 * messages, to the shim. It does not interpret the job's bytes. */
#include "backend/vm/guest/internal.h"

#include "backend/vm/protocol/mux.h"
#include "core/init.h"
#include "util/fd.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { MESSAGES, LISTENERS, LISTENER, OWN_FDS };

struct relay_ends {
    int messages, listeners, interrupt;
    int input[2], outputs[2];
};

static void on_shim_message(void *context, const struct guest_message *message)
{
    struct relay_ends *ends = context;
    if (message->kind == GUEST_INTERRUPT)
        close_fd(&ends->interrupt);
    else
        send_with_fds(ends->messages, message, sizeof *message, NULL, 0);
}

static void receive_from_first_process(struct mux *mux, int messages)
{
    struct guest_message message;
    mux->is_broken |= read_some(messages, &message, sizeof message) != sizeof message;
    if (!mux->is_broken && message.kind == GUEST_ENDED) {
        mux_acknowledge_stdin(mux);
        mux->job_has_ended = true;
    }
    mux_send_message(mux, &message);
}

static void receive_listener(struct relay_ends *ends, int listeners)
{
    int listener;
    if (receive_with_fds(ends->listeners, &(char){0}, 1, &listener, 1) != 1)
        close_fd(&ends->listeners);
    else if (listener >= 0 && fcntl(listener, F_SETFL, O_NONBLOCK) == 0)
        epoll_ctl(listeners, EPOLL_CTL_ADD, listener, &(struct epoll_event){EPOLLIN, {.fd = listener}});
}

static _Noreturn void serve(int fd, struct relay_ends *ends)
{
    static struct mux mux;
    int listeners = epoll_create1(EPOLL_CLOEXEC);
    mux = (struct mux){.fd = fd, .is_in_guest = true, .on_message = on_shim_message, .context = ends};
    signal(SIGPIPE, SIG_IGN);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    mux_open_stream(&mux, STREAM_STDIN, -1, ends->input[1]);
    mux_open_stream(&mux, STREAM_STDOUT, ends->outputs[0], -1);
    mux_open_stream(&mux, STREAM_STDERR, ends->outputs[1], -1);
    mux.streams[STREAM_STDIN].stdin_pipe[0] = ends->input[0];
    while (!mux.is_broken) {
        struct pollfd own[OWN_FDS] = {[MESSAGES] = {ends->messages, POLLIN, 0},
                                      [LISTENERS] = {ends->listeners, POLLIN, 0},
                                      [LISTENER] = {mux_has_free_stream(&mux) ? listeners : -1, POLLIN, 0}};
        mux_poll(&mux, own, OWN_FDS);
        if (own[MESSAGES].revents)
            receive_from_first_process(&mux, ends->messages);
        if (own[LISTENERS].revents)
            receive_listener(ends, listeners);
        struct epoll_event ready;
        int connection = own[LISTENER].revents && epoll_wait(listeners, &ready, 1, 0) == 1
                             ? accept4(ready.data.fd, NULL, NULL, SOCK_CLOEXEC)
                             : -1;
        if (connection >= 0)
            mux_add_connection(&mux, connection);
    }
    _exit(EXIT_OWN_FAILURE);
}

/* Only gVisor has `become_relay`. In a microVM, the job's own sandbox makes its terminals. */
static int make_stream(const struct guest *guest, bool is_terminal, int ends[2])
{
    if (is_terminal)
        return ends[1] = terminal_open(&guest->spec.terminal, &ends[0]);
    return pipe2(ends, O_CLOEXEC);
}

int relay_fork(struct guest *guest, int mux, int (*become_relay)(void))
{
    struct relay_ends ends;
    int out[2], err[2], interrupt[2];
    if (make_socket_pair(SOCK_SEQPACKET, &guest->messages, &ends.messages) < 0 ||
        make_socket_pair(SOCK_SEQPACKET, &guest->listeners, &ends.listeners) < 0 ||
        make_socket_pair(SOCK_SEQPACKET, &interrupt[0], &interrupt[1]) < 0 ||
        pipe2(ends.input, O_CLOEXEC) < 0 ||
        make_stream(guest, become_relay && guest->spec.terminal.is_stdout, out) < 0 ||
        make_stream(guest, become_relay && guest->spec.terminal.is_stderr, err) < 0)
        return -1;
    guest->interrupt = interrupt[0];
    ends.interrupt = interrupt[1];
    ends.outputs[0] = out[0];
    ends.outputs[1] = err[0];
    pid_t pid = fork();
    if (pid == 0) {
        int own[] = {guest->messages, guest->listeners, guest->interrupt, out[1],
                     err[1],          STDIN_FILENO,     STDOUT_FILENO};
        for (size_t i = 0; i < LENGTH(own); i++)
            close(own[i]);
        if (become_relay && become_relay() < 0)
            _exit(EXIT_OWN_FAILURE);
        serve(mux, &ends);
    }
    if (pid < 0 || dup2(ends.input[0], STDIN_FILENO) < 0 || dup2(out[1], STDOUT_FILENO) < 0 ||
        dup2(guest->spec.shares_streams ? out[1] : err[1], STDERR_FILENO) < 0)
        return -1;
    int relays[] = {mux,           ends.messages, ends.listeners, ends.interrupt, ends.input[0],
                    ends.input[1], out[0],        out[1],         err[0],         err[1]};
    for (size_t i = 0; i < LENGTH(relays); i++)
        close(relays[i]);
    return 0;
}
