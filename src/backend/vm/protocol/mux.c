#include "backend/vm/protocol/mux.h"

#include "util/fd.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { CHUNK_BYTES = 65536, WINDOW_BYTES = 4 * CHUNK_BYTES, MAX_UNSENT_BYTES = 2 * LANES * WINDOW_BYTES };

#define FIRST_LOOK MILLISECOND
#define SLOWEST_LOOK (50 * MILLISECOND)

static char chunk[CHUNK_BYTES];

static void send_frame(struct mux *mux, enum frame_kind kind, const struct lane *lane, const void *bytes,
                       size_t length)
{
    struct frame frame = {(uint16_t)kind, lane ? (uint16_t)(lane - mux->lanes) : 0, (uint32_t)length};
    buffer_add(&mux->out, &frame, sizeof frame);
    buffer_add(&mux->out, bytes, bytes ? length : 0);
}

void mux_tell(struct mux *mux, const struct guest_message *note)
{
    send_frame(mux, FRAME_NOTE, NULL, note, sizeof *note);
}

static bool is_input(const struct mux *mux, const struct lane *lane)
{
    return lane == &mux->lanes[LANE_STDIN];
}

void mux_open_lane(struct mux *mux, size_t index, int source, int sink)
{
    struct lane *lane = &mux->lanes[index];
    *lane = (struct lane){.is_open = true, .source = source, .sink = sink, .loan = {-1, -1}};
    if (source >= 0)
        fcntl(source, F_SETFL, O_NONBLOCK);
    if (sink >= 0)
        fcntl(sink, F_SETFL, O_NONBLOCK);
    if (index == LANE_STDIN && source >= 0 && pipe2(lane->loan, O_CLOEXEC | O_NONBLOCK) < 0)
        mux->is_broken = true;
    if (index >= FIRST_CONNECTION && source < 0) {
        send_frame(mux, FRAME_GONE, lane, NULL, 0);
        send_frame(mux, FRAME_END, lane, NULL, 0);
    }
}

static size_t free_lane(const struct mux *mux)
{
    size_t index = FIRST_CONNECTION;
    while (index < LANES && mux->lanes[index].is_open)
        index++;
    return index;
}

bool mux_has_free_lane(const struct mux *mux)
{
    return free_lane(mux) < LANES;
}

static void open_connection(struct mux *mux, size_t index, int connection)
{
    mux_open_lane(mux, index, connection, connection < 0 ? -1 : fcntl(connection, F_DUPFD_CLOEXEC, 0));
}

void mux_add_connection(struct mux *mux, int connection)
{
    size_t index = free_lane(mux);
    send_frame(mux, FRAME_OPEN, &mux->lanes[index], NULL, 0);
    open_connection(mux, index, connection);
}

static void end_source(struct mux *mux, struct lane *lane)
{
    if (lane->source >= 0)
        send_frame(mux, FRAME_END, lane, NULL, 0);
    close_fd(&lane->source);
}

static void read_source(struct mux *mux, struct lane *lane)
{
    size_t room = MIN(sizeof chunk, WINDOW_BYTES - lane->in_flight);
    ssize_t got = is_input(mux, lane) ? tee(lane->source, lane->loan[1], room, SPLICE_F_NONBLOCK)
                                      : read(lane->source, chunk, room);
    if (got > 0 && is_input(mux, lane))
        got = read(lane->loan[0], chunk, (size_t)got);
    if (got > 0) {
        lane->in_flight += (uint32_t)got;
        send_frame(mux, FRAME_DATA, lane, chunk, (size_t)got);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR) || mux->sources_are_dry) {
        end_source(mux, lane);
    }
}

static void write_sink(struct mux *mux, struct lane *lane)
{
    ssize_t wrote = write(lane->sink, lane->pending.data, lane->pending.length);
    if (wrote > 0) {
        buffer_drop_front(&lane->pending, (size_t)wrote);
        lane->look_after = FIRST_LOOK;
        if (is_input(mux, lane))
            lane->lent += (uint32_t)wrote;
        else
            send_frame(mux, FRAME_TAKEN, lane, NULL, (size_t)wrote);
    } else if (errno != EAGAIN && errno != EINTR) {
        buffer_free(&lane->pending);
        close_fd(&lane->sink);
        send_frame(mux, FRAME_GONE, lane, NULL, 0);
    }
}

void mux_settle_input(struct mux *mux)
{
    struct lane *lane = &mux->lanes[LANE_STDIN];
    int unread;
    if (!lane->lent || ioctl(lane->loan[0], FIONREAD, &unread) < 0)
        return;
    bool has_moved = (uint32_t)unread < lane->lent;
    lane->look_after = has_moved ? FIRST_LOOK : MIN(2 * lane->look_after, SLOWEST_LOOK);
    if (has_moved) {
        send_frame(mux, FRAME_TAKEN, lane, NULL, lane->lent - (uint32_t)unread);
        lane->lent = (uint32_t)unread;
    }
}

