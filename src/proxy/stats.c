/* The proxy's threads update the counts here, and enforce the limits on bytes and requests. The supervisor
 * reads the counts, and distrusts them because the proxy faces the job. */
#include "proxy/stats.h"

#include "util/units.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static struct stats_row *find_or_add(struct stats_row *rows, size_t room, const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < room && *rows[i].name && !same(rows[i].name, name))
        i++;
    if (!*rows[i].name)
        snprintf(rows[i].name, sizeof rows[i].name, "%s", i < room ? name : BLOCKED_OVERFLOW);
    pthread_mutex_unlock(&lock);
    return &rows[i];
}

struct stats_row *stats_host(struct proxy_stats *stats, const struct endpoint *host)
{
    return find_or_add(stats->hosts, MAX_HOST_ROWS, host->text);
}

void stats_add_refusal(struct proxy_stats *stats, const char *detail, const char *rule)
{
    char name[BLOCKED_DETAIL_BYTES];
    snprintf(name, sizeof name, "%s (%s)", detail, rule);
    find_or_add(stats->refusals, BLOCKED_PER_KIND, name)->count++;
}

static uint64_t reserve(_Atomic uint64_t *used, uint64_t limit, uint64_t wanted)
{
    uint64_t before = *used, granted;
    do
        granted = MIN(wanted, excess(limit, before));
    while (!atomic_compare_exchange_weak(used, &before, before + granted));
    return granted;
}

bool stats_take_request(struct proxy_stats *stats)
{
    return reserve(&stats->requests, stats->max_requests, 1);
}

uint64_t stats_bytes_left(const struct proxy_stats *stats)
{
    return excess(stats->max_bytes, stats->bytes);
}

size_t stats_take_bytes(struct proxy_stats *stats, _Atomic uint64_t *counter, size_t wanted)
{
    size_t granted = reserve(&stats->bytes, stats->max_bytes, wanted);
    *counter += granted;
    return granted;
}

static const char *name_of(const struct stats_row *row)
{
    return arena_bytes(row->name, strnlen(row->name, sizeof row->name));
}

void stats_report(const struct proxy_stats *stats, struct result *result)
{
    for (const struct stats_row *host = stats->hosts; host < stats->hosts + LENGTH(stats->hosts); host++)
        if (host->count)
            PUSH(result->network, (struct host_use){name_of(host), host->count, host->sent, host->received});
    for (size_t i = 0; i < LENGTH(stats->refusals); i++)
        if (stats->refusals[i].count)
            blocked_add_many(&result->blocked, BLOCKED_NETWORK, name_of(&stats->refusals[i]),
                             stats->refusals[i].count);
}
