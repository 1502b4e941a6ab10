#include "egress/ledger.h"

#include "base/units.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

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

struct tally *ledger_host(struct ledger *ledger, const struct endpoint *host)
{
    return find_or_add(ledger->hosts, MAX_TALLIED_HOSTS, host->text);
}

void ledger_refuse(struct ledger *ledger, const char *detail, const char *rule)
{
    char name[BLOCKED_DETAIL_BYTES];
    snprintf(name, sizeof name, "%s (%s)", detail, rule);
    find_or_add(ledger->refusals, BLOCKED_PER_KIND, name)->count++;
}

static uint64_t take(_Atomic uint64_t *used, uint64_t limit, uint64_t wanted)
{
    uint64_t before = *used, granted;
    do
        granted = MIN(wanted, excess(limit, before));
    while (!atomic_compare_exchange_weak(used, &before, before + granted));
    return granted;
}

bool ledger_take_request(struct ledger *ledger)
{
    return take(&ledger->requests, ledger->max_requests, 1);
}

uint64_t ledger_bytes_left(const struct ledger *ledger)
{
    return excess(ledger->max_bytes, ledger->bytes);
}

size_t ledger_take_bytes(struct ledger *ledger, _Atomic uint64_t *counter, size_t wanted)
{
    size_t granted = take(&ledger->bytes, ledger->max_bytes, wanted);
    *counter += granted;
    return granted;
}

static const char *name_of(const struct tally *tally)
{
    return keep_bytes(tally->name, strnlen(tally->name, sizeof tally->name));
}

void ledger_report(const struct ledger *ledger, struct result *result)
{
    for (const struct tally *host = ledger->hosts; host < ledger->hosts + LENGTH(ledger->hosts); host++)
        if (host->count)
            PUSH(result->network, (struct host_use){name_of(host), host->count, host->sent, host->received});
    for (size_t i = 0; i < LENGTH(ledger->refusals); i++)
        if (ledger->refusals[i].count)
            blocked_add_many(&result->blocked, BLOCKED_NETWORK, name_of(&ledger->refusals[i]),
                             ledger->refusals[i].count);
}
