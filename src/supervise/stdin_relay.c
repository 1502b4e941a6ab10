/* Relays standard input to the job. Runs in the supervisor. The job never gets the caller's descriptor,
 * through which it could reopen a file for writing or take over a terminal. Bytes are copied into the job's
 * pipe, and consumed from the source only once the job has read them. A terminal cannot be copied without
 * consuming it, so sbxrun may consume one line that the job never reads. */
#include "supervise/stdin_relay.h"

#include "util/fd.h"
#include "util/signals.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { PAGE_BYTES = 4096, CHUNK_BYTES = 65536, BULK_PIPE_BYTES = 1 << 20 };

#define LONGEST_RETRY_DELAY (64 * MILLISECOND)

static char chunk[CHUNK_BYTES];

static size_t bytes_waiting(int fd)
{
    int waiting = 0;
    return ioctl(fd, FIONREAD, &waiting) == 0 && waiting > 0 ? (size_t)waiting : 0;
}

static bool is_stream(const struct stdin_relay *relay)
{
    return relay->source == FROM_PIPE || relay->source == FROM_SOCKET;
}

void stdin_relay_start(struct stdin_relay *relay, const struct caller *caller, const int job_pipe[2])
{
    *relay = (struct stdin_relay){.from = caller->stdin_fd,
                                  .pipe = {job_pipe[0], job_pipe[1]},
                                  .bytes = caller->stdin_bytes,
                                  .epoll = -1,
                                  .skip_pipe = {-1, -1},
                                  .dev_null = -1,
                                  .retry_at = NEVER};
    struct stat status = {0};
    if (relay->from < 0)
        return;
    fstat(relay->from, &status);
    off_t position = S_ISREG(status.st_mode) ? lseek(relay->from, 0, SEEK_CUR) : -1;
    relay->offset = MAX(position, 0);
    relay->source = position >= 0              ? FROM_FILE
                    : S_ISFIFO(status.st_mode) ? FROM_PIPE
                    : S_ISSOCK(status.st_mode) ? FROM_SOCKET
                                               : FROM_DEVICE;
    /* A one-page pipe is writable only when empty, so POLLOUT means that the job has read the line. */
    if (relay->source == FROM_DEVICE)
        fcntl(relay->pipe[1], F_SETPIPE_SZ, PAGE_BYTES);
}

struct pollfd stdin_relay_pollfd(const struct stdin_relay *relay)
{
    if (relay->pipe[1] < 0 || (relay->retry_at != NEVER && !is_stream(relay)))
        return (struct pollfd){.fd = -1};
    if (relay->epoll >= 0)
        return (struct pollfd){.fd = relay->epoll, .events = POLLIN};
    if (relay->copied || relay->source == FROM_BYTES || relay->source == FROM_FILE)
        return (struct pollfd){.fd = relay->pipe[1], .events = POLLOUT};
    return (struct pollfd){.fd = relay->from, .events = POLLIN};
}

static ssize_t discard_bytes(const struct stdin_relay *relay, int from, size_t length)
{
    return relay->source == FROM_PIPE ? splice(from, NULL, relay->dev_null, NULL, length, SPLICE_F_NONBLOCK)
                                      : recv(from, chunk, MIN(length, sizeof chunk), MSG_DONTWAIT);
}

/* Consumes from the source what the job has read since the last call, and returns how many bytes that is. */
static size_t consume_what_was_read(struct stdin_relay *relay)
{
    size_t left = MIN(bytes_waiting(relay->pipe[0]), relay->copied), used = relay->copied - left;
    relay->copied = left;
    if (relay->source == FROM_FILE)
        lseek(relay->from, relay->offset - (int64_t)left, SEEK_SET);
    ssize_t got;
    for (size_t remaining = is_stream(relay) ? used : 0; remaining; remaining -= (size_t)got)
        if ((got = discard_bytes(relay, relay->from, remaining)) <= 0) {
            /* Fail, or the bytes would be sent twice. EAGAIN only means that another reader took them. */
            relay->read_error = got < 0 && errno != EAGAIN && errno != ECONNRESET ? errno : relay->read_error;
            break;
        }
    return used;
}

/* tee always starts at the front of a pipe, so drop the bytes that the job already has, in skip_pipe. */
static ssize_t copy_from_pipe(const struct stdin_relay *relay)
{
    if (!relay->copied)
        return tee(relay->from, relay->pipe[1], BULK_PIPE_BYTES, SPLICE_F_NONBLOCK);
    ssize_t teed = tee(relay->from, relay->skip_pipe[1], BULK_PIPE_BYTES, SPLICE_F_NONBLOCK), moved = 0;
    if (teed <= 0)
        return teed;
    size_t skipped = MIN((size_t)teed, relay->copied), fresh = (size_t)teed - skipped;
    if (discard_bytes(relay, relay->skip_pipe[0], skipped) != (ssize_t)skipped)
        return -1;
    if (fresh &&
        (moved = splice(relay->skip_pipe[0], NULL, relay->pipe[1], NULL, fresh, SPLICE_F_NONBLOCK)) < 0 &&
        errno != EAGAIN)
        return -1;
    size_t rest = fresh - (size_t)MAX(moved, 0);
    if (rest && discard_bytes(relay, relay->skip_pipe[0], rest) != (ssize_t)rest)
        return -1;
    errno = EAGAIN;
    return moved > 0 ? moved : -1;
}

