/* Parses the heads of HTTP/1 messages. It does no I/O. */
#pragma once

#include "util/buffer.h"
#include "util/endpoint.h"

enum { MAX_HEAD_BYTES = 32768, MAX_HEADERS = 128, MAX_INTERIM_RESPONSES = 8 };
enum framing { BODY_NONE, BODY_LENGTH, BODY_CHUNKED, BODY_TO_THE_END };

/* The strings point into the text that was parsed. */
struct http_head {
    struct http_header {
        const char *name, *value;
    } headers[MAX_HEADERS];
    size_t count;
    enum framing framing;
    uint64_t length;
};

struct http_request {
    struct http_head head;
    const char *method, *version;
    const char *path; /* NULL for CONNECT; may lack its first '/' */
    struct endpoint target;
};

struct http_response {
    struct http_head head;
    const char *version, *reason;
    int status;
};

/* `text` ends with the empty line and a NUL, and is modified. `tunnel` is the target of the CONNECT tunnel
 * that the request came through, or NULL. */
int http_parse_request(char *text, size_t length, const struct endpoint *tunnel, struct http_request *request,
                       struct error *error);
int http_parse_response(char *text, size_t length, const char *method, struct http_response *response,
                        struct error *error);
/* `line` has no line end. */
bool http_parse_chunk_size(const char *line, size_t length, uint64_t *size);

/* Servers that turn headers into variables treat '_' as '-', so this comparison does too. */
bool http_same_name(const char *a, const char *b);
const char *http_header(const struct http_head *head, const char *name);
bool http_connection_has(const struct http_head *head, const char *option);
/* Whether the header belongs to one connection, or frames the body, and so is not passed on. That includes
 * each one that the head's Connection names. */
bool http_is_hop_header(const struct http_head *head, const char *name);
/* How many more times an OPTIONS or TRACE may be forwarded. -1 if the request sets no such limit. */
int64_t http_max_forwards(const struct http_request *request);
void http_add_framing(struct buffer *out, const struct http_head *head, bool as_chunks);
