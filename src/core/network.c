/* Run by PID 1: creates a network namespace with a loopback interface, and the proxy's listeners. */
#include "core/internal.h"

#include "core/host_addresses.h"
#include "util/fd.h"

#include <arpa/inet.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { DNS_PORT = 53 };

int network_create(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(DNS_PORT), .sin_addr.s_addr = inet_addr(RESOLVER_ADDRESS)};
    int resolver =
        unshare(CLONE_NEWNET) < 0 ? -1 : socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool is_made = resolver >= 0 && ioctl(resolver, SIOCSIFFLAGS, &loopback) == 0 &&
                   bind(resolver, (struct sockaddr *)&address, sizeof address) == 0;
    return must_at(STAGE_UNSHARE, is_made ? resolver : -1,
                   "create a network namespace with a loopback interface");
}

void network_enter(int resolver)
{
    scoped_fd made = must(ioctl(resolver, SIOCGSKNS), "open the network namespace");
    must(setns(made, CLONE_NEWNET), "enter the network namespace");
}

static int open_tcp(const struct tcp_address *at, bool listens)
{
    struct sockaddr_in v4 = {AF_INET, htons(at->port), {at->address.s6_addr32[3]}, {0}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = v4.sin_port, .sin6_addr = at->address};
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&at->address);
    const struct sockaddr *address = is_v4 ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6;
    socklen_t length = is_v4 ? sizeof v4 : sizeof v6;
    scoped_fd fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || (listens ? bind(fd, address, length) < 0 || listen(fd, SOMAXCONN) < 0
                           : connect(fd, address, length) < 0))
        return -1;
    return take_fd(&fd);
}

int proxy_port_connect(const struct tcp_address *at)
{
    return open_tcp(at, false);
}

int proxy_ports_listen(const struct network_spec *network, bool beyond_link,
                       int (*deliver)(int listener, int to), int to)
{
    FOR_EACH (at, network->listeners) {
        if (IN6_IS_ADDR_UNSPECIFIED(&at->address) != beyond_link)
            continue;
        scoped_fd listener = open_tcp(at, true);
        /* A host may have no IPv6. */
        if (listener < 0 && beyond_link)
            listener = open_tcp(&(struct tcp_address){host_address_in("0.0.0.0", 0), at->port}, true);
        if (listener < 0 ? !IN6_IS_ADDR_LOOPBACK(&at->address) : deliver(listener, to) < 0)
            return -1;
    }
    return 0;
}

static int report_listener(int listener, int unused)
{
    setup_report(&(struct init_report){.event = INIT_LISTENS}, &listener, 1);
    return unused;
}

void network_listen_for_proxy(const struct sandbox_spec *spec, int resolver, int root)
{
    must(proxy_ports_listen(&spec->network, false, report_listener, 0), "listen on the proxy's ports");
    /* If the kernel cannot make the link, those hosts are reached only by way of HTTP. */
    if (spec->network.has_link && proxy_link_enter(&spec->network)) {
        if (spec->bounds_kernel_memory)
            network_bound_buffers(root);
        must(proxy_ports_listen(&spec->network, true, report_listener, 0), "listen on the proxy's ports");
    }
    network_enter(resolver);
    setup_report(&(struct init_report){.event = INIT_LISTENS}, NULL, 0);
}

/* These settings apply only to this network namespace. They add up to SOCKET_BUFFER_BOUND. */
void network_bound_buffers(int root)
{
    must(write_text_at(root, "proc/sys/net/ipv4/tcp_rmem", "4096 131072 262144"),
         "bound TCP's receive buffers");
    must(write_text_at(root, "proc/sys/net/ipv4/tcp_wmem", "4096 16384 262144"), "bound TCP's send buffers");
}
