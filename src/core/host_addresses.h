/* The addresses that stand for allowed hosts inside the sandbox. The name server gives them out, and the
 * proxy learns from a connection's address which host the job wants. They grant nothing: the proxy checks
 * each host. */
#pragma once

#include "core/spec.h"

/* Some clients refuse a private address, so these are from a public block. No packet leaves the sandbox. A
 * rule's exact name has one from the first range, and a name that a wildcard allows has one from the second.
 */
#define EXACT_NAME_ADDRESSES "11.83.0.0"
#define WILDCARD_ADDRESSES "11.84.0.0"
enum { MAX_WILDCARD_NAMES = 16384 };

/* In memory that the supervisor shares with the proxy. A name's position gives its address. */
struct wildcard_names {
    char names[MAX_WILDCARD_NAMES][MAX_HOST + 1];
};

/* The IPv4 address that is `offset` after `first`. */
struct in6_addr host_address_in(const char *first, size_t offset);
/* False if no rule allows the name. It looks nothing up. */
bool host_address_for(const struct network_spec *network, struct wildcard_names *known, const char *name,
                      struct in6_addr *address);
/* The host that the job means by this address. An address that stands for no name means itself. */
int host_at_address(const struct network_spec *network, const struct wildcard_names *known,
                    const struct tcp_address *at, struct endpoint *host);
