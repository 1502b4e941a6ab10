/* UTF-8 decoding, escaping for display, and spelling suggestions. The input may come from a job. */
#include "util/text.h"

#include <ctype.h>
#include <nettle/base16.h>
#include <string.h>

enum { MAX_COMPARED = 48 };

int utf8_decode(const char *bytes, size_t length, uint32_t *code_point)
{
    unsigned lead = (unsigned char)bytes[0];
    *code_point = lead;
    if (lead < 0x80)
        return 1;
    if (lead < 0xC2 || lead > 0xF4)
        return UTF8_INVALID;
    size_t size = 2 + (size_t)(lead >= 0xE0) + (size_t)(lead >= 0xF0);
    /* The second byte's range is what rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    *code_point = lead & (0x7FU >> size);
    for (size_t i = 1; i < size; i++, low = 0x80, high = 0xBF) {
        if (i == length)
            return UTF8_INCOMPLETE;
        unsigned next = (unsigned char)bytes[i];
        if (next < low || next > high)
            return UTF8_INVALID;
        *code_point = *code_point << 6 | (next & 0x3F);
    }
    return (int)size;
}

static size_t valid_prefix(const char *bytes, size_t length)
{
    size_t at = 0;
    uint32_t code_point;
    for (int size; at < length && (size = utf8_decode(bytes + at, length - at, &code_point)) > 0;)
        at += (size_t)size;
    return at;
}

bool utf8_is_valid(const char *bytes, size_t length)
{
    return valid_prefix(bytes, length) == length;
}

void add_as_utf8(struct buffer *out, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        size_t valid = valid_prefix(bytes + at, length - at);
        buffer_add(out, bytes + at, valid);
        at += valid;
        if (at < length)
            buffer_add_string(out, "\xEF\xBF\xBD");
    }
}

bool is_control(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7F && code_point <= 0x9F);
}

bool is_unsafe_to_show(uint32_t code_point)
{
    return is_control(code_point) || (code_point >= 0x2028 && code_point <= 0x202E) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

/* The length of the character at `text` if it is safe to show, else 0. */
static size_t plain_character(const char *text)
{
    uint32_t point;
    int size = utf8_decode(text, strnlen(text, UTF8_MAX_BYTES), &point);
    return size > 0 && !is_unsafe_to_show(point) ? (size_t)size : 0;
}

bool is_plain_text(const char *text)
{
    for (size_t size; *text; text += size)
        if (!(size = plain_character(text)))
            return false;
    return true;
}

void add_escaped(struct buffer *out, const char *text)
{
    while (*text) {
        size_t size = plain_character(text);
        if (size)
            buffer_add(out, text, size);
        else
            buffer_format(out, "\\x%02x", (unsigned char)*text);
        text += size ? size : 1;
    }
}

bool is_http_token(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)text[i]) && (!text[i] || !strchr("!#$%&'*+-.^_`|~", text[i])))
            return false;
    return length > 0;
}

/* Swapping two adjacent letters counts as one edit. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, MAX_COMPARED), columns = strnlen(b, MAX_COMPARED);
    size_t cost[MAX_COMPARED + 1][MAX_COMPARED + 1];
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            cost[i][j] = i + j;
            if (i == 0 || j == 0)
                continue;
            size_t change = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + change);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[rows][columns];
}

const char *suggestion(const char *misspelt, const string_list *names)
{
    const char *nearest = NULL;
    size_t least = strlen(misspelt) / 3 + 2;
    FOR_EACH (name, *names) {
        bool overlaps = strlen(misspelt) >= 3 && (strcasestr(*name, misspelt) || strcasestr(misspelt, *name));
        size_t edits = edit_distance(misspelt, *name);
        edits = overlaps ? MIN(edits, 2) : edits;
        if (edits < least) {
            least = edits;
            nearest = *name;
        }
    }
    return nearest ? arena_format("; did you mean '%s'?", nearest) : "";
}

void add_hex(char *out, const void *bytes, size_t length)
{
    base16_encode_update(out, length, bytes);
    out[BASE16_ENCODE_LENGTH(length)] = '\0';
}
