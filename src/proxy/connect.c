/* Run by a thread of the proxy: connects to the server. It distrusts DNS, so it resolves a name once and
 * connects only to an address that it has checked. */
#include "proxy/connection.h"

#include "util/fd.h"
#include "util/units.h"

#include <netdb.h>
#include <string.h>
#include <sys/socket.h>

enum { CONNECT_TIMEOUT_SECONDS = 10 };

static void free_addresses(struct addrinfo **found)
{
    if (*found)
        freeaddrinfo(*found);
}

#define scoped_addresses __attribute__((cleanup(free_addresses))) struct addrinfo *

static int resolve(const struct endpoint *endpoint, struct addrinfo **found)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM,
                             .ai_flags = AI_NUMERICSERV | (endpoint->is_address ? AI_NUMERICHOST : 0)};
    return getaddrinfo(endpoint->host, format_count(endpoint->port).text, &hints, found);
}

static enum address_class class_of(const struct proxy *proxy, const struct addrinfo *candidate)
{
    struct in6_addr address;
    if (!address_of_socket(candidate->ai_addr, &address))
        return ADDRESS_FORBIDDEN;
    enum address_class class = address_classify(&address);
    address = address_without_nat64(&address);
    FOR_EACH (own, proxy->own_addresses)
        if (class == ADDRESS_PUBLIC && memcmp(own, &address, sizeof address) == 0)
            return ADDRESS_INTERNAL;
    return class;
}

static int check_addresses(struct connection *connection, const struct addrinfo *found,
                           enum address_class worst_allowed)
{
    enum address_class best = ADDRESS_FORBIDDEN;
    for (; found; found = found->ai_next)
        if (class_of(connection->proxy, found) < best)
            best = class_of(connection->proxy, found);
    if (best <= worst_allowed)
        return 0;
    if (best == ADDRESS_INTERNAL)
        return connection_refuse(connection, "network.allow_internal",
                                 "has a private or loopback address, or this host's");
    return connection_refuse(connection, "forbidden address",
                             "has a link-local, metadata or reserved address");
}

static int connect_to_one(struct connection *connection, const struct addrinfo *found,
                          enum address_class worst_allowed, const struct endpoint *shown)
{
    struct channel *server = &connection->server;
    int cause = EHOSTUNREACH;
    for (; found; found = found->ai_next) {
        if (class_of(connection->proxy, found) > worst_allowed)
            continue;
        server->fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        channel_set_timeout(server, CONNECT_TIMEOUT_SECONDS);
        if (server->fd >= 0 && connect(server->fd, found->ai_addr, found->ai_addrlen) == 0) {
            channel_set_timeout(server, IDLE_TIMEOUT_SECONDS);
            return 0;
        }
        cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
        close_fd(&server->fd);
    }
    return connection_fail(connection, BAD_GATEWAY, "cannot connect to %s: %s", shown->text,
                           strerrordesc_np(cause));
}

static int ask_upstream_for_tunnel(struct connection *connection)
{
    const char *target = connection->target.text;
    scoped_buffer text = {0};
    struct http_response response = {0};
    buffer_format(&text, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, target);
    bool is_sent = channel_write_text(&connection->server, text.data) == 0;
    for (int heads = 0; response.status < 200; heads++)
        if (!is_sent || heads > MAX_INTERIM_RESPONSES || channel_read_head(&connection->server, &text) < 0 ||
            http_parse_response(text.data, text.length, "CONNECT", &response, &connection->error) < 0)
            return connection_fail(connection, BAD_GATEWAY,
                                   "the upstream proxy gave no answer (network.upstream)");
    if (response.status / 100 != 2)
        return connection_fail(connection, BAD_GATEWAY, "the upstream proxy answered %d for %s",
                               response.status, target);
    return 0;
}

static int connect_to_upstream(struct connection *connection, bool as_tunnel)
{
    const struct endpoint *upstream = &connection->proxy->network->upstream;
    scoped_addresses found = NULL;
    int lookup_error = resolve(upstream, &found);
    if (lookup_error)
        return connection_fail(connection, BAD_GATEWAY, "cannot find %s (network.upstream): %s",
                               upstream->host, gai_strerror(lookup_error));
    if (connect_to_one(connection, found, ADDRESS_INTERNAL, upstream) < 0)
        return -1;
    return as_tunnel ? ask_upstream_for_tunnel(connection) : 0;
}

int connect_to_server(struct connection *connection, bool as_tunnel)
{
    enum address_class worst_allowed = connection->rule->is_internal ? ADDRESS_INTERNAL : ADDRESS_PUBLIC;
    scoped_addresses found = NULL;
    int lookup_error = resolve(&connection->target, &found);
    if (!lookup_error && check_addresses(connection, found, worst_allowed) < 0)
        return -1;
    /* Behind a proxy, external names often do not resolve at all. */
    if (connection->through_upstream)
        return connect_to_upstream(connection, as_tunnel);
    if (lookup_error)
        return connection_fail(connection, BAD_GATEWAY, "cannot find %s: %s", connection->target.host,
                               gai_strerror(lookup_error));
    return connect_to_one(connection, found, worst_allowed, &connection->target);
}
