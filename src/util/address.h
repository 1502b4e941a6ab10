/* Where an IP address leads. No I/O. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_INTERNAL,  /* loopback or private: network.allow_internal can open it */
    ADDRESS_FORBIDDEN, /* nothing opens it */
};

/* IPv4 is held in its mapped form, ::ffff:a.b.c.d. */
enum address_class address_classify(const struct in6_addr *address);
/* The IPv4 address that a NAT64 one stands for; any other as it is. */
struct in6_addr address_reached(const struct in6_addr *address);
bool address_of_socket(const struct sockaddr *socket_address, struct in6_addr *address);
/* Only the standard spellings: four decimal parts, or IPv6 with no brackets or zone. */
bool address_parse(const char *text, struct in6_addr *address);
