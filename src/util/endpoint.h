/* Parses and matches HOST:PORT. Rules and requests use the same parser, so they agree on every spelling. */
#pragma once

#include "util/address.h"
#include "util/error.h"

#include <stddef.h>
#include <stdint.h>

enum { MAX_HOST = 253, ENDPOINT_TEXT = MAX_HOST + sizeof "*.[]:65535" };

struct endpoint {
    char host[MAX_HOST + 1]; /* lower case, with no final dot, brackets or "*." */
    uint16_t port;
    bool is_wildcard, is_address;
    struct in6_addr address;
    char text[ENDPOINT_TEXT]; /* the normalized HOST:PORT */
};

/* With a `default_port` of 0, the port must be given. */
int endpoint_parse(const char *text, size_t length, uint16_t default_port, struct endpoint *endpoint,
                   struct error *error);
/* A wildcard matches one or more whole labels. "*" alone, whose `host` is empty, matches any name or address.
 */
bool endpoint_matches(const struct endpoint *rule, const struct endpoint *target);
