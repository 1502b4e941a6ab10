/* Finds the id of a request that cannot be parsed or is too long to hold, since a client waits for ever for
 * an answer that lacks it. The bytes may come in any pieces. No I/O. */
#pragma once

#include "result/json.h"

struct id_finder {
    size_t depth, length;
    bool in_string, after_backslash;
    char member[4096]; /* the top-level one being read, without white space */
    char found[4096];
};

void id_finder_add(struct id_finder *finder, const char *bytes, size_t length);
/* Returns the id, which may be any JSON value, or NULL, and is ready for the next message. */
json_t *id_finder_end(struct id_finder *finder);
