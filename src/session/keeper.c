/* Run by a session's keeper: lends the files to one step at a time, and ends the session. It hears only from
 * its own uid. */
#include "session/parts.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/signals.h"
#include "engine/engine.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* A waiting step also connects to see that we are alive, so the queue must not fill. */
enum { MAX_CLIENTS = 4096, STEP_PATIENCE_MS = 500, HOLDER_PATIENCE_MS = 100 };
enum { HOLDER, OWNER, SIGNALS, LISTENER, STEP_END, FIRST_CLIENT };

struct client {
    int fd;
    bool waits, is_step;
};

struct keeper {
    const struct sandbox *holder;
    const struct session_settings *settings;
    struct keeper_answer state;
    nanoseconds opened, last_used;
    struct client clients[MAX_CLIENTS]; /* in the order that they came */
    size_t client_count;
    int borrower;
    int step; /* a pidfd, until every process of the step is dead, even if its supervisor died first */
    int closer;
    bool is_over;
};

static bool is_busy(const struct keeper *keeper)
{
    return keeper->borrower >= 0 || keeper->step >= 0;
}

static nanoseconds expiry(const struct keeper *keeper)
{
    nanoseconds too_old = keeper->opened + (nanoseconds)keeper->settings->lifetime_ms.value * MILLISECOND;
    nanoseconds forgotten = keeper->last_used + (nanoseconds)keeper->settings->idle_ms.value * MILLISECOND;
    return is_busy(keeper) ? too_old : MIN(too_old, forgotten);
}

static void answer(struct keeper *keeper, int client, const int *mounts)
{
    struct session_facts *facts = &keeper->state.facts;
    nanoseconds now = clock_now();
    facts->age_ms = (uint64_t)((now - keeper->opened) / MILLISECOND);
    facts->expires_in_ms = (uint64_t)(MAX(expiry(keeper) - now, 0) / MILLISECOND);
    facts->is_busy = is_busy(keeper);
    send_with_fds(client, &keeper->state, sizeof keeper->state, mounts, mounts ? STORAGE_FDS : 0);
}

static void dismiss(struct keeper *keeper, struct client *client)
{
    if (client->fd == keeper->borrower) {
        struct error ignored;
        keeper->is_over |= sandbox_restock(keeper->holder, &ignored) < 0;
        keeper->borrower = -1;
        keeper->last_used = clock_now();
    }
    close_fd(&client->fd);
}

static void hear(struct keeper *keeper, struct client *client)
{
    struct keeper_call call = {0};
    scoped_fd passed = -1;
    bool is_whole = receive_with_fds(client->fd, &call, sizeof call, &passed, 1) == sizeof call &&
                    call.protocol == SESSION_PROTOCOL;
    bool borrows = is_whole && client->fd == keeper->borrower;
    if (is_whole && (call.kind == CALL_JOIN || call.kind == CALL_COLLECT) && !borrows) {
        client->is_step = call.kind == CALL_JOIN;
        client->waits = true;
    } else if (borrows && call.kind == CALL_BEGIN && keeper->step < 0) {
        keeper->step = take_fd(&passed);
        keeper->state.facts.steps++;
    } else if (borrows && call.kind == CALL_UNCOUNT) {
        keeper->state.facts.steps--;
    } else if (is_whole && call.kind == CALL_CLOSE) {
        keeper->closer = take_fd(&client->fd);
        keeper->is_over = true;
    } else if (borrows && call.kind == CALL_END) {
        keeper->state.network_bytes = MAX(keeper->state.network_bytes, call.network_bytes);
        keeper->state.network_requests = MAX(keeper->state.network_requests, call.network_requests);
        dismiss(keeper, client);
    } else {
        answer(keeper, client->fd, NULL);
        dismiss(keeper, client);
    }
}

/* Our child has its next mounts ready at once, unless someone has stopped it. */
static int borrow(const struct sandbox *holder, int mounts[STORAGE_FDS])
{
    struct error ignored;
    while (!becomes_readable(holder->control, HOLDER_PATIENCE_MS) && !signals_pending_cancel())
        kill(holder->pid, SIGCONT);
    return sandbox_borrow(holder, mounts, &ignored);
}

