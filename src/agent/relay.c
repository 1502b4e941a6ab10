/* The guest's end of the wire. */
#include "agent/parts.h"

#include "base/fd.h"
#include "wire/wire.h"

#include <signal.h>
#include <sys/socket.h>

enum { NOTES, LISTENERS, LISTENER, OWN_FDS };

struct relay_ends {
    int notes, listeners, interrupt;
    int input[2], outputs[2];
};

static void hear_driver(void *context, const struct note *note)
{
    struct relay_ends *ends = context;
    if (note->kind == NOTE_INTERRUPT)
        close_fd(&ends->interrupt);
    else
        send_with_fds(ends->notes, note, sizeof *note, NULL, 0);
}

static void hear_agent(struct wire *wire, int notes)
{
    struct note note;
    wire->is_broken |= read_some(notes, &note, sizeof note) != sizeof note;
    if (!wire->is_broken && note.kind == NOTE_ENDED) {
        wire_settle_input(wire);
        wire->sources_are_dry = true;
    }
    wire_tell(wire, &note);
}

static _Noreturn void serve(int fd, struct relay_ends *ends)
{
    static struct wire wire;
    int listener = -1;
    wire = (struct wire){.fd = fd, .is_guests = true, .hear = hear_driver, .context = ends};
    signal(SIGPIPE, SIG_IGN);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    wire_open_lane(&wire, LANE_STDIN, -1, ends->input[1]);
    wire_open_lane(&wire, LANE_STDOUT, ends->outputs[0], -1);
    wire_open_lane(&wire, LANE_STDERR, ends->outputs[1], -1);
    wire.lanes[LANE_STDIN].loan[0] = ends->input[0];
    while (!wire.is_broken) {
        struct pollfd own[OWN_FDS] = {[NOTES] = {ends->notes, POLLIN, 0},
                                      [LISTENERS] = {listener < 0 ? ends->listeners : -1, POLLIN, 0},
                                      [LISTENER] = {wire_has_free_lane(&wire) ? listener : -1, POLLIN, 0}};
        wire_turn(&wire, own, OWN_FDS);
        if (own[NOTES].revents)
            hear_agent(&wire, ends->notes);
        if (own[LISTENERS].revents && receive_with_fds(ends->listeners, &(char){0}, 1, &listener, 1) == 1)
            fcntl(listener, F_SETFL, O_NONBLOCK);
        int connection = own[LISTENER].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (connection >= 0)
            wire_add_connection(&wire, connection);
    }
    _exit(EXIT_OWN_FAILURE);
}

int relay_fork(struct agent *agent, int wire, int (*become_relay)(void))
{
    struct relay_ends ends;
    int out[2], err[2], interrupt[2];
    if (make_socket_pair(SOCK_SEQPACKET, &agent->notes, &ends.notes) < 0 ||
        make_socket_pair(SOCK_SEQPACKET, &agent->listeners, &ends.listeners) < 0 ||
        make_socket_pair(SOCK_SEQPACKET, &interrupt[0], &interrupt[1]) < 0 ||
        pipe2(ends.input, O_CLOEXEC) < 0 || pipe2(out, O_CLOEXEC) < 0 || pipe2(err, O_CLOEXEC) < 0)
        return -1;
    agent->interrupt = interrupt[0];
    ends.interrupt = interrupt[1];
    ends.outputs[0] = out[0];
    ends.outputs[1] = err[0];
    pid_t pid = fork();
    if (pid == 0) {
        int own[] = {agent->notes, agent->listeners, agent->interrupt, out[1],
                     err[1],       STDIN_FILENO,     STDOUT_FILENO};
        for (size_t i = 0; i < LENGTH(own); i++)
            close(own[i]);
        if (become_relay && become_relay() < 0)
            _exit(EXIT_OWN_FAILURE);
        serve(wire, &ends);
    }
    if (pid < 0 || dup2(ends.input[0], STDIN_FILENO) < 0 || dup2(out[1], STDOUT_FILENO) < 0 ||
        dup2(agent->order.shares_streams ? out[1] : err[1], STDERR_FILENO) < 0)
        return -1;
    int relays[] = {wire,          ends.notes, ends.listeners, ends.interrupt, ends.input[0],
                    ends.input[1], out[0],     out[1],         err[0],         err[1]};
    for (size_t i = 0; i < LENGTH(relays); i++)
        close(relays[i]);
    return 0;
}
