/* The job never gets the caller's descriptor, through which it could reopen a file for writing or take over a
 * terminal. Bytes are lent instead: copied into the job's pipe without being consumed, and consumed once the
 * job has read them. A terminal cannot be copied that way, so one line is read ahead of the job. */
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

static size_t waiting_in(int fd)
{
    int waiting = 0;
    return ioctl(fd, FIONREAD, &waiting) == 0 && waiting > 0 ? (size_t)waiting : 0;
}

static bool is_stream(const struct stdin_relay *stdin_relay)
{
    return stdin_relay->source == STDIN_RELAY_PIPE || stdin_relay->source == STDIN_RELAY_SOCKET;
}

void stdin_relay_start(struct stdin_relay *stdin_relay, const struct caller *caller, const int job_pipe[2])
{
    *stdin_relay = (struct stdin_relay){.from = caller->stdin_fd,
                                        .pipe = {job_pipe[0], job_pipe[1]},
                                        .bytes = caller->stdin_bytes,
                                        .changes = -1,
                                        .spare = {-1, -1},
                                        .discard = -1,
                                        .retry_at = NEVER};
    struct stat status = {0};
    if (stdin_relay->from < 0)
        return;
    fstat(stdin_relay->from, &status);
    off_t position = S_ISREG(status.st_mode) ? lseek(stdin_relay->from, 0, SEEK_CUR) : -1;
    stdin_relay->offset = MAX(position, 0);
    stdin_relay->source = position >= 0              ? STDIN_RELAY_FILE
                          : S_ISFIFO(status.st_mode) ? STDIN_RELAY_PIPE
                          : S_ISSOCK(status.st_mode) ? STDIN_RELAY_SOCKET
                                                     : STDIN_RELAY_DEVICE;
    /* A pipe of one page can be written only when it is empty. */
    if (stdin_relay->source == STDIN_RELAY_DEVICE)
        fcntl(stdin_relay->pipe[1], F_SETPIPE_SZ, PAGE_BYTES);
}

struct pollfd stdin_relay_wants(const struct stdin_relay *stdin_relay)
{
    if (stdin_relay->pipe[1] < 0 || (stdin_relay->retry_at != NEVER && !is_stream(stdin_relay)))
        return (struct pollfd){.fd = -1};
    if (stdin_relay->changes >= 0)
        return (struct pollfd){.fd = stdin_relay->changes, .events = POLLIN};
    if (stdin_relay->lent || stdin_relay->source <= STDIN_RELAY_FILE)
        return (struct pollfd){.fd = stdin_relay->pipe[1], .events = POLLOUT};
    return (struct pollfd){.fd = stdin_relay->from, .events = POLLIN};
}

static ssize_t drop(const struct stdin_relay *stdin_relay, int from, size_t length)
{
    return stdin_relay->source == STDIN_RELAY_PIPE
               ? splice(from, NULL, stdin_relay->discard, NULL, length, SPLICE_F_NONBLOCK)
               : recv(from, chunk, MIN(length, sizeof chunk), MSG_DONTWAIT);
}

/* Takes from the caller what the job has read, and returns how much that was. */
static size_t settle(struct stdin_relay *stdin_relay)
{
    size_t left = MIN(waiting_in(stdin_relay->pipe[0]), stdin_relay->lent), used = stdin_relay->lent - left;
    stdin_relay->lent = left;
    if (stdin_relay->source == STDIN_RELAY_FILE)
        lseek(stdin_relay->from, stdin_relay->offset - (int64_t)left, SEEK_SET);
    ssize_t got;
    for (size_t owed = is_stream(stdin_relay) ? used : 0; owed; owed -= (size_t)got)
        if ((got = drop(stdin_relay, stdin_relay->from, owed)) <= 0) {
            /* It would be lent a second time. EAGAIN only means that another reader has taken it. */
            stdin_relay->read_error =
                got < 0 && errno != EAGAIN && errno != ECONNRESET ? errno : stdin_relay->read_error;
            break;
        }
    return used;
}

