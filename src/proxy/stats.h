/* What the proxy has let through and refused. It is shared memory, so the supervisor still has it after
 * killing the proxy. */
#pragma once

#include "result/result.h"
#include "util/endpoint.h"

#include <stdatomic.h>

enum { MAX_TALLIED_HOSTS = 64 };

struct tally {
    char name[BLOCKED_DETAIL_BYTES];
    _Atomic uint64_t count, sent, received;
};

struct proxy_stats {
    uint64_t max_bytes, max_requests;
    _Atomic uint64_t bytes, requests;
    /* The last of each takes all that find no room. */
    struct tally hosts[MAX_TALLIED_HOSTS + 1], refusals[BLOCKED_PER_KIND + 1];
};

/* For the proxy's threads. */
struct tally *stats_host(struct proxy_stats *stats, const struct endpoint *host);
void stats_refuse(struct proxy_stats *stats, const char *detail, const char *rule);
bool stats_take_request(struct proxy_stats *stats);
uint64_t stats_bytes_left(const struct proxy_stats *stats);
/* Returns how many of them may pass, and adds those to the counter. */
size_t stats_take_bytes(struct proxy_stats *stats, _Atomic uint64_t *counter, size_t wanted);

/* For the supervisor, once the proxy is dead. It trusts nothing in the ledger. */
void stats_report(const struct proxy_stats *stats, struct result *result);
