/* Searches the job's output, which is untrusted, for the end of a step. It does no I/O. */
#include "supervise/end_marker.h"

#include "util/minmax.h"

#include <string.h>

/* The record separator, which text seldom has, so that little is ever held back. */
#define FIRST_BYTE '\x1e'

void end_marker_make(struct end_marker *marker)
{
    *marker = (struct end_marker){.text = {FIRST_BYTE}};
    random_id(marker->text + 1);
}

size_t end_marker_filter(struct end_marker *marker, char **bytes, size_t length)
{
    char *start = *bytes = memcpy(*bytes - marker->held_length, marker->held, marker->held_length);
    char *end = start + marker->held_length + length;
    marker->held_length = 0;
    for (char *at = start; (at = memchr(at, FIRST_BYTE, (size_t)(end - at))); at++) {
        size_t left = (size_t)(end - at);
        if (memcmp(at, marker->text, MIN(left, MARKER_BYTES)) != 0)
            continue;
        if (left < MARKED_BYTES) {
            memcpy(marker->held, at, marker->held_length = left);
            return (size_t)(at - start);
        }
        for (const char *digit = at + MARKER_BYTES; digit < at + MARKED_BYTES; digit++)
            marker->exit_code = (10 * marker->exit_code + (*digit & 15)) & 255;
        marker->is_found = true;
        memmove(at, at + MARKED_BYTES, left - MARKED_BYTES);
        return (size_t)(end - start) - MARKED_BYTES;
    }
    return (size_t)(end - start);
}

void mark_as_background(struct buffer *marked, struct bytes printed)
{
    static const char mark[] = "[background] ";
    for (size_t at = 0, length; at < printed.length; at += length + 1) {
        const char *line = printed.data + at, *end = memchr(line, '\n', printed.length - at);
        length = end ? (size_t)(end - line) : printed.length - at;
        /* Under gVisor, the step's relay has marked it already. */
        if (length < strlen(mark) || memcmp(line, mark, strlen(mark)) != 0)
            buffer_add_string(marked, mark);
        buffer_add(marked, line, length);
        buffer_add_string(marked, "\n");
    }
}
