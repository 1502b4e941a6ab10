/* Run by the proxy: parses the job's TLS ClientHello, and trusts none of its lengths. */
#include "proxy/tls_hello.h"

#include <string.h>

enum { FIRST_RECORD_TYPE = 20, HANDSHAKE = 22, LAST_RECORD_TYPE = 24, SSL2_BIT = 0x80 };
enum { CLIENT_HELLO = 1, VERSION_AND_RANDOM = 34, SERVER_NAME = 0 };

/* A read past the end sets `*failed`, which stays set, so one check after the last read is enough. */
struct cursor {
    const unsigned char *at;
    size_t left;
    bool *failed;
};

static struct cursor take(struct cursor *from, size_t length)
{
    if (length > from->left) {
        *from->failed = true;
        length = from->left;
    }
    from->at += length;
    from->left -= length;
    return (struct cursor){from->at - length, length, from->failed};
}

static size_t take_number(struct cursor *from, size_t bytes)
{
    size_t number = 0;
    for (struct cursor digits = take(from, bytes); digits.left--;)
        number = number << 8 | *digits.at++;
    return number;
}

static struct cursor take_vector(struct cursor *from, size_t length_bytes)
{
    return take(from, take_number(from, length_bytes));
}

/* A second name is refused, because the server might use that one. */
static void read_name(struct cursor extension, char name[MAX_HOST + 1])
{
    struct cursor names = take_vector(&extension, 2);
    size_t kind = take_number(&names, 1);
    struct cursor host = take_vector(&names, 2);
    if (*name || kind || extension.left || names.left || !host.left || host.left > MAX_HOST ||
        memchr(host.at, 0, host.left)) {
        *extension.failed = true;
        return;
    }
    memcpy(name, host.at, host.left);
    name[host.left] = '\0';
}

static enum hello read_message(const unsigned char *message, size_t length, char name[MAX_HOST + 1])
{
    bool failed = false;
    struct cursor whole = {message, length, &failed};
    size_t type = take_number(&whole, 1);
    struct cursor body = take_vector(&whole, 3);
    if (failed)
        return HELLO_INCOMPLETE;
    take(&body, VERSION_AND_RANDOM);
    take_vector(&body, 1); /* the session */
    take_vector(&body, 2); /* the ciphers */
    take_vector(&body, 1); /* the compression methods */
    struct cursor extensions = body.left ? take_vector(&body, 2) : body;
    while (extensions.left) {
        size_t kind = take_number(&extensions, 2);
        struct cursor extension = take_vector(&extensions, 2);
        if (kind == SERVER_NAME)
            read_name(extension, name);
    }
    return failed || type != CLIENT_HELLO || body.left || whole.left ? HELLO_MALFORMED : HELLO_WHOLE;
}

enum hello hello_server_name(const unsigned char *bytes, size_t length, char name[MAX_HOST + 1])
{
    name[0] = '\0';
    /* The first bit alone proves nothing: MySQL and MongoDB start with the low byte of a length. */
    bool may_be_ssl2 = length && (bytes[0] & SSL2_BIT) && (length < 3 || bytes[2] == CLIENT_HELLO);
    if (length && (bytes[0] < FIRST_RECORD_TYPE || bytes[0] > LAST_RECORD_TYPE) && !may_be_ssl2)
        return HELLO_NOT_TLS;

    /* The message may be split into any number of records. */
    unsigned char message[MAX_HELLO_BYTES];
    size_t gathered = 0;
    bool cut_short = false;
    for (struct cursor stream = {bytes, length, &cut_short}; stream.left;) {
        if (take_number(&stream, 1) != HANDSHAKE)
            return HELLO_MALFORMED;
        take(&stream, 2);
        struct cursor record = take_vector(&stream, 2);
        if (cut_short)
            break;
        if (!record.left || record.left > sizeof message - gathered)
            return HELLO_MALFORMED;
        memcpy(message + gathered, record.at, record.left);
        gathered += record.left;
        enum hello found = read_message(message, gathered, name);
        if (found != HELLO_INCOMPLETE)
            return found;
    }
    return length < MAX_HELLO_BYTES ? HELLO_INCOMPLETE : HELLO_MALFORMED;
}