static void lend(struct keeper *keeper, struct client *client)
{
    int mounts[STORAGE_FDS] = {-1, -1};
    client->waits = false;
    if (client->is_step && keeper->state.facts.steps >= keeper->state.facts.max_steps) {
        answer(keeper, client->fd, NULL);
        dismiss(keeper, client);
    } else if (borrow(keeper->holder, mounts) < 0) {
        keeper->is_over = true;
    } else {
        keeper->borrower = client->fd;
        answer(keeper, client->fd, mounts);
    }
    for (size_t i = 0; i < STORAGE_FDS; i++)
        close_fd(&mounts[i]);
}

static void serve_queue(struct keeper *keeper)
{
    size_t kept = 0;
    for (struct client *client = keeper->clients; client < keeper->clients + keeper->client_count; client++) {
        if (client->fd >= 0 && client->waits && !is_busy(keeper) && !keeper->is_over)
            lend(keeper, client);
        if (client->fd >= 0)
            keeper->clients[kept++] = *client;
    }
    keeper->client_count = kept;
}

static void admit(struct keeper *keeper, int listener)
{
    scoped_fd client = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client >= 0 && peer_is_caller(client))
        keeper->clients[keeper->client_count++] = (struct client){.fd = take_fd(&client)};
}

static void wait_for_events(struct keeper *keeper, struct pollfd *fds, int listener)
{
    size_t count = keeper->client_count;
    fds[LISTENER] = (struct pollfd){count < MAX_CLIENTS ? listener : -1, POLLIN, 0};
    fds[STEP_END] = (struct pollfd){keeper->step, POLLIN, 0};
    for (size_t i = 0; i < count; i++)
        fds[FIRST_CLIENT + i] = (struct pollfd){keeper->clients[i].fd, POLLIN, 0};
    struct timespec left = time_until(expiry(keeper));
    keeper->is_over = (ppoll(fds, FIRST_CLIENT + count, &left, NULL) < 0 && errno != EINTR) ||
                      fds[HOLDER].revents || fds[OWNER].revents || fds[SIGNALS].revents ||
                      clock_now() >= expiry(keeper);
    if (keeper->is_over)
        return;
    if (fds[STEP_END].revents)
        close_fd(&keeper->step);
    for (size_t i = 0; i < count; i++)
        if (fds[FIRST_CLIENT + i].revents)
            hear(keeper, &keeper->clients[i]);
    if (fds[LISTENER].revents)
        admit(keeper, listener);
}

/* The step's supervisor stops it on losing us. It may itself have been stopped, so it is not relied on. */
static void end_step(struct keeper *keeper)
{
    for (size_t i = 0; i < keeper->client_count; i++)
        close_fd(&keeper->clients[i].fd);
    if (keeper->step >= 0 && !becomes_readable(keeper->step, STEP_PATIENCE_MS)) {
        kill_pidfd(keeper->step);
        becomes_readable(keeper->step, -1);
    }
}

void keeper_serve(struct sandbox *holder, const char *id, int listener, int owner, int signal_fd)
{
    static struct keeper keeper;
    static struct pollfd fds[FIRST_CLIENT + MAX_CLIENTS];
    const struct profile *profile = &holder->plan->request->profile;
    keeper = (struct keeper){.holder = holder,
                             .settings = &profile->session,
                             .state = {.protocol = SESSION_PROTOCOL,
                                       .facts.max_steps = profile->session.max_steps.value,
                                       .identity = holder->plan->identity},
                             .opened = clock_now(),
                             .last_used = clock_now(),
                             .borrower = -1,
                             .step = -1,
                             .closer = -1};
    memcpy(keeper.state.facts.id, id, sizeof keeper.state.facts.id);
    snprintf(keeper.state.facts.profile, sizeof keeper.state.facts.profile, "%s", profile->name);
    fds[HOLDER] = (struct pollfd){holder->pidfd, POLLIN, 0};
    fds[OWNER] = (struct pollfd){owner, POLLIN, 0};
    fds[SIGNALS] = (struct pollfd){signal_fd, POLLIN, 0};
    while (!keeper.is_over) {
        wait_for_events(&keeper, fds, listener);
        serve_queue(&keeper);
    }
    close(listener);
    end_step(&keeper);
    sandbox_destroy(holder);
    if (keeper.closer >= 0)
        answer(&keeper, keeper.closer, NULL);
}
