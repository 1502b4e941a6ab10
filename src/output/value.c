/* Run by the supervisor: takes the value of run.display out of /out. The file is the job's. */
#include "output/output.h"

#include "util/fd.h"

/* A longer value is cut here first, and then as a stream is. */
enum { MAX_VALUE_BYTES = 64 << 20 };

void output_take_value(int scratch, size_t keep, struct result *result)
{
    static char chunk[65536];
    struct stat status;
    struct capture capture = {.keep = keep};
    scoped_buffer text = {0};
    scoped_fd out = open_beneath(scratch, SCRATCH_OUT, O_PATH | O_DIRECTORY, 0);
    scoped_fd file = open_beneath(out, VALUE_FILE, O_RDONLY | O_NONBLOCK, 0);
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || unlinkat(out, VALUE_FILE, 0) < 0)
        return;
    for (ssize_t got; capture.total < MAX_VALUE_BYTES && (got = read(file, chunk, sizeof chunk)) > 0;)
        capture_add(&capture, chunk, (size_t)got);
    capture_render(&capture, &text);
    capture_restart(&capture);
    result->value = arena_string(buffer_text(&text));
}
