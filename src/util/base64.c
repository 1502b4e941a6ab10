#include "util/base64.h"

#include <stdint.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buffer *out, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += 3) {
        uint32_t bits = 0;
        char group[4];
        for (size_t i = 0; i < 3; i++)
            bits = bits << 8 | (at + i < length ? (unsigned char)bytes[at + i] : 0U);
        for (size_t i = 0; i < 4; i++)
            group[i] = (char)(at + i <= length ? alphabet[bits >> (18 - 6 * i) & 63] : '=');
        buffer_add(out, group, sizeof group);
    }
}

bool base64_decode(struct buffer *out, const char *text, size_t length)
{
    uint32_t bits = 0;
    unsigned held = 0, padding = 0;
    for (const char *at = text; at < text + length; at++) {
        const char *digit = *at ? strchr(alphabet, *at) : NULL;
        if (*at == '\n' || *at == '\r' || (*at == '=' && ++padding <= held / 2))
            continue;
        if (!digit || padding)
            return false;
        bits = bits << 6 | (uint32_t)(digit - alphabet);
        if ((held += 6) >= 8)
            buffer_add(out, &(unsigned char){(unsigned char)(bits >> (held -= 8))}, 1);
    }
    return held < 6;
}
