/* Run by a thread of the proxy: reads a request, checks it against the rules, and forwards, tunnels or
 * refuses it. Everything that it reads comes from the job and is distrusted. */
#include "proxy/connection.h"

#include "util/clock.h"
#include "util/text.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define DRAIN_TIMEOUT (5 * SECOND)

enum { MAX_EMPTY_LINES = 8 };

int connection_refuse(struct connection *connection, const char *rule, const char *why)
{
    stats_add_refusal(connection->proxy->stats, connection->target.text, rule);
    return connection_fail(connection, FORBIDDEN, "%s %s (%s)", connection->target.text, why, rule);
}

int connection_refuse_for_bytes(struct connection *connection)
{
    connection->proxy->stats->ran_out_of_bytes = true;
    return connection_refuse(connection, "network.max_bytes", "would take this run past its bytes");
}

int connection_check_server_name(struct connection *connection, const char *name)
{
    struct endpoint named;
    const struct endpoint *target = &connection->target;
    /* The job may use either of the loopback's usual names, whichever the rule has. */
    if (connection->is_loopback && (!*name || same(name, "localhost")))
        return 0;
    if (*name ? !strchr(name, ':') &&
                    endpoint_parse(name, strlen(name), target->port, &named, &connection->error) == 0 &&
                    endpoint_matches(target, &named)
              : target->is_address)
        return 0;
    if (!*name)
        connection->proxy->stats->met_unnamed_hello = true;
    scoped_buffer detail = {0};
    buffer_format(&detail, "%.120s, in a tunnel to %.140s", *name ? name : "no name", target->text);
    stats_add_refusal(connection->proxy->stats, detail.data, "TLS server name");
    return -1;
}

bool connection_is_abandoned(const struct connection *connection)
{
    return proxy_is_full() && poll(&(struct pollfd){connection->job.fd, POLLRDHUP, 0}, 1, 0) > 0;
}

/* Some clients send an empty line before a request (RFC 9112, 2.2). */
static int read_request_head(struct channel *job, struct buffer *text)
{
    for (int skipped = 0; channel_read_head(job, text) == 0; skipped++)
        if (text->length != strlen("\r\n") || !same(text->data, "\r\n") || skipped == MAX_EMPTY_LINES)
            return 0;
    return -1;
}

static int read_request(struct connection *connection, const struct endpoint *tunnel, struct buffer *text,
                        struct http_request *request)
{
    channel_set_timeout(&connection->job, HEAD_TIMEOUT_SECONDS);
    if (read_request_head(&connection->job, text) < 0)
        return text->overflowed
                   ? connection_fail(connection, HEAD_TOO_LARGE, "the head is over %d bytes", MAX_HEAD_BYTES)
                   : connection_fail(connection, BAD_REQUEST, "the head did not come whole");
    channel_set_timeout(&connection->job, IDLE_TIMEOUT_SECONDS);
    connection->wants_no_body = starts_with(text->data, "HEAD ");
    if (http_parse_request(text->data, text->length, tunnel, request, &connection->error) == 0)
        return 0;
    connection->status = BAD_REQUEST;
    return -1;
}

/* Called before the DNS lookup, so that a denied name never leaves the host. */
static int check_rules(struct connection *connection)
{
    struct proxy_stats *stats = connection->proxy->stats;
    if (!(connection->rule = network_rule_for(connection->proxy->network, &connection->target)))
        return connection_refuse(connection, "network.allow", "is not an allowed host and port");
    if (!stats_bytes_left(stats))
        return connection_refuse_for_bytes(connection);
    if (!stats_take_request(stats)) {
        stats->ran_out_of_requests = true;
        return connection_refuse(connection, "network.max_requests", "would take this run past its requests");
    }
    connection->host_stats = stats_host(stats, &connection->target);
    connection->host_stats->count++;
    connection->through_upstream =
        connection->proxy->network->upstream.port && !connection->rule->is_internal;
    return 0;
}

static const struct credential *credential_for(const struct connection *connection)
{
    FOR_EACH (credential, connection->proxy->network->credentials)
        if (endpoint_matches(&credential->host, &connection->target))
            return credential;
    return NULL;
}

static bool has_spare_thread(void *context, bool is_writing)
{
    (void)context, (void)is_writing;
    return !proxy_is_full();
}

/* After a response: whether the job sends another request. An idle connection gives way to a new one. */
static bool has_next_request(struct connection *connection)
{
    if (!connection->keeps_alive)
        return false;
    connection->keeps_alive = false;
    channel_close(&connection->server, false);
    connection->server = (struct channel){.fd = -1};
    channel_set_idle_check(&connection->job, has_spare_thread, NULL);
    bool has_come = channel_await(&connection->job);
    connection->job.should_keep_waiting = NULL;
    return has_come;
}

/* The tunnel's first request was counted with the tunnel, and uses its connection to the server. */
static int serve_intercepted(struct connection *connection, bool uses_tls)
{
    scoped_buffer text = {0};
    struct http_request request;
    if (read_request(connection, &connection->target, &text, &request) < 0 ||
        (connection->server.fd < 0 &&
         (check_rules(connection) < 0 || connect_to_server(connection, true) < 0)))
        return -1;
    if (uses_tls && !(connection->server.tls =
                          tls_connect(connection->server.fd, &connection->target, &connection->error))) {
        connection->status = BAD_GATEWAY;
        return -1;
    }
    connection->through_upstream = false; /* the upstream proxy only carries the tunnel */
    connection->adds_credentials = true;
    return forward_request(connection, &request);
}

