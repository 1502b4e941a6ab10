/* libmd is slower than sha256sum, so long runs of whole blocks go to the processor's SHA instructions. */
#include "util/sha256.h"

#include "util/text.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

enum { ROUNDS = 64, WORTH_ASKING = 16384 /* cpuid is slow in a virtual machine */ };

static uint32_t round_constants[ROUNDS];

/* The first 32 bits of the fractions of the cube roots of the first primes. */
static void derive_round_constants(void)
{
    for (uint64_t number = 2, found = 0; found < ROUNDS; number++) {
        uint64_t divisor = 2, root = 0;
        while (number % divisor)
            divisor++;
        if (divisor < number)
            continue;
        for (uint64_t bit = UINT64_C(1) << 35; bit; bit >>= 1)
            if ((__uint128_t)(root | bit) * (root | bit) * (root | bit) <= (__uint128_t)number << 96)
                root |= bit;
        round_constants[found++] = (uint32_t)root;
    }
}

static bool has_instructions(void)
{
    static int known = -1;
    unsigned a, b, c, d;
    if (known < 0 && (known = __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_SHA)))
        derive_round_constants();
    return known;
}

__attribute__((target("sha,ssse3"))) static void compress(uint32_t state[8], const uint8_t *block,
                                                          size_t count)
{
    const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
    uint32_t halves[8] = {state[5], state[4], state[1], state[0], state[7], state[6], state[3], state[2]};
    __m128i abef = _mm_loadu_si128((void *)halves), cdgh = _mm_loadu_si128((void *)(halves + 4));
    for (; count--; block += SHA256_BLOCK_LENGTH) {
        __m128i abef_before = abef, cdgh_before = cdgh, words[ROUNDS / 4];
        for (size_t i = 0; i < ROUNDS / 4; i++) {
            words[i] =
                i < 4 ? _mm_shuffle_epi8(_mm_loadu_si128((const void *)(block + 16 * i)), big_endian)
                      : _mm_sha256msg2_epu32(_mm_add_epi32(_mm_sha256msg1_epu32(words[i - 4], words[i - 3]),
                                                           _mm_alignr_epi8(words[i - 1], words[i - 2], 4)),
                                             words[i - 1]);
            __m128i four = _mm_add_epi32(words[i], _mm_loadu_si128((void *)(round_constants + 4 * i)));
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, four);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_srli_si128(four, 8));
        }
        abef = _mm_add_epi32(abef, abef_before);
        cdgh = _mm_add_epi32(cdgh, cdgh_before);
    }
    _mm_storeu_si128((void *)halves, abef);
    _mm_storeu_si128((void *)(halves + 4), cdgh);
    const size_t places[8] = {3, 2, 7, 6, 1, 0, 5, 4};
    for (size_t i = 0; i < 8; i++)
        state[i] = halves[places[i]];
}

/* Returns how many bytes it took. */
static size_t add_quickly(SHA2_CTX *context, const uint8_t *bytes, size_t length)
{
    if (length < WORTH_ASKING || context->bitcount[0] / 8 % SHA256_BLOCK_LENGTH || !has_instructions())
        return 0;
    length -= length % SHA256_BLOCK_LENGTH;
    compress(context->state.st32, bytes, length / SHA256_BLOCK_LENGTH);
    context->bitcount[0] += 8 * (uint64_t)length;
    return length;
}
#else
#define add_quickly(context, bytes, length) 0
#endif

void sha256_start(struct sha256 *hash)
{
    SHA256Init(&hash->context);
}

void sha256_add(struct sha256 *hash, const void *bytes, size_t length)
{
    size_t done = add_quickly(&hash->context, bytes, length);
    SHA256Update(&hash->context, (const uint8_t *)bytes + done, length - done);
}

void sha256_end(struct sha256 *hash, char hex[SHA256_HEX + 1])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256Final(digest, &hash->context);
    add_hex(hex, digest, sizeof digest);
}
