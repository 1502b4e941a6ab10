/* Run by the proxy: masks secrets in a response, because a server may echo a credential back to the job. */
#include "proxy/mask.h"

#include <string.h>

/* A shorter secret would match ordinary text. */
enum { SHORTEST_MASKED = 8 };

size_t mask_secrets(const string_list *secrets, char *bytes, size_t length)
{
    size_t held = 0;
    FOR_EACH (secret, *secrets) {
        size_t size = strlen(*secret);
        if (size < SHORTEST_MASKED || length == 0)
            continue;
        for (char *at = bytes; (at = memmem(at, (size_t)(bytes + length - at), *secret, size)); at += size)
            memset(at, '*', size);
        size_t start = MIN(size - 1, length);
        while (start > held && memcmp(bytes + length - start, *secret, start) != 0)
            start--;
        held = MAX(held, start);
    }
    return length - held;
}
