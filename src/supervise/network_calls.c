/* Run by the supervisor: records the addresses that the job names and cannot reach. It refuses nothing. */
#include "supervise/calls.h"

#include "limits/sockets.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/un.h>
#include <sys/xattr.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static bool is_loopback(const union address *address)
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (address->any.sa_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(v6))
        return IN6_IS_ADDR_LOOPBACK(v6) || IN6_IS_ADDR_UNSPECIFIED(v6);
    uint32_t v4 = ntohl(address->any.sa_family == AF_INET ? address->v4.sin_addr.s_addr : v6->s6_addr32[3]);
    return v4 >> 24 == IN_LOOPBACKNET || v4 == INADDR_ANY;
}

static bool is_tcp(const struct seccomp_notif *call)
{
    char path[64], protocol[16] = "";
    snprintf(path, sizeof path, "/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
    return getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1) > 0 &&
           starts_with(protocol, "TCP");
}

/* With nothing listening inside, the job was after a service of the host's. */
static void record_loopback(struct seccomp_notify *notify, uint16_t port, const char *detail)
{
    int listening = sockets_has_listener(notify->sandbox->monitors[MONITOR_SOCKETS], port);
    if (listening)
        notify->last_own_port = port;
    for (size_t i = 0; i < notify->unanswered_count; i++) {
        struct unanswered *known = &notify->unanswered[i];
        if (known->port == port && listening) {
            known->count = 0;
        } else if (same(known->detail, detail)) {
            known->count++;
            return;
        }
    }
    if (!listening && notify->unanswered_count < MAX_UNANSWERED_PORTS) {
        struct unanswered *new = &notify->unanswered[notify->unanswered_count++];
        *new = (struct unanswered){.port = port, .count = 1};
        snprintf(new->detail, sizeof new->detail, "%s", detail);
    } else if (!listening) {
        blocked_add(notify->blocked, BLOCKED_NETWORK, detail);
    }
}

/* What reaches one of the proxy's listeners is for the proxy to allow or to record. */
static void record_remote(struct seccomp_notify *notify, const struct seccomp_notif *call,
                          const union address *address)
{
    const struct network_spec *network = &notify->sandbox->spec->network;
    struct tcp_address at = tcp_address_of(&address->any);
    struct endpoint host;
    if (host_at_address(network, notify->names, &at, &host) < 0)
        return;
    bool has_link = notify->sandbox->has_link, is_allowed = network_rule_for(network, &host),
         is_heard = false;
    FOR_EACH (listener, network->listeners)
        is_heard |=
            !host.is_address && listener->port == at.port && IN6_IS_ADDR_UNSPECIFIED(&listener->address);
    if (!has_link || !(is_allowed || (is_heard && is_tcp(call))))
        blocked_add(notify->blocked, BLOCKED_NETWORK, host.text);
}

void on_address(struct seccomp_notify *notify, const struct seccomp_notif *call, uint64_t at, uint64_t length)
{
    union address address = {.local = {0}};
    read_job(call, at, &address, MIN((uint32_t)length, sizeof address.local - 1));
    int family = address.any.sa_family;
    if (family == AF_UNIX && socket_is_hosts_service(notify->sandbox->spec, address.local.sun_path))
        blocked_add(notify->blocked, BLOCKED_NETWORK, address.local.sun_path);
    else if (family == AF_UNIX && notify->sandbox->spec->reports_paths)
        record_path(notify, call, AT_FDCWD, address.local.sun_path, true);
    if (family != AF_INET && family != AF_INET6)
        return;

    char host[INET6_ADDRSTRLEN], detail[sizeof notify->unanswered->detail];
    uint16_t port = ntohs(address.v4.sin_port);
    inet_ntop(family, family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr, host,
              sizeof host);
    snprintf(detail, sizeof detail, family == AF_INET ? "%s:%u" : "[%s]:%u", host, port);
    if (!is_loopback(&address) && notify->names)
        record_remote(notify, call, &address);
    else if (!is_loopback(&address))
        blocked_add(notify->blocked, BLOCKED_NETWORK, detail);
    else if (port && port != notify->last_own_port && is_tcp(call))
        record_loopback(notify, port, detail);
}

void on_message(struct seccomp_notify *notify, const struct seccomp_notif *call)
{
    struct msghdr message = {0};
    if (read_job(call, call->data.args[1], &message, sizeof message) == sizeof message && message.msg_name)
        on_address(notify, call, (uintptr_t)message.msg_name, message.msg_namelen);
}

void notify_report_ports(struct seccomp_notify *notify)
{
    for (size_t i = 0; i < notify->unanswered_count; i++)
        if (notify->unanswered[i].count)
            blocked_add_many(notify->blocked, BLOCKED_NETWORK, notify->unanswered[i].detail,
                             notify->unanswered[i].count);
    notify->unanswered_count = 0;
}
