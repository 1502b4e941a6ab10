/* Run by a thread of the proxy: forwards one request and its response, and distrusts both. Each is rebuilt
 * from what was parsed, and a server gets one request on a connection, so that a second one cannot be
 * smuggled in. */
#include "proxy/connection.h"

#include "proxy/mask.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum { CHUNK_BYTES = 32768, SWITCHING_PROTOCOLS = 101, NO_CONTENT = 204 };

/* One direction of the exchange: the request or the response. */
struct flow {
    struct connection *connection;
    struct channel *from, *to;
    _Atomic uint64_t *counter;
    const string_list *secrets; /* to mask, or NULL */
    bool is_chunked, write_failed;
    struct buffer pending;
};

static int count_bytes(struct flow *flow, size_t length)
{
    struct proxy_stats *stats = flow->connection->proxy->stats;
    if (length > stats_bytes_left(stats) || stats_take_bytes(stats, flow->counter, length) < length)
        return connection_refuse_for_bytes(flow->connection);
    return 0;
}

static int send_pending(struct flow *flow, bool is_last)
{
    size_t ready = flow->secrets ? mask_secrets(flow->secrets, flow->pending.data, flow->pending.length)
                                 : flow->pending.length;
    ready = is_last ? flow->pending.length : ready;
    scoped_buffer out = {0};
    if (flow->is_chunked && ready)
        buffer_format(&out, "%zx\r\n", ready);
    buffer_add(&out, flow->pending.data, ready);
    if (flow->is_chunked)
        buffer_format(&out, "%s%s", ready ? "\r\n" : "", is_last ? "0\r\n\r\n" : "");
    buffer_drop_front(&flow->pending, ready);
    flow->write_failed = channel_write(flow->to, out.data, out.length) < 0;
    return flow->write_failed ? -1 : 0;
}

static int copy_bytes(struct flow *flow, uint64_t length, bool to_the_end)
{
    char chunk[CHUNK_BYTES];
    while (length || to_the_end) {
        ssize_t got = channel_read(flow->from, chunk, to_the_end ? sizeof chunk : MIN(length, sizeof chunk));
        if (got <= 0)
            return got == 0 && to_the_end ? 0 : -1;
        buffer_add(&flow->pending, chunk, (size_t)got);
        if (count_bytes(flow, (size_t)got) < 0 || send_pending(flow, false) < 0)
            return -1;
        length -= to_the_end ? 0 : (uint64_t)got;
    }
    return 0;
}

/* Extensions and trailers are dropped. */
static int copy_chunks(struct flow *flow)
{
    scoped_buffer line = {0};
    for (uint64_t size;;) {
        if (channel_read_line(flow->from, &line) < 0 || !ends_with(line.data, "\r\n") ||
            !http_parse_chunk_size(line.data, line.length - 2, &size))
            return -1;
        if (size == 0)
            return channel_read_head(flow->from, &line);
        if (copy_bytes(flow, size, false) < 0 || channel_read_line(flow->from, &line) < 0 ||
            !same(line.data, "\r\n"))
            return -1;
    }
}

/* Sends the head, which must be in `pending`, and then the body. */
static int send_message(struct flow *flow, const struct http_head *head, bool as_chunks)
{
    int outcome = send_pending(flow, true);
    flow->is_chunked = as_chunks;
    if (outcome == 0 && head->framing != BODY_NONE)
        outcome = head->framing == BODY_CHUNKED
                      ? copy_chunks(flow)
                      : copy_bytes(flow, head->length, head->framing == BODY_TO_THE_END);
    return outcome < 0 ? -1 : send_pending(flow, true);
}

/* `version` is that of the message as it was received. */
static void add_via(struct buffer *out, const char *version)
{
    buffer_format(out, "Via: %s sbxrun\r\n", version + strlen("HTTP/"));
}

