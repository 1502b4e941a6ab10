/* The I/O of --batch and --mcp: request lines from standard input, reply lines to standard output, and the
 * signals that cancel. Neither reading nor writing blocks, so a signal is always noticed. */
#pragma once

#include "frontend/service/id_finder.h"

#include <poll.h>

enum { MAX_LINE_BYTES = 16 << 20 };

enum { POLL_SIGNALS, POLL_INPUT, POLL_OUTPUT, POLL_WORKERS };

struct lines {
    int signal_fd, cancel_signal;
    struct buffer in;
    size_t consumed, searched; /* offsets in `in` */
    bool in_long_line, at_end, is_utf16;
    int read_error;
    uint64_t number;            /* of the line last returned */
    struct id_finder id_finder; /* is given the dropped parts of a line that is too long */

    struct buffer out; /* empty once all is written */
    size_t sent;       /* an offset in `out` */
    int write_error;
};

enum line_kind { LINE_NONE, LINE_READY, LINE_TOO_LONG };

int lines_open(struct lines *lines, struct error *error);
/* Polls, then reads any signal and input. The caller fills `fds` from POLL_WORKERS on, and writes. */
int lines_wait(struct lines *lines, short input_events, struct pollfd *fds, size_t workers, int timeout_ms);

/* The next line that is not blank, if it has arrived. `*line` is valid until the next lines_* call. */
enum line_kind lines_next(struct lines *lines, struct bytes *line);
/* The id in the line just returned, or NULL. After LINE_TOO_LONG this call is required. */
json_t *lines_find_id(struct lines *lines, struct bytes line);
/* If the input ended early, prints why and returns true. */
bool lines_report_read_error(const struct lines *lines);

void lines_add(struct lines *lines, const json_t *value);
/* The text must end with a newline. */
void lines_add_text(struct lines *lines, const struct buffer *text);
void lines_write(struct lines *lines);
/* Writes what is left, and gives up if the reader takes nothing for half a second. */
void lines_flush(struct lines *lines);
