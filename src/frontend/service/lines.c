/* Splits standard input into lines of bounded length, and buffers the lines for standard output. */
#include "frontend/service/lines.h"

#include "frontend/cli/messages.h"
#include "util/fd.h"
#include "util/signals.h"

#include <malloc.h>
#include <string.h>

enum { CHUNK_BYTES = 65536, LARGE_BYTES = 1 << 20, FLUSH_TIMEOUT_MS = 500 };

static bool is_blank(struct bytes line)
{
    return strspn(line.data, " \t\r\n") >= line.length;
}

/* UTF-16 shows as a byte-order mark, or as a NUL beside each of the first two characters. */
static bool is_utf16(const struct buffer *in)
{
    const char *text = buffer_text(in);
    return starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF") ||
           (in->length >= 4 && !text[0] != !text[1] && !text[0] == !text[2] && !text[1] == !text[3]);
}

/* Without the trim, malloc keeps the memory of a large line and of the JSON parsed from it. */
static void release_memory(struct buffer *buffer)
{
    bool is_large = buffer->capacity > LARGE_BYTES;
    buffer_free(buffer);
    if (is_large)
        malloc_trim(0);
}

int lines_open(struct lines *lines, struct error *error)
{
    *lines = (struct lines){.signal_fd = signals_take_over()};
    return lines->signal_fd < 0 ? fail_errno(error, "cannot take over signals") : 0;
}

enum line_kind lines_next(struct lines *lines, struct bytes *line)
{
    if (!lines->number && !lines->in_long_line && is_utf16(&lines->in)) {
        lines->is_utf16 = lines->at_end = true;
        return LINE_NONE;
    }
    for (;;) {
        if (lines->consumed == lines->in.length) {
            release_memory(&lines->in);
            lines->consumed = lines->searched = 0;
        }
        const char *text = buffer_text(&lines->in);
        const char *newline = memchr(text + lines->searched, '\n', lines->in.length - lines->searched);
        size_t end = newline ? (size_t)(newline - text) : lines->in.length;
        bool too_long = lines->in_long_line || end - lines->consumed > MAX_LINE_BYTES;
        lines->searched = end;
        if (!newline && (!lines->at_end || (end == lines->consumed && !too_long))) {
            if (too_long)
                id_finder_add(&lines->id_finder, text + lines->consumed, end - lines->consumed);
            lines->in_long_line = too_long;
            lines->consumed = too_long ? end : lines->consumed;
            return LINE_NONE;
        }
        *line = (struct bytes){text + lines->consumed, end - lines->consumed};
        lines->consumed = lines->searched = end + (newline != NULL);
        lines->in_long_line = false;
        lines->number++;
        /* Skip a UTF-8 byte-order mark on any line, since several files may have been joined with cat. */
        if (starts_with(line->data, "\xEF\xBB\xBF"))
            *line = (struct bytes){line->data + 3, line->length - 3};
        if (too_long || !is_blank(*line))
            return too_long ? LINE_TOO_LONG : LINE_READY;
    }
}

json_t *lines_find_id(struct lines *lines, struct bytes line)
{
    id_finder_add(&lines->id_finder, line.data, line.length);
    return id_finder_end(&lines->id_finder);
}

bool lines_report_read_error(const struct lines *lines)
{
    if (lines->is_utf16)
        say("the requests are in UTF-16, as PowerShell's > writes them, and must be in UTF-8; use "
            "Set-Content -Encoding utf8, or iconv -f UTF-16 -t UTF-8");
    else if (lines->read_error)
        say("cannot read the requests: %s", strerror(lines->read_error));
    return lines->is_utf16 || lines->read_error;
}

static void read_input(struct lines *lines)
{
    static char chunk[CHUNK_BYTES];
    buffer_drop_front(&lines->in, lines->consumed);
    lines->searched -= lines->consumed;
    lines->consumed = 0;
    ssize_t got = read_briefly(STDIN_FILENO, chunk, sizeof chunk);
    if (got > 0)
        buffer_add(&lines->in, chunk, (size_t)got);
    if (got < 0 && errno != EINTR && errno != EAGAIN)
        lines->read_error = errno;
    lines->at_end = got == 0 || lines->read_error;
}

void lines_add(struct lines *lines, const json_t *value)
{
    if (!lines->write_error)
        json_add_line(&lines->out, value);
}

void lines_add_text(struct lines *lines, const struct buffer *text)
{
    if (!lines->write_error)
        buffer_add(&lines->out, text->data, text->length);
}

void lines_write(struct lines *lines)
{
    size_t left = lines->out.length - lines->sent;
    ssize_t wrote = left ? write_briefly(STDOUT_FILENO, lines->out.data + lines->sent, left) : -1;
    if (wrote < 0)
        lines->write_error = left ? errno : EPIPE;
    if (wrote < 0 || (size_t)wrote == left) {
        release_memory(&lines->out);
        lines->sent = 0;
    } else if ((lines->sent += (size_t)wrote) > lines->out.length / 2) {
        /* Drop the sent part only once it is over half, so that the cost of moving the rest stays linear. */
        buffer_drop_front(&lines->out, lines->sent);
        lines->sent = 0;
    }
}

/* With no events asked for, poll still wakes if the reader goes away. */
static struct pollfd output_pollfd(const struct lines *lines)
{
    return (struct pollfd){lines->write_error ? -1 : STDOUT_FILENO, lines->out.length ? POLLOUT : 0, 0};
}

int lines_wait(struct lines *lines, short input_events, struct pollfd *fds, size_t workers, int timeout_ms)
{
    fds[POLL_SIGNALS] = (struct pollfd){lines->cancel_signal ? -1 : lines->signal_fd, POLLIN, 0};
    fds[POLL_INPUT] = (struct pollfd){lines->at_end || !input_events ? -1 : STDIN_FILENO, input_events, 0};
    fds[POLL_OUTPUT] = output_pollfd(lines);
    if (poll(fds, POLL_WORKERS + workers, timeout_ms) < 0)
        return -1;
    if (fds[POLL_SIGNALS].revents)
        lines->cancel_signal = signals_next_cancel(lines->signal_fd);
    if (fds[POLL_INPUT].revents)
        read_input(lines);
    return 0;
}

void lines_flush(struct lines *lines)
{
    for (struct pollfd out = output_pollfd(lines); lines->out.length && poll(&out, 1, FLUSH_TIMEOUT_MS) > 0;)
        lines_write(lines);
}
