/* Run by PID 1: links the sandbox's network namespace to a second one, which holds only the proxy's listeners
 * and has no route out. There they can take any address, and use none of the job's ports. */
#include "core/internal.h"

#include "core/host_addresses.h"
#include "util/fd.h"

#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/veth.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { LOOPBACK = 1, JOB_END = 100, PROXY_END, LINK_MTU = 65535 };

/* No rule can name these. With both families, getaddrinfo goes on offering both for localhost. */
static const char *const job_addresses[] = {"192.0.0.2", "2001:2::2"};

struct message {
    struct nlmsghdr header;
    char body[256];
};

static void *append(struct message *message, const void *bytes, size_t length)
{
    char *end = (char *)message + message->header.nlmsg_len;
    message->header.nlmsg_len += (uint32_t)NLMSG_ALIGN(length);
    return memcpy(end, bytes, length);
}

static void begin(struct message *message, uint16_t type, const void *fixed_part, size_t length)
{
    uint16_t flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
    *message =
        (struct message){.header = {.nlmsg_len = NLMSG_HDRLEN, .nlmsg_type = type, .nlmsg_flags = flags}};
    append(message, fixed_part, length);
}

static struct rtattr *add(struct message *message, uint16_t type, const void *value, size_t length)
{
    struct rtattr *added =
        append(message, &(struct rtattr){(uint16_t)RTA_LENGTH(length), type}, sizeof *added);
    append(message, value, length);
    return added;
}

/* Makes the attribute hold all that was added after it. */
static void enclose(struct message *message, struct rtattr *outer)
{
    outer->rta_len = (uint16_t)((char *)message + message->header.nlmsg_len - (char *)outer);
}

static int submit(int netlink, struct message *message)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } reply;
    if (write(netlink, message, message->header.nlmsg_len) < 0 || read(netlink, &reply, sizeof reply) < 0)
        return -1;
    errno = -reply.outcome.error;
    return errno && errno != EEXIST ? -1 : 0;
}

/* Both ends have one hardware address, so neither has to ask for the other's. */
static void describe_end(struct message *message)
{
    add(message, IFLA_IFNAME, "eth0", sizeof "eth0");
    add(message, IFLA_ADDRESS, "\2\0\0\0\0\1", 6);
    add(message, IFLA_MTU, &(uint32_t){LINK_MTU}, sizeof(uint32_t));
}

static int create_pair(int netlink, int job_namespace)
{
    struct message message;
    begin(&message, RTM_NEWLINK, &(struct ifinfomsg){.ifi_index = PROXY_END}, sizeof(struct ifinfomsg));
    describe_end(&message);
    struct rtattr *info = add(&message, IFLA_LINKINFO, "", 0);
    add(&message, IFLA_INFO_KIND, "veth", sizeof "veth");
    struct rtattr *data = add(&message, IFLA_INFO_DATA, "", 0);
    struct rtattr *peer =
        add(&message, VETH_INFO_PEER, &(struct ifinfomsg){.ifi_index = JOB_END}, sizeof(struct ifinfomsg));
    describe_end(&message);
    add(&message, IFLA_NET_NS_FD, &job_namespace, sizeof job_namespace);
    enclose(&message, peer), enclose(&message, data), enclose(&message, info);
    return submit(netlink, &message);
}

static void bring_up(int netlink, int device)
{
    struct message message;
    unsigned flags = IFF_UP | IFF_NOARP;
    begin(&message, RTM_SETLINK,
          &(struct ifinfomsg){.ifi_index = device, .ifi_flags = flags, .ifi_change = flags},
          sizeof(struct ifinfomsg));
    must(submit(netlink, &message), "bring up the link to the proxy");
}

static uint8_t family_of(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address) ? AF_INET : AF_INET6;
}

static uint8_t bits_of(const struct in6_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(address) ? 32 : 128;
}

/* A host may have no IPv6. Its addresses are then unreachable. */
static void submit_for(int netlink, struct message *message, uint16_t type, const struct in6_addr *address)
{
    size_t length = bits_of(address) / 8;
    add(message, type, address->s6_addr + sizeof *address - length, length);
    must(submit(netlink, message) < 0 && family_of(address) == AF_INET ? -1 : 0,
         "set up the link to the proxy");
}

/* A route to the loopback makes its addresses local. Only the local table can do that. */
static void add_route(int netlink, struct in6_addr to, uint8_t bits, int device)
{
    struct message message;
    struct rtmsg route = {.rtm_family = family_of(&to),
                          .rtm_dst_len = bits,
                          .rtm_table = device == JOB_END ? RT_TABLE_MAIN : RT_TABLE_LOCAL,
                          .rtm_protocol = RTPROT_STATIC,
                          .rtm_scope = device == LOOPBACK ? RT_SCOPE_HOST : RT_SCOPE_LINK,
                          .rtm_type = device == LOOPBACK ? RTN_LOCAL : RTN_UNICAST};
    begin(&message, RTM_NEWROUTE, &route, sizeof route);
    add(&message, RTA_OIF, &device, sizeof device);
    submit_for(netlink, &message, RTA_DST, &to);
}

static void add_default_routes(int netlink, int device)
{
    add_route(netlink, host_address_in("0.0.0.0", 0), 0, device);
    add_route(netlink, in6addr_any, 0, device);
}

static void add_routes(int job_side, int proxy_side, const struct network_spec *network)
{
    add_default_routes(proxy_side, LOOPBACK);
    for (size_t i = 0; i < LENGTH(job_addresses); i++) {
        struct message message;
        struct in6_addr own;
        address_parse(job_addresses[i], &own);
        struct ifaddrmsg address = {family_of(&own), bits_of(&own), IFA_F_NODAD, RT_SCOPE_UNIVERSE, JOB_END};
        begin(&message, RTM_NEWADDR, &address, sizeof address);
        submit_for(job_side, &message, IFA_LOCAL, &own);
        add_route(proxy_side, own, bits_of(&own), PROXY_END);
    }
    FOR_EACH (rule, network->rules)
        if (rule->endpoint.is_wildcard && !*rule->endpoint.host)
            add_default_routes(job_side, JOB_END);
        else if (rule->endpoint.is_wildcard)
            add_route(job_side, host_address_in(WILDCARD_ADDRESSES, 0), 16, JOB_END);
        else if (!address_is_loopback(&rule->inside))
            add_route(job_side, rule->inside, bits_of(&rule->inside), JOB_END);
}

static int open_netlink(void)
{
    return must(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), "open a routing socket");
}

bool proxy_link_enter(const struct network_spec *network)
{
    scoped_fd job_side = open_netlink();
    scoped_fd job_namespace = must(ioctl(job_side, SIOCGSKNS), "open the network namespace");
    if (unshare(CLONE_NEWNET) < 0)
        return false;
    scoped_fd proxy_side = open_netlink();
    if (create_pair(proxy_side, job_namespace) < 0)
        return false;
    bring_up(proxy_side, LOOPBACK);
    bring_up(proxy_side, PROXY_END);
    bring_up(job_side, JOB_END);
    add_routes(job_side, proxy_side, network);
    return true;
}
