/* Parses and matches HOST:PORT. The proxy calls this on text from the job, so only unambiguous spellings
 * pass. */
#include "util/endpoint.h"

#include "util/memory.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LABEL = 63 };

static int parse_port(const char *text, uint16_t *port, struct error *error)
{
    if (!*text)
        return *port ? 0 : fail(error, "the port is missing; write HOST:PORT, as in example.com:443");
    size_t digits = strspn(text + 1, "0123456789");
    unsigned long number = *text == ':' && digits <= 5 && !text[1 + digits] ? strtoul(text + 1, NULL, 10) : 0;
    if (number < 1 || number > UINT16_MAX)
        return fail(error, "expected HOST:PORT, with a port from 1 to 65535 and no scheme or path");
    *port = (uint16_t)number;
    return 0;
}

static int parse_name(char *name, struct endpoint *endpoint, struct error *error)
{
    endpoint->is_wildcard = same(name, "*");
    if (endpoint->is_wildcard)
        return 0;
    endpoint->is_wildcard = starts_with(name, "*.");
    name += endpoint->is_wildcard ? 2 : 0;
    if (ends_with(name, "."))
        name[strlen(name) - 1] = '\0';
    const char *label = name;
    for (size_t length;; label += length + 1) {
        length = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (length < 1 || length > MAX_LABEL || (label[length] && label[length] != '.') ||
            strlen(name) > MAX_HOST)
            return fail(error,
                        "a host name is letters, digits, '-' and '_', in parts of 1 to 63, joined by dots");
        if (!label[length])
            break;
    }
    /* Resolvers treat 2130706433, 0x7f.1 and 0177.0.0.1 as addresses. */
    endpoint->is_address = !label[strspn(label, "0123456789")] || starts_with(label, "0x");
    if (endpoint->is_address && (endpoint->is_wildcard || !address_parse(name, &endpoint->address)))
        return fail(error, "an IPv4 address must be four decimal numbers");
    memcpy(endpoint->host, name, strlen(name) + 1);
    return 0;
}

int endpoint_parse(const char *text, size_t length, uint16_t default_port, struct endpoint *endpoint,
                   struct error *error)
{
    char copy[ENDPOINT_TEXT];
    *endpoint = (struct endpoint){.port = default_port};
    if (length == 0 || length >= sizeof copy || memchr(text, '\0', length))
        return fail(error, "the host is empty, too long or holds a NUL");
    for (size_t i = 0; i < length; i++)
        copy[i] = (char)tolower((unsigned char)text[i]);
    copy[length] = '\0';

    bool is_v6 = copy[0] == '[';
    char *end = is_v6 ? strchr(copy, ']') : copy + strcspn(copy, ":");
    if (!end)
        return fail(error, "the '[' is never closed");
    if (parse_port(end + is_v6, &endpoint->port, error) < 0)
        return -1;
    *end = '\0';
    if (!is_v6 && parse_name(copy, endpoint, error) < 0)
        return -1;
    if (is_v6) {
        if (inet_pton(AF_INET6, copy + 1, &endpoint->address) != 1)
            return fail(error, "what is in the brackets is not an IPv6 address");
        endpoint->is_address = inet_ntop(AF_INET6, &endpoint->address, endpoint->host, sizeof endpoint->host);
    }
    snprintf(endpoint->text, sizeof endpoint->text, is_v6 ? "%s[%s]:%u" : "%s%s:%u",
             !endpoint->is_wildcard ? ""
             : *endpoint->host      ? "*."
                                    : "*",
             endpoint->host, endpoint->port);
    return 0;
}

bool endpoint_matches(const struct endpoint *rule, const struct endpoint *target)
{
    if (rule->port != target->port || target->is_wildcard)
        return false;
    if (!rule->is_wildcard)
        return same(rule->host, target->host);
    if (!*rule->host)
        return true;
    size_t own = strlen(rule->host), whole = strlen(target->host);
    return !target->is_address && whole > own && target->host[whole - own - 1] == '.' &&
           ends_with(target->host, rule->host);
}
