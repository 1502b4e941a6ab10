/* The one container for untrusted bytes. It never holds more than `limit`, and stays NUL-terminated. */
#pragma once

#include "util/error.h"

#include <stdbool.h>
#include <stddef.h>

struct buffer {
    char *data;
    size_t length, capacity;
    size_t limit;    /* 0 where the writer is itself bounded */
    bool overflowed; /* something was cut off at the limit */
};

/* Bytes that someone else owns. */
struct bytes {
    const char *data;
    size_t length;
};

#define scoped_buffer __attribute__((cleanup(buffer_free))) struct buffer

void buffer_add(struct buffer *buffer, const void *bytes, size_t length);
void buffer_add_string(struct buffer *buffer, const char *text);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_drop_front(struct buffer *buffer, size_t length);
void buffer_truncate(struct buffer *buffer, size_t length);
const char *buffer_text(const struct buffer *buffer);
void buffer_free(struct buffer *buffer);

/* These read to the end. Past the limit they fail with EFBIG. */
int buffer_read(struct buffer *buffer, int fd);
int buffer_read_file(struct buffer *buffer, int folder, const char *path);
