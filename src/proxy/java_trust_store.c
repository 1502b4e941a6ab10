/* Run by the supervisor: turns PEM certificates into a Java key store. Every Java reads JKS, which is a list
 * of entries and a checksum. */
#include "proxy/java_trust_store.h"

#include "util/base64.h"
#include "util/memory.h"

#include <nettle/sha1.h>
#include <string.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define JKS_MAGIC 0xFEEDFEED

enum { JKS_VERSION = 2, TRUSTED_CERTIFICATE = 2 };

/* The checksum starts with Java's usual password in UTF-16, and a phrase that the format fixes. */
static const char checksum_start[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";

static void add_number(struct buffer *out, uint64_t number, int bytes)
{
    while (bytes--)
        buffer_add(out, &(uint8_t){(uint8_t)(number >> 8 * bytes)}, 1);
}

static void add_text(struct buffer *out, const char *text)
{
    add_number(out, strlen(text), 2);
    buffer_add_string(out, text);
}

/* Adds nothing if the text is not base64. */
static bool add_entry(struct buffer *out, size_t index, const char *base64, const char *end)
{
    scoped_buffer text = {0};
    scoped_buffer certificate = {0};
    for (size_t length; (base64 += strspn(base64, " \t")) < end; base64 += length)
        buffer_add(&text, base64, length = strcspn(base64 + 1, " \t-") + 1);
    if (!base64_decode(&certificate, buffer_text(&text), text.length) || !certificate.length)
        return false;
    add_number(out, TRUSTED_CERTIFICATE, 4);
    add_text(out, arena_format("sbxrun-%zu", index));
    add_number(out, 0, 8); /* when it was added */
    add_text(out, "X.509");
    add_number(out, certificate.length, 4);
    buffer_add(out, certificate.data, certificate.length);
    return true;
}

struct bytes java_trust_store_of(const char *pem)
{
    scoped_buffer entries = {0};
    scoped_buffer store = {0};
    size_t count = 0;
    for (const char *end; (pem = strstr(pem, BEGIN)) && (end = strstr(pem += strlen(BEGIN), END)); pem = end)
        count += add_entry(&entries, count, pem, end);
    add_number(&store, JKS_MAGIC, 4);
    add_number(&store, JKS_VERSION, 4);
    add_number(&store, count, 4);
    buffer_add(&store, entries.data, entries.length);

    struct sha1_ctx hash;
    uint8_t checksum[SHA1_DIGEST_SIZE];
    sha1_init(&hash);
    sha1_update(&hash, sizeof checksum_start - 1, (const uint8_t *)checksum_start);
    sha1_update(&hash, store.length, (const uint8_t *)store.data);
    sha1_digest(&hash, sizeof checksum, checksum);
    buffer_add(&store, checksum, sizeof checksum);
    return (struct bytes){arena_bytes(store.data, store.length), store.length};
}
