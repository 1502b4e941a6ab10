/* Validates and escapes untrusted bytes as text, and suggests names for misspellings. */
#pragma once

#include "util/buffer.h"
#include "util/memory.h"

#include <stdint.h>

enum { UTF8_INVALID = 0, UTF8_INCOMPLETE = -1, UTF8_MAX_BYTES = 4 };

/* The length of the character at `bytes`, or one of the two values above. `length` is at least 1. */
int utf8_decode(const char *bytes, size_t length, uint32_t *code_point);
bool utf8_is_valid(const char *bytes, size_t length);
/* Adds the bytes, with U+FFFD for each one that is not UTF-8. */
void add_as_utf8(struct buffer *out, const char *bytes, size_t length);

/* Whether it is a control character: C0, DEL or C1. */
bool is_control(uint32_t code_point);
/* Whether it is a control character, a line separator, or a change of writing direction. */
bool is_unsafe_to_show(uint32_t code_point);
/* Whether the text is valid UTF-8, with every character safe to show. */
bool is_plain_text(const char *text);
/* Adds the text, with \xNN for each byte that is_plain_text rejects. */
void add_escaped(struct buffer *out, const char *text);

bool is_http_token(const char *text, size_t length);

/* "; did you mean 'NAME'?" for the nearest name, or "" when none is near. */
const char *suggestion(const char *misspelt, const string_list *names);

/* Writes 2 * length digits and a NUL. */
void add_hex(char *out, const void *bytes, size_t length);
