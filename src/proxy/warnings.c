/* Run by the supervisor, after the job: warns of allowed hosts that were not reached. The job chose the text
 * of what was blocked, so a host is shown only once it has been parsed and matched to a rule. */
#include "proxy/warnings.h"

#include "util/units.h"

#include <stdio.h>
#include <string.h>

static void warn_of_budgets(const struct network_spec *network, const struct proxy_stats *stats,
                            struct result *result)
{
    const char *shared = network->used_requests ? ", which the session's steps share" : "";
    result->lost_data |= stats->ran_out_of_requests || stats->ran_out_of_bytes;
    if (stats->ran_out_of_requests)
        PUSH(result->warnings,
             arena_format("the network budget of %s request%s ran out%s; raise network.max_requests",
                          format_count(network->max_requests).text, network->max_requests == 1 ? "" : "s",
                          shared));
    if (stats->ran_out_of_bytes)
        PUSH(result->warnings, arena_format("the network budget of %s ran out%s; raise network.max_bytes",
                                            format_size(network->max_bytes).text, shared));
}

/* The rule that allows what the job looked up (a name) or connected to (an address and a port), or NULL. */
static const struct network_rule *rule_for_attempt(const struct network_spec *network, const char *detail,
                                                   struct endpoint *tried)
{
    struct error ignored;
    FOR_EACH (rule, network->rules) {
        if (endpoint_parse(detail, strlen(detail), rule->endpoint.port, tried, &ignored) < 0 ||
            tried->is_wildcard)
            return NULL;
        bool is_localhost = same(tried->host, "127.0.0.1") || same(tried->host, "::1");
        if (endpoint_matches(&rule->endpoint, tried) ||
            (is_localhost && same(rule->endpoint.host, "localhost") && tried->port == rule->endpoint.port))
            return rule;
    }
    return NULL;
}

static bool was_asked_for(const struct result *result, const struct endpoint *host)
{
    FOR_EACH (use, result->network)
        if (same(use->host, host->text))
            return true;
    return false;
}

static void warn_of_direct_attempts(const struct network_spec *network, struct result *result)
{
    const char *example = NULL;
    for (size_t i = 0; i < result->blocked.count; i++) {
        struct blocked_attempt *attempt = &result->blocked.attempts[i];
        struct endpoint tried;
        const struct network_rule *rule =
            attempt->kind == BLOCKED_NETWORK ? rule_for_attempt(network, attempt->detail, &tried) : NULL;
        if (!rule)
            continue;
        const struct endpoint *host = rule->endpoint.is_wildcard ? &tried : &rule->endpoint;
        /* Some clients look a name up, and then use the proxy all the same. */
        if (!example && (result->status != STATUS_OK || !was_asked_for(result, host)))
            example = arena_string(host->text);
        snprintf(attempt->detail, sizeof attempt->detail, "%s (" BLOCKED_DIRECT ")",
                 arena_string(attempt->detail));
    }
    if (example)
        PUSH(result->warnings,
             arena_format(
                 "%s is allowed, but plain TCP to it needs run.isolation = namespace and a kernel with veth; "
                 "allow the host by its exact name, or set the client to use the HTTP proxy at 127.0.0.1:%d",
                 example, PROXY_PORT));
}

void proxy_add_warnings(const struct network_spec *network, const struct proxy_stats *stats,
                        struct result *result)
{
    warn_of_budgets(network, stats, result);
    warn_of_direct_attempts(network, result);
    if (stats->met_unnamed_hello)
        PUSH(result->warnings,
             "a TLS client did not name its host, so the proxy refused it; Java does that for a name with no "
             "dot, so allow and use the host's full name or its address");
}
