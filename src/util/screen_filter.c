/* Runs in the supervisor, on untrusted bytes. It is an allow list, in the terms of xterm's "Control
 * Sequences". A sequence passes if it draws, sets a mode that can be undone, or asks a question whose answer
 * holds no text of the job's. All others are dropped whole. */
#include "util/screen_filter.h"

#include "util/memory.h"
#include "util/text.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define ESC "\x1B"
#define CSI ESC "["
#define REPLACEMENT "\xEF\xBF\xBD"
#define DIGITS "0123456789"
#define NUMBERS DIGITS ";"
#define LINK_ID DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ=:_-."

enum { ESCAPE = 0x1B, CANCEL = 0x18, SUBSTITUTE = 0x1A, DELETE = 0x7F, MAX_CONTROL_BYTES = 128 };

enum mode_trait { STARTS_ON = 1, REPORTS = 2, MOVES_CURSOR = 4, OTHER_SCREEN = 8 | MOVES_CURSOR };

/* The private modes, CSI ? N h and l. */
static const struct {
    unsigned short number, traits;
} modes[] = {
    {1, 0},            /* cursor keys */
    {5, 0},            /* reverse video */
    {6, MOVES_CURSOR}, /* origin */
    {7, STARTS_ON},    /* wrapping */
    {12, 0},           /* blinking cursor */
    {25, STARTS_ON},   /* visible cursor */
    {45, 0},           /* reverse wrapping */
    {69, 0},           /* side margins */
    {2004, 0},         /* bracketed paste */
    {2026, 0},         /* synchronised output */
    {2027, 0},         /* grapheme clusters */
    {1004, REPORTS},   /* focus */
    {2031, REPORTS},   /* colour scheme */
    {2048, REPORTS},   /* size */
    /* The mouse, and the encodings of its reports. */
    {9, REPORTS},
    {1000, REPORTS},
    {1002, REPORTS},
    {1003, REPORTS},
    {1005, 0},
    {1006, 0},
    {1007, 0},
    {1015, 0},
    {1016, 0},
    {1049, OTHER_SCREEN},
    {1047, OTHER_SCREEN},
    {47, OTHER_SCREEN},
};

enum effect { DRAWS, COLOURS, ASKS, SETS_KEYPAD, SETS_OTHER_KEYS };

/* A sequence without its ESC, and a string without its end: `start`, any number of `middle`'s bytes, and a
 * rest for fnmatch. */
struct form {
    const char *start, *middle, *rest;
};

static const struct {
    struct form form;
    enum effect effect;
    const char *undo;
} rules[] = {
    {{"[", NUMBERS ":", "m"}, COLOURS, CSI "m"},
    {{"[", NUMBERS, "[@ABCDEFGHIJKLMPSTXZ`abdefsu]"}, DRAWS, NULL},
    {{"[?", "012", "[JK]"}, DRAWS, NULL},
    {{"", "", "[78DEMc]"}, DRAWS, NULL},
    {{"#", "", "[3-68]"}, DRAWS, NULL},                                       /* double-size lines */
    {{"[!", "", "p"}, DRAWS, NULL},                                           /* a soft reset */
    {{"[", NUMBERS, "r"}, DRAWS, ESC "7" CSI "r" ESC "8"},                    /* the scrolling region */
    {{"", "", "[()][0AB]"}, DRAWS, ESC "(B" ESC ")B"},                        /* line drawing */
    {{"[4", "", "[hl]"}, DRAWS, CSI "4l"},                                    /* insertion */
    {{"[", DIGITS, " q"}, DRAWS, CSI "0 q"},                                  /* the cursor's shape */
    {{"]8;", LINK_ID, ";?(http://*|https://*)"}, DRAWS, ESC "]8;;" ESC "\\"}, /* a link */
    {{"", "", "[=>]"}, SETS_KEYPAD, ESC ">"},
    {{"[>4", "", "?(;|;[0-2])m"}, SETS_OTHER_KEYS, CSI ">4m"},
    /* The terminal's kind, version, status and size, the cursor's place, the keyboard's protocol. */
    {{"[", "", "@(c|0c|>[cq]|>0[cq]|[56]n|[?]6n|[?]996n|1[468]t|[?]u|[?]4m)"}, ASKS, NULL},
    /* Its colours. */
    {{"]1", "", "[012];[?]"}, ASKS, NULL},
    {{"]4;", "", "@([0-9]|[1-9][0-9]|[12][0-9][0-9]);[?]"}, ASKS, NULL},
};

static bool matches(const char *text, struct form form)
{
    if (!starts_with(text, form.start))
        return false;
    text += strlen(form.start);
    return fnmatch(form.rest, text + strspn(text, form.middle), FNM_EXTMATCH) == 0;
}

static int find_mode(unsigned long number)
{
    for (size_t i = 0; i < LENGTH(modes); i++)
        if (modes[i].number == number)
            return (int)i;
    return -1;
}

