/* Run by PID 1: a network of one loopback interface.
 *
 * Making a network namespace takes as long as building the whole root, so a helper does it meanwhile on
 * another core. The helper is only a short cut: if it fails, PID 1 does the same itself and reports the
 * cause. */
#include "jail/steps.h"

#include "base/fd.h"

#include <arpa/inet.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { DNS_PORT = 53 };

static int create_network(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(DNS_PORT), .sin_addr.s_addr = inet_addr(RESOLVER_ADDRESS)};
    scoped_fd resolver =
        unshare(CLONE_NEWNET) < 0 ? -1 : socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (resolver < 0 || ioctl(resolver, SIOCSIFFLAGS, &loopback) < 0 ||
        bind(resolver, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return take_fd(&resolver);
}

static _Noreturn void help(int channel)
{
    int resolver = create_network();
    _exit(resolver < 0 || send_with_fds(channel, "", 1, &resolver, 1) < 0);
}

void network_begin(struct network *network)
{
    cpu_set_t elsewhere;
    network->helper = -1;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof elsewhere, &elsewhere) < 0 || CPU_COUNT(&elsewhere) < 2 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, network->channel) < 0)
        return;
    /* Not in our memory, where it would share errno with us. */
    network->helper = (pid_t)syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL);
    if (network->helper == 0)
        help(network->channel[1]);
    close(network->channel[1]);
    CPU_CLR((size_t)here, &elsewhere);
    if (network->helper > 0)
        sched_setaffinity(network->helper, sizeof elsewhere, &elsewhere);
}

int network_enter(const struct network *network)
{
    int resolver = -1;
    if (network->helper > 0) {
        char nothing;
        receive_with_fds(network->channel[0], &nothing, 1, &resolver, 1);
        /* It still has the caller's uid and every capability, so it must be gone before the job starts. */
        must(TEMP_FAILURE_RETRY(waitpid(network->helper, NULL, 0)), "wait for the network namespace");
    }
    if (resolver < 0)
        return must(create_network(), "create a network namespace with a loopback interface");
    scoped_fd made = must(ioctl(resolver, SIOCGSKNS), "open the network namespace");
    must(setns(made, CLONE_NEWNET), "enter the network namespace");
    return resolver;
}

int network_listen_for_proxy(void)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(PROXY_PORT), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket for the proxy");
    must(bind(listener, (struct sockaddr *)&address, sizeof address), "bind the proxy's port");
    must(listen(listener, SOMAXCONN), "listen on the proxy's port");
    return listener;
}

/* These settings are the network namespace's own. Together they make SOCKET_BUFFER_BOUND. */
void network_bound_buffers(int root)
{
    must(write_text_at(root, "proc/sys/net/ipv4/tcp_rmem", "4096 131072 262144"),
         "bound TCP's receive buffers");
    must(write_text_at(root, "proc/sys/net/ipv4/tcp_wmem", "4096 16384 262144"), "bound TCP's send buffers");
}
