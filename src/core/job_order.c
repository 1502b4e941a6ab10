/* Writes the job of an order, in the job's supervisor, and reads it, in the job's reaper. */
#include "core/job_order.h"

#include "util/fd.h"
#include "util/pack.h"

#include <sys/mman.h>

int job_order_write(const struct job_spec *job)
{
    scoped_buffer out = {0};
    pack_texts(&out, &job->argv);
    pack_texts(&out, &job->environment);
    pack_text(&out, job->folder);
    pack_number(&out, job->timeout_ms);
    scoped_fd file = memfd_create("job", MFD_CLOEXEC);
    return file < 0 || write_all(file, out.data, out.length) < 0 ? -1 : take_fd(&file);
}

int job_order_read(int file, struct job_spec *job)
{
    off_t size = lseek(file, 0, SEEK_END);
    char *bytes = size < 0 ? NULL : arena_alloc((size_t)size);
    if (!bytes || lseek(file, 0, SEEK_SET) < 0 || read_exactly(file, bytes, (size_t)size) < 0)
        return -1;
    struct unpacker in = {bytes, (size_t)size, false};
    job->argv = unpack_texts(&in);
    job->environment = unpack_texts(&in);
    job->folder = unpack_text(&in);
    job->timeout_ms = unpack_number(&in);
    errno = EPROTO;
    return unpacked_whole(&in) && job->argv.count > 1 ? 0 : -1;
}
