/* Keeps the head and tail of a job's output for the result. The bytes are untrusted, and may not be UTF-8. */
#include "util/capture.h"

#include "util/text.h"

#include <inttypes.h>

static size_t head_room(const struct capture *capture)
{
    return capture->keep - capture->keep / 2;
}

void capture_add(struct capture *capture, const char *bytes, size_t length)
{
    size_t to_head = MIN(length, head_room(capture) - capture->head.length), room = capture->keep / 2;
    size_t to_tail = MIN(length - to_head, room);
    capture->total += length;
    buffer_add(&capture->head, bytes, to_head);
    /* The tail grows to twice its room before it is moved, so that the cost stays linear. */
    if (capture->tail.length + to_tail > 2 * room)
        buffer_drop_front(&capture->tail, capture->tail.length + to_tail - room);
    buffer_add(&capture->tail, bytes + length - to_tail, to_tail);
}

void capture_prepend(struct capture *capture, const struct capture *earlier)
{
    struct capture joined = {.keep = earlier->keep};
    const struct buffer *parts[] = {&earlier->head, &earlier->tail, &capture->head, &capture->tail};
    for (size_t i = 0; i < LENGTH(parts); i++)
        capture_add(&joined, buffer_text(parts[i]), parts[i]->length);
    joined.total = earlier->total + capture->total;
    capture_restart(capture);
    *capture = joined;
}

bool capture_is_clipped(const struct capture *capture)
{
    return capture->total > capture->keep;
}

static size_t length_without_partial_character(const char *bytes, size_t length)
{
    uint32_t ignored;
    for (size_t back = 1; back < UTF8_MAX_BYTES && back <= length; back++)
        if (utf8_decode(bytes + length - back, back, &ignored) == UTF8_INCOMPLETE)
            return length - back;
    return length;
}

void capture_render(const struct capture *capture, struct buffer *out)
{
    const char *head = buffer_text(&capture->head),
               *tail_end = buffer_text(&capture->tail) + capture->tail.length;
    size_t tail = MIN(capture->tail.length, capture->keep / 2);
    if (!capture_is_clipped(capture)) {
        scoped_buffer whole = {0};
        buffer_add(&whole, head, capture->head.length);
        buffer_add(&whole, tail_end - tail, tail);
        add_as_utf8(out, buffer_text(&whole), whole.length);
        return;
    }
    if (!capture->keep)
        return;
    size_t kept_head = length_without_partial_character(head, capture->head.length);
    for (int skipped = 1; skipped < UTF8_MAX_BYTES && tail && (*(tail_end - tail) & 0xC0) == 0x80; skipped++)
        tail--;
    add_as_utf8(out, head, kept_head);
    buffer_format(out, "\n[... %" PRIu64 " bytes omitted ...]\n", capture->total - kept_head - tail);
    add_as_utf8(out, tail_end - tail, tail);
}

void capture_restart(struct capture *capture)
{
    capture->total = 0;
    buffer_free(&capture->head);
    buffer_free(&capture->tail);
}
