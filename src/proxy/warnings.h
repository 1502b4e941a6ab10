/* Tells the caller why an allowed host was not reached, since a client may hide that or misreport it. */
#pragma once

#include "proxy/stats.h"

/* For the supervisor, after stats_report. It also marks the entries of `blocked` that name an allowed host.
 */
void proxy_add_warnings(const struct network_spec *network, const struct proxy_stats *stats,
                        struct result *result);
