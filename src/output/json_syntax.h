/* Checks RFC 8259 syntax in constant memory. jansson would build the value, at many times the file's size. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_FAULT UINT64_MAX

enum { JSON_MAX_DEPTH = 512 };

/* Zero-initialize it to start. */
struct json_syntax {
    int state;
    bool in_key, has_container;
    const char *literal; /* what is left of true, false or null */
    int hex_left;
    char character[4];
    size_t character_length, depth;
    char closers[JSON_MAX_DEPTH];
};

/* Returns how many of the bytes are valid, which is `length` unless there is a syntax error. */
size_t json_syntax_add(struct json_syntax *syntax, const char *bytes, size_t length);
bool json_syntax_is_complete(const struct json_syntax *syntax);