static bool is_other_screen(size_t mode)
{
    return (modes[mode].traits & OTHER_SCREEN) == OTHER_SCREEN;
}

static bool is_on_other_screen(const struct screen_filter *filter)
{
    for (size_t i = 0; i < LENGTH(modes); i++)
        if (is_other_screen(i) && filter->changed_modes >> i & 1)
            return true;
    return false;
}

static void write_mode(size_t mode, bool is_changed, struct buffer *out)
{
    buffer_format(out, CSI "?%u%c", modes[mode].number,
                  is_changed != (modes[mode].traits & STARTS_ON) ? 'h' : 'l');
}

static void set_modes(struct screen_filter *filter, struct buffer *out)
{
    bool turns_on = filter->held[filter->length - 1] == 'h';
    for (char *at = filter->held + 1; *at == '?' || *at == ';';) {
        int mode = find_mode(strtoul(at + 1, &at, 10));
        if (mode < 0)
            continue;
        bool is_changed = turns_on != (modes[mode].traits & STARTS_ON);
        /* The three modes for the other screen are one switch. */
        for (size_t i = 0; i < LENGTH(modes); i++)
            if (i == (size_t)mode || (!turns_on && is_other_screen(i) && is_other_screen((size_t)mode)))
                filter->changed_modes &= ~(1ULL << i);
        filter->changed_modes |= (uint64_t)is_changed << mode;
        filter->used_modes |= (uint64_t)is_changed << mode;
        filter->may_reply |= is_changed && modes[mode].traits & REPORTS;
        write_mode((size_t)mode, is_changed, out);
    }
}

/* The job changes only entries that it has pushed, so that the caller's own stay as they were. */
static void set_keyboard(struct screen_filter *filter, struct buffer *out)
{
    bool screen = is_on_other_screen(filter);
    unsigned *depth = &filter->keyboard_depth[screen];
    char kind = filter->held[1], *rest;
    unsigned long number = strtoul(filter->held + 2, &rest, 10);
    if (kind == '<') {
        unsigned count = (unsigned)MIN(MAX(number, 1), *depth);
        if (count)
            buffer_format(out, CSI "<%uu", count);
        *depth -= count;
        return;
    }
    bool pushes = !*depth || (kind == '>' && *depth < MAX_KEYBOARD_DEPTH);
    unsigned old = *depth ? filter->keyboard[screen][*depth - 1] : 0, flags = number & 31;
    flags = same(rest, ";2u") ? old | flags : same(rest, ";3u") ? old & ~flags : flags;
    *depth += pushes;
    filter->keyboard[screen][*depth - 1] = (unsigned char)flags;
    filter->may_reply = true;
    buffer_format(out, CSI "%c%uu", pushes ? '>' : '=', flags);
}

static void apply_rules(struct screen_filter *filter, const char *end, struct buffer *out)
{
    const char *text = filter->held;
    size_t i = 0;
    while (i < LENGTH(rules) && !matches(text, rules[i].form))
        i++;
    if (i == LENGTH(rules))
        return;
    enum effect effect = rules[i].effect;
    if (effect == SETS_KEYPAD)
        filter->has_application_keypad = *text == '=';
    if (effect == SETS_OTHER_KEYS)
        filter->other_keys = text[3] == ';' ? (unsigned)strtoul(text + 4, NULL, 10) : 0;
    filter->used_settings |= 1U << i;
    if (filter->is_muted && effect != COLOURS)
        return;
    filter->may_reply |= effect == ASKS;
    filter->status_requests += same(text, &STATUS_REQUEST[1]);
    buffer_format(out, ESC "%s%s", text, end);
}

/* `end` is what closes a string. */
static void finish_sequence(struct screen_filter *filter, const char *end, struct buffer *out)
{
    const char *text = filter->held;
    scoped_buffer unsent = {0};
    struct buffer *modes_out = filter->is_muted ? &unsent : out;
    filter->held[filter->length] = '\0';
    if (filter->is_spoilt) {
        /* dropped */
    } else if (matches(text, (struct form){"[?", NUMBERS, "[hl]"})) {
        set_modes(filter, modes_out);
    } else if (*text == '[' && text[1] && strchr("<=>", text[1]) &&
               matches(text + 2, (struct form){"", DIGITS, "?(;[123])u"})) {
        set_keyboard(filter, modes_out);
    } else if (matches(text, (struct form){"[?", DIGITS, "$p"}) &&
               find_mode(strtoul(text + 2, NULL, 10)) >= 0) {
        filter->may_reply = true;
        buffer_format(modes_out, CSI "?%lu$p", strtoul(text + 2, NULL, 10));
    } else {
        apply_rules(filter, end, out);
    }
    filter->state = IN_TEXT;
    filter->length = 0;
}

static void hold(struct screen_filter *filter, unsigned char byte, size_t most)
{
    if (filter->length < most && byte >= ' ' && byte < DELETE)
        filter->held[filter->length++] = (char)byte;
    else
        filter->is_spoilt = true;
}

