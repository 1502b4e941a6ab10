/* Writes and reads numbers and texts in a row. The reader checks every length. */
#include "util/pack.h"

#include <string.h>

void pack_number(struct buffer *out, uint64_t number)
{
    buffer_add(out, &number, sizeof number);
}

void pack_text(struct buffer *out, const char *text)
{
    size_t size = text ? strlen(text) + 1 : 0;
    pack_number(out, size);
    buffer_add(out, text, size);
}

const char *unpack_bytes(struct unpacker *in, uint64_t size)
{
    in->failed |= size > in->left;
    if (in->failed || !size)
        return NULL;
    in->left -= size;
    return (in->next += size) - size;
}

uint64_t unpack_number(struct unpacker *in)
{
    uint64_t number = 0;
    const char *bytes = unpack_bytes(in, sizeof number);
    if (bytes)
        memcpy(&number, bytes, sizeof number);
    return number;
}

size_t unpack_count(struct unpacker *in)
{
    uint64_t count = unpack_number(in);
    in->failed |= count > in->left / sizeof count;
    return in->failed ? 0 : count;
}

const char *unpack_optional_text(struct unpacker *in)
{
    uint64_t size = unpack_number(in);
    const char *text = unpack_bytes(in, size);
    in->failed |= text && strnlen(text, size) != size - 1;
    return in->failed ? NULL : text;
}

const char *unpack_text(struct unpacker *in)
{
    const char *text = unpack_optional_text(in);
    in->failed |= !text;
    return text ? text : "";
}

void pack_texts(struct buffer *out, const string_list *texts)
{
    pack_number(out, texts->count);
    FOR_EACH (text, *texts)
        pack_text(out, *text);
}

string_list unpack_texts(struct unpacker *in)
{
    string_list texts = {0};
    for (size_t left = unpack_count(in); left; left--)
        PUSH(texts, unpack_optional_text(in));
    return texts;
}

bool unpacked_whole(const struct unpacker *in)
{
    return !in->failed && !in->left;
}
