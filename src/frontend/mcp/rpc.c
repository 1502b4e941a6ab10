/* Parses the client's untrusted JSON-RPC messages, and answers all but tool calls. Runs in the MCP server. */
#include "frontend/mcp/rpc.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define META "io.modelcontextprotocol/"
#define STATELESS_VERSION "2026-07-28"

/* The tools never change while the server runs. */
enum { CACHE_MS = 3600000 };
enum { ESCAPE_BYTES = 6 };

static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

/* 1 for the escape of a surrogate pair's first half, 2 for its second, else 0. */
static int surrogate_half(const char *at)
{
    if (strncasecmp(at, "\\ud", 3) != 0 || !at[3] || !strchr("89abcdefABCDEF", at[3]) ||
        !isxdigit((unsigned char)at[4]) || !isxdigit((unsigned char)at[5]))
        return 0;
    return strchr("89abAB", at[3]) ? 1 : 2;
}

/* Replaces each lone surrogate with U+FFFD before parsing. JavaScript writes one for an emoji that was cut in
 * two, and if the parse failed, that call would never get an answer. */
json_t *rpc_parse(struct bytes line, json_error_t *fault)
{
    scoped_buffer text = {0};
    buffer_add(&text, line.data, line.length);
    for (char *at = text.data; at && (at = strchr(at, '\\')) && at[1]; at += 2)
        if (surrogate_half(at) == 1 && surrogate_half(at + ESCAPE_BYTES) == 2)
            at += ESCAPE_BYTES;
        else if (surrogate_half(at))
            memcpy(at + 2, (char[]){'F', 'F', 'F', 'D'}, 4);
    return json_loadb(buffer_text(&text), text.length,
                      JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, fault);
}

static json_t *valid_id(json_t *id)
{
    return json_is_string(id) || json_is_integer(id) ? id : NULL;
}

json_t *rpc_failure(json_t *id, enum rpc_error code, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return json_pack("{ss sO* s{si so}}", "jsonrpc", "2.0", "id", valid_id(id), "error", "code", code,
                     "message", json_text(text));
}

static json_t *server_info(void)
{
    return json_pack("{ss ss}", "name", "sbxrun", "version", SBXRUN_VERSION);
}