/* tee always starts at the front of a pipe, so what is lent already is cut off in a pipe of our own. */
static ssize_t lend_from_pipe(const struct stdin_relay *stdin_relay)
{
    if (!stdin_relay->lent)
        return tee(stdin_relay->from, stdin_relay->pipe[1], BULK_PIPE_BYTES, SPLICE_F_NONBLOCK);
    ssize_t copied = tee(stdin_relay->from, stdin_relay->spare[1], BULK_PIPE_BYTES, SPLICE_F_NONBLOCK),
            moved = 0;
    if (copied <= 0)
        return copied;
    size_t skipped = MIN((size_t)copied, stdin_relay->lent), fresh = (size_t)copied - skipped;
    if (drop(stdin_relay, stdin_relay->spare[0], skipped) != (ssize_t)skipped)
        return -1;
    if (fresh &&
        (moved = splice(stdin_relay->spare[0], NULL, stdin_relay->pipe[1], NULL, fresh, SPLICE_F_NONBLOCK)) <
            0 &&
        errno != EAGAIN)
        return -1;
    size_t rest = fresh - (size_t)MAX(moved, 0);
    if (rest && drop(stdin_relay, stdin_relay->spare[0], rest) != (ssize_t)rest)
        return -1;
    errno = EAGAIN;
    return moved > 0 ? moved : -1;
}

static ssize_t lend_from_socket(const struct stdin_relay *stdin_relay)
{
    ssize_t got = recv(stdin_relay->from, chunk, sizeof chunk, MSG_PEEK | MSG_DONTWAIT);
    if (got <= 0)
        return got;
    errno = EAGAIN;
    return (size_t)got > stdin_relay->lent
               ? write(stdin_relay->pipe[1], chunk + stdin_relay->lent, (size_t)got - stdin_relay->lent)
               : -1;
}

/* Returns how many more bytes are in the job's pipe, 0 at the end of the input, or -1. */
static ssize_t lend(const struct stdin_relay *stdin_relay)
{
    const char *bytes = chunk;
    ssize_t length;
    switch (stdin_relay->source) {
    case STDIN_RELAY_PIPE:
        return lend_from_pipe(stdin_relay);
    case STDIN_RELAY_SOCKET:
        return lend_from_socket(stdin_relay);
    case STDIN_RELAY_BYTES:
        length = (ssize_t)stdin_relay->bytes.length - stdin_relay->offset;
        bytes = length ? stdin_relay->bytes.data + stdin_relay->offset : chunk;
        break;
    case STDIN_RELAY_FILE:
        length = pread(stdin_relay->from, chunk, sizeof chunk, stdin_relay->offset);
        break;
    default:
        length = read_briefly(stdin_relay->from, chunk, PAGE_BYTES);
    }
    return length > 0 ? write(stdin_relay->pipe[1], bytes, (size_t)length) : length;
}

/* Both ends can stay ready with nothing to do, so only their changes are waited for. */
static int watch_changes(struct stdin_relay *stdin_relay)
{
    stdin_relay->changes = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(stdin_relay->changes, EPOLL_CTL_ADD, stdin_relay->from,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLRDHUP | EPOLLET}) < 0 ||
        epoll_ctl(stdin_relay->changes, EPOLL_CTL_ADD, stdin_relay->pipe[1],
                  &(struct epoll_event){.events = EPOLLOUT | EPOLLET}) < 0)
        return -1;
    if (stdin_relay->source == STDIN_RELAY_SOCKET)
        return 0;
    stdin_relay->discard = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return stdin_relay->discard < 0 ? -1 : pipe2(stdin_relay->spare, O_CLOEXEC);
}

