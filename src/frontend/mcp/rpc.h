/* The messages of the Model Context Protocol, in both forms: stateless, where each request carries its
 * version, and the older form that begins with an `initialize` handshake. No I/O. */
#pragma once

#include "result/json.h"

enum rpc_error {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_UNSUPPORTED_VERSION = -32022,
};

struct rpc_peer {
    bool is_initialized;
    bool wants_null_id; /* before 2025-11-25, an error must have an id */
    json_t *tools;
};

/* The fields are borrowed from the message. */
struct rpc_request {
    enum { RPC_NOTHING, RPC_CALL, RPC_CANCEL } kind;
    json_t *id;
    bool is_stateless;
    const char *tool;
    json_t *arguments;      /* an object, or NULL */
    json_t *progress_token; /* or NULL */
};

json_t *rpc_parse(struct bytes line, json_error_t *fault);
/* Returns the reply if there is one at once, else NULL. `request` says what the server has left to do. */
json_t *rpc_read(struct rpc_peer *peer, json_t *message, struct rpc_request *request);
/* Takes ownership of `result`. */
json_t *rpc_result(json_t *id, bool is_stateless, json_t *result);
json_t *rpc_progress(json_t *token, json_int_t seconds, const char *message);
json_t *rpc_failure(json_t *id, enum rpc_error code, const char *format, ...) PRINTF_LIKE(3, 4);
