/* The stream multiplexer. Both ends run it: the VM shim on the host, and the relay in the guest. The shim
 * distrusts every frame, since the job may have taken over the guest. */
#include "backend/vm/protocol/mux.h"

#include "util/fd.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum {
    CHUNK_BYTES = 65536,
    WINDOW_BYTES = 4 * CHUNK_BYTES,
    MAX_UNSENT_BYTES = 2 * MAX_STREAMS * WINDOW_BYTES
};

#define FIRST_RECHECK MILLISECOND
#define SLOWEST_RECHECK (50 * MILLISECOND)

static char chunk[CHUNK_BYTES];

static void send_frame(struct mux *mux, enum frame_kind kind, const struct mux_stream *stream,
                       const void *bytes, size_t length)
{
    struct frame frame = {(uint16_t)kind, stream ? (uint16_t)(stream - mux->streams) : 0, (uint32_t)length};
    buffer_add(&mux->out, &frame, sizeof frame);
    buffer_add(&mux->out, bytes, bytes ? length : 0);
}

void mux_send_message(struct mux *mux, const struct guest_message *message)
{
    send_frame(mux, FRAME_MESSAGE, NULL, message, sizeof *message);
}

static bool is_stdin(const struct mux *mux, const struct mux_stream *stream)
{
    return stream == &mux->streams[STREAM_STDIN];
}

