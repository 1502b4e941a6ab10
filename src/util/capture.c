/* Keeps the head and tail of a job's output for the result. The bytes are untrusted, and may not be UTF-8. */
#include "util/capture.h"

#include "util/text.h"

#include <inttypes.h>
#include <string.h>

#define CURSOR_UP "\033[A"

static size_t head_room(const struct capture *capture)
{
    return capture->keep - capture->keep / 2;
}

static void store(struct capture *capture, const char *bytes, size_t length)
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

/* The part that has the last byte. It is empty if that byte was omitted. */
static struct buffer *last_part(struct capture *capture)
{
    return capture->total - capture->folded > capture->head.length ? &capture->tail : &capture->head;
}

static bool drop_last_byte(struct capture *capture, char unless)
{
    struct buffer *part = last_part(capture);
    if (!part->length || part->data[part->length - 1] == unless)
        return false;
    part->data[--part->length] = '\0';
    capture->folded++;
    return true;
}

static void drop_last_line(struct capture *capture)
{
    while (drop_last_byte(capture, '\n'))
        continue;
}

void capture_add(struct capture *capture, const char *bytes, size_t length)
{
    const char *end = bytes + length;
    while (capture->folds_redraws && bytes < end) {
        const struct buffer *part = last_part(capture);
        const char *next = bytes + 1;
        if (end - bytes >= 3 && memcmp(bytes, CURSOR_UP, 3) == 0) {
            drop_last_line(capture);
            drop_last_byte(capture, '\r');
            capture->total += 3;
            capture->folded += 3;
            bytes += 3;
            continue;
        }
        if (part->length && part->data[part->length - 1] == '\r' && *bytes != '\r' && *bytes != '\n')
            drop_last_line(capture);
        while (*bytes != '\r' && next < end && *next != '\r' && *next != '\033')
            next++;
        store(capture, bytes, (size_t)(next - bytes));
        bytes = next;
    }
    store(capture, bytes, (size_t)(end - bytes));
}

void capture_prepend(struct capture *capture, const struct capture *earlier)
{
    struct capture joined = {.keep = earlier->keep};
    const struct buffer *parts[] = {&earlier->head, &earlier->tail, &capture->head, &capture->tail};
    for (size_t i = 0; i < LENGTH(parts); i++)
        capture_add(&joined, buffer_text(parts[i]), parts[i]->length);
    joined.total = earlier->total + capture->total;
    joined.folded = earlier->folded + capture->folded;
    joined.folds_redraws = earlier->folds_redraws;
    capture_restart(capture);
    *capture = joined;
}

bool capture_is_clipped(const struct capture *capture)
{
    return capture->total - capture->folded > MIN(capture->keep, capture->head.length + capture->tail.length);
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
    buffer_format(out, "\n[... %" PRIu64 " bytes omitted ...]\n",
                  capture->total - capture->folded - kept_head - tail);
    add_as_utf8(out, tail_end - tail, tail);
}

void capture_restart(struct capture *capture)
{
    capture->total = capture->folded = 0;
    buffer_free(&capture->head);
    buffer_free(&capture->tail);
}
