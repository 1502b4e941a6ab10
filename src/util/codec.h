/* Lets one list of a structure's fields serve both to write it and to read it, so the two cannot disagree. */
#pragma once

#include "util/pack.h"

/* One of the two is NULL. Writing changes nothing in the structure. */
struct codec {
    struct buffer *out;
    struct unpacker *in;
};

void codec_plain(const struct codec *codec, void *field, size_t size);
/* What the rest read points into the unpacker's bytes. This text may be NULL. */
void codec_text(const struct codec *codec, const char **field);
/* A text that is never NULL, even if the bytes are damaged. */
void codec_name(const struct codec *codec, const char **field);
void codec_bytes(const struct codec *codec, struct bytes *field);

/* For use where `codec` is in scope. */
#define PLAIN(field) codec_plain(codec, &(field), sizeof(field))
#define TEXT(field) codec_text(codec, &(field))
#define NAME(field) codec_name(codec, &(field))
#define LIST(list, each) \
    do { \
        if (codec->out) \
            pack_number(codec->out, (list).count); \
        for (size_t left = codec->in ? unpack_count(codec->in) : 0; left; left--) \
            PUSH(list, (__typeof__(*(list).items)){0}); \
        FOR_EACH (item, list) \
            each(codec, item); \
    } while (0)
