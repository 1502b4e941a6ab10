/* The job never gets the caller's descriptor, through which it could reopen a file for writing or take over a
 * terminal. Bytes are lent instead: copied into the job's pipe without being consumed, and consumed once the
 * job has read them. A terminal cannot be copied that way, so one line is read ahead of the job. */
#include "watch/feed.h"

#include "base/fd.h"
#include "base/signals.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { PAGE_BYTES = 4096, CHUNK_BYTES = 65536, BULK_PIPE_BYTES = 1 << 20 };

#define LONGEST_RETRY_DELAY (64 * MILLISECOND)

static char chunk[CHUNK_BYTES];

static size_t waiting_in(int fd)
{
    int waiting = 0;
    return ioctl(fd, FIONREAD, &waiting) == 0 && waiting > 0 ? (size_t)waiting : 0;
}

static bool is_stream(const struct feed *feed)
{
    return feed->source == FEED_PIPE || feed->source == FEED_SOCKET;
}

void feed_start(struct feed *feed, const struct request *request, const int job_pipe[2])
{
    *feed = (struct feed){.from = request->stdin_fd,
                          .pipe = {job_pipe[0], job_pipe[1]},
                          .bytes = request->stdin_bytes,
                          .changes = -1,
                          .spare = {-1, -1},
                          .discard = -1,
                          .retry_at = NEVER};
    struct stat status = {0};
    if (feed->from < 0)
        return;
    fstat(feed->from, &status);
    off_t position = S_ISREG(status.st_mode) ? lseek(feed->from, 0, SEEK_CUR) : -1;
    feed->offset = MAX(position, 0);
    feed->source = position >= 0              ? FEED_FILE
                   : S_ISFIFO(status.st_mode) ? FEED_PIPE
                   : S_ISSOCK(status.st_mode) ? FEED_SOCKET
                                              : FEED_DEVICE;
    /* A pipe of one page can be written only when it is empty. */
    if (feed->source == FEED_DEVICE)
        fcntl(feed->pipe[1], F_SETPIPE_SZ, PAGE_BYTES);
}

struct pollfd feed_wants(const struct feed *feed)
{
    if (feed->pipe[1] < 0 || (feed->retry_at != NEVER && !is_stream(feed)))
        return (struct pollfd){.fd = -1};
    if (feed->changes >= 0)
        return (struct pollfd){.fd = feed->changes, .events = POLLIN};
    if (feed->lent || feed->source <= FEED_FILE)
        return (struct pollfd){.fd = feed->pipe[1], .events = POLLOUT};
    return (struct pollfd){.fd = feed->from, .events = POLLIN};
}

static ssize_t drop(const struct feed *feed, int from, size_t length)
{
    return feed->source == FEED_PIPE ? splice(from, NULL, feed->discard, NULL, length, SPLICE_F_NONBLOCK)
                                     : recv(from, chunk, MIN(length, sizeof chunk), MSG_DONTWAIT);
}

/* Takes from the caller what the job has read, and returns how much that was. */
static size_t settle(struct feed *feed)
{
    size_t left = MIN(waiting_in(feed->pipe[0]), feed->lent), used = feed->lent - left;
    feed->lent = left;
    if (feed->source == FEED_FILE)
        lseek(feed->from, feed->offset - (int64_t)left, SEEK_SET);
    ssize_t got;
    for (size_t owed = is_stream(feed) ? used : 0; owed; owed -= (size_t)got)
        if ((got = drop(feed, feed->from, owed)) <= 0) {
            /* It would be lent a second time. EAGAIN only means that another reader has taken it. */
            feed->read_error = got < 0 && errno != EAGAIN && errno != ECONNRESET ? errno : feed->read_error;
            break;
        }
    return used;
}

/* tee always starts at the front of a pipe, so what is lent already is cut off in a pipe of our own. */
static ssize_t lend_from_pipe(const struct feed *feed)
{
    if (!feed->lent)
        return tee(feed->from, feed->pipe[1], BULK_PIPE_BYTES, SPLICE_F_NONBLOCK);
    ssize_t copied = tee(feed->from, feed->spare[1], BULK_PIPE_BYTES, SPLICE_F_NONBLOCK), moved = 0;
    if (copied <= 0)
        return copied;
    size_t skipped = MIN((size_t)copied, feed->lent), fresh = (size_t)copied - skipped;
    if (drop(feed, feed->spare[0], skipped) != (ssize_t)skipped)
        return -1;
    if (fresh && (moved = splice(feed->spare[0], NULL, feed->pipe[1], NULL, fresh, SPLICE_F_NONBLOCK)) < 0 &&
        errno != EAGAIN)
        return -1;
    size_t rest = fresh - (size_t)MAX(moved, 0);
    if (rest && drop(feed, feed->spare[0], rest) != (ssize_t)rest)
        return -1;
    errno = EAGAIN;
    return moved > 0 ? moved : -1;
}

static ssize_t lend_from_socket(const struct feed *feed)
{
    ssize_t got = recv(feed->from, chunk, sizeof chunk, MSG_PEEK | MSG_DONTWAIT);
    if (got <= 0)
        return got;
    errno = EAGAIN;
    return (size_t)got > feed->lent ? write(feed->pipe[1], chunk + feed->lent, (size_t)got - feed->lent) : -1;
}

