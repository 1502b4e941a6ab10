/* Makes a job's bytes safe for a terminal: colour passes, and any other control sequence is shown as text. */
#pragma once

#include "util/buffer.h"

struct terminal_filter {
    struct buffer partial; /* the start of a sequence or character whose end has not come yet */
    bool has_set_colour;
    bool drops_redrawing; /* the job has a terminal, so what tools commonly send to one is dropped, not shown
                           */
};

void terminal_filter_add(struct terminal_filter *filter, const char *bytes, size_t length,
                         struct buffer *out);
/* Flushes any partial sequence as text, and resets the colour. */
void terminal_filter_end(struct terminal_filter *filter, struct buffer *out);
