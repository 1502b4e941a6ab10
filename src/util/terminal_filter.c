/* Escapes control characters in the job's untrusted output. Runs in the supervisor. */
#include "util/terminal_filter.h"

#include "util/text.h"

#include <stdlib.h>
#include <string.h>

#define LINK_START "\x1B]8;"

enum { ESCAPE = 0x1B, MAX_SEQUENCE = 64, MAX_LINK = 2048, NEEDS_MORE = -1, CONCEAL = 8 };

/* Whether the parameters of a colour sequence include "conceal", which would hide later text. */
static bool conceals(const char *parameters)
{
    for (char *at = (char *)parameters; *at != 'm';) {
        long code = strtol(at, &at, 10);
        if (code == CONCEAL)
            return true;
        /* Skip an extended colour's arguments (5;N or 2;R;G;B), where 8 is only a number. */
        if ((code == 38 || code == 48 || code == 58) && *at == ';') {
            long kind = strtol(at + 1, &at, 10);
            for (int left = kind == 5 ? 1 : kind == 2 ? 3 : 0; left && *at == ';'; left--)
                (void)strtol(at + 1, &at, 10);
        }
        at += strcspn(at, ";m");
        at += *at == ';';
    }
    return false;
}

/* The length of the allowed colour sequence at `bytes` (NUL-terminated); else 0 or NEEDS_MORE. */
static int colour_length(const char *bytes, size_t length)
{
    if (length == 1)
        return NEEDS_MORE;
    size_t end = bytes[1] == '[' ? 2 + strspn(bytes + 2, "0123456789;:") : MAX_SEQUENCE;
    if (end >= MAX_SEQUENCE)
        return 0;
    if (end == length)
        return NEEDS_MORE;
    return bytes[end] == 'm' && !conceals(bytes + 2) ? (int)end + 1 : 0;
}

/* A hyperlink's start or end, which goes up to a bell or to ESC \. */
static int link_length(const char *bytes, size_t length)
{
    size_t end = strlen(LINK_START);
    if (strncmp(bytes, LINK_START, MIN(length, end)) != 0)
        return 0;
    while (end < MIN(length, MAX_LINK) && (unsigned char)bytes[end] >= ' ')
        end++;
    if (end >= MAX_LINK)
        return 0;
    if (end >= length || (bytes[end] == ESCAPE && end + 1 == length))
        return NEEDS_MORE;
    return bytes[end] == '\a'                               ? (int)end + 1
           : bytes[end] == ESCAPE && bytes[end + 1] == '\\' ? (int)end + 2
                                                            : 0;
}

/* The length of a sequence that erases, moves or hides the cursor, resets the character set or marks a link;
 * else 0 or NEEDS_MORE. gcc, grep and tput mix these with their colours. */
static int redrawing_length(const char *bytes, size_t length)
{
    if (*bytes != ESCAPE)
        return 0;
    if (length < 3)
        return NEEDS_MORE;
    if (bytes[1] != '[')
        return bytes[1] == '(' && bytes[2] == 'B' ? 3 : link_length(bytes, length);
    size_t end = 2 + strspn(bytes + 2, "0123456789;?");
    if (end >= MAX_SEQUENCE)
        return 0;
    return end == length ? NEEDS_MORE : bytes[end] && strchr("ABCDEFGHJKhl", bytes[end]) ? (int)end + 1 : 0;
}

/* How many bytes at `bytes` can pass as one unit; 0 if the first must be escaped; or NEEDS_MORE. */
static int safe_length(const char *bytes, size_t length)
{
    if (*bytes == ESCAPE)
        return colour_length(bytes, length);
    uint32_t point;
    int size = utf8_decode(bytes, length, &point);
    if (size == UTF8_INCOMPLETE)
        return NEEDS_MORE;
    return is_unsafe_to_show(point) && point != '\n' && point != '\t' && point != '\r' ? 0 : size;
}

static void drain(struct terminal_filter *filter, bool at_end, struct buffer *out)
{
    size_t at = 0;
    while (at < filter->partial.length) {
        const char *bytes = filter->partial.data + at;
        int size = safe_length(bytes, filter->partial.length - at);
        int dropped =
            size == 0 && filter->drops_redrawing ? redrawing_length(bytes, filter->partial.length - at) : 0;
        if ((size == NEEDS_MORE || dropped == NEEDS_MORE) && !at_end)
            break;
        if (dropped > 0) {
            /* To the first column, which is all that a carriage return does. */
            buffer_add(out, "\r", starts_with(bytes + 1, "[G") || starts_with(bytes + 1, "[1G"));
            at += (size_t)dropped;
            continue;
        }
        if (size > 0)
            buffer_add(out, bytes, (size_t)size);
        else
            buffer_format(out, "\\x%02x", (unsigned char)*bytes);
        filter->has_set_colour |= size > 0 && *bytes == ESCAPE;
        at += size > 0 ? (size_t)size : 1;
    }
    buffer_drop_front(&filter->partial, at);
}

void terminal_filter_add(struct terminal_filter *filter, const char *bytes, size_t length, struct buffer *out)
{
    buffer_add(&filter->partial, bytes, length);
    drain(filter, false, out);
}

void terminal_filter_end(struct terminal_filter *filter, struct buffer *out)
{
    drain(filter, true, out);
    if (filter->has_set_colour)
        buffer_add_string(out, "\x1B[0m");
    filter->has_set_colour = false;
    buffer_free(&filter->partial);
}
