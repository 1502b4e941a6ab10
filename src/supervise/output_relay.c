/* Relays the job's stdout or stderr. Runs in the supervisor. The bytes are untrusted: their amount is capped,
 * and they are filtered before they reach a terminal. */
#include "supervise/output_relay.h"

#include "util/fd.h"
#include "util/signals.h"

#include <sys/stat.h>

enum { CHUNK_BYTES = 65536 };

void output_relay_start(struct relay *relay, int from, int to, struct capture *capture)
{
    struct stat status = {0};
    if (to >= 0)
        fstat(to, &status);
    *relay = (struct relay){.from = from,
                            .to = to,
                            .capture = capture,
                            .to_file = S_ISREG(status.st_mode),
                            .to_terminal = S_ISCHR(status.st_mode) && isatty(to)};
}

struct pollfd output_relay_pollfd(const struct relay *relay)
{
    if (relay->pending.length)
        return (struct pollfd){.fd = relay->to, .events = POLLOUT};
    return (struct pollfd){.fd = relay->from, .events = POLLIN};
}

void output_relay_abandon_reader(struct relay *relay)
{
    relay->to = -1;
    relay->to_terminal = false;
    buffer_free(&relay->pending);
}

/* Returns how many bytes were written, or `length` if the write failed and the rest is dropped. */
static size_t write_some(struct relay *relay, const char *bytes, size_t length)
{
    ssize_t wrote =
        relay->to_file ? write(relay->to, bytes, length) : write_briefly(relay->to, bytes, length);
    if (wrote >= 0)
        return (size_t)wrote;
    /* Close the job's pipe, so that it gets SIGPIPE as any command does when its reader has gone. */
    relay->failure = errno == EPIPE || errno == ECONNRESET ? 0 : errno;
    output_relay_abandon_reader(relay);
    if (!relay->marker)
        close_fd(&relay->from);
    return length;
}

void output_relay_add(struct relay *relay, const char *bytes, size_t length)
{
    capture_add(relay->capture, bytes, length);
    if (relay->to_terminal && relay->screen) {
        screen_filter_add(relay->screen, bytes, length, &relay->pending);
    } else if (relay->to_terminal) {
        terminal_filter_add(&relay->filter, bytes, length, &relay->pending);
    } else if (relay->to >= 0 && length) {
        size_t done = write_some(relay, bytes, length);
        buffer_add(&relay->pending, bytes + done, length - done);
    }
}

bool output_relay_move(struct relay *relay, uint64_t *allowance, bool job_is_dead)
{
    static char room[MARKED_BYTES + CHUNK_BYTES];
    char *chunk = room + MARKED_BYTES;
    if (relay->pending.length) {
        buffer_drop_front(&relay->pending, write_some(relay, relay->pending.data, relay->pending.length));
        return true;
    }
    ssize_t got = read(relay->from, chunk, CHUNK_BYTES);
    /* Once the job is dead an empty pipe is the end, even if the write end is still queued in a socket. */
    if (got < 0 && (errno == EINTR || (errno == EAGAIN && !job_is_dead)))
        return true;
    if (got <= 0) {
        int cause = got < 0 && errno != EAGAIN ? errno : 0;
        struct stat source;
        if (relay->marker)
            output_relay_add(relay, relay->marker->held, relay->marker->held_length);
        /* EIO is how a pseudo-terminal ends. */
        if (cause && !(cause == EIO && fstat(relay->from, &source) == 0 && S_ISCHR(source.st_mode)))
            relay->failure = cause;
        close_fd(&relay->from);
        if (relay->to_terminal)
            terminal_filter_end(&relay->filter, &relay->pending);
        return true;
    }
    if (relay->marker)
        got = (ssize_t)end_marker_filter(relay->marker, &chunk, (size_t)got);
    if (relay->marker && relay->marker->is_found)
        close_fd(&relay->from);
    bool fits = (uint64_t)got <= *allowance;
    size_t length = fits ? (size_t)got : (size_t)*allowance;
    *allowance -= length;
    output_relay_add(relay, chunk, length);
    /* What an ended step left running could keep the pipe full for ever. */
    if (job_is_dead && !fits)
        close_fd(&relay->from);
    return fits;
}