/* The 8-bit controls are never passed, neither bare nor as UTF-8. */
static void add_text(struct screen_filter *filter, unsigned char byte, struct buffer *out)
{
    uint32_t point = 0;
    filter->held[filter->length++] = (char)byte;
    int size = utf8_decode(filter->held, filter->length, &point);
    if (size == UTF8_INCOMPLETE && filter->length < 4)
        return;
    if (size > 0 && (point < DELETE || point >= 0xA0))
        buffer_add(out, filter->held, filter->length);
    else
        buffer_add_string(out, REPLACEMENT);
    filter->length = 0;
}

static void add_to_sequence(struct screen_filter *filter, unsigned char byte, struct buffer *out)
{
    bool is_first = !filter->length;
    hold(filter, byte, MAX_CONTROL_BYTES);
    if (is_first && byte == '[')
        filter->state = IN_CONTROL;
    else if (is_first && strchr("]PX^_k", byte)) /* k starts a title, for screen and tmux */
        filter->state = IN_STRING;
    else if (byte >= (filter->state == IN_CONTROL ? '@' : '0'))
        finish_sequence(filter, "", out);
}

static void add_byte(struct screen_filter *filter, unsigned char byte, struct buffer *out)
{
    if (filter->state == IN_TEXT && filter->length && (byte & 0xC0) != 0x80) {
        buffer_add_string(out, REPLACEMENT);
        filter->length = 0;
    }
    if (filter->state == IN_STRING_ESCAPE && byte != '\\') {
        filter->state = IN_ESCAPE;
        filter->length = filter->is_spoilt = 0;
    }
    if (filter->state == IN_STRING_ESCAPE || (filter->state == IN_STRING && byte == '\a')) {
        finish_sequence(filter, byte == '\a' ? "\a" : ESC "\\", out);
    } else if (filter->state == IN_STRING && byte == ESCAPE) {
        filter->state = IN_STRING_ESCAPE;
    } else if (byte == ESCAPE || byte == CANCEL || byte == SUBSTITUTE) {
        filter->state = byte == ESCAPE ? IN_ESCAPE : IN_TEXT;
        filter->length = filter->is_spoilt = 0;
    } else if (filter->state == IN_STRING) {
        hold(filter, byte, MAX_SEQUENCE_BYTES);
    } else if (byte < ' ' || byte == DELETE) {
        /* From the bell to shift-in. ENQ, which types the terminal's answerback, is not among them. */
        buffer_add(out, &byte, byte >= '\a' && byte <= (filter->is_muted ? '\r' : 0x0F));
        filter->has_shifted |= byte == 0x0E;
    } else if (filter->state == IN_TEXT) {
        add_text(filter, byte, out);
    } else {
        add_to_sequence(filter, byte, out);
    }
}

void screen_filter_add(struct screen_filter *filter, const char *bytes, size_t length, struct buffer *out)
{
    for (size_t at = 0; at < length; at++) {
        size_t start = at;
        while (filter->state == IN_TEXT && !filter->length && at < length && bytes[at] >= ' ' &&
               bytes[at] < DELETE)
            at++;
        buffer_add(out, bytes + start, at - start);
        if (at < length)
            add_byte(filter, (unsigned char)bytes[at], out);
    }
}

void screen_filter_undo(const struct screen_filter *filter, struct buffer *out)
{
    if (filter->keyboard_depth[1])
        buffer_format(out, is_on_other_screen(filter) ? CSI "<%uu" : CSI "?1049h" CSI "<%uu" CSI "?1049l",
                      filter->keyboard_depth[1]);
    /* The job's own undoing may not have arrived, so it is repeated where that does no harm. */
    for (size_t i = 0; i < LENGTH(modes); i++)
        if ((modes[i].traits & MOVES_CURSOR ? filter->changed_modes : filter->used_modes) >> i & 1)
            write_mode(i, false, out);
    if (filter->keyboard_depth[0])
        buffer_format(out, CSI "<%uu", filter->keyboard_depth[0]);
    for (size_t i = 0; i < LENGTH(rules); i++)
        if (rules[i].undo && filter->used_settings >> i & 1)
            buffer_add_string(out, rules[i].undo);
    buffer_add(out, "\x0F", filter->has_shifted);
}

static void push_keyboard(const struct screen_filter *filter, bool screen, struct buffer *out)
{
    for (size_t i = 0; i < filter->keyboard_depth[screen]; i++)
        buffer_format(out, CSI ">%uu", filter->keyboard[screen][i]);
}

void screen_filter_redo(const struct screen_filter *filter, struct buffer *out)
{
    push_keyboard(filter, false, out);
    for (size_t i = 0; i < LENGTH(modes); i++)
        if (filter->changed_modes >> i & 1)
            write_mode(i, true, out);
    if (is_on_other_screen(filter))
        push_keyboard(filter, true, out);
    if (filter->has_application_keypad)
        buffer_add_string(out, ESC "=");
    if (filter->other_keys)
        buffer_format(out, CSI ">4;%um", filter->other_keys);
}
