/* SHA-256, from libmd. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <sha2.h>

enum { SHA256_HEX = 2 * SHA256_DIGEST_LENGTH };

struct sha256 {
    SHA2_CTX context;
};

void sha256_start(struct sha256 *hash);
void sha256_add(struct sha256 *hash, const void *bytes, size_t length);
void sha256_end(struct sha256 *hash, char hex[SHA256_HEX + 1]);
