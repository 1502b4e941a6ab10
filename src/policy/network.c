/* The proxy's rules, and what the job needs in order to find and trust the proxy. */
#include "policy/internal.h"

#include "core/host_addresses.h"
#include "policy/profile/values.h"
#include "policy/system/system.h"
#include "util/buffer.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"

#include <stdlib.h>
#include <string.h>

static const char *const system_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                             "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                             "/etc/ssl/cert.pem"};

/* The profile has checked it. */
static struct endpoint endpoint_of(const char *text)
{
    struct endpoint endpoint;
    struct error ignored;
    endpoint_parse(text, strlen(text), 0, &endpoint, &ignored);
    return endpoint;
}

static const struct text_setting *labelled(const list_setting *list, const char *label)
{
    FOR_EACH (setting, *list)
        if (same(setting->label, label) && *setting->value)
            return setting;
    return NULL;
}

static int add_request_rules(const list_setting *rules, struct credential *credential, struct error *error)
{
    bool is_narrow = false;
    FOR_EACH (rule, *rules) {
        is_narrow |= same(rule->label, credential->name);
        if (same(rule->label, credential->name) && *rule->value)
            PUSH(credential->allow, rule->value);
    }
    return is_narrow && !credential->allow.count
               ? fail(error, "its allow is empty; add a rule, such as 'allow = POST /v1/messages'")
               : 0;
}

/* [env] may give a placeholder of another form, but not the secret. */
static int add_placeholder(struct policy *policy, const struct credential *credential, struct error *error)
{
    const struct profile *profile = &policy->request->profile;
    const struct text_setting *name = labelled(&profile->credentials.variable, credential->name);
    const char *secret = credential->variable ? getenv(credential->variable) : NULL;
    if (!name)
        return 0;
    FOR_EACH (given, profile->env)
        if (secret && *secret && same(given->label, name->value) && same(given->value, secret))
            return fail(error, "%s would give the job the secret in %s; remove that", given->origin.place,
                        name->value);
    variable_set(policy, name->value, CREDENTIAL_PLACEHOLDER, name->origin.place);
    return 0;
}

static int add_credential(struct policy *policy, const char *name, struct error *error)
{
    const struct credential_settings *all = &policy->request->profile.credentials;
    const struct text_setting *host = labelled(&all->host, name), *header = labelled(&all->header, name);
    const struct text_setting *prefix = labelled(&all->prefix, name), *scheme = labelled(&all->scheme, name);
    const struct text_setting *variable = labelled(&all->from_env, name),
                              *file = labelled(&all->from_file, name);
    if (!host || !header)
        return fail(error, "it needs a %s",
                    host ? "header, such as Authorization" : "host, such as example.com:443");
    if (!variable == !file)
        return fail(error, "it needs exactly one of from_env and from_file");
    struct credential credential = {.name = name,
                                    .host = endpoint_of(host->value),
                                    .header = header->value,
                                    .prefix = prefix ? arena_format("%s ", prefix->value) : "",
                                    .variable = variable ? variable->value : NULL,
                                    .file = file ? origin_path(&file->origin, file->value) : NULL,
                                    .uses_tls = !scheme || same(scheme->value, "https")};
    const struct network_rule *rule = network_rule_for(&policy->spec.network, &credential.host);
    if (!rule)
        return fail(error, "no rule allows its host; add 'allow = %s' under [network]", host->value);
    if (!credential.uses_tls && !rule->is_internal)
        return fail(error,
                    "scheme = http would send the secret in the clear, so it needs an allow_internal host");
    FOR_EACH (other, policy->spec.network.credentials)
        if (same(other->host.text, host->value) &&
            (other->uses_tls != credential.uses_tls || strcasecmp(other->header, header->value) == 0))
            return fail(error, "it clashes with [credential %s] over %s; keep one", other->name, host->value);
    if (add_request_rules(&all->allow, &credential, error) < 0 ||
        add_placeholder(policy, &credential, error) < 0)
        return -1;
    PUSH(policy->spec.network.credentials, credential);
    policy->spec.network.opens_tls |= credential.uses_tls;
    return 0;
}

