/* Run by PID 1: creates a network namespace with only a loopback interface. */
#include "core/internal.h"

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

static int use_proxy_port(bool listens)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(PROXY_PORT), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    scoped_fd fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (listens ? bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0
                 : connect(fd, (struct sockaddr *)&address, sizeof address) < 0))
        return -1;
    return take_fd(&fd);
}

int proxy_port_listen(void)
{
    return use_proxy_port(true);
}

int proxy_port_connect(void)
{
    return use_proxy_port(false);
}

/* These settings apply only to this network namespace. They add up to SOCKET_BUFFER_BOUND. */
void network_bound_buffers(int root)
{
    must(write_text_at(root, "proc/sys/net/ipv4/tcp_rmem", "4096 131072 262144"),
         "bound TCP's receive buffers");
    must(write_text_at(root, "proc/sys/net/ipv4/tcp_wmem", "4096 16384 262144"), "bound TCP's send buffers");
}
