/* The filter of an interactive job's output. What it passes is checked against a grammar of this file's own.
 */
#include "fuzz.h"

#include "util/screen_filter.h"
#include "util/text.h"

#include <assert.h>
#include <regex.h>
#include <string.h>

#define HARMLESS \
    "^\033([78DEMc=>]|#[3-8]|[()][0AB]|\\[([0-9;:]*[@-MPSTXZ`a-fmrsu]|4[hl]|[56]n|1[468]t|!p|[0-9]* q|" \
    "[?][0-9]*([hlJKnum]|[$]p)|[<=>][0-9;]*[cqmu])|](8;[^;]*;(https?://[ " \
    "-~]*)?|(1[012]|4;[0-9]{1,3});[?])(\a|\033\\\\))"

static void check(const struct buffer *shown)
{
    static regex_t harmless;
    const char *text = buffer_text(shown);
    if (!harmless.re_nsub)
        assert(regcomp(&harmless, HARMLESS, REG_EXTENDED) == 0);
    assert(utf8_is_valid(text, shown->length));
    for (size_t at = 0; at < shown->length;) {
        regmatch_t match = {0, 1};
        unsigned char byte = (unsigned char)text[at];
        if (byte == 033)
            assert(regexec(&harmless, text + at, 1, &match, 0) == 0);
        else
            assert((byte >= ' ' || (byte >= '\a' && byte <= 017)) && byte != 0x7F);
        assert(byte != 0xC2 || (unsigned char)text[at + 1] >= 0xA0);
        at += (size_t)match.rm_eo;
    }
}

void fuzz_screen(char *text, size_t length)
{
    struct screen_filter whole = {0}, split = {0}, terminal = {0};
    scoped_buffer shown = {0};
    scoped_buffer pieces = {0};
    scoped_buffer again = {0};
    screen_filter_add(&whole, text, length, &shown);
    for (size_t at = 0, piece; at < length; at += piece) {
        piece = 1 + (unsigned char)text[at] % 7 % (length - at);
        screen_filter_add(&split, text + at, piece, &pieces);
    }
    assert(strcmp(buffer_text(&shown), buffer_text(&pieces)) == 0);

    /* A second filter stands for the terminal: all passes it, and no mode is left on. */
    screen_filter_undo(&whole, &shown);
    screen_filter_redo(&whole, &shown);
    screen_filter_undo(&whole, &shown);
    check(&shown);
    screen_filter_add(&terminal, shown.data, shown.length, &again);
    assert(terminal.state == IN_TEXT && !terminal.changed_modes && !terminal.other_keys &&
           !terminal.has_application_keypad && !terminal.keyboard_depth[0] && !terminal.keyboard_depth[1]);
}
