/* The rules of a credential's `allow`, which are "METHOD /path/glob". It does no I/O. */
#pragma once

#include "proxy/http.h"

enum { MAX_RULE_BYTES = 1024 };

/* Adds the normal form of a path with no query (RFC 3986, 6.2.2) to an empty buffer. It fails for a path that
 * servers read in different ways. */
int request_path_normalise(const char *path, size_t length, struct buffer *out, struct error *error);
/* Adds the rule's normal form to an empty buffer. */
int request_rule_parse(const char *text, struct buffer *out, struct error *error);
/* The rule and the path are in normal form. */
bool request_rule_matches(const char *rule, const char *method, const char *path);
/* Fails if a header or the query asks the server to use another method or path than the request's own. */
int request_check_overrides(const struct http_head *head, const char *query, struct error *error);
