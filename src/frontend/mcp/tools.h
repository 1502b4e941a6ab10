/* The text that a model reads from the MCP server: the tools' descriptions, and their answers. */
#pragma once

#include "policy/policy.h"
#include "result/json.h"

#define TOOL_RUN "run_code"
#define TOOL_OPEN "open_session"
#define TOOL_CLOSE "close_session"
#define TOOL_WRITE "write_file"
#define TOOL_READ "read_file"

#define SESSION_REPLACED \
    "the last session had expired, so this call ran in a new one, without its variables and files"

/* A profile that the operator named with -p. */
struct offer {
    size_t workspace; /* the offer that opens the session which this one shares; or this one */
    const char *name;
    const struct policy *policy;
};

json_t *tools_describe(const struct offer *offers, size_t count);

/* The official TypeScript client accepts no message over 10 MiB. */
enum { MAX_REPLY_BYTES = 8 << 20 };

/* The size of the value as it is sent. */
size_t json_line_length(const json_t *value);
/* Shortens `result` in place until the answer fits in `room` bytes. A warning says what was left out. */
json_t *answer_from_result(json_t *result, size_t room);
/* For the result of write_file or read_file. */
json_t *answer_from_transfer(const json_t *result, bool is_in_new_session, size_t room);
json_t *answer_with_text(const char *text, bool is_error);
