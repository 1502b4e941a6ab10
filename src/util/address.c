/* Classifies IP addresses. The proxy relies on this to keep a job away from private and metadata addresses.
 */
#include "util/address.h"

#include "util/memory.h"

#include <arpa/inet.h>
#include <string.h>

struct block {
    const char *start;
    unsigned bits;
    enum address_class class;
};

/* The first match decides. */
static const struct block blocks[] = {
    {"169.254.0.0", 16, ADDRESS_FORBIDDEN},     /* link-local, including most clouds' metadata */
    {"100.100.100.200", 32, ADDRESS_FORBIDDEN}, /* Alibaba's metadata */
    {"168.63.129.16", 32, ADDRESS_FORBIDDEN},   /* Azure's platform address */
    {"192.0.0.0", 24, ADDRESS_FORBIDDEN},       /* protocol assignments, including Oracle's old metadata */
    {"192.88.99.0", 24, ADDRESS_FORBIDDEN},     /* 6to4 relays */
    {"0.0.0.0", 8, ADDRESS_FORBIDDEN},
    {"224.0.0.0", 3, ADDRESS_FORBIDDEN}, /* multicast, reserved and broadcast */
    {"127.0.0.0", 8, ADDRESS_INTERNAL},
    {"10.0.0.0", 8, ADDRESS_INTERNAL},
    {"172.16.0.0", 12, ADDRESS_INTERNAL},
    {"192.168.0.0", 16, ADDRESS_INTERNAL},
    {"100.64.0.0", 10, ADDRESS_INTERNAL}, /* carrier NAT */
    {"198.18.0.0", 15, ADDRESS_INTERNAL}, /* benchmarking */
    {"0.0.0.0", 0, ADDRESS_PUBLIC},

    {"::1", 128, ADDRESS_INTERNAL},
    {"fd00:ec2::", 32, ADDRESS_FORBIDDEN}, /* Amazon's metadata */
    {"fd20:ce::", 32, ADDRESS_FORBIDDEN},  /* Google's */
    {"fd00:c1::", 32, ADDRESS_FORBIDDEN},  /* Oracle's */
    {"fc00::", 7, ADDRESS_INTERNAL},
    {"fec0::", 10, ADDRESS_INTERNAL},
    {"2001::", 23, ADDRESS_FORBIDDEN}, /* protocol assignments, including Teredo */
    {"2002::", 16, ADDRESS_FORBIDDEN}, /* 6to4 */
    {"2000::", 3, ADDRESS_PUBLIC},
};

static struct in6_addr map_ipv4(const void *ipv4)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xFF, [11] = 0xFF}};
    memcpy(address.s6_addr + 12, ipv4, 4);
    return address;
}

bool address_parse(const char *text, struct in6_addr *address)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address) == 1;
    *address = map_ipv4(&ipv4);
    return true;
}

bool address_of_socket(const struct sockaddr *socket_address, struct in6_addr *address)
{
    int family = socket_address ? socket_address->sa_family : AF_UNSPEC;
    if (family == AF_INET)
        *address = map_ipv4(&((const struct sockaddr_in *)socket_address)->sin_addr);
    if (family == AF_INET6)
        *address = ((const struct sockaddr_in6 *)socket_address)->sin6_addr;
    return family == AF_INET || family == AF_INET6;
}

struct tcp_address tcp_address_of(const struct sockaddr *socket_address)
{
    struct tcp_address found;
    memset(&found, 0, sizeof found);
    if (address_of_socket(socket_address, &found.address))
        found.port = ntohs(((const struct sockaddr_in *)socket_address)->sin_port);
    return found;
}

bool tcp_address_equals(const struct tcp_address *a, const struct tcp_address *b)
{
    return a->port == b->port && IN6_ARE_ADDR_EQUAL(&a->address, &b->address);
}

bool address_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

static bool is_within(const struct in6_addr *address, const char *start, unsigned bits)
{
    struct in6_addr first;
    address_parse(start, &first);
    bits += strchr(start, ':') ? 0 : 96;
    return memcmp(address, &first, bits / 8) == 0 &&
           (bits % 8 == 0 || (address->s6_addr[bits / 8] ^ first.s6_addr[bits / 8]) >> (8 - bits % 8) == 0);
}

static enum address_class look_up(const struct in6_addr *address)
{
    for (size_t i = 0; i < LENGTH(blocks); i++)
        if (is_within(address, blocks[i].start, blocks[i].bits))
            return blocks[i].class;
    return ADDRESS_FORBIDDEN;
}

struct in6_addr address_without_nat64(const struct in6_addr *address)
{
    /* On a network with only IPv6, NAT64 is how every IPv4 host is target. */
    return is_within(address, "64:ff9b::", 96) ? map_ipv4(address->s6_addr + 12) : *address;
}

enum address_class address_classify(const struct in6_addr *address)
{
    struct in6_addr target = address_without_nat64(address);
    if (memcmp(&target, address, sizeof target) != 0)
        return look_up(&target) == ADDRESS_PUBLIC ? ADDRESS_PUBLIC : ADDRESS_FORBIDDEN;
    bool is_isatap = (address->s6_addr[8] & ~2) == 0 && memcmp(address->s6_addr + 9, "\0\x5E\xFE", 3) == 0;
    return is_isatap ? ADDRESS_FORBIDDEN : look_up(address);
}
