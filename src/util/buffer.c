/* A growable byte buffer with an optional limit on its size. */
#include "util/buffer.h"

#include "util/fd.h"
#include "util/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
    if (buffer->limit && length > buffer->limit - buffer->length) {
        length = buffer->limit - buffer->length;
        buffer->overflowed = true;
    }
    if (length == 0)
        return;
    size_t needed = buffer->length + length + 1;
    if (!buffer->data || needed > buffer->capacity) {
        buffer->capacity = needed + needed / 2;
        buffer->data = resize(buffer->data, buffer->capacity);
    }
    memcpy(buffer->data + buffer->length, bytes, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void buffer_add_string(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    scoped char *text = resize(NULL, length + 1);
    va_start(args, format);
    vsnprintf(text, length + 1, format, args);
    va_end(args);
    buffer_add(buffer, text, length);
}

void buffer_drop_front(struct buffer *buffer, size_t length)
{
    if (length == 0 || length > buffer->length)
        return;
    buffer->length -= length;
    memmove(buffer->data, buffer->data + length, buffer->length + 1);
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    buffer->overflowed = false;
    if (length < buffer->length) {
        buffer->length = length;
        buffer->data[length] = '\0';
    }
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){.limit = buffer->limit};
}

int buffer_read(struct buffer *buffer, int fd)
{
    char chunk[8192];
    while (!buffer->overflowed) {
        ssize_t got = read_some(fd, chunk, sizeof chunk);
        if (got <= 0)
            return (int)got;
        buffer_add(buffer, chunk, (size_t)got);
    }
    errno = EFBIG;
    return -1;
}

int buffer_read_file(struct buffer *buffer, int folder, const char *path)
{
    /* O_NONBLOCK: a FIFO under that name must not hang the open. */
    scoped_fd fd = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    return fd < 0 ? -1 : buffer_read(buffer, fd);
}
