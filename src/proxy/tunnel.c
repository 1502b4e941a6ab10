/* Run by a thread of the proxy: carries a CONNECT tunnel's bytes. None of the job's go out until they are
 * known either not to be TLS, or to name the host that was allowed. */
#include "proxy/connection.h"

#include "proxy/tls_hello.h"
#include "util/fd.h"

#include <poll.h>
#include <sys/socket.h>

enum { STRIDE = 262144 };

/* One direction. The bytes go through a pipe, so that they are never copied to us. */
struct lane {
    struct channel *from, *to;
    _Atomic uint64_t *counter;
    int pipe[2];
    size_t waiting; /* in the pipe, and paid for */
    bool is_checked, ended, over_budget;
};

static int pay(struct connection *connection, struct lane *lane, size_t length)
{
    lane->waiting = stats_take_bytes(connection->proxy->stats, lane->counter, length);
    lane->over_budget = lane->waiting < length;
    if (lane->over_budget)
        connection_refuse_for_bytes(connection);
    return lane->over_budget && !lane->waiting ? -1 : 0;
}

/* What was read along with a head, or to check the handshake. */
static int send_ahead(struct connection *connection, struct lane *lane)
{
    struct buffer *ahead = &lane->from->ahead;
    lane->is_checked = true;
    int outcome =
        pay(connection, lane, ahead->length) < 0 ? -1 : channel_write(lane->to, ahead->data, lane->waiting);
    lane->waiting = 0;
    buffer_free(ahead);
    return lane->over_budget ? -1 : outcome;
}

static int check_start(struct connection *connection, struct lane *lane)
{
    char name[MAX_HOST + 1];
    const struct buffer *start = &lane->from->ahead;
    enum hello found = hello_server_name((const unsigned char *)buffer_text(start), start->length, name);
    if (found == HELLO_INCOMPLETE)
        return 0;
    if (found == HELLO_MALFORMED) {
        stats_refuse(connection->proxy->stats, connection->target.text, "malformed TLS hello");
        return -1;
    }
    return found == HELLO_WHOLE && connection_check_server_name(connection, name) < 0
               ? -1
               : send_ahead(connection, lane);
}

static int take_in(struct connection *connection, struct lane *lane)
{
    char chunk[4096];
    ssize_t got = lane->is_checked
                      ? splice(lane->from->fd, NULL, lane->pipe[1], NULL, STRIDE, SPLICE_F_NONBLOCK)
                      : read(lane->from->fd, chunk, sizeof chunk);
    if (got < 0)
        return errno == EAGAIN ? 0 : -1;
    if (got == 0) {
        lane->ended = true;
        shutdown(lane->to->fd, SHUT_WR);
        return 0;
    }
    if (lane->is_checked)
        return pay(connection, lane, (size_t)got);
    buffer_add(&lane->from->ahead, chunk, (size_t)got);
    return check_start(connection, lane);
}

static int advance(struct connection *connection, struct lane *lane)
{
    if (!lane->waiting && take_in(connection, lane) < 0)
        return -1;
    if (!lane->waiting)
        return 0;
    /* Only for this call, since what was read ahead is sent with a wait. */
    fcntl(lane->to->fd, F_SETFL, O_NONBLOCK);
    ssize_t moved = splice(lane->pipe[0], NULL, lane->to->fd, NULL, lane->waiting, SPLICE_F_NONBLOCK);
    if (moved < 0 && errno != EAGAIN)
        return -1;
    fcntl(lane->to->fd, F_SETFL, 0);
    lane->waiting -= moved > 0 ? (size_t)moved : 0;
    return lane->over_budget && !lane->waiting ? -1 : 0;
}

static int carry(struct connection *connection, struct lane lanes[2])
{
    for (size_t i = 0; i < 2; i++)
        if (pipe2(lanes[i].pipe, O_CLOEXEC) < 0)
            return -1;
    fcntl(lanes[1].pipe[0], F_SETPIPE_SZ, STRIDE); /* only for speed */
    if (check_start(connection, &lanes[0]) < 0 || send_ahead(connection, &lanes[1]) < 0)
        return -1;
    for (int silent_seconds = 0; !lanes[0].ended || !lanes[1].ended;) {
        struct pollfd ready[2];
        for (size_t i = 0; i < 2; i++)
            ready[i] = lanes[i].waiting ? (struct pollfd){lanes[i].to->fd, POLLOUT, 0}
                                        : (struct pollfd){lanes[i].ended ? -1 : lanes[i].from->fd, POLLIN, 0};
        silent_seconds = TEMP_FAILURE_RETRY(poll(ready, 2, 1000)) > 0 ? 0 : silent_seconds + 1;
        if (silent_seconds == IDLE_TIMEOUT_SECONDS || (silent_seconds && connection_is_abandoned(connection)))
            return -1;
        for (size_t i = 0; i < 2; i++)
            if (ready[i].revents && advance(connection, &lanes[i]) < 0)
                return -1;
    }
    return 0;
}

void tunnel(struct connection *connection)
{
    struct lane lanes[] = {
        {.from = &connection->job,
         .to = &connection->server,
         .counter = &connection->tally->sent,
         .pipe = {-1, -1}},
        {.from = &connection->server,
         .to = &connection->job,
         .counter = &connection->tally->received,
         .pipe = {-1, -1}},
    };
    connection->was_cut = carry(connection, lanes) < 0;
    for (size_t i = 0; i < 4; i++)
        close_fd(&lanes[i / 2].pipe[i % 2]);
}
