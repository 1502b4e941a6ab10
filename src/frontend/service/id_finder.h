/* Finds the id of a request that cannot be parsed or is too long to hold. The error reply needs that id, or
 * the client waits for ever. The bytes may arrive in pieces of any size. No I/O. */
#pragma once

#include "result/json.h"

struct id_finder {
    size_t depth, length;
    bool in_string, after_backslash;
    char member[4096]; /* the top-level member being read, without white space */
    char found[4096];
};

void id_finder_add(struct id_finder *finder, const char *bytes, size_t length);
/* Returns the id, which may be any JSON value, or NULL. Resets the finder for the next message. */
json_t *id_finder_end(struct id_finder *finder);