void mux_open_stream(struct mux *mux, size_t index, int source, int sink)
{
    struct mux_stream *stream = &mux->streams[index];
    *stream = (struct mux_stream){.is_open = true, .source = source, .sink = sink, .stdin_pipe = {-1, -1}};
    if (source >= 0)
        fcntl(source, F_SETFL, O_NONBLOCK);
    if (sink >= 0)
        fcntl(sink, F_SETFL, O_NONBLOCK);
    if (index == STREAM_STDIN && source >= 0 && pipe2(stream->stdin_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        mux->is_broken = true;
    if (index >= FIRST_CONNECTION && source < 0) {
        send_frame(mux, FRAME_NO_READER, stream, NULL, 0);
        send_frame(mux, FRAME_END, stream, NULL, 0);
    }
}

static size_t find_free_stream(const struct mux *mux)
{
    size_t index = FIRST_CONNECTION;
    while (index < MAX_STREAMS && mux->streams[index].is_open)
        index++;
    return index;
}

bool mux_has_free_stream(const struct mux *mux)
{
    return find_free_stream(mux) < MAX_STREAMS;
}

static void open_connection(struct mux *mux, size_t index, int connection)
{
    mux_open_stream(mux, index, connection, connection < 0 ? -1 : fcntl(connection, F_DUPFD_CLOEXEC, 0));
}

void mux_add_connection(struct mux *mux, int connection)
{
    size_t index = find_free_stream(mux);
    struct tcp_address at = socket_own_address(connection);
    send_frame(mux, FRAME_OPEN, &mux->streams[index], &at, sizeof at);
    open_connection(mux, index, connection);
}

static void end_source(struct mux *mux, struct mux_stream *stream)
{
    if (stream->source >= 0)
        send_frame(mux, FRAME_END, stream, NULL, 0);
    close_fd(&stream->source);
}

static void read_source(struct mux *mux, struct mux_stream *stream)
{
    size_t room = MIN(sizeof chunk, WINDOW_BYTES - stream->in_flight);
    ssize_t got = is_stdin(mux, stream) ? tee(stream->source, stream->stdin_pipe[1], room, SPLICE_F_NONBLOCK)
                                        : read(stream->source, chunk, room);
    if (got > 0 && is_stdin(mux, stream))
        got = read(stream->stdin_pipe[0], chunk, (size_t)got);
    if (got > 0) {
        stream->in_flight += (uint32_t)got;
        send_frame(mux, FRAME_DATA, stream, chunk, (size_t)got);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR) || mux->job_has_ended) {
        end_source(mux, stream);
    }
}

static void write_sink(struct mux *mux, struct mux_stream *stream)
{
    ssize_t wrote = write(stream->sink, stream->pending.data, stream->pending.length);
    if (wrote > 0) {
        buffer_drop_front(&stream->pending, (size_t)wrote);
        stream->recheck_delay = FIRST_RECHECK;
        if (is_stdin(mux, stream))
            stream->in_job_pipe += (uint32_t)wrote;
        else
            send_frame(mux, FRAME_ACK, stream, NULL, (size_t)wrote);
    } else if (errno != EAGAIN && errno != EINTR) {
        buffer_free(&stream->pending);
        close_fd(&stream->sink);
        send_frame(mux, FRAME_NO_READER, stream, NULL, 0);
    }
}

void mux_acknowledge_stdin(struct mux *mux)
{
    struct mux_stream *stream = &mux->streams[STREAM_STDIN];
    int unread;
    if (!stream->in_job_pipe || ioctl(stream->stdin_pipe[0], FIONREAD, &unread) < 0)
        return;
    bool job_has_read = (uint32_t)unread < stream->in_job_pipe;
    stream->recheck_delay = job_has_read ? FIRST_RECHECK : MIN(2 * stream->recheck_delay, SLOWEST_RECHECK);
    if (job_has_read) {
        send_frame(mux, FRAME_ACK, stream, NULL, stream->in_job_pipe - (uint32_t)unread);
        stream->in_job_pipe = (uint32_t)unread;
    }
}

static void close_if_done(struct mux *mux, struct mux_stream *stream)
{
    if (stream->has_ended && !stream->pending.length && stream->sink >= 0) {
        shutdown(stream->sink, SHUT_WR);
        close_fd(&stream->sink);
    }
    bool is_done = stream >= mux->streams + FIRST_CONNECTION && stream->has_ended && stream->source < 0 &&
                   stream->sink < 0;
    if (!stream->is_open || !is_done || (mux->is_in_guest && !stream->is_freed))
        return;
    if (!mux->is_in_guest)
        send_frame(mux, FRAME_FREE, stream, NULL, 0);
    buffer_free(&stream->pending);
    stream->is_open = false;
}

/* Returns false if the frame violates the protocol. */
static bool handle_stream_frame(struct mux *mux, struct mux_stream *stream, struct frame frame,
                                const char *bytes)
{
    switch (frame.kind) {
    case FRAME_DATA:
        if (stream->has_ended || stream->pending.length + frame.length > WINDOW_BYTES)
            return false;
        buffer_add(&stream->pending, bytes, stream->sink >= 0 ? frame.length : 0);
        return true;
    case FRAME_ACK:
        if (frame.length > stream->in_flight)
            return false;
        stream->in_flight -= frame.length;
        return !is_stdin(mux, stream) || stream->source < 0 ||
               read(stream->source, chunk, frame.length) == frame.length;
    case FRAME_END:
        return stream->has_ended = true;
    case FRAME_NO_READER:
        end_source(mux, stream);
        return true;
    case FRAME_FREE:
        return stream->is_freed = mux->is_in_guest;
    default:
        return false;
    }
}

static bool handle_frame(struct mux *mux, struct frame frame, const char *bytes)
{
    struct mux_stream *stream = &mux->streams[frame.stream];
    if (frame.kind == FRAME_MESSAGE && frame.length == sizeof(struct guest_message)) {
        struct guest_message message;
        mux->on_message(mux->context, memcpy(&message, bytes, sizeof message));
        return true;
    }
    if (frame.kind == FRAME_OPEN && mux->connect && frame.stream >= FIRST_CONNECTION && !stream->is_open) {
        struct tcp_address at = {0};
        memcpy(&at, bytes, MIN(frame.length, sizeof at));
        open_connection(mux, frame.stream, mux->connect(mux->context, &at));
        return true;
    }
    /* The peer may have sent these two before it learned that the stream was closed. */
    return stream->is_open ? handle_stream_frame(mux, stream, frame, bytes)
                           : frame.kind == FRAME_ACK || frame.kind == FRAME_NO_READER;
}

void mux_receive(struct mux *mux, const char *bytes, size_t length)
{
    size_t done = 0;
    buffer_add(&mux->in, bytes, length);
    for (struct frame frame; !mux->is_broken && mux->in.length - done >= sizeof frame;) {
        memcpy(&frame, mux->in.data + done, sizeof frame);
        size_t size = frame.kind == FRAME_MESSAGE || frame.kind == FRAME_OPEN || frame.kind == FRAME_DATA
                          ? frame.length
                          : 0;
        mux->is_broken = size > CHUNK_BYTES || frame.stream >= MAX_STREAMS;
        if (mux->is_broken || mux->in.length - done - sizeof frame < size)
            break;
        mux->is_broken = !handle_frame(mux, frame, mux->in.data + done + sizeof frame);
        done += sizeof frame + size;
    }
    buffer_drop_front(&mux->in, done);
}

bool mux_output_is_relayed(const struct mux *mux)
{
    return mux->streams[STREAM_STDOUT].sink < 0 && mux->streams[STREAM_STDERR].sink < 0;
}

static bool wants_source(const struct mux *mux, const struct mux_stream *stream)
{
    return stream->source >= 0 && stream->in_flight < (is_stdin(mux, stream) ? 1 : WINDOW_BYTES);
}

static void flush(struct mux *mux)
{
    ssize_t wrote = 0;
    while (mux->out.length && (wrote = write(mux->fd, mux->out.data, mux->out.length)) > 0)
        buffer_drop_front(&mux->out, (size_t)wrote);
    mux->is_broken |= wrote < 0 && errno != EAGAIN && errno != EINTR;
}

static void read_peer(struct mux *mux)
{
    static char bytes[CHUNK_BYTES];
    ssize_t got = read(mux->fd, bytes, sizeof bytes);
    if (got > 0)
        mux_receive(mux, bytes, (size_t)got);
    mux->is_broken |= got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
}

void mux_poll(struct mux *mux, struct pollfd *extras, size_t count)
{
    struct pollfd fds[MAX_EXTRA_FDS + 1 + 2 * MAX_STREAMS];
    struct mux_stream *sources[MAX_STREAMS];
    size_t source_count = 0, used = count;
    nanoseconds wait =
        mux->streams[STREAM_STDIN].in_job_pipe ? mux->streams[STREAM_STDIN].recheck_delay : NEVER;
    flush(mux);
    memcpy(fds, extras, count * sizeof *fds);
    fds[used++] = (struct pollfd){
        mux->fd, (short)((mux->out.length < MAX_UNSENT_BYTES ? POLLIN : 0) | (mux->out.length ? POLLOUT : 0)),
        0};
    for (struct mux_stream *stream = mux->streams; stream < mux->streams + MAX_STREAMS; stream++)
        if (stream->is_open && wants_source(mux, stream)) {
            sources[source_count++] = stream;
            fds[used++] = (struct pollfd){stream->source, POLLIN, 0};
            wait = mux->job_has_ended ? 0 : wait;
        }
    for (const struct mux_stream *stream = mux->streams; stream < mux->streams + MAX_STREAMS; stream++)
        if (stream->pending.length)
            fds[used++] = (struct pollfd){stream->sink, POLLOUT, 0};
    if (poll(fds, used, wait == NEVER ? -1 : (int)(wait / MILLISECOND)) < 0 && errno != EINTR)
        mux->is_broken = true;

    memcpy(extras, fds, count * sizeof *fds);
    for (size_t i = 0; i < source_count; i++)
        if (fds[count + 1 + i].revents || mux->job_has_ended)
            read_source(mux, sources[i]);
    if (fds[count].revents & ~POLLOUT)
        read_peer(mux);
    mux_acknowledge_stdin(mux);
    for (struct mux_stream *stream = mux->streams; stream < mux->streams + MAX_STREAMS; stream++) {
        if (stream->pending.length)
            write_sink(mux, stream);
        close_if_done(mux, stream);
    }
}
