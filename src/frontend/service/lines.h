/* Lines in on standard input and out on standard output, for the modes that serve many requests. Neither side
 * blocks, so a signal is always heard. */
#pragma once

#include "frontend/service/id_finder.h"

#include <poll.h>

enum { MAX_LINE_BYTES = 16 << 20 };

struct lines {
    struct buffer in;
    size_t taken, searched; /* offsets in `in` */
    bool skipping, at_end;
    int read_error;
    bool is_utf16;
    uint64_t number;            /* of the line last returned */
    struct id_finder id_finder; /* has seen the parts of a line that is too long */

    struct buffer out; /* empty once all is written */
    size_t sent;       /* an offset in it */
    int write_error;
};

enum line_kind { LINE_NONE, LINE_READY, LINE_TOO_LONG };

/* The next line that is not blank, if it has come. `*line` lasts until the next call of any of these. */
enum line_kind lines_next(struct lines *lines, struct bytes *line);
/* The id, if one can be read, in the line just returned. It must be called for one that is too long. */
json_t *lines_find_id(struct lines *lines, struct bytes line);
/* Says why the input ended early, if it did. */
bool lines_report_failed_input(const struct lines *lines);
void lines_read(struct lines *lines);
/* After lines_next has returned LINE_NONE: whether more can come. */
struct pollfd lines_wants_input(const struct lines *lines);

void lines_add(struct lines *lines, const json_t *value);
/* The text must end its line. */
void lines_add_text(struct lines *lines, const struct buffer *text);
void lines_write(struct lines *lines);
/* With nothing to write, this still wakes if the reader goes away. */
struct pollfd lines_wants_output(const struct lines *lines);
/* Writes what is left, for as long as the reader keeps taking it. */
void lines_flush_briefly(struct lines *lines);
