/* The session server: lends the session's mounts to one step at a time, and ends the session when it expires
 * or is closed. It accepts only clients with its own uid. */
#include "run/session/live.h"

#include "core/control.h"
#include "run/session/files.h"
#include "util/clock.h"
#include "util/fd.h"
#include "util/signals.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

/* A waiting step also connects to check that the server is alive, so the queue must not fill. */
enum { MAX_CLIENTS = 4096, STEP_TIMEOUT_MS = 500, MOUNTS_TIMEOUT_MS = 100, MAX_INTERPRETERS = 16 };
enum { SESSION_MOUNTS, OWNER, SIGNALS, LISTENER, STEP_PROCESSES, FIRST_CLIENT };

struct client {
    int fd;
    bool waits, is_step;
    bool is_running; /* a parallel step, which has given up its turn */
};

struct server {
    const struct sandbox *session_mounts;
    const struct request *opening;
    const struct session_settings *settings;
    struct interpreter interpreters[MAX_INTERPRETERS];
    struct server_answer state;
    nanoseconds opened, last_used;
    struct client clients[MAX_CLIENTS]; /* in the order that they came */
    size_t client_count;
    int borrower;
    bool has_lent_mounts;
    size_t running_count;
    int step; /* a pidfd, until every process of the step is dead, even if its supervisor died first */
    int closer;
    bool is_over;
};

static bool turn_is_taken(const struct server *server)
{
    return server->borrower >= 0 || server->step >= 0;
}

static bool is_busy(const struct server *server)
{
    return turn_is_taken(server) || server->running_count;
}

static nanoseconds expiry(const struct server *server)
{
    nanoseconds too_old = server->opened + (nanoseconds)server->settings->lifetime_ms.value * MILLISECOND;
    nanoseconds too_idle = server->last_used + (nanoseconds)server->settings->idle_ms.value * MILLISECOND;
    return is_busy(server) ? too_old : MIN(too_old, too_idle);
}

static void answer(struct server *server, int client, const int *mounts)
{
    struct session_facts *facts = &server->state.facts;
    nanoseconds now = clock_now();
    facts->age_ms = (uint64_t)((now - server->opened) / MILLISECOND);
    facts->expires_in_ms = (uint64_t)(MAX(expiry(server) - now, 0) / MILLISECOND);
    facts->is_busy = is_busy(server);
    send_or_hang_up(client, &server->state, sizeof server->state, mounts, mounts ? STORAGE_FDS : 0);
}

static void end_turn(struct server *server)
{
    if (server->has_lent_mounts)
        server->is_over |=
            control_send(server->session_mounts->control, COMMAND_CLONE_MOUNTS, &(struct error){0}) < 0;
    server->has_lent_mounts = false;
    server->borrower = -1;
}

static void disconnect(struct server *server, struct client *client)
{
    if (client->fd == server->borrower || client->is_running)
        server->last_used = clock_now();
    if (client->fd == server->borrower)
        end_turn(server);
    server->running_count -= client->is_running;
    close_fd(&client->fd);
}

/* The session mounts process has the next mounts ready, unless someone has stopped it. */
static int receive_mounts(const struct sandbox *session_mounts, int mounts[STORAGE_FDS])
{
    struct error ignored;
    while (!becomes_readable(session_mounts->control, MOUNTS_TIMEOUT_MS) && !signals_pending_cancel())
        kill(session_mounts->pid, SIGCONT);
    return control_receive(session_mounts->control, INIT_HAS_STORAGE, mounts, STORAGE_FDS, &ignored);
}

static void send_mounts(struct server *server, int client)
{
    int mounts[STORAGE_FDS] = {-1, -1, -1};
    if (receive_mounts(server->session_mounts, mounts) < 0) {
        server->is_over = true;
    } else {
        server->borrower = client;
        server->has_lent_mounts = true;
        answer(server, client, mounts);
    }
    for (size_t i = 0; i < STORAGE_FDS; i++)
        close_fd(&mounts[i]);
}

