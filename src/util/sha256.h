/* SHA-256 from nettle, with the digest as hexadecimal text. */
#pragma once

#include "util/text.h"

#include <nettle/sha2.h>

enum { SHA256_HEX = 2 * SHA256_DIGEST_SIZE };

struct sha256 {
    struct sha256_ctx context;
};

static inline void sha256_start(struct sha256 *hash)
{
    sha256_init(&hash->context);
}

static inline void sha256_add(struct sha256 *hash, const void *bytes, size_t length)
{
    sha256_update(&hash->context, length, bytes);
}

static inline void sha256_end(struct sha256 *hash, char hex[SHA256_HEX + 1])
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_digest(&hash->context, sizeof digest, digest);
    add_hex(hex, digest, sizeof digest);
}

static inline void sha256_of(const void *bytes, size_t length, char hex[SHA256_HEX + 1])
{
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, bytes, length);
    sha256_end(&hash, hex);
}
