/* Makes an interactive job's bytes safe for the caller's terminal, and remembers which modes they change. */
#pragma once

#include "util/buffer.h"

#include <stdint.h>

enum { MAX_SEQUENCE_BYTES = 2048, MAX_KEYBOARD_DEPTH = 8 };

enum screen_parser_state { IN_TEXT, IN_ESCAPE, IN_CONTROL, IN_STRING, IN_STRING_ESCAPE };

/* It holds no pointer, so that another process can share it. */
struct screen_filter {
    enum screen_parser_state state;
    char held[MAX_SEQUENCE_BYTES + 1]; /* a character, or a sequence less its ESC */
    size_t length;
    bool is_spoilt; /* the sequence is read to its end, and dropped */

    bool is_muted; /* another program has the terminal, so only text and colour pass */
    bool may_reply;
    uint64_t status_requests; /* how many times STATUS_REQUEST has passed */

    uint64_t changed_modes, used_modes; /* bits, by position in the table of modes */
    unsigned used_settings;
    unsigned other_keys; /* xterm's modifyOtherKeys */
    bool has_application_keypad, has_shifted;
    unsigned keyboard_depth[2]; /* kitty's stacks: the main screen's, and the other's */
    unsigned char keyboard[2][MAX_KEYBOARD_DEPTH];
};

#define STATUS_REQUEST "\x1B[5n"
#define STATUS_REPLY "\x1B[0n"

/* Adds only whole characters and whole sequences to `out`. */
void screen_filter_add(struct screen_filter *filter, const char *bytes, size_t length, struct buffer *out);
/* The sequences that undo what the job has changed, and those that set its modes again. */
void screen_filter_undo(const struct screen_filter *filter, struct buffer *out);
void screen_filter_redo(const struct screen_filter *filter, struct buffer *out);
