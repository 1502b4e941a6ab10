/* Finds the job's listeners, connects to them, and listens on the host. */
#include "proxy/publish/loopback.h"

#include "util/fd.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static socklen_t address_on_loopback(union address *address, unsigned family, uint16_t port)
{
    if (family)
        address->v6 = (struct sockaddr_in6){
            .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    else
        address->v4 = (struct sockaddr_in){
            .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    return family ? sizeof address->v6 : sizeof address->v4;
}

/* The kernel prints an address as words in this machine's byte order, which is little-endian. */
static bool is_reachable(const char *address)
{
    return !address[strspn(address, "0")] || same(address, "0100007F") ||
           same(address, "00000000000000000000000001000000") ||
           same(address, "0000000000000000FFFF00000100007F");
}

static int read_table(const struct job_loopback *loopback, const char *name, struct port_set *ports)
{
    char line[512], address[PORT_PREFIX_BYTES + 16], port[8], state[3];
    snprintf(line, sizeof line, "/proc/%d/net/%s", loopback->pid, name);
    FILE *table = fopen(line, "re");
    if (!table)
        return -1;
    size_t length = strlen(loopback->prefix);
    for (bool is_heading = true; fgets(line, sizeof line, table); is_heading = false) {
        if (length) {
            /* The flag is __SO_ACCEPTCON, and each zero byte of a name is shown as @. */
            if (sscanf(line, "%*s %*s %*s 00010000 %*s %*s %*s @%22[^:]:%5s", address, port) == 2 &&
                starts_with(address, loopback->prefix) && same(address + length, "@"))
                port_set_add(ports, (uint16_t)strtoul(port, NULL, 10));
        } else if (!is_heading) {
            /* Listeners come first, with the state 0A. */
            if (sscanf(line, "%*s %32[^:]:%4s %*s %2s", address, port, state) != 3 || !same(state, "0A"))
                break;
            if (is_reachable(address))
                port_set_add(ports, (uint16_t)strtoul(port, NULL, 16));
        }
    }
    return fclose(table);
}

int loopback_find_listeners(const struct job_loopback *loopback, struct port_set *ports)
{
    if (*loopback->prefix)
        return read_table(loopback, "unix", ports);
    read_table(loopback, "tcp6", ports);
    return read_table(loopback, "tcp", ports);
}

int loopback_connect(const struct job_loopback *loopback, unsigned family, uint16_t port)
{
    union address address;
    socklen_t length = address_on_loopback(&address, family, port);
    if (*loopback->prefix) {
        /* As address_of_port names it, in core/landlock/. */
        address.local = (struct sockaddr_un){.sun_family = AF_UNIX};
        length = offsetof(struct sockaddr_un, sun_path) + 1 +
                 (socklen_t)snprintf(address.local.sun_path + 1, sizeof address.local.sun_path - 1, "%s%c:%u",
                                     loopback->prefix, 0, port);
    }
    scoped_fd fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 || (connect(fd, &address.any, length) < 0 && errno != EINPROGRESS) ? -1 : take_fd(&fd);
}

/* On Linux, SO_REUSEADDR only passes over closed connections. A listener on a wildcard address is in the way.
 */
static int listen_on(unsigned family, uint16_t port)
{
    union address address;
    socklen_t length = address_on_loopback(&address, family, port);
    scoped_fd fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
                   bind(fd, &address.any, length) < 0 || listen(fd, SOMAXCONN) < 0
               ? -1
               : take_fd(&fd);
}

int loopback_listen(uint16_t port, int listeners[FAMILIES])
{
    listeners[0] = listen_on(0, port);
    listeners[1] = listeners[0] < 0 ? -1 : listen_on(1, port);
    if (listeners[0] >= 0 && (listeners[1] >= 0 || errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL))
        return 0;
    close_fd(&listeners[0]);
    return -1;
}