json_t *rpc_result(json_t *id, bool is_stateless, json_t *result)
{
    if (is_stateless)
        json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", server_info()));
    return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *rpc_progress(json_t *token, json_int_t seconds, const char *message)
{
    return json_pack("{ss ss s{sO sI ss}}", "jsonrpc", "2.0", "method", "notifications/progress", "params",
                     "progressToken", token, "progress", seconds, "message", message);
}

static json_t *all_versions(void)
{
    json_t *versions = json_pack("[s]", STATELESS_VERSION);
    for (size_t i = 0; i < LENGTH(handshake_versions); i++)
        json_array_append_new(versions, json_string(handshake_versions[i]));
    return versions;
}

static bool string_equals(const json_t *value, const char *text)
{
    return json_is_string(value) && json_string_length(value) == strlen(text) &&
           same(json_string_value(value), text);
}

static bool is_handshake_version(const json_t *version)
{
    for (size_t i = 0; i < LENGTH(handshake_versions); i++)
        if (string_equals(version, handshake_versions[i]))
            return true;
    return false;
}

static json_t *answer_initialize(struct rpc_peer *peer, json_t *id, const json_t *params)
{
    const json_t *wanted = json_object_get(params, "protocolVersion");
    const char *version = is_handshake_version(wanted) ? json_string_value(wanted) : handshake_versions[0];
    if (!json_is_string(wanted))
        return rpc_failure(id, RPC_INVALID_PARAMS, "initialize needs a protocolVersion");
    peer->is_initialized = true;
    peer->wants_null_id = !same(version, handshake_versions[0]);
    return rpc_result(id, false,
                      json_pack("{ss s{s{}} so}", "protocolVersion", version, "capabilities", "tools",
                                "serverInfo", server_info()));
}

/* Returns an error reply, or NULL if the request's version is acceptable. */
static json_t *check_version(const struct rpc_peer *peer, const json_t *params, struct rpc_request *request)
{
    const json_t *meta = json_object_get(params, "_meta");
    json_t *version = json_object_get(meta, META "protocolVersion");
    request->is_stateless = string_equals(version, STATELESS_VERSION);
    bool needs_handshake = !version || is_handshake_version(version);
    if (needs_handshake && peer->is_initialized)
        return NULL;
    if (json_is_string(version) && !request->is_stateless) {
        json_t *refusal = rpc_failure(request->id, RPC_UNSUPPORTED_VERSION, "%s",
                                      needs_handshake ? "this protocol version begins with initialize"
                                                      : "unsupported protocol version");
        /* A client retries with a version from this list, so the list must not hold the one just refused. */
        json_t *supported = needs_handshake ? json_pack("[s]", STATELESS_VERSION) : all_versions();
        json_object_set_new(json_object_get(refusal, "error"), "data",
                            json_pack("{so sO}", "supported", supported, "requested", version));
        return refusal;
    }
    if (request->is_stateless && json_is_object(json_object_get(meta, META "clientCapabilities")))
        return NULL;
    return rpc_failure(request->id, RPC_INVALID_PARAMS,
                       "params._meta needs " META "protocolVersion and " META
                       "clientCapabilities, unless the client begins with initialize");
}

static json_t *cacheable_reply(const struct rpc_request *request, json_t *result)
{
    if (request->is_stateless)
        json_object_update_new(result, json_pack("{si ss}", "ttlMs", CACHE_MS, "cacheScope", "private"));
    return rpc_result(request->id, request->is_stateless, result);
}

static json_t *read_tool_call(const struct rpc_peer *peer, const json_t *params, struct rpc_request *request)
{
    size_t index;
    json_t *tool, *arguments = json_object_get(params, "arguments");
    json_array_foreach (peer->tools, index, tool)
        if (string_equals(json_object_get(params, "name"), json_field_text(tool, "name")))
            request->tool = json_field_text(tool, "name");
    if (!request->tool)
        return rpc_failure(request->id, RPC_INVALID_PARAMS, "unknown tool '%.100s'; see tools/list",
                           json_field_text(params, "name"));
    if (arguments && !json_is_null(arguments) && !json_is_object(arguments))
        return rpc_failure(request->id, RPC_INVALID_PARAMS, "arguments must be an object");
    request->kind = RPC_CALL;
    request->progress_token = valid_id(json_object_get(json_object_get(params, "_meta"), "progressToken"));
    request->arguments = json_is_object(arguments) ? arguments : NULL;
    return NULL;
}

static json_t *read_request(struct rpc_peer *peer, const json_t *method, const json_t *params,
                            struct rpc_request *request)
{
    if (string_equals(method, "initialize"))
        return answer_initialize(peer, request->id, params);
    if (string_equals(method, "ping") &&
        !json_object_get(json_object_get(params, "_meta"), META "protocolVersion"))
        return rpc_result(request->id, false, json_object());
    json_t *refusal = check_version(peer, params, request);
    if (refusal)
        return refusal;
    if (string_equals(method, "server/discover") && request->is_stateless)
        return cacheable_reply(
            request, json_pack("{so s{s{}}}", "supportedVersions", all_versions(), "capabilities", "tools"));
    if (string_equals(method, "tools/list") && json_is_string(json_object_get(params, "cursor")))
        return rpc_failure(request->id, RPC_INVALID_PARAMS, "the list has one page; send no cursor");
    if (string_equals(method, "tools/list"))
        return cacheable_reply(request, json_pack("{sO}", "tools", peer->tools));
    if (string_equals(method, "tools/call"))
        return read_tool_call(peer, params, request);
    return rpc_failure(request->id, RPC_METHOD_NOT_FOUND, "no method '%.100s'; this server has only tools",
                       json_string_value(method));
}

json_t *rpc_read(struct rpc_peer *peer, json_t *message, struct rpc_request *request)
{
    json_t *id = json_object_get(message, "id");
    const json_t *method = json_object_get(message, "method"), *params = json_object_get(message, "params");
    *request = (struct rpc_request){.id = valid_id(id)};
    /* Ignore a response. The server sends no requests, and replying to a response could loop for ever. */
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return NULL;
    if (!string_equals(json_object_get(message, "jsonrpc"), "2.0") || !json_is_string(method) ||
        id != request->id)
        return rpc_failure(request->id, RPC_INVALID_REQUEST,
                           "a request is an object with \"jsonrpc\": \"2.0\", a method, and an id that is a "
                           "string or an integer");
    if (!id) {
        request->id = valid_id(json_object_get(params, "requestId"));
        request->kind =
            request->id && string_equals(method, "notifications/cancelled") ? RPC_CANCEL : RPC_NOTHING;
        return NULL;
    }
    if (params && !json_is_object(params))
        return rpc_failure(id, RPC_INVALID_PARAMS, "params must be an object");
    return read_request(peer, method, params, request);
}
