/* Base64 from nettle, appended to a buffer. */
#include "util/base64.h"

#include "util/memory.h"

#include <nettle/base64.h>
#include <string.h>

void base64_encode(struct buffer *out, const char *bytes, size_t length)
{
    scoped char *text = resize(NULL, BASE64_ENCODE_RAW_LENGTH(length));
    base64_encode_raw(text, length, (const uint8_t *)bytes);
    buffer_add(out, text, BASE64_ENCODE_RAW_LENGTH(length));
}

bool base64_decode(struct buffer *out, const char *text, size_t length)
{
    struct base64_decode_ctx decoder;
    size_t size = BASE64_DECODE_LENGTH(length);
    scoped uint8_t *bytes = resize(NULL, size);
    base64_decode_init(&decoder);
    /* nettle skips spaces, so it would decode plain words that were sent by mistake. */
    if (strpbrk(text, " \t\v\f") || !base64_decode_update(&decoder, &size, bytes, length, text))
        return false;
    buffer_add(out, bytes, size);
    return decoder.bits < 6; /* base64_decode_final would require the padding */
}