static int add_credentials(struct policy *policy, struct error *error)
{
    const struct credential_settings *all = &policy->request->profile.credentials;
    const list_setting *lists[] = {&all->host,      &all->header, &all->prefix,   &all->from_env,
                                   &all->from_file, &all->scheme, &all->variable, &all->allow};
    string_list done = {0};
    int outcome = 0;
    for (size_t i = 0; i < LENGTH(lists); i++)
        FOR_EACH (setting, *lists[i]) {
            if (outcome < 0 || list_has(&done, setting->label))
                continue;
            PUSH(done, setting->label);
            if (add_credential(policy, setting->label, error) < 0)
                outcome = fail_within(error, "%s: [credential %s]", setting->origin.place, setting->label);
        }
    free(done.items);
    return outcome;
}

static const char *read_system_bundle(const struct policy *policy, const struct system_ops *system)
{
    scoped_buffer bundle = {.limit = 16 * MIB};
    for (size_t i = 0; i < LENGTH(system_bundles) && !bundle.length; i++) {
        const char *path = system->locate_file(policy, system_bundles[i]);
        if (path)
            buffer_read_file(&bundle, AT_FDCWD, path);
    }
    return arena_string(buffer_text(&bundle));
}

static int add_authorities(struct policy *policy, struct error *error)
{
    const list_setting *extra = &policy->request->profile.network.ca_files;
    if (!extra->count && !policy->spec.network.opens_tls)
        return 0;
    scoped_buffer bundle = {.limit = 16 * MIB};
    FOR_EACH (setting, *extra) {
        const char *path = origin_path(&setting->origin, setting->value);
        buffer_add(&bundle, "\n", 1);
        size_t start = bundle.length;
        if (buffer_read_file(&bundle, AT_FDCWD, path) < 0)
            return fail_errno(error, "%s: network.ca_file: cannot read %s", setting->origin.place, path);
        if (!strstr(bundle.data + start, "-BEGIN CERTIFICATE-") ||
            strstr(bundle.data + start, "PRIVATE KEY-"))
            return fail(error,
                        "%s: network.ca_file: the job sees %s, so it must hold PEM certificates and no key",
                        setting->origin.place, path);
    }
    /* The proxy sends credentials to the hosts that it trusts, so an image has no say in that. */
    const char *hosts = read_system_bundle(policy, &host_system);
    const char *jobs =
        system_of(policy) == &host_system ? hosts : read_system_bundle(policy, system_of(policy));
    policy->spec.network.authorities = arena_format("%s%s", hosts, buffer_text(&bundle));
    view_add(policy, VIEW_FILE, CA_BUNDLE, arena_format("%s%s", jobs, buffer_text(&bundle)), "network");
    return 0;
}

static bool is_direct(const struct network_spec *network, const struct network_rule *rule)
{
    return rule->endpoint.is_wildcard ? network->has_link : !IN6_IS_ADDR_UNSPECIFIED(&rule->inside);
}

static void add_listener(struct network_spec *network, struct in6_addr address, uint16_t port)
{
    struct tcp_address wanted = {address, port};
    FOR_EACH (known, network->listeners)
        if (tcp_address_equals(known, &wanted))
            return;
    PUSH(network->listeners, wanted);
}

/* Without a link to the proxy, a name gets an address of the loopback, and other hosts get none. */
static struct in6_addr address_inside(const struct network_spec *network, const struct endpoint *host,
                                      bool can_link)
{
    if (host->is_address)
        return can_link || address_is_loopback(&host->address) ? host->address : in6addr_any;
    if (host->is_wildcard)
        return in6addr_any;
    if (same(host->host, "localhost") || same(host->host, SANDBOX_NAME))
        return host_address_in(same(host->host, "localhost") ? "127.0.0.1" : "127.0.1.1", 0);
    size_t first = 0;
    while (network->rules.items[first].endpoint.is_wildcard ||
           !same(network->rules.items[first].endpoint.host, host->host))
        first++;
    return host_address_in(can_link ? EXACT_NAME_ADDRESSES : "127.83.0.0", first + 1);
}

