/* Holds the caller's terminal for an interactive job, and gives it back as it was. */
#pragma once

#include "util/clock.h"
#include "util/screen_filter.h"

#include <sys/types.h>
#include <termios.h>

enum { MAX_KEY_BYTES = 32, PRESSES_TO_END = 3 };

/* What has been seen in the terminal's input. */
struct key_watch {
    char sequence[MAX_KEY_BYTES]; /* the one that is arriving */
    size_t length;
    uint64_t status_replies;
    nanoseconds end_presses[PRESSES_TO_END]; /* of Ctrl-], the latest first */
    nanoseconds asked_to_suspend;            /* when Ctrl-Z or Enter was last pressed */
    bool has_interrupted, wants_end;
};

/* In memory that the restorer shares. */
struct caller_terminal {
    int fd;
    bool is_held;
    struct termios saved, raw;
    struct screen_filter screen;
    struct key_watch keys;
    pid_t restorer;
    int lifeline; /* the restorer acts when this closes */
};

/* Returns NULL with errno set. */
struct caller_terminal *caller_terminal_new(void);
/* Makes it raw, unless sbxrun is in the background. `out` gets the job's modes. Returns `is_held`. */
bool caller_terminal_take(struct caller_terminal *terminal, struct buffer *out);
/* After a SIGSTOP, the caller's shell has had the terminal, and may still have it. */
void caller_terminal_check_hold(struct caller_terminal *terminal);
/* Returns as read does, and never waits. */
ssize_t caller_terminal_read(struct caller_terminal *terminal, char *bytes, size_t size);
/* First writes, and empties, `pending`. */
void caller_terminal_give_back(struct caller_terminal *terminal, struct buffer *pending);
void caller_terminal_close(struct caller_terminal *terminal);
