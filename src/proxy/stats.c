#include "proxy/stats.h"

#include "util/units.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static struct tally *find_or_add(struct tally *tallies, size_t room, const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < room && *tallies[i].name && !same(tallies[i].name, name))
        i++;
    if (!*tallies[i].name)
        snprintf(tallies[i].name, sizeof tallies[i].name, "%s", i < room ? name : BLOCKED_OVERFLOW);
    pthread_mutex_unlock(&lock);
    return &tallies[i];
}

struct tally *stats_host(struct proxy_stats *stats, const struct endpoint *host)
{
    return find_or_add(stats->hosts, MAX_TALLIED_HOSTS, host->text);
}

void stats_refuse(struct proxy_stats *stats, const char *detail, const char *rule)
{
    char name[BLOCKED_DETAIL_BYTES];
    snprintf(name, sizeof name, "%s (%s)", detail, rule);
    find_or_add(stats->refusals, BLOCKED_PER_KIND, name)->count++;
}

static uint64_t take(_Atomic uint64_t *used, uint64_t limit, uint64_t wanted)
{
    uint64_t before = *used, granted;
    do
        granted = MIN(wanted, excess(limit, before));
    while (!atomic_compare_exchange_weak(used, &before, before + granted));
    return granted;
}

bool stats_take_request(struct proxy_stats *stats)
{
    return take(&stats->requests, stats->max_requests, 1);
}

uint64_t stats_bytes_left(const struct proxy_stats *stats)
{
    return excess(stats->max_bytes, stats->bytes);
}

size_t stats_take_bytes(struct proxy_stats *stats, _Atomic uint64_t *counter, size_t wanted)
{
    size_t granted = take(&stats->bytes, stats->max_bytes, wanted);
    *counter += granted;
    return granted;
}

static const char *name_of(const struct tally *tally)
{
    return arena_bytes(tally->name, strnlen(tally->name, sizeof tally->name));
}

void stats_report(const struct proxy_stats *stats, struct result *result)
{
    for (const struct tally *host = stats->hosts; host < stats->hosts + LENGTH(stats->hosts); host++)
        if (host->count)
            PUSH(result->network, (struct host_use){name_of(host), host->count, host->sent, host->received});
    for (size_t i = 0; i < LENGTH(stats->refusals); i++)
        if (stats->refusals[i].count)
            blocked_add_many(&result->blocked, BLOCKED_NETWORK, name_of(&stats->refusals[i]),
                             stats->refusals[i].count);
}
