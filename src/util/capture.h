/* Keeps the head and tail of a stream, in a fixed amount of memory. */
#pragma once

#include "util/buffer.h"

#include <stdint.h>

struct capture {
    size_t keep;        /* head and tail together */
    bool folds_redraws; /* a line that is drawn again, as a progress bar is, replaces what it covers */
    uint64_t total, folded;
    struct buffer head, tail;
};

void capture_add(struct capture *capture, const char *bytes, size_t length);
/* As if `earlier` had been added first. Both keep the same amount, or `capture` has not been used. */
void capture_prepend(struct capture *capture, const struct capture *earlier);
bool capture_is_clipped(const struct capture *capture);
/* Appends valid UTF-8. A clipped stream is cut between characters, with a line that counts the rest. */
void capture_render(const struct capture *capture, struct buffer *out);
/* Frees the kept bytes, so that the capture can be used again. */
void capture_restart(struct capture *capture);
