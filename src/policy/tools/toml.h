/* Reads the values of a TOML file, which may be hostile. It checks nothing, and skips what it cannot read. */
#pragma once

#include "util/memory.h"

enum { TOML_MAX_KEYS = 4 };

/* A value, with the keys that lead to it; the unused ones are "". Each item of an array has the array's keys.
 */
struct toml_value {
    const char *keys[TOML_MAX_KEYS];
    const char *text;
};

typedef ARRAY(struct toml_value) toml;

/* `text` may be NULL. The caller frees the items. */
toml toml_parse(const char *text);
/* The first value under exactly these keys, or NULL. `second` may be "". */
const char *toml_find(const toml *values, const char *first, const char *second);