static void add_request_head(struct buffer *out, const struct connection *connection,
                             const struct http_request *request, const char *target)
{
    const char *authority = connection->target.text;
    bool is_usual_port = connection->target.port == (connection->server.tls ? 443 : 80);
    int shown = (int)(is_usual_port ? (size_t)(strrchr(authority, ':') - authority) : strlen(authority));
    buffer_format(out, "%s ", request->method);
    if (connection->through_upstream)
        buffer_format(out, "http://%.*s", shown, authority);
    if (!connection->through_upstream || !same(target, "*"))
        buffer_add_string(out, target);
    buffer_format(out, " HTTP/1.1\r\nHost: %.*s\r\n", shown, authority);
    int64_t forwards = http_max_forwards(request);
    for (const struct http_header *header = request->head.headers;
         header < request->head.headers + request->head.count; header++)
        if (http_is_hop_header(&request->head, header->name) || credentials_replace(connection, header))
            continue;
        else if (forwards > 0 && strcasecmp(header->name, "max-forwards") == 0)
            buffer_format(out, "%s: %" PRId64 "\r\n", header->name, forwards - 1);
        else
            buffer_format(out, "%s: %s\r\n", header->name, header->value);
    add_via(out, request->version);
}

static int send_request(struct flow *flow, const struct http_request *request)
{
    struct connection *connection = flow->connection;
    scoped_buffer target = {0};
    scoped_buffer credentials = {0};
    /* An OPTIONS with no path is about the whole server. The last proxy writes that as "*". */
    if (!*request->path && same(request->method, "OPTIONS"))
        buffer_add_string(&target, "*");
    else
        buffer_format(&target, "%s%s", request->path[0] == '/' ? "" : "/", request->path);
    if (connection->adds_credentials && credentials_choose(connection, request, &target, &credentials) < 0)
        return -1;
    if (http_max_forwards(request) == 0)
        return connection_fail(connection, same(request->method, "OPTIONS") ? SUCCESS : NOT_IMPLEMENTED,
                               "the request ends at this proxy, since its Max-Forwards is 0");
    add_request_head(&flow->pending, connection, request, target.data);
    if (count_bytes(flow, flow->pending.length) < 0)
        return -1;
    if (request->head.length > stats_bytes_left(connection->proxy->stats))
        return connection_refuse_for_bytes(connection);
    buffer_add_string(&flow->pending, buffer_text(&credentials));
    bool as_chunks = request->head.framing == BODY_CHUNKED;
    http_add_framing(&flow->pending, &request->head, as_chunks);
    buffer_add_string(&flow->pending, "Connection: close\r\n\r\n");
    const char *expectation = http_header(&request->head, "expect");
    if (expectation && strcasecmp(expectation, "100-continue") == 0 && same(request->version, "HTTP/1.1"))
        channel_write_text(&connection->job, "HTTP/1.1 100 Continue\r\n\r\n");
    /* A server that stops reading has usually sent a response, so a failed write is not an error. */
    if (send_message(flow, &request->head, as_chunks) == 0 || flow->write_failed)
        return 0;
    return connection->status
               ? -1
               : connection_fail(connection, BAD_REQUEST, "the body is malformed or cut short");
}

static int read_response(struct flow *flow, const char *method, struct buffer *text,
                         struct http_response *response)
{
    struct connection *connection = flow->connection;
    if (channel_read_head(flow->from, text) < 0)
        return connection_fail(connection, BAD_GATEWAY, "%s gave no valid HTTP/1 response",
                               connection->target.text);
    if (http_parse_response(text->data, text->length, method, response, &connection->error) < 0) {
        connection->status = BAD_GATEWAY;
        return fail_within(&connection->error, "%s gave no valid HTTP/1 response", connection->target.text);
    }
    if (response->status == SWITCHING_PROTOCOLS)
        return connection_fail(connection, BAD_GATEWAY, "%s switched protocols, and was not asked to",
                               connection->target.text);
    return count_bytes(flow, text->length);
}

static void add_date(struct buffer *out)
{
    char line[64];
    struct tm now;
    if (gmtime_r(&(time_t){time(NULL)}, &now))
        buffer_add(out, line, strftime(line, sizeof line, "Date: %a, %d %b %Y %H:%M:%S GMT\r\n", &now));
}

