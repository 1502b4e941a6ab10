/* Run by the supervisor and the proxy. The names and addresses are the job's, and are distrusted. */
#include "core/host_addresses.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PROBES = 256 };

struct in6_addr host_address_in(const char *first, size_t offset)
{
    struct in6_addr address;
    address_parse(first, &address);
    address.s6_addr32[3] = htonl(ntohl(address.s6_addr32[3]) + (uint32_t)offset);
    return address;
}

static bool is_named_by_rule(const struct network_spec *network, const struct in6_addr *address)
{
    FOR_EACH (rule, network->rules)
        if (IN6_ARE_ADDR_EQUAL(&rule->inside, address))
            return true;
    return false;
}

/* A name keeps its place for good, since a client may remember the address. */
static bool place_name(const struct network_spec *network, struct wildcard_names *known, const char *name,
                       struct in6_addr *address)
{
    size_t hash = 0;
    for (const char *at = name; *at; at++)
        hash = hash * 131 + (unsigned char)*at;
    for (size_t probe = 0; probe < MAX_PROBES; probe++) {
        size_t place = (hash + probe * probe) % MAX_WILDCARD_NAMES;
        char *slot = known->names[place];
        *address = host_address_in(WILDCARD_ADDRESSES, place);
        if (!*slot && !is_named_by_rule(network, address))
            memcpy(slot, name, strlen(name) + 1);
        if (strncmp(slot, name, sizeof *known->names) == 0)
            return true;
    }
    return false;
}

bool host_address_for(const struct network_spec *network, struct wildcard_names *known, const char *name,
                      struct in6_addr *address)
{
    struct endpoint host;
    if (!network->has_link || strchr(name, ':') ||
        endpoint_parse(name, strlen(name), 1, &host, &(struct error){0}) < 0 || host.is_address)
        return false;
    bool has_wildcard = false;
    FOR_EACH (rule, network->rules) {
        host.port = rule->endpoint.port;
        if (!endpoint_matches(&rule->endpoint, &host))
            continue;
        *address = rule->inside;
        if (!rule->endpoint.is_wildcard)
            return true;
        has_wildcard = true;
    }
    return has_wildcard && place_name(network, known, host.host, address);
}

/* Several rules can share an address, as localhost and 127.0.0.1 do. The one with a credential comes first.
 */
static const struct network_rule *rule_at(const struct network_spec *network, const struct tcp_address *at)
{
    const struct network_rule *found = NULL;
    FOR_EACH (rule, network->rules) {
        bool has_port = rule->endpoint.port == at->port;
        if (rule->endpoint.is_wildcard ||
            (!IN6_ARE_ADDR_EQUAL(&rule->inside, &at->address) &&
             !(IN6_IS_ADDR_LOOPBACK(&at->address) && same(rule->endpoint.host, "localhost"))))
            continue;
        FOR_EACH (credential, network->credentials)
            if (has_port && same(credential->host.text, rule->endpoint.text))
                return rule;
        if (!found || (has_port && found->endpoint.port != at->port))
            found = rule;
    }
    return found;
}

int host_at_address(const struct network_spec *network, const struct wildcard_names *known,
                    const struct tcp_address *at, struct endpoint *host)
{
    char name[MAX_HOST + 1], text[ENDPOINT_TEXT];
    const struct network_rule *rule = rule_at(network, at);
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&at->address);
    uint32_t place =
        ntohl(at->address.s6_addr32[3]) - ntohl(host_address_in(WILDCARD_ADDRESSES, 0).s6_addr32[3]);
    if (rule)
        memcpy(name, rule->endpoint.host, sizeof name);
    else if (known && is_v4 && place < MAX_WILDCARD_NAMES && *known->names[place])
        snprintf(name, sizeof name, "%.*s", MAX_HOST, known->names[place]);
    else
        inet_ntop(is_v4 ? AF_INET : AF_INET6, at->address.s6_addr + (is_v4 ? 12 : 0), name, sizeof name);
    snprintf(text, sizeof text, strchr(name, ':') ? "[%s]:%u" : "%s:%u", name, at->port);
    return endpoint_parse(text, strlen(text), 0, host, &(struct error){0});
}
