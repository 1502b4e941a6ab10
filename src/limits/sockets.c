/* Lists the job's sockets with netlink sock_diag, and adds up the memory in their buffers. */
#include "limits/sockets.h"

#include "core/init.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stdalign.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

enum { SOCKET_OVERHEAD = 2048 };

struct query {
    struct nlmsghdr header;
    union {
        struct inet_diag_req_v2 inet;
        struct unix_diag_req local;
    };
};

static bool find_attribute(const char *attributes, size_t length, int type, void *value, size_t size)
{
    struct nlattr attribute;
    for (size_t step; length >= sizeof attribute + size; attributes += step, length -= step) {
        memcpy(&attribute, attributes, sizeof attribute);
        if (attribute.nla_len < sizeof attribute)
            break;
        if (attribute.nla_type == type)
            return memcpy(value, attributes + sizeof attribute, size);
        step = MIN((attribute.nla_len + 3U) & ~3U, length);
    }
    return false;
}

static void count_socket(const char *attributes, size_t length, int memory_attribute,
                         struct socket_totals *totals)
{
    uint32_t memory[SK_MEMINFO_OPTMEM + 1];
    if (!find_attribute(attributes, length, memory_attribute, memory, sizeof memory))
        return;
    totals->count++;
    totals->bytes += (uint64_t)SOCKET_OVERHEAD + memory[SK_MEMINFO_RMEM_ALLOC] +
                     memory[SK_MEMINFO_WMEM_ALLOC] + memory[SK_MEMINFO_WMEM_QUEUED] +
                     memory[SK_MEMINFO_OPTMEM];
}

/* A closed peer is not listed. It holds only what this end has yet to read, at worst a byte per packet. */
static void count_closed_peer(const char *attributes, size_t length, struct socket_totals *totals)
{
    uint32_t peer, unread;
    if (find_attribute(attributes, length, UNIX_DIAG_PEER, &peer, sizeof peer) && peer == 0 &&
        find_attribute(attributes, length, UNIX_DIAG_RQLEN, &unread, sizeof unread)) {
        totals->count++;
        totals->bytes += MIN((uint64_t)SOCKET_OVERHEAD * (1 + (uint64_t)unread), SOCKET_BUFFER_BOUND);
    }
}

static bool is_wanted(const char *message, struct socket_totals *totals)
{
    struct unix_diag_msg local;
    if (!totals->only)
        return true;
    memcpy(&local, message, sizeof local);
    bool is_match = local.udiag_type == SOCK_STREAM && has_inode(totals->only, local.udiag_ino);
    totals->matches += is_match;
    return is_match;
}

static bool is_bound_to(const char *attributes, size_t length, const struct stat *file)
{
    struct unix_diag_vfs bound;
    /* The device is in the kernel's own form. A file system with no disk may give stat another. */
    return find_attribute(attributes, length, UNIX_DIAG_VFS, &bound, sizeof bound) &&
           bound.udiag_vfs_ino == (uint32_t)file->st_ino &&
           (!major(file->st_dev) || bound.udiag_vfs_dev == (major(file->st_dev) << 20 | minor(file->st_dev)));
}

static int run_query(int diag, struct query query, struct socket_totals *totals)
{
    static alignas(struct nlmsghdr) char reply[32768];
    bool is_unix = query.local.sdiag_family == AF_UNIX;
    size_t header_bytes = NLMSG_SPACE(is_unix ? sizeof(struct unix_diag_msg) : sizeof(struct inet_diag_msg));
    query.header = (struct nlmsghdr){.nlmsg_len = sizeof query,
                                     .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                                     .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    if (send(diag, &query, sizeof query, 0) < 0)
        return -1;
    for (ssize_t got; (got = recv(diag, reply, sizeof reply, MSG_DONTWAIT)) > 0;) {
        struct nlmsghdr header;
        for (size_t at = 0; at + sizeof header <= (size_t)got; at += NLMSG_ALIGN(header.nlmsg_len)) {
            memcpy(&header, reply + at, sizeof header);
            if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY || header.nlmsg_len < header_bytes) {
                int failure;
                memcpy(&failure, reply + at + sizeof header, sizeof failure);
                return header.nlmsg_type == NLMSG_DONE && !failure ? 0 : -1;
            }
            totals->matches += totals->file && is_bound_to(reply + at + header_bytes,
                                                           header.nlmsg_len - header_bytes, totals->file);
            if (!is_wanted(reply + at + sizeof header, totals))
                continue;
            count_socket(reply + at + header_bytes, header.nlmsg_len - header_bytes,
                         is_unix ? UNIX_DIAG_MEMINFO : INET_DIAG_SKMEMINFO, totals);
            if (is_unix &&
                reply[at + sizeof header + offsetof(struct unix_diag_msg, udiag_type)] == SOCK_STREAM)
                count_closed_peer(reply + at + header_bytes, header.nlmsg_len - header_bytes, totals);
        }
    }
    return -1;
}

static int query_ipv4_and_ipv6(int diag, uint8_t protocol, uint32_t states, uint16_t port,
                               struct socket_totals *totals)
{
    struct query query = {.inet = {.sdiag_family = AF_INET,
                                   .sdiag_protocol = protocol,
                                   .idiag_ext = 1 << (INET_DIAG_SKMEMINFO - 1),
                                   .idiag_states = states,
                                   .id.idiag_sport = htons(port)}};
    int outcome = run_query(diag, query, totals);
    query.inet.sdiag_family = AF_INET6;
    run_query(diag, query, totals);
    return outcome;
}

struct socket_totals sockets_measure_local(int diag)
{
    return sockets_measure_streams(diag, NULL);
}

struct socket_totals sockets_measure_streams(int diag, const inode_list *only)
{
    struct socket_totals totals = {.only = only};
    run_query(
        diag,
        (struct query){.local = {.sdiag_family = AF_UNIX,
                                 .udiag_states = ~0U,
                                 .udiag_show = UDIAG_SHOW_MEMINFO | UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN}},
        &totals);
    return totals;
}

struct socket_totals sockets_measure_internet(int diag)
{
    struct socket_totals totals = {0};
    query_ipv4_and_ipv6(diag, IPPROTO_TCP, ~(1U << TCP_TIME_WAIT), 0, &totals);
    query_ipv4_and_ipv6(diag, IPPROTO_UDP, ~0U, 0, &totals);
    return totals;
}

bool sockets_has_file(int diag, const struct stat *file)
{
    struct socket_totals totals = {.file = file};
    run_query(
        diag,
        (struct query){.local = {.sdiag_family = AF_UNIX, .udiag_states = ~0U, .udiag_show = UDIAG_SHOW_VFS}},
        &totals);
    return totals.matches;
}

int sockets_has_listener(int diag, uint16_t port)
{
    struct socket_totals totals = {0};
    int outcome = query_ipv4_and_ipv6(diag, IPPROTO_TCP, 1U << TCP_LISTEN, port, &totals);
    return outcome < 0 ? -1 : totals.count > 0;
}
