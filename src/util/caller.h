/* How a piece of work is connected to whoever asked for it. A descriptor is -1 if there is none. */
#pragma once

#include "util/buffer.h"

struct caller {
    int stdin_fd; /* without one, the input is `stdin_bytes` */
    struct bytes stdin_bytes;
    bool captures; /* the output streams go into the result, and not to ours */
    int patch_fd;  /* read only if the spec asks for a patch */
    int signal_fd;
    int hangup_fd; /* the work is cancelled when this pipe's other end closes */
    void (*say)(const char *format, ...) PRINTF_LIKE(1, 2);      /* for progress; or NULL */
    void (*announce)(const char *format, ...) PRINTF_LIKE(1, 2); /* for what cannot wait for the result */
};
