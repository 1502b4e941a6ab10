/* Counts what the proxy has allowed and refused. The counts are in shared memory, so the supervisor can read
 * them after it kills the proxy. */
#pragma once

#include "result/result.h"
#include "util/endpoint.h"

#include <stdatomic.h>

enum { MAX_HOST_ROWS = 256 };

struct stats_row {
    char name[BLOCKED_DETAIL_BYTES];
    _Atomic uint64_t count, sent, received;
};

struct proxy_stats {
    uint64_t max_bytes, max_requests;
    _Atomic uint64_t bytes, requests;
    /* Set by a refusal, even one that the table has no room for. Not bool, since any value may be found here.
     */
    _Atomic int ran_out_of_bytes, ran_out_of_requests, met_unnamed_hello;
    /* The last row of each table counts everything that did not fit. */
    struct stats_row hosts[MAX_HOST_ROWS + 1], refusals[BLOCKED_PER_KIND + 1];
};

/* For the proxy's threads. */
struct stats_row *stats_host(struct proxy_stats *stats, const struct endpoint *host);
void stats_add_refusal(struct proxy_stats *stats, const char *detail, const char *rule);
bool stats_take_request(struct proxy_stats *stats);
uint64_t stats_bytes_left(const struct proxy_stats *stats);
/* Returns how many of the wanted bytes are within the limit, and adds that number to the counter. */
size_t stats_take_bytes(struct proxy_stats *stats, _Atomic uint64_t *counter, size_t wanted);

/* For the supervisor, after the proxy has exited. */
void stats_report(const struct proxy_stats *stats, struct result *result);