/* Returns how many more bytes are in the job's pipe, 0 at the end of the input, or -1. */
static ssize_t lend(const struct feed *feed)
{
    const char *bytes = chunk;
    ssize_t length;
    switch (feed->source) {
    case FEED_PIPE:
        return lend_from_pipe(feed);
    case FEED_SOCKET:
        return lend_from_socket(feed);
    case FEED_BYTES:
        length = (ssize_t)feed->bytes.length - feed->offset;
        bytes = length ? feed->bytes.data + feed->offset : chunk;
        break;
    case FEED_FILE:
        length = pread(feed->from, chunk, sizeof chunk, feed->offset);
        break;
    default:
        length = read_briefly(feed->from, chunk, PAGE_BYTES);
    }
    return length > 0 ? write(feed->pipe[1], bytes, (size_t)length) : length;
}

/* Both ends can stay ready with nothing to do, so only their changes are waited for. */
static int watch_changes(struct feed *feed)
{
    feed->changes = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(feed->changes, EPOLL_CTL_ADD, feed->from,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLRDHUP | EPOLLET}) < 0 ||
        epoll_ctl(feed->changes, EPOLL_CTL_ADD, feed->pipe[1],
                  &(struct epoll_event){.events = EPOLLOUT | EPOLLET}) < 0)
        return -1;
    if (feed->source == FEED_SOCKET)
        return 0;
    feed->discard = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return feed->discard < 0 ? -1 : pipe2(feed->spare, O_CLOEXEC);
}

/* Only for speed. The job's pipe grows last, since it must be full whenever the caller's is. */
static void enlarge_pipes(const struct feed *feed)
{
    if ((fcntl(feed->from, F_GETPIPE_SZ) >= BULK_PIPE_BYTES ||
         fcntl(feed->from, F_SETPIPE_SZ, BULK_PIPE_BYTES) >= 0) &&
        fcntl(feed->spare[1], F_SETPIPE_SZ, BULK_PIPE_BYTES) >= 0)
        fcntl(feed->pipe[1], F_SETPIPE_SZ, BULK_PIPE_BYTES);
}

/* Whether the writer has gone, and all that it left is in the job's pipe. */
static bool has_lent_all(const struct feed *feed)
{
    struct pollfd source = {feed->from, POLLRDHUP, 0};
    int waiting;
    return poll(&source, 1, 0) > 0 && ioctl(feed->from, FIONREAD, &waiting) == 0 &&
           (size_t)waiting <= feed->lent;
}

/* Returns false at the end of the input. */
static bool lend_more(struct feed *feed)
{
    ssize_t lent = lend(feed);
    if (lent > 0) {
        if (feed->source == FEED_PIPE && feed->offset < BULK_PIPE_BYTES &&
            feed->offset + lent >= BULK_PIPE_BYTES)
            enlarge_pipes(feed);
        feed->lent += (size_t)lent;
        feed->offset += lent;
        return true;
    }
    if (lent < 0 && (errno == EAGAIN || errno == EINTR || (errno == EIO && feed->source == FEED_DEVICE))) {
        /* EIO is the terminal's answer while we are in the background. */
        feed->retry_at = clock_now() + (errno == EIO ? 100 : 1) * MILLISECOND;
        return true;
    }
    /* nohup leaves a standard input that cannot be read, and that is only an end. */
    feed->read_error = lent < 0 && errno != EBADF && errno != ECONNRESET ? errno : feed->read_error;
    return false;
}

static bool move_stream(struct feed *feed)
{
    if (feed->changes < 0 && watch_changes(feed) < 0) {
        feed->read_error = errno;
        return false;
    }
    epoll_wait(feed->changes, (struct epoll_event[2]){{0}}, 2, 0);
    int64_t before = feed->offset;
    size_t used = settle(feed);
    if (feed->read_error || !lend_more(feed) || has_lent_all(feed))
        return false;
    /* A job that reads a pipe which is not full wakes nobody. */
    size_t used_since = settle(feed);
    bool has_moved = used || used_since || feed->offset > before;
    feed->retry_delay = has_moved ? MILLISECOND : MIN(2 * feed->retry_delay, LONGEST_RETRY_DELAY);
    feed->retry_at = used_since ? 0 : feed->lent ? clock_now() + feed->retry_delay : NEVER;
    return true;
}

void feed_move(struct feed *feed)
{
    feed->retry_at = NEVER;
    if (feed->source == FEED_DEVICE && feed->lent) {
        settle(feed);
        /* The job has enlarged its pipe, so there is no wake-up for "empty". */
        feed->retry_at = feed->lent ? clock_now() + MILLISECOND : NEVER;
    } else if (!(is_stream(feed) ? move_stream(feed) : lend_more(feed))) {
        feed->retry_at = NEVER;
        close_fd(&feed->pipe[1]);
    }
}

void feed_finish(struct feed *feed)
{
    if (feed->lent)
        settle(feed);
    close_fd(&feed->pipe[0]);
    close_fd(&feed->pipe[1]);
    feed->retry_at = NEVER;
}