/* A call that names no profile takes any. For CALL_INTERPRETER, starts the profile's own if there is none. */
static void send_interpreter(struct server *server, int client, const struct server_call *call,
                             const int *passed)
{
    static const struct interpreter none;
    const struct interpreter *found = &none;
    struct interpreter *unused = NULL;
    for (struct interpreter *one = server->interpreters; one < server->interpreters + MAX_INTERPRETERS; one++)
        if (!one->pid)
            unused = one;
        else if (!*call->profile || !memcmp(one->profile, call->profile, sizeof one->profile))
            found = one;
    if ((server->state.is_new = call->kind == CALL_INTERPRETER && !found->pid && unused)) {
        memcpy(unused->profile, call->profile, sizeof unused->profile);
        interpreter_start(unused, server->opening, &server->state, passed);
        found = unused;
    }
    server->state.interpreter = found->pid;
    send_or_hang_up(client, &server->state, sizeof server->state, &found->channel, found->pid > 0);
}

static void on_call(struct server *server, struct client *client)
{
    struct server_call call = {0};
    int passed[INTERPRETER_FDS] = {-1, -1, -1, -1};
    bool is_whole =
        receive_with_fds(client->fd, &call, sizeof call, passed, INTERPRETER_FDS) == sizeof call &&
        call.protocol == SESSION_PROTOCOL;
    bool borrows = is_whole && client->fd == server->borrower;
    bool is_stepping = borrows || (is_whole && client->is_running);
    if (is_whole && (call.kind == CALL_JOIN || call.kind == CALL_COLLECT) && !borrows) {
        client->is_step = call.kind == CALL_JOIN;
        client->waits = true;
    } else if (borrows && (call.kind == CALL_BEGIN || call.kind == CALL_CONTINUE) && server->step < 0) {
        server->step = take_fd(&passed[0]);
        server->state.facts.steps += call.kind == CALL_BEGIN;
    } else if (borrows && call.kind == CALL_RENEW) {
        close_fd(&server->step);
        server->is_over |=
            control_send(server->session_mounts->control, COMMAND_CLONE_MOUNTS, &(struct error){0}) < 0;
        send_mounts(server, client->fd);
    } else if (borrows && call.kind == CALL_UNCOUNT) {
        server->state.facts.steps--;
    } else if (borrows && (call.kind == CALL_INTERPRETER || call.kind == CALL_FIND_INTERPRETER)) {
        send_interpreter(server, client->fd, &call, passed);
    } else if (is_stepping && call.kind == CALL_DROP_INTERPRETER) {
        for (size_t i = 0; i < MAX_INTERPRETERS; i++)
            if (server->interpreters[i].pid == call.interpreter)
                interpreter_stop(&server->interpreters[i]);
    } else if (borrows && call.kind == CALL_RELEASE && !client->is_running) {
        client->is_running = true;
        server->running_count++;
        end_turn(server);
    } else if (is_stepping && call.kind == CALL_RETURN && !borrows) {
        client->waits = true;
    } else if (is_whole && call.kind == CALL_CLOSE) {
        server->closer = take_fd(&client->fd);
        server->is_over = true;
    } else if (is_stepping && call.kind == CALL_END) {
        server->state.network_bytes = MAX(server->state.network_bytes, call.network_bytes);
        server->state.network_requests = MAX(server->state.network_requests, call.network_requests);
        disconnect(server, client);
    } else {
        answer(server, client->fd, NULL);
        disconnect(server, client);
    }
    for (size_t i = 0; i < INTERPRETER_FDS; i++)
        close_fd(&passed[i]);
}

static void lend(struct server *server, struct client *client)
{
    client->waits = false;
    if (client->is_running) {
        server->borrower = client->fd;
        answer(server, client->fd, NULL);
    } else if (client->is_step && server->state.facts.steps >= server->state.facts.max_steps) {
        answer(server, client->fd, NULL);
        disconnect(server, client);
    } else {
        send_mounts(server, client->fd);
    }
}

static void serve_queue(struct server *server)
{
    size_t kept = 0;
    for (struct client *client = server->clients; client < server->clients + server->client_count; client++) {
        if (client->fd >= 0 && client->waits && !(client->is_step ? turn_is_taken : is_busy)(server) &&
            !server->is_over)
            lend(server, client);
        if (client->fd >= 0)
            server->clients[kept++] = *client;
    }
    server->client_count = kept;
}

