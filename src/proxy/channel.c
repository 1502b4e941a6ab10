/* Run by the proxy: reads from and writes to the job or a server. It trusts neither, so lines, heads and
 * waits are all bounded. */
#include "proxy/channel.h"

#include "util/fd.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

void channel_set_timeout(const struct channel *channel, int seconds)
{
    struct timeval timeout = {.tv_sec = seconds};
    setsockopt(channel->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(channel->fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(channel->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void channel_set_idle_check(struct channel *channel, bool (*should_keep_waiting)(void *, bool), void *context)
{
    channel->should_keep_waiting = should_keep_waiting;
    channel->context = context;
    channel_set_timeout(channel, 1);
}

/* Whether to repeat a read or a write that has just failed. */
static bool should_retry(const struct channel *channel, int *idle_seconds, bool is_writing)
{
    return errno == EAGAIN && channel->should_keep_waiting &&
           ++*idle_seconds < (channel->is_patient ? PATIENT_TIMEOUT_SECONDS : IDLE_TIMEOUT_SECONDS) &&
           channel->should_keep_waiting(channel->context, is_writing);
}

static ssize_t read_once(struct channel *channel, void *bytes, size_t size)
{
    return channel->tls ? tls_read(channel->tls, bytes, size)
                        : TEMP_FAILURE_RETRY(read(channel->fd, bytes, size));
}

static ssize_t read_more(struct channel *channel, void *bytes, size_t size)
{
    ssize_t got;
    for (int idle_seconds = 0;
         (got = read_once(channel, bytes, size)) < 0 && should_retry(channel, &idle_seconds, false);)
        continue;
    return got;
}

bool channel_await(struct channel *channel)
{
    char first;
    if (!channel->unread.length && read_more(channel, &first, 1) > 0)
        buffer_add(&channel->unread, &first, 1);
    return channel->unread.length;
}

void channel_read_available(struct channel *channel)
{
    char chunk[4096];
    ssize_t got = channel->unread.length < MAX_HEAD_BYTES && becomes_readable(channel->fd, 0)
                      ? read_once(channel, chunk, sizeof chunk)
                      : 0;
    if (got > 0)
        buffer_add(&channel->unread, chunk, (size_t)got);
}

ssize_t channel_read(struct channel *channel, void *bytes, size_t size)
{
    if (!channel->unread.length)
        return read_more(channel, bytes, size);
    size = MIN(size, channel->unread.length);
    memcpy(bytes, channel->unread.data, size);
    buffer_drop_front(&channel->unread, size);
    return (ssize_t)size;
}

int channel_write(struct channel *channel, const void *bytes, size_t length)
{
    int idle_seconds = 0;
    for (const char *at = bytes, *end = at + length; at < end;) {
        ssize_t wrote = channel->tls ? tls_write(channel->tls, at, (size_t)(end - at))
                                     : TEMP_FAILURE_RETRY(write(channel->fd, at, (size_t)(end - at)));
        if (wrote < 0 && !should_retry(channel, &idle_seconds, true))
            return -1;
        at += MAX(wrote, 0);
    }
    return 0;
}

int channel_write_text(struct channel *channel, const char *text)
{
    return channel_write(channel, text, strlen(text));
}

/* Adds a line to `out`, and returns its length. */
static ssize_t add_line(struct channel *channel, struct buffer *out)
{
    char chunk[4096];
    for (size_t start = out->length; !out->overflowed;) {
        const char *unread = buffer_text(&channel->unread),
                   *end = memchr(unread, '\n', channel->unread.length);
        size_t length = end ? (size_t)(end + 1 - unread) : channel->unread.length;
        buffer_add(out, unread, length);
        buffer_drop_front(&channel->unread, length);
        if (end || out->overflowed)
            return out->overflowed ? -1 : (ssize_t)(out->length - start);
        ssize_t got = read_more(channel, chunk, sizeof chunk);
        if (got <= 0)
            break;
        buffer_add(&channel->unread, chunk, (size_t)got);
    }
    return -1;
}

int channel_read_line(struct channel *channel, struct buffer *out)
{
    out->limit = MAX_HEAD_BYTES;
    buffer_truncate(out, 0);
    return add_line(channel, out) < 0 ? -1 : 0;
}

int channel_read_head(struct channel *channel, struct buffer *out)
{
    ssize_t length = channel_read_line(channel, out) < 0 ? -1 : (ssize_t)out->length;
    while (length > (ssize_t)strlen("\r\n"))
        length = add_line(channel, out);
    return length < 0 ? -1 : 0;
}

void channel_close(struct channel *channel, bool is_complete)
{
    tls_end(channel->tls, is_complete);
    channel->tls = NULL;
    close_fd(&channel->fd);
    buffer_free(&channel->unread);
}
