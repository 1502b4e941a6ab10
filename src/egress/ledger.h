/* What the proxy has let through and refused. It is shared memory, so the supervisor still has it after
 * killing the proxy. */
#pragma once

#include "base/endpoint.h"
#include "plan/result.h"

#include <stdatomic.h>

enum { MAX_TALLIED_HOSTS = 64 };

struct tally {
    char name[BLOCKED_DETAIL_BYTES];
    _Atomic uint64_t count, sent, received;
};

struct ledger {
    uint64_t max_bytes, max_requests;
    _Atomic uint64_t bytes, requests;
    /* The last of each takes all that find no room. */
    struct tally hosts[MAX_TALLIED_HOSTS + 1], refusals[BLOCKED_PER_KIND + 1];
};

/* For the proxy's threads. */
struct tally *ledger_host(struct ledger *ledger, const struct endpoint *host);
void ledger_refuse(struct ledger *ledger, const char *detail, const char *rule);
bool ledger_take_request(struct ledger *ledger);
uint64_t ledger_bytes_left(const struct ledger *ledger);
/* Returns how many of them may pass, and adds those to the counter. */
size_t ledger_take_bytes(struct ledger *ledger, _Atomic uint64_t *counter, size_t wanted);

/* For the supervisor, once the proxy is dead. It trusts nothing in the ledger. */
void ledger_report(const struct ledger *ledger, struct result *result);
