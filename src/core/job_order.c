/* Writes the job of an order, in the job's supervisor, and reads it, in the job's reaper. */
#include "core/job_order.h"

#include "util/codec.h"
#include "util/fd.h"

#include <sys/mman.h>

static void whole_job(const struct codec *codec, struct job_spec *job, struct terminal_spec *terminal)
{
    NAME(job->folder), TEXT(job->search_path), PLAIN(job->timeout_ms), PLAIN(*terminal);
    LIST(job->argv, codec_text);
    LIST(job->environment, codec_text);
}

int job_order_write(const struct job_spec *job, const struct terminal_spec *terminal)
{
    scoped_buffer out = {0};
    whole_job(&(struct codec){.out = &out}, (struct job_spec *)job, (struct terminal_spec *)terminal);
    scoped_fd file = memfd_create("job", MFD_CLOEXEC);
    return file < 0 || write_all(file, out.data, out.length) < 0 ? -1 : take_fd(&file);
}

int job_order_read(int file, struct job_spec *job, struct terminal_spec *terminal)
{
    off_t size = lseek(file, 0, SEEK_END);
    char *bytes = size < 0 ? NULL : arena_alloc((size_t)size);
    if (!bytes || lseek(file, 0, SEEK_SET) < 0 || read_exactly(file, bytes, (size_t)size) < 0)
        return -1;
    struct unpacker in = {bytes, (size_t)size, false};
    *job = (struct job_spec){0};
    whole_job(&(struct codec){.in = &in}, job, terminal);
    errno = EPROTO;
    return unpacked_whole(&in) && job->argv.count > 1 ? 0 : -1;
}