/* Only for speed. The job's pipe grows last, since it must be full whenever the caller's is. */
static void enlarge_pipes(const struct stdin_relay *stdin_relay)
{
    if ((fcntl(stdin_relay->from, F_GETPIPE_SZ) >= BULK_PIPE_BYTES ||
         fcntl(stdin_relay->from, F_SETPIPE_SZ, BULK_PIPE_BYTES) >= 0) &&
        fcntl(stdin_relay->spare[1], F_SETPIPE_SZ, BULK_PIPE_BYTES) >= 0)
        fcntl(stdin_relay->pipe[1], F_SETPIPE_SZ, BULK_PIPE_BYTES);
}

/* Whether the writer has gone, and all that it left is in the job's pipe. */
static bool has_lent_all(const struct stdin_relay *stdin_relay)
{
    struct pollfd source = {stdin_relay->from, POLLRDHUP, 0};
    int waiting;
    return poll(&source, 1, 0) > 0 && ioctl(stdin_relay->from, FIONREAD, &waiting) == 0 &&
           (size_t)waiting <= stdin_relay->lent;
}

/* Returns false at the end of the input. */
static bool lend_more(struct stdin_relay *stdin_relay)
{
    ssize_t lent = lend(stdin_relay);
    if (lent > 0) {
        if (stdin_relay->source == STDIN_RELAY_PIPE && stdin_relay->offset < BULK_PIPE_BYTES &&
            stdin_relay->offset + lent >= BULK_PIPE_BYTES)
            enlarge_pipes(stdin_relay);
        stdin_relay->lent += (size_t)lent;
        stdin_relay->offset += lent;
        return true;
    }
    if (lent < 0 &&
        (errno == EAGAIN || errno == EINTR || (errno == EIO && stdin_relay->source == STDIN_RELAY_DEVICE))) {
        /* EIO is the terminal's answer while we are in the background. */
        stdin_relay->retry_at = clock_now() + (errno == EIO ? 100 : 1) * MILLISECOND;
        return true;
    }
    /* nohup leaves a standard input that cannot be read, and that is only an end. */
    stdin_relay->read_error =
        lent < 0 && errno != EBADF && errno != ECONNRESET ? errno : stdin_relay->read_error;
    return false;
}

static bool move_stream(struct stdin_relay *stdin_relay)
{
    if (stdin_relay->changes < 0 && watch_changes(stdin_relay) < 0) {
        stdin_relay->read_error = errno;
        return false;
    }
    epoll_wait(stdin_relay->changes, (struct epoll_event[2]){{0}}, 2, 0);
    int64_t before = stdin_relay->offset;
    size_t used = settle(stdin_relay);
    if (stdin_relay->read_error || !lend_more(stdin_relay) || has_lent_all(stdin_relay))
        return false;
    /* A job that reads a pipe which is not full wakes nobody. */
    size_t used_since = settle(stdin_relay);
    bool has_moved = used || used_since || stdin_relay->offset > before;
    stdin_relay->retry_delay =
        has_moved ? MILLISECOND : MIN(2 * stdin_relay->retry_delay, LONGEST_RETRY_DELAY);
    stdin_relay->retry_at = used_since          ? 0
                            : stdin_relay->lent ? clock_now() + stdin_relay->retry_delay
                                                : NEVER;
    return true;
}

void stdin_relay_move(struct stdin_relay *stdin_relay)
{
    stdin_relay->retry_at = NEVER;
    if (stdin_relay->source == STDIN_RELAY_DEVICE && stdin_relay->lent) {
        settle(stdin_relay);
        /* The job has enlarged its pipe, so there is no wake-up for "empty". */
        stdin_relay->retry_at = stdin_relay->lent ? clock_now() + MILLISECOND : NEVER;
    } else if (!(is_stream(stdin_relay) ? move_stream(stdin_relay) : lend_more(stdin_relay))) {
        stdin_relay->retry_at = NEVER;
        close_fd(&stdin_relay->pipe[1]);
    }
}

void stdin_relay_finish(struct stdin_relay *stdin_relay)
{
    if (stdin_relay->lent)
        settle(stdin_relay);
    close_fd(&stdin_relay->pipe[0]);
    close_fd(&stdin_relay->pipe[1]);
    stdin_relay->retry_at = NEVER;
}
