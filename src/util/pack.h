/* Numbers and texts in a row, for one sbxrun process to leave for another. */
#pragma once

#include "util/buffer.h"
#include "util/memory.h"

#include <stdint.h>

void pack_number(struct buffer *out, uint64_t number);
/* The text may be NULL. */
void pack_text(struct buffer *out, const char *text);
void pack_texts(struct buffer *out, const string_list *texts);

/* Once something does not fit, every value is 0 or NULL, and `failed` says so. */
struct unpacker {
    const char *next;
    size_t left;
    bool failed;
};

uint64_t unpack_number(struct unpacker *in);
/* A number of items that are still to come, so never more than the bytes could hold. */
size_t unpack_count(struct unpacker *in);
/* These point into the bytes. unpack_text never gives NULL. */
const char *unpack_bytes(struct unpacker *in, uint64_t size);
const char *unpack_optional_text(struct unpacker *in);
const char *unpack_text(struct unpacker *in);
string_list unpack_texts(struct unpacker *in);
bool unpacked_whole(const struct unpacker *in);
