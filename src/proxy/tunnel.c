/* Run by a thread of the proxy: relays the bytes of a tunnel. It distrusts the job's first bytes, and
 * sends them only if they are not TLS, or are a TLS hello that names the allowed host. */
#include "proxy/connection.h"

#include "proxy/tls_hello.h"
#include "util/fd.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

enum { RELAY_BYTES = 131072, KEEPALIVE_SECONDS = 120 };

/* One direction of the tunnel. It has no pipe to splice through, since the job shares the user's quota of
 * those. */
struct flow {
    struct channel *from, *to;
    _Atomic uint64_t *counter;
    char *bytes;
    size_t start, pending; /* the bytes that are yet to be sent, already counted against the limit */
    bool is_checked, has_spoken, ended, over_budget;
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
    ssize_t got = recv(flow->from->fd, flow->bytes, RELAY_BYTES, MSG_DONTWAIT);
    flow->start = 0;
    if (got < 0)
        return errno == EAGAIN ? 0 : -1;
    if (got == 0) {
        flow->ended = true;
        shutdown(flow->to->fd, SHUT_WR);
        return 0;
    }
    flow->has_spoken = true;
    if (flow->is_checked)
        return count_bytes(connection, flow, (size_t)got);
    buffer_add(&flow->from->unread, flow->bytes, (size_t)got);
    return check_hello(connection, flow);
}

static int advance(struct connection *connection, struct flow *flow)
{
    if (!flow->pending && receive(connection, flow) < 0)
        return -1;
    if (!flow->pending)
        return 0;
    ssize_t moved = send(flow->to->fd, flow->bytes + flow->start, flow->pending, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (moved < 0)
        return errno == EAGAIN ? 0 : -1;
    flow->start += (size_t)moved;
    flow->pending -= (size_t)moved;
    return flow->over_budget && !flow->pending ? -1 : 0;
}

static int relay(struct connection *connection, struct flow flows[2])
{
    /* A tunnel may be idle for as long as the job lives. This ends one whose server has vanished. */
    setsockopt(connection->server.fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(connection->server.fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    if (check_hello(connection, &flows[0]) < 0 || send_unread(connection, &flows[1]) < 0)
        return -1;
    while (!flows[0].ended || !flows[1].ended) {
        struct pollfd ready[2];
        for (size_t i = 0; i < 2; i++)
            ready[i] = flows[i].pending ? (struct pollfd){flows[i].to->fd, POLLOUT, 0}
                                        : (struct pollfd){flows[i].ended ? -1 : flows[i].from->fd, POLLIN, 0};
        if (TEMP_FAILURE_RETRY(poll(ready, 2, 1000)) <= 0 && connection_is_abandoned(connection))
            return -1;
        /* The server first: its last words matter more than a failure to write to it. */
        for (size_t i = 2; i-- > 0;)
            if (ready[i].revents && advance(connection, &flows[i]) < 0)
                return -1;
        /* No TLS server speaks first. A client's answer to MySQL's greeting can look like the start of a
         * record. */
        flows[0].is_checked |= flows[1].has_spoken && !connection->job.unread.length;
    }
    return 0;
}

void relay_tunnel(struct connection *connection)
{
    char bytes[2][RELAY_BYTES];
    struct flow flows[] = {
        {.from = &connection->job,
         .to = &connection->server,
         .counter = &connection->host_stats->sent,
         .bytes = bytes[0]},
        {.from = &connection->server,
         .to = &connection->job,
         .counter = &connection->host_stats->received,
         .bytes = bytes[1]},
    };
    connection->was_truncated = relay(connection, flows) < 0;
}