/* The proxy acts as the server at the end of the tunnel, so that it can add the credential's header. */
static int intercept(struct connection *connection, const struct credential *credential)
{
    if (credential->uses_tls) {
        size_t index = (size_t)(credential - connection->proxy->network->credentials.items);
        if (connection->job.unread.length || !(connection->job.tls = tls_accept(connection->job.fd, index)))
            return -1;
        const char *name = tls_server_name(connection->job.tls);
        if (name && connection_check_server_name(connection, name) < 0)
            return -1;
    }
    do
        if (serve_intercepted(connection, credential->uses_tls) < 0)
            return -1;
    while (has_next_request(connection));
    return 0;
}

static int serve_tunnel(struct connection *connection)
{
    const struct credential *credential = credential_for(connection);
    if (credential)
        return intercept(connection, credential);
    relay_tunnel(connection);
    return 0;
}

static int serve_request(struct connection *connection)
{
    scoped_buffer text = {0};
    struct http_request request;
    if (read_request(connection, NULL, &text, &request) < 0)
        return -1;
    connection->target = request.target;
    if (check_rules(connection) < 0 || connect_to_server(connection, !request.path) < 0)
        return -1;
    const struct credential *credential = credential_for(connection);
    if (request.path) {
        connection->adds_credentials = credential && !credential->uses_tls;
        return forward_request(connection, &request);
    }
    if (channel_write_text(&connection->job, "HTTP/1.1 200 Connection established\r\n\r\n") < 0)
        return -1;
    return serve_tunnel(connection);
}

/* Under Landlock, a listener is a Unix socket whose name ends with its position in the spec. */
static struct tcp_address address_reached(const struct network_spec *network, int fd)
{
    struct sockaddr_un own = {0};
    getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own - 1});
    if (own.sun_family != AF_UNIX)
        return tcp_address_of((struct sockaddr *)&own);
    const char *number = strrchr(own.sun_path, '-');
    size_t position = number ? strtoul(number + 1, NULL, 10) : 0;
    return network->listeners.items[position < network->listeners.count ? position : 0];
}

/* The client may speak any protocol, so a reset is the only way to tell it of a failure. */
static int serve_direct(struct connection *connection, const struct tcp_address *at)
{
    const struct proxy *proxy = connection->proxy;
    struct endpoint *target = &connection->target;
    connection->was_truncated = true;
    if (host_at_address(proxy->network, proxy->names, at, target) < 0 || check_rules(connection) < 0)
        return -1;
    connection->is_loopback =
        target->is_address ? address_is_loopback(&target->address) : same(target->host, "localhost");
    if (connect_to_server(connection, true) < 0) {
        scoped_buffer reason = {0};
        buffer_format(&reason, BLOCKED_UNREACHED "%.160s", connection->error.text);
        if (connection->status == BAD_GATEWAY)
            stats_add_refusal(proxy->stats, target->text, reason.data);
        return -1;
    }
    connection->was_truncated = false;
    channel_set_timeout(&connection->job, IDLE_TIMEOUT_SECONDS);
    return serve_tunnel(connection);
}

/* Clients show only the first line of a refused CONNECT, so the reason goes there too. */
static void send_error(struct connection *connection)
{
    scoped_buffer reason = {0};
    scoped_buffer response = {0};
    buffer_add_string(&reason, "sbxrun: ");
    add_escaped(&reason, connection->error.text);
    buffer_format(
        &response,
        "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n",
        connection->status, reason.data, reason.length + 1);
    if (!connection->wants_no_body)
        buffer_format(&response, "%s\n", reason.data);
    channel_write(&connection->job, response.data, response.length);
}

/* Drains the job's input: closing with unread bytes resets the connection, and the job could miss the
 * response. A truncated response is reset on purpose, so that the job notices. */
static void finish_sending(struct connection *connection)
{
    char discarded[16384];
    tls_end(connection->job.tls, !connection->was_truncated);
    connection->job.tls = NULL;
    if (connection->was_truncated) {
        setsockopt(connection->job.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
        return;
    }
    shutdown(connection->job.fd, SHUT_WR);
    channel_set_timeout(&connection->job, 1);
    for (nanoseconds end = clock_now() + DRAIN_TIMEOUT;
         clock_now() < end && channel_read(&connection->job, discarded, sizeof discarded) > 0;)
        continue;
}

void connection_serve(const struct proxy *proxy, int fd)
{
    struct connection connection = {.proxy = proxy, .job.fd = fd, .server.fd = -1};
    struct tcp_address at = address_reached(proxy->network, fd);
    int outcome;
    if (!tcp_address_equals(&at, proxy->network->listeners.items))
        outcome = serve_direct(&connection, &at);
    else
        while ((outcome = serve_request(&connection)) == 0 && has_next_request(&connection))
            continue;
    if (outcome < 0 && connection.status && !connection.was_truncated)
        send_error(&connection);
    channel_close(&connection.server, false);
    finish_sending(&connection);
    channel_close(&connection.job, false);
}
