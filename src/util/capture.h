/* The head and tail of a stream, in memory that does not depend on the stream's length. */
#pragma once

#include "util/buffer.h"

#include <stdint.h>

struct capture {
    size_t keep; /* head and tail together */
    uint64_t total;
    struct buffer head, tail;
};

void capture_add(struct capture *capture, const char *bytes, size_t length);
bool capture_is_clipped(const struct capture *capture);
/* Adds valid UTF-8. A clipped stream is cut between characters, with a line that says how much is left out.
 */
void capture_render(const struct capture *capture, struct buffer *out);
/* Frees what it holds, and leaves it as new. */
void capture_restart(struct capture *capture);