static ssize_t copy_from_socket(const struct stdin_relay *relay)
{
    ssize_t got = recv(relay->from, chunk, sizeof chunk, MSG_PEEK | MSG_DONTWAIT);
    if (got <= 0)
        return got;
    errno = EAGAIN;
    return (size_t)got > relay->copied
               ? write(relay->pipe[1], chunk + relay->copied, (size_t)got - relay->copied)
               : -1;
}

/* Returns how many more bytes are in the job's pipe, 0 at the end of the input, or -1. */
static ssize_t copy_to_job(const struct stdin_relay *relay)
{
    const char *bytes = chunk;
    ssize_t length;
    switch (relay->source) {
    case FROM_PIPE:
        return copy_from_pipe(relay);
    case FROM_SOCKET:
        return copy_from_socket(relay);
    case FROM_BYTES:
        length = (ssize_t)relay->bytes.length - relay->offset;
        bytes = length ? relay->bytes.data + relay->offset : chunk;
        break;
    case FROM_FILE:
        length = pread(relay->from, chunk, sizeof chunk, relay->offset);
        break;
    default:
        length = read_briefly(relay->from, chunk, PAGE_BYTES);
    }
    return length > 0 ? write(relay->pipe[1], bytes, (size_t)length) : length;
}

/* Both ends can stay ready while there is nothing to do, so wait for edges, not levels. */
static int start_epoll(struct stdin_relay *relay)
{
    relay->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(relay->epoll, EPOLL_CTL_ADD, relay->from,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLRDHUP | EPOLLET}) < 0 ||
        epoll_ctl(relay->epoll, EPOLL_CTL_ADD, relay->pipe[1],
                  &(struct epoll_event){.events = EPOLLOUT | EPOLLET}) < 0)
        return -1;
    if (relay->source == FROM_SOCKET)
        return 0;
    relay->dev_null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return relay->dev_null < 0 ? -1 : pipe2(relay->skip_pipe, O_CLOEXEC);
}

/* Only for speed. The job's pipe grows last, because it must be full whenever the caller's is full. */
static void enlarge_pipes(const struct stdin_relay *relay)
{
    if ((fcntl(relay->from, F_GETPIPE_SZ) >= BULK_PIPE_BYTES ||
         fcntl(relay->from, F_SETPIPE_SZ, BULK_PIPE_BYTES) >= 0) &&
        fcntl(relay->skip_pipe[1], F_SETPIPE_SZ, BULK_PIPE_BYTES) >= 0)
        fcntl(relay->pipe[1], F_SETPIPE_SZ, BULK_PIPE_BYTES);
}

/* Whether the writer has closed its end, and all that it wrote is in the job's pipe. */
static bool has_copied_all(const struct stdin_relay *relay)
{
    struct pollfd source = {relay->from, POLLRDHUP, 0};
    int waiting;
    return poll(&source, 1, 0) > 0 && ioctl(relay->from, FIONREAD, &waiting) == 0 &&
           (size_t)waiting <= relay->copied;
}

/* Returns false at the end of the input. */
static bool copy_more(struct stdin_relay *relay)
{
    ssize_t copied = copy_to_job(relay);
    if (copied > 0) {
        if (relay->source == FROM_PIPE && relay->offset < BULK_PIPE_BYTES &&
            relay->offset + copied >= BULK_PIPE_BYTES)
            enlarge_pipes(relay);
        relay->copied += (size_t)copied;
        relay->offset += copied;
        return true;
    }
    if (copied < 0 && (errno == EAGAIN || errno == EINTR || (errno == EIO && relay->source == FROM_DEVICE))) {
        /* A terminal gives EIO while sbxrun is in the background. */
        relay->retry_at = clock_now() + (errno == EIO ? 100 : 1) * MILLISECOND;
        return true;
    }
    /* Under nohup standard input cannot be read (EBADF). Treat that as end of file. */
    relay->read_error = copied < 0 && errno != EBADF && errno != ECONNRESET ? errno : relay->read_error;
    return false;
}

static bool move_stream(struct stdin_relay *relay)
{
    if (relay->epoll < 0 && start_epoll(relay) < 0) {
        relay->read_error = errno;
        return false;
    }
    epoll_wait(relay->epoll, (struct epoll_event[2]){{0}}, 2, 0);
    int64_t before = relay->offset;
    size_t used = consume_what_was_read(relay);
    if (relay->read_error || !copy_more(relay) || has_copied_all(relay))
        return false;
    /* No event comes when the job reads from a pipe that is not full, so check again on a timer. */
    size_t used_since = consume_what_was_read(relay);
    bool has_moved = used || used_since || relay->offset > before;
    relay->retry_delay = has_moved ? MILLISECOND : MIN(2 * relay->retry_delay, LONGEST_RETRY_DELAY);
    relay->retry_at = used_since ? 0 : relay->copied ? clock_now() + relay->retry_delay : NEVER;
    return true;
}

void stdin_relay_move(struct stdin_relay *relay)
{
    relay->retry_at = NEVER;
    if (relay->source == FROM_DEVICE && relay->copied) {
        consume_what_was_read(relay);
        /* Bytes are left only if the job enlarged its pipe. No event then shows that it is empty. */
        relay->retry_at = relay->copied ? clock_now() + MILLISECOND : NEVER;
    } else if (!(is_stream(relay) ? move_stream(relay) : copy_more(relay))) {
        relay->retry_at = NEVER;
        close_fd(&relay->pipe[1]);
    }
}

void stdin_relay_finish(struct stdin_relay *relay)
{
    if (relay->copied)
        consume_what_was_read(relay);
    close_fd(&relay->pipe[0]);
    close_fd(&relay->pipe[1]);
    relay->retry_at = NEVER;
}
