/* Makes an id from the kernel's random bytes. */
#include "util/random_id.h"

#include "util/text.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

void random_id(char id[2 * ID_BYTES + 1])
{
    unsigned char bytes[ID_BYTES];
    if (TEMP_FAILURE_RETRY(getrandom(bytes, sizeof bytes, 0)) != sizeof bytes) {
        perror("sbxrun: cannot get random bytes from the kernel");
        _exit(EXIT_OWN_FAILURE);
    }
    add_hex(id, bytes, sizeof bytes);
}
