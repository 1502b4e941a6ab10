/* Run by a thread of the proxy: decides which secrets one of the job's requests gets, and adds them. */
#include "proxy/connection.h"

#include "proxy/request_rule.h"

#include <string.h>
#include <strings.h>

static bool is_for_target(const struct connection *connection, const struct credential *credential)
{
    return connection->adds_credentials && endpoint_matches(&credential->host, &connection->target);
}

/* `path` is NULL if it has no normal form. */
static bool allows(const struct credential *credential, const char *method, const char *path)
{
    FOR_EACH (rule, credential->allow)
        if (path && request_rule_matches(*rule, method, path))
            return true;
    return !credential->allow.count;
}

/* The record leaves out the query, which may be long or private. */
static int refuse(struct connection *connection, const char *method, struct bytes path, const char *why)
{
    scoped_buffer detail = {0};
    buffer_format(&detail, "%.20s %.140s%.*s", method, connection->target.text, (int)MIN(path.length, 120),
                  path.data);
    stats_add_refusal(connection->proxy->stats, detail.data, "credential.allow");
    return connection_fail(connection, FORBIDDEN, "%s was not sent: %s (credential.allow)", detail.data, why);
}

int credentials_choose(struct connection *connection, const struct http_request *request,
                       struct buffer *target, struct buffer *headers)
{
    const struct proxy *proxy = connection->proxy;
    bool is_narrow = false;
    FOR_EACH (credential, proxy->network->credentials)
        is_narrow |= is_for_target(connection, credential) && credential->allow.count;
    if (strcasecmp(request->method, "TRACE") == 0 || strcasecmp(request->method, "TRACK") == 0)
        return connection_refuse(connection, "credential", "has a credential, which TRACE would send back");
    scoped_buffer normal = {0};
    struct error why = {.text = "no rule has this method and path"};
    const char *query = strchrnul(buffer_text(target), '?');
    struct bytes path = {buffer_text(target), (size_t)(query - buffer_text(target))};
    bool is_clear = is_narrow && request_path_normalise(path.data, path.length, &normal, &why) == 0 &&
                    request_check_overrides(&request->head, query, &why) == 0;
    FOR_EACH (credential, proxy->network->credentials)
        if (is_for_target(connection, credential) &&
            allows(credential, request->method, is_clear ? normal.data : NULL))
            buffer_format(headers, "%s: %s%s\r\n", credential->header, credential->prefix,
                          proxy->secrets.items[credential - proxy->network->credentials.items]);
    if (!headers->length)
        return refuse(connection, request->method,
                      is_clear ? (struct bytes){normal.data, normal.length} : path, why.text);
    /* A compressed echo of the secret could not be masked. */
    buffer_add_string(headers, "Accept-Encoding: identity\r\n");
    if (is_clear) {
        buffer_add_string(&normal, query);
        buffer_truncate(target, 0);
        buffer_add_string(target, normal.data);
    }
    return 0;
}

bool credentials_replace(const struct connection *connection, const struct http_header *header)
{
    FOR_EACH (credential, connection->proxy->network->credentials)
        if (is_for_target(connection, credential) && (http_same_name(header->name, credential->header) ||
                                                      http_same_name(header->name, "accept-encoding") ||
                                                      strstr(header->value, CREDENTIAL_PLACEHOLDER)))
            return true;
    return false;
}