/* Lets a client reach each host without knowing of the proxy. */
static void add_listeners(struct policy *policy)
{
    struct network_spec *network = &policy->spec.network;
    bool can_link = policy->request->profile.isolation.value == ISOLATION_NAMESPACE;
    add_listener(network, host_address_in("127.0.0.1", 0), PROXY_PORT);
    FOR_EACH (rule, network->rules) {
        const struct endpoint *host = &rule->endpoint;
        rule->inside = address_inside(network, host, can_link);
        if (address_is_loopback(&rule->inside) && host->port == PROXY_PORT)
            rule->inside = in6addr_any;
        else if (address_is_loopback(&rule->inside))
            add_listener(network, rule->inside, host->port);
        else if (can_link)
            add_listener(network, in6addr_any, host->port), network->has_link = true;
        if (host->is_address || !address_is_loopback(&rule->inside))
            continue;
        if (same(host->host, "localhost"))
            add_listener(network, in6addr_loopback, host->port);
        else
            generated_files_add_host(policy, &rule->inside, host->host);
    }
}

static const char *own_loopback_names(const struct network_spec *network)
{
    static const char *const names[] = {"localhost", "127.0.0.1", "::1", SANDBOX_NAME};
    scoped_buffer list = {0};
    for (size_t i = 0; i < LENGTH(names); i++) {
        bool needs_proxy = false;
        FOR_EACH (rule, network->rules)
            needs_proxy |= same(rule->endpoint.host, names[i]) && !is_direct(network, rule);
        if (!needs_proxy)
            buffer_format(&list, "%s%s", list.length ? "," : "", names[i]);
    }
    return arena_string(buffer_text(&list));
}

static void add_variables(struct policy *policy)
{
    static const char *const proxies[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    static const char *const bundles[] = {"SSL_CERT_FILE",    "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
                                          "GIT_SSL_CAINFO",   "PIP_CERT",       "NODE_EXTRA_CA_CERTS",
                                          "npm_config_cafile"};
    for (size_t i = 0; i < LENGTH(proxies); i++)
        variable_set(policy, proxies[i], arena_format("http://127.0.0.1:%d", PROXY_PORT), "network");
    variable_set(policy, "no_proxy", own_loopback_names(&policy->spec.network), "network");
    variable_set(policy, "NO_PROXY", own_loopback_names(&policy->spec.network), "network");
    FOR_EACH (rule, policy->spec.network.rules)
        if (!is_direct(&policy->spec.network, rule))
            variable_set(policy, "NODE_USE_ENV_PROXY", "1", "network");
    /* The system's folders are read-only here, so pip installs in the job's home folder. */
    variable_set(policy, "PIP_BREAK_SYSTEM_PACKAGES", "1", "network");
    for (size_t i = 0; policy->spec.network.authorities && i < LENGTH(bundles); i++)
        variable_set(policy, bundles[i], CA_BUNDLE, "network");
}

int network_choose(struct policy *policy, struct error *error)
{
    const struct network_settings *settings = &policy->request->profile.network;
    FOR_EACH (setting, settings->allow_internal)
        PUSH(policy->spec.network.rules,
             (struct network_rule){.endpoint = endpoint_of(setting->value), .is_internal = true});
    FOR_EACH (setting, settings->allow)
        PUSH(policy->spec.network.rules, (struct network_rule){.endpoint = endpoint_of(setting->value)});
    if (add_credentials(policy, error) < 0)
        return -1;
    if (!policy->spec.network.rules.count)
        return 0;
    const struct session *session = policy->request->session;
    policy->spec.network.has_proxy = true;
    policy->spec.network.max_bytes = settings->max_bytes.value;
    policy->spec.network.max_requests = settings->max_requests.value;
    policy->spec.network.used_bytes = session ? session->network_bytes : 0;
    policy->spec.network.used_requests = session ? session->network_requests : 0;
    if (settings->upstream.value)
        policy->spec.network.upstream = endpoint_of(settings->upstream.value);
    if (add_authorities(policy, error) < 0)
        return -1;
    add_listeners(policy);
    add_variables(policy);
    return proxy_view_make(&policy->spec.network.proxy_view, error);
}
