#include "modes/lines.h"

#include "base/fd.h"
#include "base/signals.h"

#include <string.h>

enum { CHUNK_BYTES = 65536, FLUSH_PATIENCE_MS = 500 };

static bool is_blank(struct bytes line)
{
    return strspn(line.data, " \t\r\n") >= line.length;
}

enum line_kind lines_next(struct lines *lines, struct bytes *line)
{
    for (;;) {
        const char *text = buffer_text(&lines->in);
        const char *newline = memchr(text + lines->searched, '\n', lines->in.length - lines->searched);
        size_t end = newline ? (size_t)(newline - text) : lines->in.length;
        bool too_long = lines->skipping || end - lines->taken > MAX_LINE_BYTES;
        lines->searched = end;
        if (too_long && lines->see_dropped)
            lines->see_dropped(lines->context, (struct bytes){text + lines->taken, end - lines->taken});
        if (!newline && (!lines->at_end || (end == lines->taken && !too_long))) {
            lines->skipping = too_long;
            lines->taken = too_long ? end : lines->taken;
            return LINE_NONE;
        }
        *line = (struct bytes){text + lines->taken, end - lines->taken};
        lines->taken = lines->searched = end + (newline != NULL);
        lines->skipping = false;
        if (++lines->number == 1 && starts_with(line->data, "\xEF\xBB\xBF"))
            *line = (struct bytes){line->data + 3, line->length - 3};
        if (too_long || !is_blank(*line))
            return too_long ? LINE_TOO_LONG : LINE_READY;
    }
}

void lines_read(struct lines *lines)
{
    static char chunk[CHUNK_BYTES];
    if (lines->taken == lines->in.length)
        buffer_free(&lines->in);
    buffer_drop_front(&lines->in, lines->taken);
    lines->searched -= lines->taken;
    lines->taken = 0;
    ssize_t got = read_briefly(STDIN_FILENO, chunk, sizeof chunk);
    if (got > 0)
        buffer_add(&lines->in, chunk, (size_t)got);
    if (got < 0 && errno != EINTR && errno != EAGAIN)
        lines->read_error = errno;
    lines->at_end = got == 0 || lines->read_error;
}

struct pollfd lines_wants_input(const struct lines *lines)
{
    return (struct pollfd){.fd = lines->at_end ? -1 : STDIN_FILENO, .events = POLLIN};
}

void lines_add(struct lines *lines, const json_t *value)
{
    if (!lines->write_error)
        json_add_line(&lines->out, value);
}

void lines_write(struct lines *lines)
{
    ssize_t wrote = lines->out.length ? write_briefly(STDOUT_FILENO, lines->out.data, lines->out.length) : -1;
    if (wrote < 0)
        lines->write_error = lines->out.length ? errno : EPIPE;
    if (wrote < 0 || (size_t)wrote == lines->out.length)
        buffer_free(&lines->out);
    else
        buffer_drop_front(&lines->out, (size_t)wrote);
}

struct pollfd lines_wants_output(const struct lines *lines)
{
    return (struct pollfd){.fd = lines->write_error ? -1 : STDOUT_FILENO,
                           .events = lines->out.length ? POLLOUT : 0};
}

void lines_flush_briefly(struct lines *lines)
{
    for (struct pollfd out = lines_wants_output(lines);
         lines->out.length && poll(&out, 1, FLUSH_PATIENCE_MS) > 0;)
        lines_write(lines);
}
