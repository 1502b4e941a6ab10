/* Finds where a step's output ends in a stream that goes on. The loader prints a marker that it was given,
 * and then the step's exit status in three digits. The job can print the same, and so end its step early with
 * a status of its choice; it could have exited with that status anyway. */
#pragma once

#include "util/buffer.h"
#include "util/random_id.h"

#include <stdbool.h>
#include <stddef.h>

enum { MARKER_BYTES = 1 + 2 * ID_BYTES, MARKED_BYTES = MARKER_BYTES + 3 };

struct end_marker {
    char text[MARKER_BYTES + 1];
    char held[MARKED_BYTES]; /* the end of the stream so far, which may be the start of the marker */
    size_t held_length;
    bool is_found;
    int exit_code;
};

void end_marker_make(struct end_marker *marker);

/* Takes the marker out of the new bytes, before which there must be room for MARKED_BYTES more. Moves
 * `*bytes` back over what was held, and returns how many bytes are now known to be output. */
size_t end_marker_filter(struct end_marker *marker, char **bytes, size_t length);

/* For what a step's processes print after its marker: adds it as whole lines, each with a prefix. */
void mark_as_background(struct buffer *marked, struct bytes printed);
