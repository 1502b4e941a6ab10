/* Run by PID 1: a network of one loopback interface. */
#include "jail/steps.h"

#include "base/fd.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { DNS_PORT = 53 };

int network_create(void)
{
    must(unshare(CLONE_NEWNET), "create a network namespace");
    int resolver = must(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "open a socket");
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    must(ioctl(resolver, SIOCSIFFLAGS, &loopback), "bring up the loopback interface");
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(DNS_PORT), .sin_addr.s_addr = inet_addr(RESOLVER_ADDRESS)};
    must(bind(resolver, (struct sockaddr *)&address, sizeof address), "listen for name look-ups");
    return resolver;
}

/* These settings are the network namespace's own. Together they make SOCKET_BUFFER_BOUND. */
void network_bound_buffers(int proc)
{
    must(write_text_at(proc, "sys/net/ipv4/tcp_rmem", "4096 131072 262144"), "bound TCP's receive buffers");
    must(write_text_at(proc, "sys/net/ipv4/tcp_wmem", "4096 16384 262144"), "bound TCP's send buffers");
}
