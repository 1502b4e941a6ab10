/* Writes or reads one field. */
#include "util/codec.h"

#include <string.h>

void codec_plain(const struct codec *codec, void *field, size_t size)
{
    const char *bytes = codec->in ? unpack_bytes(codec->in, size) : NULL;
    if (codec->out)
        buffer_add(codec->out, field, size);
    else if (bytes)
        memcpy(field, bytes, size);
}

void codec_text(const struct codec *codec, const char **field)
{
    if (codec->out)
        pack_text(codec->out, *field);
    else
        *field = unpack_optional_text(codec->in);
}

void codec_name(const struct codec *codec, const char **field)
{
    if (codec->out)
        pack_text(codec->out, *field);
    else
        *field = unpack_text(codec->in);
}

void codec_bytes(const struct codec *codec, struct bytes *field)
{
    PLAIN(field->length);
    if (codec->out)
        buffer_add(codec->out, field->data, field->length);
    else
        field->data = unpack_bytes(codec->in, field->length);
}
