/* The network proxy: a process in the host's network namespace that listens on a socket in the sandbox's. */
#pragma once

#include "core/host_addresses.h"
#include "proxy/stats.h"
#include "util/buffer.h"

enum { MAX_CONNECTIONS = 512 };

struct proxy {
    const struct network_spec *network;
    struct proxy_stats *stats;
    const struct wildcard_names *names;
    string_list secrets; /* one for each credential */
    ARRAY(struct in6_addr) own_addresses;
};

/* Does everything that needs the caller's rights. Called before the proxy is confined. */
int proxy_prepare(struct proxy *proxy, struct buffer *authority, struct error *error);
/* Whether a new connection would have to wait. */
bool proxy_is_full(void);
/* The listeners come on `control`. */
_Noreturn void proxy_serve(const struct proxy *proxy, int control);