static void add_response_head(struct buffer *out, const struct http_response *response)
{
    const struct http_head *head = &response->head;
    buffer_format(out, "HTTP/1.1 %d %s\r\n", response->status, response->reason);
    for (const struct http_header *header = head->headers; header < head->headers + head->count; header++)
        if (!http_is_hop_header(head, header->name))
            buffer_format(out, "%s: %s\r\n", header->name, header->value);
    if (response->status >= 200 && !http_header(head, "date"))
        add_date(out);
    add_via(out, response->version);
}

static int send_response(struct flow *flow, const struct http_request *request)
{
    struct connection *connection = flow->connection;
    scoped_buffer text = {0};
    struct http_response response = {0};
    /* An HTTP/1.0 client knows neither interim responses nor chunks. */
    bool is_old_client = same(request->version, "HTTP/1.0");
    for (int interim = 0;; interim++) {
        if (read_response(flow, request->method, &text, &response) < 0)
            return -1;
        if (response.status >= 200)
            break;
        if (interim == MAX_INTERIM_RESPONSES)
            return connection_fail(connection, BAD_GATEWAY, "%s gave more than %d interim responses",
                                   connection->target.text, MAX_INTERIM_RESPONSES);
        if (is_old_client)
            continue;
        add_response_head(&flow->pending, &response);
        buffer_add_string(&flow->pending, "\r\n");
        if (send_pending(flow, true) < 0)
            return -1;
    }
    if (response.head.framing == BODY_LENGTH &&
        response.head.length > stats_bytes_left(connection->proxy->stats))
        return connection_refuse_for_bytes(connection);
    /* Many TLS clients mistake a truncated stream for a complete one, but they notice a missing last chunk.
     */
    bool as_chunks =
        !is_old_client && (response.head.framing == BODY_CHUNKED || response.head.framing == BODY_TO_THE_END);
    add_response_head(&flow->pending, &response);
    if (response.status != NO_CONTENT)
        http_add_framing(&flow->pending, &response.head, as_chunks);
    connection->keeps_alive &= !proxy_is_full();
    buffer_add_string(&flow->pending, connection->keeps_alive ? "\r\n" : "Connection: close\r\n\r\n");
    connection->was_truncated = send_message(flow, &response.head, as_chunks) < 0;
    return connection->was_truncated ? -1 : 0;
}

/* A server that refuses an upload may neither read the rest nor close the connection. */
static bool has_sent_refusal(struct channel *server)
{
    channel_read_available(server);
    const char *start = buffer_text(&server->unread);
    size_t status_at = strlen("HTTP/1.1 ");
    return server->unread.length > status_at && starts_with(start, "HTTP/1.") && start[status_at] >= '3';
}

static bool should_keep_waiting(void *context, bool is_writing)
{
    struct connection *connection = context;
    return !connection_is_abandoned(connection) && !(is_writing && has_sent_refusal(&connection->server));
}

int forward_request(struct connection *connection, const struct http_request *request)
{
    struct flow upload = {.connection = connection,
                          .from = &connection->job,
                          .to = &connection->server,
                          .counter = &connection->host_stats->sent};
    struct flow download = {.connection = connection,
                            .from = &connection->server,
                            .to = &connection->job,
                            .counter = &connection->host_stats->received,
                            .secrets = connection->adds_credentials ? &connection->proxy->secrets : NULL};
    channel_set_idle_check(&connection->server, should_keep_waiting, connection);
    connection->server.is_patient = connection->adds_credentials;
    int outcome = send_request(&upload, request);
    /* After a failed write, the rest of the body would be read as the next request. */
    connection->keeps_alive = connection->adds_credentials && !upload.write_failed &&
                              same(request->version, "HTTP/1.1") &&
                              !http_connection_has(&request->head, "close");
    outcome = outcome < 0 ? -1 : send_response(&download, request);
    buffer_free(&upload.pending);
    buffer_free(&download.pending);
    return outcome;
}
