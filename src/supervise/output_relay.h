/* Relays one of the job's output streams to the caller, without blocking the supervisor's loop. */
#pragma once

#include "supervise/end_marker.h"
#include "util/capture.h"
#include "util/screen_filter.h"
#include "util/terminal_filter.h"

#include <poll.h>

struct relay {
    int from; /* -1 at the end of the stream */
    int to;   /* -1 when the stream is only captured */
    bool to_file, to_terminal;
    struct capture *capture;
    struct end_marker *marker; /* at which the relay ends; or NULL */
    struct terminal_filter filter;
    struct screen_filter *screen; /* in place of `filter`, for an interactive job's terminal; or NULL */
    struct buffer pending;
    int failure; /* an errno */
};

void output_relay_start(struct relay *relay, int from, int to, struct capture *capture);
/* The descriptor is -1 once the relay is done. */
struct pollfd output_relay_pollfd(const struct relay *relay);
/* Takes at most `*allowance` bytes from the job, and returns false if there were more. */
bool output_relay_move(struct relay *relay, uint64_t *allowance, bool job_is_dead);
/* Relays bytes that did not come from `from`. */
void output_relay_add(struct relay *relay, const char *bytes, size_t length);
/* Stops writing to the caller. The rest of the stream is still captured. */
void output_relay_abandon_reader(struct relay *relay);
