/* Checks the values of [network] and [credential], so that a bad rule is refused when the profile loads. */
#include "policy/profile/values.h"

#include "proxy/request_rule.h"
#include "util/endpoint.h"
#include "util/text.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

/* Also normalizes the setting's text. */
static int parse_rule(struct text_setting *setting, struct endpoint *endpoint, struct error *error)
{
    if (endpoint_parse(setting->value, strlen(setting->value), 0, endpoint, error) < 0)
        return fail_within(error, "'%s'", setting->value);
    if (endpoint->is_address && address_classify(&endpoint->address) == ADDRESS_FORBIDDEN)
        return fail(error, "%s is a link-local, metadata, multicast or reserved address, which nothing opens",
                    endpoint->host);
    setting->value = arena_string(endpoint->text);
    return 0;
}

/* Such as "com" or "co.uk". sbxrun has no list of public suffixes, so it knows only the common forms. */
static bool is_public_suffix(const char *domain)
{
    const char *dot = strchr(domain, '.');
    return !dot || (strlen(dot) == 3 && strstr(" ac. co. com. edu. gov. net. org. ",
                                               arena_format(" %.*s. ", (int)(dot - domain), domain)));
}

int check_allow(struct text_setting *setting, struct error *error)
{
    struct endpoint rule;
    if (parse_rule(setting, &rule, error) < 0)
        return -1;
    if (rule.is_wildcard && *rule.host && is_public_suffix(rule.host))
        return fail(error, "%s would match anyone's host; name a domain, as in *.example.com", rule.text);
    if (same(rule.host, "localhost") ||
        (rule.is_address && address_classify(&rule.address) != ADDRESS_PUBLIC))
        return fail(error, "%s is private or loopback; use allow_internal for it", rule.host);
    return 0;
}

int check_exact_host(struct text_setting *setting, struct error *error)
{
    struct endpoint rule;
    if (parse_rule(setting, &rule, error) < 0)
        return -1;
    return rule.is_wildcard ? fail(error, "'%s' must be one exact host", rule.text) : 0;
}

int check_upstream(struct text_setting *setting, struct error *error)
{
    if (strchr(setting->value, '@'))
        return fail(error, "an upstream proxy that needs a login is not supported");
    const char *bare = setting->value + (starts_with(setting->value, "http://") ? strlen("http://") : 0);
    setting->value = *bare ? arena_bytes(bare, strlen(bare) - ends_with(bare, "/")) : NULL;
    return setting->value ? check_exact_host(setting, error) : 0;
}

int check_header(struct text_setting *setting, struct error *error)
{
    static const char *const framing[] = {"host", "connection", "content-length", "transfer-encoding"};
    if (!is_http_token(setting->value, strlen(setting->value)))
        return fail(error, "'%s' is not a header's name; write one like Authorization", setting->value);
    for (size_t i = 0; i < LENGTH(framing); i++)
        if (strcasecmp(setting->value, framing[i]) == 0)
            return fail(error, "the proxy writes %s itself", setting->value);
    return 0;
}

int check_plain(struct text_setting *setting, struct error *error)
{
    return is_plain_text(setting->value) ? 0 : fail(error, "it holds a control character");
}

int check_request_rule(struct text_setting *setting, struct error *error)
{
    scoped_buffer rule = {0};
    if (*setting->value && request_rule_parse(setting->value, &rule, error) < 0)
        return fail_within(error, "'%.200s'", setting->value);
    setting->value = arena_string(buffer_text(&rule));
    return 0;
}

int check_variable_name(struct text_setting *setting, struct error *error)
{
    return !*setting->value || (strlen(setting->value) <= 256 &&
                                fnmatch("[A-Za-z_]*([A-Za-z0-9_])", setting->value, FNM_EXTMATCH) == 0)
               ? 0
               : fail(error, "write only a variable's name, such as API_KEY");
}

int check_scheme(struct text_setting *setting, struct error *error)
{
    bool is_http = strcasecmp(setting->value, "http") == 0;
    if (!is_http && strcasecmp(setting->value, "https") != 0)
        return fail(error, "'%s' is not offered; write https or http", setting->value);
    setting->value = is_http ? "http" : "https";
    return 0;
}
