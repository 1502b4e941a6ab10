/* Base64 from nettle, appended to a buffer. */
#pragma once

#include "util/buffer.h"

void base64_encode(struct buffer *out, const char *bytes, size_t length);
/* Accepts line breaks and missing padding. Returns false for other invalid text. A NUL must follow `text`. */
bool base64_decode(struct buffer *out, const char *text, size_t length);
