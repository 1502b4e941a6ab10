/* Run by a thread of the proxy: relays the bytes of a CONNECT tunnel. It distrusts the job's first bytes, and
 * sends them only if they are not TLS, or are a TLS hello that names the allowed host. */
#include "proxy/connection.h"

#include "proxy/tls_hello.h"
#include "util/fd.h"

#include <poll.h>
#include <sys/socket.h>

enum { SPLICE_BYTES = 262144 };

/* One direction of the tunnel. The bytes are spliced through a pipe, and never copied into this process. */
struct flow {
    struct channel *from, *to;
    _Atomic uint64_t *counter;
    int pipe[2];
    size_t pending; /* bytes in the pipe, already counted against the limit */
    bool is_checked, ended, over_budget;
};

static int count_bytes(struct connection *connection, struct flow *flow, size_t length)
{
    flow->pending = stats_take_bytes(connection->proxy->stats, flow->counter, length);
    flow->over_budget = flow->pending < length;
    if (flow->over_budget)
        connection_refuse_for_bytes(connection);
    return flow->over_budget && !flow->pending ? -1 : 0;
}

/* Sends the bytes that were read along with a head, or to check the TLS hello. */
static int send_unread(struct connection *connection, struct flow *flow)
{
    struct buffer *unread = &flow->from->unread;
    flow->is_checked = true;
    int outcome = count_bytes(connection, flow, unread->length) < 0
                      ? -1
                      : channel_write(flow->to, unread->data, flow->pending);
    flow->pending = 0;
    buffer_free(unread);
    return flow->over_budget ? -1 : outcome;
}

static int check_hello(struct connection *connection, struct flow *flow)
{
    char name[MAX_HOST + 1];
    const struct buffer *start = &flow->from->unread;
    enum hello found = hello_server_name((const unsigned char *)buffer_text(start), start->length, name);
    if (found == HELLO_INCOMPLETE)
        return 0;
    if (found == HELLO_MALFORMED) {
        stats_add_refusal(connection->proxy->stats, connection->target.text, "malformed TLS hello");
        return -1;
    }
    return found == HELLO_WHOLE && connection_check_server_name(connection, name) < 0
               ? -1
               : send_unread(connection, flow);
}

static int receive(struct connection *connection, struct flow *flow)
{
    char chunk[4096];
    ssize_t got = flow->is_checked
                      ? splice(flow->from->fd, NULL, flow->pipe[1], NULL, SPLICE_BYTES, SPLICE_F_NONBLOCK)
                      : read(flow->from->fd, chunk, sizeof chunk);
    if (got < 0)
        return errno == EAGAIN ? 0 : -1;
    if (got == 0) {
        flow->ended = true;
        shutdown(flow->to->fd, SHUT_WR);
        return 0;
    }
    if (flow->is_checked)
        return count_bytes(connection, flow, (size_t)got);
    buffer_add(&flow->from->unread, chunk, (size_t)got);
    return check_hello(connection, flow);
}

static int advance(struct connection *connection, struct flow *flow)
{
    if (!flow->pending && receive(connection, flow) < 0)
        return -1;
    if (!flow->pending)
        return 0;
    /* Non-blocking only for this splice, because send_unread needs a blocking socket. */
    fcntl(flow->to->fd, F_SETFL, O_NONBLOCK);
    ssize_t moved = splice(flow->pipe[0], NULL, flow->to->fd, NULL, flow->pending, SPLICE_F_NONBLOCK);
    if (moved < 0 && errno != EAGAIN)
        return -1;
    fcntl(flow->to->fd, F_SETFL, 0);
    flow->pending -= moved > 0 ? (size_t)moved : 0;
    return flow->over_budget && !flow->pending ? -1 : 0;
}

static int relay(struct connection *connection, struct flow flows[2])
{
    for (size_t i = 0; i < 2; i++)
        if (pipe2(flows[i].pipe, O_CLOEXEC) < 0)
            return -1;
    fcntl(flows[1].pipe[0], F_SETPIPE_SZ, SPLICE_BYTES); /* only for speed */
    if (check_hello(connection, &flows[0]) < 0 || send_unread(connection, &flows[1]) < 0)
        return -1;
    for (int idle_seconds = 0; !flows[0].ended || !flows[1].ended;) {
        struct pollfd ready[2];
        for (size_t i = 0; i < 2; i++)
            ready[i] = flows[i].pending ? (struct pollfd){flows[i].to->fd, POLLOUT, 0}
                                        : (struct pollfd){flows[i].ended ? -1 : flows[i].from->fd, POLLIN, 0};
        idle_seconds = TEMP_FAILURE_RETRY(poll(ready, 2, 1000)) > 0 ? 0 : idle_seconds + 1;
        if (idle_seconds == IDLE_TIMEOUT_SECONDS || (idle_seconds && connection_is_abandoned(connection)))
            return -1;
        for (size_t i = 0; i < 2; i++)
            if (ready[i].revents && advance(connection, &flows[i]) < 0)
                return -1;
    }
    return 0;
}

void relay_tunnel(struct connection *connection)
{
    struct flow flows[] = {
        {.from = &connection->job,
         .to = &connection->server,
         .counter = &connection->host_stats->sent,
         .pipe = {-1, -1}},
        {.from = &connection->server,
         .to = &connection->job,
         .counter = &connection->host_stats->received,
         .pipe = {-1, -1}},
    };
    connection->was_truncated = relay(connection, flows) < 0;
    for (size_t i = 0; i < 4; i++)
        close_fd(&flows[i / 2].pipe[i % 2]);
}
