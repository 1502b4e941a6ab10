/* The job never gets the caller's descriptor, through which it could reopen a file for writing or take over a
 * terminal. Bytes are lent instead: copied without being consumed, and consumed once the job's pipe is empty.
 * That pipe is one page long, so that "writable" means "empty". A terminal cannot lend, and gives one line
 * ahead. */
#include "watch/feed.h"

#include "base/fd.h"
#include "base/signals.h"

#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { SLOT_BYTES = 4096, CHUNK_BYTES = 65536 };

static char chunk[CHUNK_BYTES];

static size_t waiting_in(int fd)
{
    int waiting = 0;
    return ioctl(fd, FIONREAD, &waiting) == 0 && waiting > 0 ? (size_t)waiting : 0;
}

void feed_start(struct feed *feed, const struct request *request, const int job_pipe[2])
{
    *feed = (struct feed){.from = request->stdin_fd,
                          .pipe = {job_pipe[0], job_pipe[1]},
                          .bytes = request->stdin_bytes,
                          .retry_at = NEVER};
    struct stat status = {0};
    if (feed->from < 0)
        return;
    fstat(feed->from, &status);
    if (S_ISREG(status.st_mode) && (feed->offset = lseek(feed->from, 0, SEEK_CUR)) >= 0) {
        feed->source = FEED_FILE;
        return;
    }
    feed->source = S_ISFIFO(status.st_mode)   ? FEED_PIPE
                   : S_ISSOCK(status.st_mode) ? FEED_SOCKET
                                              : FEED_DEVICE;
    fcntl(feed->pipe[1], F_SETPIPE_SZ, SLOT_BYTES);
}

struct pollfd feed_wants(struct feed *feed, nanoseconds now)
{
    if (feed->retry_at != NEVER && now >= feed->retry_at)
        feed->retry_at = NEVER;
    if (feed->pipe[1] < 0 || feed->retry_at != NEVER)
        return (struct pollfd){.fd = -1};
    if (feed->lent || feed->source <= FEED_FILE)
        return (struct pollfd){.fd = feed->pipe[1], .events = POLLOUT};
    return (struct pollfd){.fd = feed->from, .events = POLLIN};
}

/* Takes from the caller what the job has read. */
static void settle(struct feed *feed)
{
    size_t left = MIN(waiting_in(feed->pipe[0]), feed->lent), used = feed->lent - left;
    feed->lent = left;
    if (feed->source == FEED_FILE)
        lseek(feed->from, feed->offset - (int64_t)left, SEEK_SET);
    if (feed->source != FEED_PIPE && feed->source != FEED_SOCKET)
        return;
    /* No more than is there, in case another reader has been at it. */
    used = MIN(used, waiting_in(feed->from));
    for (ssize_t got; used && (got = read(feed->from, chunk, MIN(used, sizeof chunk))) > 0;)
        used -= (size_t)got;
}

static ssize_t lend(struct feed *feed)
{
    const char *bytes = chunk;
    ssize_t length;
    switch (feed->source) {
    case FEED_PIPE:
        return tee(feed->from, feed->pipe[1], CHUNK_BYTES, SPLICE_F_NONBLOCK);
    case FEED_BYTES:
        length = (ssize_t)feed->bytes.length - feed->offset;
        bytes = length ? feed->bytes.data + feed->offset : chunk;
        break;
    case FEED_FILE:
        length = pread(feed->from, chunk, sizeof chunk, feed->offset);
        break;
    case FEED_SOCKET:
        length = recv(feed->from, chunk, SLOT_BYTES, MSG_PEEK | MSG_DONTWAIT);
        break;
    default:
        length = read_briefly(feed->from, chunk, SLOT_BYTES);
    }
    return length > 0 ? write(feed->pipe[1], bytes, (size_t)length) : length;
}

void feed_move(struct feed *feed)
{
    if (feed->source > FEED_FILE && feed->lent) {
        settle(feed);
        /* The job has enlarged its pipe, so there is no wake-up for "empty". */
        if (feed->lent)
            feed->retry_at = clock_now() + MILLISECOND;
        return;
    }
    ssize_t lent = lend(feed);
    if (lent > 0) {
        feed->lent += (size_t)lent;
        feed->offset += lent;
    } else if (lent < 0 &&
               (errno == EAGAIN || errno == EINTR || (errno == EIO && feed->source == FEED_DEVICE))) {
        /* EIO is the terminal's answer while we are in the background. */
        feed->retry_at = clock_now() + (errno == EIO ? 100 : 1) * MILLISECOND;
    } else {
        /* nohup leaves a standard input that cannot be read, and that is only an end. */
        feed->read_error = lent < 0 && errno != EBADF && errno != ECONNRESET ? errno : 0;
        close_fd(&feed->pipe[1]);
    }
}

void feed_finish(struct feed *feed)
{
    if (feed->lent)
        settle(feed);
    close_fd(&feed->pipe[0]);
    close_fd(&feed->pipe[1]);
}