static void close_what_is_done(struct mux *mux, struct lane *lane)
{
    if (lane->has_ended && !lane->pending.length && lane->sink >= 0) {
        shutdown(lane->sink, SHUT_WR);
        close_fd(&lane->sink);
    }
    bool is_done =
        lane >= mux->lanes + FIRST_CONNECTION && lane->has_ended && lane->source < 0 && lane->sink < 0;
    if (!lane->is_open || !is_done || (mux->is_guests && !lane->is_freed))
        return;
    if (!mux->is_guests)
        send_frame(mux, FRAME_FREE, lane, NULL, 0);
    buffer_free(&lane->pending);
    lane->is_open = false;
}

/* Returns false if the frame breaks the rules. */
static bool act_on_lane(struct mux *mux, struct lane *lane, struct frame frame, const char *bytes)
{
    switch (frame.kind) {
    case FRAME_DATA:
        if (lane->has_ended || lane->pending.length + frame.length > WINDOW_BYTES)
            return false;
        buffer_add(&lane->pending, bytes, lane->sink >= 0 ? frame.length : 0);
        return true;
    case FRAME_TAKEN:
        if (frame.length > lane->in_flight)
            return false;
        lane->in_flight -= frame.length;
        return !is_input(mux, lane) || lane->source < 0 ||
               read(lane->source, chunk, frame.length) == frame.length;
    case FRAME_END:
        return lane->has_ended = true;
    case FRAME_GONE:
        end_source(mux, lane);
        return true;
    case FRAME_FREE:
        return lane->is_freed = mux->is_guests;
    default:
        return false;
    }
}

static bool act(struct mux *mux, struct frame frame, const char *bytes)
{
    struct lane *lane = &mux->lanes[frame.lane];
    if (frame.kind == FRAME_NOTE && frame.length == sizeof(struct guest_message)) {
        struct guest_message note;
        mux->hear(mux->context, memcpy(&note, bytes, sizeof note));
        return true;
    }
    if (frame.kind == FRAME_OPEN && mux->connect && frame.lane >= FIRST_CONNECTION && !lane->is_open) {
        open_connection(mux, frame.lane, mux->connect());
        return true;
    }
    /* These two can cross with the lane's end. */
    return lane->is_open ? act_on_lane(mux, lane, frame, bytes)
                         : frame.kind == FRAME_TAKEN || frame.kind == FRAME_GONE;
}

void mux_receive(struct mux *mux, const char *bytes, size_t length)
{
    size_t done = 0;
    buffer_add(&mux->in, bytes, length);
    for (struct frame frame; !mux->is_broken && mux->in.length - done >= sizeof frame;) {
        memcpy(&frame, mux->in.data + done, sizeof frame);
        size_t size = frame.kind == FRAME_NOTE || frame.kind == FRAME_DATA ? frame.length : 0;
        mux->is_broken = size > CHUNK_BYTES || frame.lane >= LANES;
        if (mux->is_broken || mux->in.length - done - sizeof frame < size)
            break;
        mux->is_broken = !act(mux, frame, mux->in.data + done + sizeof frame);
        done += sizeof frame + size;
    }
    buffer_drop_front(&mux->in, done);
}

bool mux_output_is_through(const struct mux *mux)
{
    return mux->lanes[LANE_STDOUT].sink < 0 && mux->lanes[LANE_STDERR].sink < 0;
}

static bool wants_source(const struct mux *mux, const struct lane *lane)
{
    return lane->source >= 0 && lane->in_flight < (is_input(mux, lane) ? 1 : WINDOW_BYTES);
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

void mux_turn(struct mux *mux, struct pollfd *extras, size_t count)
{
    struct pollfd fds[MAX_EXTRA_FDS + 1 + 2 * LANES];
    struct lane *sources[LANES];
    size_t source_count = 0, used = count;
    nanoseconds wait = mux->lanes[LANE_STDIN].lent ? mux->lanes[LANE_STDIN].look_after : NEVER;
    flush(mux);
    memcpy(fds, extras, count * sizeof *fds);
    fds[used++] = (struct pollfd){
        mux->fd, (short)((mux->out.length < MAX_UNSENT_BYTES ? POLLIN : 0) | (mux->out.length ? POLLOUT : 0)),
        0};
    for (struct lane *lane = mux->lanes; lane < mux->lanes + LANES; lane++)
        if (lane->is_open && wants_source(mux, lane)) {
            sources[source_count++] = lane;
            fds[used++] = (struct pollfd){lane->source, POLLIN, 0};
            wait = mux->sources_are_dry ? 0 : wait;
        }
    for (const struct lane *lane = mux->lanes; lane < mux->lanes + LANES; lane++)
        if (lane->pending.length)
            fds[used++] = (struct pollfd){lane->sink, POLLOUT, 0};
    if (poll(fds, used, wait == NEVER ? -1 : (int)(wait / MILLISECOND)) < 0 && errno != EINTR)
        mux->is_broken = true;

    memcpy(extras, fds, count * sizeof *fds);
    for (size_t i = 0; i < source_count; i++)
        if (fds[count + 1 + i].revents || mux->sources_are_dry)
            read_source(mux, sources[i]);
    if (fds[count].revents & ~POLLOUT)
        read_peer(mux);
    mux_settle_input(mux);
    for (struct lane *lane = mux->lanes; lane < mux->lanes + LANES; lane++) {
        if (lane->pending.length)
            write_sink(mux, lane);
        close_what_is_done(mux, lane);
    }
}
