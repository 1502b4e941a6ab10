/* The publisher's loop. It copies bytes and never reads them, and only the host can begin a connection. */
#include "proxy/publish/publisher.h"

#include "util/fd.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

/* Further clients wait in the kernel's queue. */
enum { MAX_CONNECTIONS = 512, CHUNK_BYTES = 32 << 10, PAUSE_MS = 100 };
enum { HOST, JOB, SIDES };

struct side {
    int fd;
    bool has_ended; /* it will send no more */
    bool was_reset; /* a send has taken that error, so a read will not */
    size_t start, end;
    char unsent[CHUNK_BYTES]; /* from this side to the other */
};

struct connection {
    struct side sides[SIDES];
    uint16_t port;
    unsigned family, tries;
    bool is_connected;
};

static struct port {
    struct port_pair pair; /* zeros in a free row */
    int listeners[FAMILIES];
} ports[MAX_PUBLISHED_PORTS];
static struct connection *connections[MAX_CONNECTIONS];
static size_t connection_count;
static const struct job_loopback *job_loopback;

/* Until a stream has ended, a close is a reset. So nobody takes a cut stream for a whole one. */
static void reset_on_close(int fd, bool resets)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = resets}, sizeof(struct linger));
}

static void tune(int fd)
{
    reset_on_close(fd, true);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

/* The client's own family comes first. */
static bool try_connecting(struct connection *connection)
{
    int *fd = &connection->sides[JOB].fd;
    close_fd(fd);
    while (*fd < 0 && connection->tries < FAMILIES)
        *fd = loopback_connect(job_loopback, connection->family ^ connection->tries++, connection->port);
    return *fd >= 0;
}

static bool finish_connecting(struct connection *connection)
{
    int fd = connection->sides[JOB].fd, failure = 0;
    struct sockaddr_storage own = {0}, peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    /* With no listener, TCP can pick the wanted port as its own, and connect to itself. */
    getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
    tune(fd);
    connection->is_connected = !failure && memcmp(&own, &peer, sizeof(struct sockaddr_in6)) != 0;
    return connection->is_connected || try_connecting(connection);
}

/* Returns false if the connection cannot go on. */
static bool copy(struct side *from, struct side *to, bool can_read)
{
    if (can_read && from->start == from->end && !from->has_ended) {
        ssize_t got = recv(from->fd, from->unsent, sizeof from->unsent, 0);
        if (got < 0 || (!got && from->was_reset))
            return got < 0 && errno == EAGAIN;
        from->start = 0;
        from->end = (size_t)got;
        if ((from->has_ended = !got)) {
            reset_on_close(to->fd, false);
            shutdown(to->fd, SHUT_WR);
        }
    }
    if (from->start == from->end)
        return true;
    ssize_t sent = send(to->fd, from->unsent + from->start, from->end - from->start, MSG_NOSIGNAL);
    /* The other side takes no more, but may have answered. What it has sent is still read. */
    if (sent < 0 && errno != EAGAIN) {
        to->was_reset = errno == ECONNRESET;
        from->start = from->end;
        from->has_ended = true;
    }
    from->start += (size_t)MAX(sent, 0);
    return true;
}

static struct pollfd wanted_of(const struct connection *connection, unsigned index)
{
    const struct side *side = &connection->sides[index], *other = &connection->sides[!index];
    int events = !connection->is_connected ? (index == JOB ? POLLOUT : 0)
                                           : (side->start == side->end && !side->has_ended ? POLLIN : 0) |
                                                 (other->start < other->end ? POLLOUT : 0);
    return (struct pollfd){events ? side->fd : -1, (short)events, 0};
}

static bool serve(struct connection *connection, const struct pollfd *ready, bool job_is_dead)
{
    struct side *host = &connection->sides[HOST], *job = &connection->sides[JOB];
    if (!connection->is_connected)
        return !job_is_dead && (!ready[JOB].revents || finish_connecting(connection));
    if ((ready[HOST].revents || ready[JOB].revents) &&
        (!copy(job, host, ready[JOB].revents) || !copy(host, job, ready[HOST].revents)))
        return false;
    return !job->has_ended || !(host->has_ended || job_is_dead);
}

static void drop(size_t index)
{
    for (unsigned side = 0; side < SIDES; side++)
        close_fd(&connections[index]->sides[side].fd);
    free(connections[index]);
    connections[index] = connections[--connection_count];
}

/* Returns false if there is no room for a client now. */
static bool admit(const struct port *port, unsigned family)
{
    int client = accept4(port->listeners[family], NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client < 0)
        return errno == EAGAIN || errno == ECONNABORTED;
    tune(client);
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return close(client), false;
    connection->sides[HOST].fd = client;
    connection->sides[JOB].fd = -1;
    connection->port = port->pair.job;
    connection->family = family;
    connections[connection_count++] = connection;
    if (!try_connecting(connection))
        drop(connection_count - 1);
    return true;
}

/* Returns false once the supervisor has closed its end. */
static bool take_order(int control)
{
    struct port given;
    bool is_order = receive_with_fds(control, &given.pair, sizeof given.pair, given.listeners, FAMILIES) > 0;
    for (struct port *port = ports; port < ports + LENGTH(ports); port++) {
        if (port->pair.host && (!is_order || port->pair.host == given.pair.host)) {
            close_fd(&port->listeners[0]);
            close_fd(&port->listeners[1]);
            port->pair.host = 0;
        } else if (is_order && !port->pair.host && given.listeners[0] >= 0) {
            *port = given;
            break;
        }
    }
    return is_order;
}

void relay_published_ports(const struct job_loopback *loopback, int control)
{
    enum { LISTENERS = MAX_PUBLISHED_PORTS * FAMILIES };
    static struct pollfd slots[1 + LISTENERS + MAX_CONNECTIONS * SIDES];
    struct pollfd *listeners = slots + 1, *sides = listeners + LISTENERS;
    job_loopback = loopback;
    for (bool job_is_dead = false, has_room = true; !job_is_dead || connection_count;) {
        bool admits = has_room && connection_count < MAX_CONNECTIONS;
        slots[0] = (struct pollfd){job_is_dead ? -1 : control, POLLIN, 0};
        for (unsigned i = 0; i < LISTENERS; i++) {
            const struct port *port = &ports[i / FAMILIES];
            listeners[i] =
                (struct pollfd){admits && port->pair.host ? port->listeners[i % FAMILIES] : -1, POLLIN, 0};
        }
        for (unsigned i = 0; i < connection_count * SIDES; i++)
            sides[i] = wanted_of(connections[i / SIDES], i % SIDES);
        if (poll(slots, 1 + LISTENERS + connection_count * SIDES, has_room ? -1 : PAUSE_MS) < 0 &&
            errno != EINTR)
            _exit(EXIT_OWN_FAILURE);
        if (slots[0].revents)
            job_is_dead = !take_order(control);
        for (size_t i = connection_count; i-- > 0;)
            if (!serve(connections[i], sides + i * SIDES, job_is_dead))
                drop(i);
        has_room = true;
        for (unsigned i = 0; i < LISTENERS && !slots[0].revents && connection_count < MAX_CONNECTIONS; i++)
            if (listeners[i].revents)
                has_room &= admit(&ports[i / FAMILIES], i % FAMILIES);
    }
    _exit(0);
}