static void accept_client(struct server *server, int listener)
{
    scoped_fd client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client >= 0 && peer_is_caller(client))
        server->clients[server->client_count++] = (struct client){.fd = take_fd(&client)};
}

static void wait_for_events(struct server *server, struct pollfd *fds, int listener)
{
    size_t count = server->client_count;
    fds[LISTENER] = (struct pollfd){count < MAX_CLIENTS ? listener : -1, POLLIN, 0};
    fds[STEP_PROCESSES] = (struct pollfd){server->step, POLLIN, 0};
    for (size_t i = 0; i < count; i++)
        fds[FIRST_CLIENT + i] = (struct pollfd){server->clients[i].fd, POLLIN, 0};
    struct timespec left = time_until(expiry(server));
    server->is_over = (ppoll(fds, FIRST_CLIENT + count, &left, NULL) < 0 && errno != EINTR) ||
                      fds[SESSION_MOUNTS].revents || fds[OWNER].revents || fds[SIGNALS].revents ||
                      clock_now() >= expiry(server);
    if (server->is_over)
        return;
    if (fds[STEP_PROCESSES].revents)
        close_fd(&server->step);
    for (size_t i = 0; i < count; i++)
        if (fds[FIRST_CLIENT + i].revents)
            on_call(server, &server->clients[i]);
    if (fds[LISTENER].revents)
        accept_client(server, listener);
}

/* A step's supervisor stops its job when the connection closes. If it does not, kill the step's PID 1. */
static void end_step(struct server *server)
{
    for (size_t i = 0; i < server->client_count; i++)
        close_fd(&server->clients[i].fd);
    if (server->step >= 0 && !becomes_readable(server->step, STEP_TIMEOUT_MS)) {
        kill_pidfd(server->step);
        becomes_readable(server->step, -1);
    }
}

static void save_work(struct server *server)
{
    int mounts[STORAGE_FDS];
    if (server->closer >= 0 || !server->opening->profile.output.dir.value)
        return;
    if (server->borrower >= 0)
        control_send(server->session_mounts->control, COMMAND_CLONE_MOUNTS, &(struct error){0});
    if (receive_mounts(server->session_mounts, mounts) == 0)
        session_save(server->opening, &server->state, mounts);
}

void server_serve(struct backend *holder, const struct request *opening, const char *id, int listener,
                  int owner, int signal_fd)
{
    static struct server server;
    const struct sandbox *session_mounts = &holder->sandbox;
    const struct profile *profile = &opening->profile;
    static struct pollfd fds[FIRST_CLIENT + MAX_CLIENTS];
    server = (struct server){.session_mounts = session_mounts,
                             .settings = &profile->session,
                             .opening = opening,
                             .state = {.protocol = SESSION_PROTOCOL,
                                       .facts.max_steps = profile->session.max_steps.value,
                                       .identity = session_mounts->spec->identity},
                             .opened = clock_now(),
                             .last_used = clock_now(),
                             .borrower = -1,
                             .step = -1,
                             .closer = -1};
    memcpy(server.state.facts.id, id, sizeof server.state.facts.id);
    snprintf(server.state.facts.profile, sizeof server.state.facts.profile, "%s", profile->name);
    fds[SESSION_MOUNTS] = (struct pollfd){session_mounts->pidfd, POLLIN, 0};
    fds[OWNER] = (struct pollfd){owner, POLLIN, 0};
    fds[SIGNALS] = (struct pollfd){signal_fd, POLLIN, 0};
    while (!server.is_over) {
        wait_for_events(&server, fds, listener);
        serve_queue(&server);
    }
    close(listener);
    end_step(&server);
    save_work(&server);
    for (size_t i = 0; i < MAX_INTERPRETERS; i++)
        interpreter_stop(&server.interpreters[i]);
    holder->ops->destroy(holder);
    if (server.closer >= 0)
        answer(&server, server.closer, NULL);
}
