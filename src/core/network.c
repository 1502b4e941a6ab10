/* Run by PID 1: creates a network namespace with only a loopback interface. That takes as long as building
 * the root, so a helper thread does it on another core. If the helper fails, PID 1 tries again itself and
 * reports the cause. */
#include "core/internal.h"

#include "util/fd.h"

#include <arpa/inet.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { DNS_PORT = 53, HELPER_STACK_BYTES = 262144 };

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

static void *run_helper(void *context)
{
    struct network_setup *network = context;
    network->helper_id = gettid();
    network->resolver = create_network();
    network->is_made = true;
    return NULL;
}

void network_begin(struct network_setup *network, bool wants_helper)
{
    cpu_set_t elsewhere;
    pthread_attr_t attributes;
    *network = (struct network_setup){.resolver = -1};
    int here = sched_getcpu();
    if (!wants_helper || here < 0 || sched_getaffinity(0, sizeof elsewhere, &elsewhere) < 0 ||
        CPU_COUNT(&elsewhere) < 2)
        return;
    CPU_CLR((size_t)here, &elsewhere);
    network->has_helper = pthread_attr_init(&attributes) == 0 &&
                          pthread_attr_setstacksize(&attributes, HELPER_STACK_BYTES) == 0 &&
                          pthread_attr_setaffinity_np(&attributes, sizeof elsewhere, &elsewhere) == 0 &&
                          pthread_create(&network->helper, &attributes, run_helper, network) == 0;
}

int network_enter(struct network_setup *network)
{
    cpu_set_t here;
    if (network->has_helper) {
        /* If the helper is still waiting for a core, give it this one, which is about to be free. */
        CPU_ZERO(&here);
        CPU_SET((size_t)sched_getcpu(), &here);
        if (!network->is_made)
            pthread_setaffinity_np(network->helper, sizeof here, &here);
        /* The helper has the caller's uid and every capability, so it must be gone before the job starts. */
        must((errno = pthread_join(network->helper, NULL)) ? -1 : 0, "wait for the network namespace");
        while (tgkill(getpid(), network->helper_id, 0) == 0)
            sched_yield();
    }
    if (network->resolver < 0)
        return must_at(STAGE_UNSHARE, create_network(),
                       "create a network namespace with a loopback interface");
    scoped_fd made = must(ioctl(network->resolver, SIOCGSKNS), "open the network namespace");
    must(setns(made, CLONE_NEWNET), "enter the network namespace");
    return network->resolver;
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
