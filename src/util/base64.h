#pragma once

#include "util/buffer.h"

void base64_encode(struct buffer *out, const char *bytes, size_t length);
/* Line breaks and missing padding are accepted. Returns false for anything else that is not base64. */
bool base64_decode(struct buffer *out, const char *text, size_t length);
