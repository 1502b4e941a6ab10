/* Reads network.publish. */
#include "policy/ports.h"

#include "policy/profile/values.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

/* Returns 0 if the text is no port. */
static uint16_t read_port(const char *text, size_t length)
{
    unsigned long port = length <= 5 && strspn(text, "0123456789") == length ? strtoul(text, NULL, 10) : 0;
    return port <= UINT16_MAX ? (uint16_t)port : 0;
}

static struct port_pair read_pair(const char *text)
{
    size_t first = strcspn(text, ":");
    const char *job = text[first] ? text + first + 1 : text;
    return (struct port_pair){read_port(text, first), read_port(job, strlen(job))};
}

int check_publish(struct text_setting *setting, struct error *error)
{
    struct port_pair pair = read_pair(setting->value);
    if (same(setting->value, "auto"))
        return 0;
    if (!pair.host || !pair.job)
        return fail(error,
                    "'%s' is not offered; write PORT, HOSTPORT:PORT or auto, with ports from 1 to 65535. The "
                    "address is always the host's loopback",
                    setting->value);
    if (pair.job < IPPORT_RESERVED)
        return fail(error, "a job cannot listen on a port below %d; have it use another, as in %u:8080",
                    IPPORT_RESERVED, pair.host);
    return 0;
}

static bool is_reserved(const struct port_plan *plan, uint16_t port)
{
    FOR_EACH (reserved, plan->reserved)
        if (*reserved == port)
            return true;
    return port < IPPORT_RESERVED;
}

bool port_is_unplanned(const struct port_plan *plan, uint16_t port)
{
    FOR_EACH (pair, plan->pairs)
        if (pair->job == port)
            return false;
    return !is_reserved(plan, port);
}

static int add_pair(struct port_plan *plan, struct port_pair pair, struct error *error)
{
    FOR_EACH (other, plan->pairs)
        if (other->host == pair.host)
            return other->job == pair.job ? 0
                                          : fail(error, "the host's port %u cannot lead to both %u and %u",
                                                 pair.host, other->job, pair.job);
    if (is_reserved(plan, pair.job))
        return fail(error, "port %u is also in network.allow_internal; have the job listen on another",
                    pair.job);
    if (plan->pairs.count == MAX_PUBLISHED_PORTS)
        return fail(error, "at most %d ports can be published", MAX_PUBLISHED_PORTS);
    PUSH(plan->pairs, pair);
    return 0;
}

int ports_choose(const struct profile *profile, struct port_plan *plan, struct error *error)
{
    *plan = (struct port_plan){0};
    FOR_EACH (rule, profile->network.allow_internal)
        PUSH(plan->reserved, read_pair(strrchr(rule->value, ':')).job);
    FOR_EACH (setting, profile->network.publish)
        if (same(setting->value, "auto"))
            plan->is_auto = true;
        else if (add_pair(plan, read_pair(setting->value), error) < 0)
            return fail_within(error, "%s: network.publish", setting->origin.place);
    return 0;
}
