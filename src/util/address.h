/* Classifies IP addresses as public, internal or forbidden. It does no I/O. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

struct tcp_address {
    struct in6_addr address;
    uint16_t port;
};

enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_INTERNAL,  /* loopback or private: needs network.allow_internal */
    ADDRESS_FORBIDDEN, /* no rule can allow it */
};

/* IPv4 is held in its mapped form, ::ffff:a.b.c.d. */
enum address_class address_classify(const struct in6_addr *address);
/* Returns the IPv4 address inside a NAT64 address. Other addresses are unchanged. */
struct in6_addr address_without_nat64(const struct in6_addr *address);
bool address_of_socket(const struct sockaddr *socket_address, struct in6_addr *address);
/* The port is 0 if it is not an IP address. */
struct tcp_address tcp_address_of(const struct sockaddr *socket_address);
bool tcp_address_equals(const struct tcp_address *a, const struct tcp_address *b);
bool address_is_loopback(const struct in6_addr *address);
/* Accepts only the standard spellings: four decimal parts, or IPv6 with no brackets or zone. */
bool address_parse(const char *text, struct in6_addr *address);
