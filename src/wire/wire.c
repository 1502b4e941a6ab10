#include "wire/wire.h"

#include "base/fd.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

enum { CHUNK_BYTES = 65536, WINDOW_BYTES = 4 * CHUNK_BYTES, MAX_UNSENT_BYTES = 2 * LANES * WINDOW_BYTES };

#define FIRST_LOOK MILLISECOND
#define SLOWEST_LOOK (50 * MILLISECOND)

static char chunk[CHUNK_BYTES];

static void send_frame(struct wire *wire, enum frame_kind kind, const struct lane *lane, const void *bytes,
                       size_t length)
{
    struct frame frame = {(uint16_t)kind, lane ? (uint16_t)(lane - wire->lanes) : 0, (uint32_t)length};
    buffer_add(&wire->out, &frame, sizeof frame);
    buffer_add(&wire->out, bytes, bytes ? length : 0);
}

void wire_tell(struct wire *wire, const struct note *note)
{
    send_frame(wire, FRAME_NOTE, NULL, note, sizeof *note);
}

static bool is_input(const struct wire *wire, const struct lane *lane)
{
    return lane == &wire->lanes[LANE_STDIN];
}

void wire_open_lane(struct wire *wire, size_t index, int source, int sink)
{
    struct lane *lane = &wire->lanes[index];
    *lane = (struct lane){.is_open = true, .source = source, .sink = sink, .loan = {-1, -1}};
    if (source >= 0)
        fcntl(source, F_SETFL, O_NONBLOCK);
    if (sink >= 0)
        fcntl(sink, F_SETFL, O_NONBLOCK);
    if (index == LANE_STDIN && source >= 0 && pipe2(lane->loan, O_CLOEXEC | O_NONBLOCK) < 0)
        wire->is_broken = true;
    if (index >= FIRST_CONNECTION && source < 0) {
        send_frame(wire, FRAME_GONE, lane, NULL, 0);
        send_frame(wire, FRAME_END, lane, NULL, 0);
    }
}

static size_t free_lane(const struct wire *wire)
{
    size_t index = FIRST_CONNECTION;
    while (index < LANES && wire->lanes[index].is_open)
        index++;
    return index;
}

bool wire_has_free_lane(const struct wire *wire)
{
    return free_lane(wire) < LANES;
}

static void open_connection(struct wire *wire, size_t index, int connection)
{
    wire_open_lane(wire, index, connection, connection < 0 ? -1 : fcntl(connection, F_DUPFD_CLOEXEC, 0));
}

void wire_add_connection(struct wire *wire, int connection)
{
    size_t index = free_lane(wire);
    send_frame(wire, FRAME_OPEN, &wire->lanes[index], NULL, 0);
    open_connection(wire, index, connection);
}

static void end_source(struct wire *wire, struct lane *lane)
{
    if (lane->source >= 0)
        send_frame(wire, FRAME_END, lane, NULL, 0);
    close_fd(&lane->source);
}

static void read_source(struct wire *wire, struct lane *lane)
{
    size_t room = MIN(sizeof chunk, WINDOW_BYTES - lane->in_flight);
    ssize_t got = is_input(wire, lane) ? tee(lane->source, lane->loan[1], room, SPLICE_F_NONBLOCK)
                                       : read(lane->source, chunk, room);
    if (got > 0 && is_input(wire, lane))
        got = read(lane->loan[0], chunk, (size_t)got);
    if (got > 0) {
        lane->in_flight += (uint32_t)got;
        send_frame(wire, FRAME_DATA, lane, chunk, (size_t)got);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR) || wire->sources_are_dry) {
        end_source(wire, lane);
    }
}

static void write_sink(struct wire *wire, struct lane *lane)
{
    ssize_t wrote = write(lane->sink, lane->pending.data, lane->pending.length);
    if (wrote > 0) {
        buffer_drop_front(&lane->pending, (size_t)wrote);
        lane->look_after = FIRST_LOOK;
        if (is_input(wire, lane))
            lane->lent += (uint32_t)wrote;
        else
            send_frame(wire, FRAME_TAKEN, lane, NULL, (size_t)wrote);
    } else if (errno != EAGAIN && errno != EINTR) {
        buffer_free(&lane->pending);
        close_fd(&lane->sink);
        send_frame(wire, FRAME_GONE, lane, NULL, 0);
    }
}

void wire_settle_input(struct wire *wire)
{
    struct lane *lane = &wire->lanes[LANE_STDIN];
    int unread;
    if (!lane->lent || ioctl(lane->loan[0], FIONREAD, &unread) < 0)
        return;
    bool has_moved = (uint32_t)unread < lane->lent;
    lane->look_after = has_moved ? FIRST_LOOK : MIN(2 * lane->look_after, SLOWEST_LOOK);
    if (has_moved) {
        send_frame(wire, FRAME_TAKEN, lane, NULL, lane->lent - (uint32_t)unread);
        lane->lent = (uint32_t)unread;
    }
}

static void close_what_is_done(struct wire *wire, struct lane *lane)
{
    if (lane->has_ended && !lane->pending.length && lane->sink >= 0) {
        shutdown(lane->sink, SHUT_WR);
        close_fd(&lane->sink);
    }
    bool is_done =
        lane >= wire->lanes + FIRST_CONNECTION && lane->has_ended && lane->source < 0 && lane->sink < 0;
    if (!lane->is_open || !is_done || (wire->is_guests && !lane->is_freed))
        return;
    if (!wire->is_guests)
        send_frame(wire, FRAME_FREE, lane, NULL, 0);
    buffer_free(&lane->pending);
    lane->is_open = false;
}

/* Returns false if the frame breaks the rules. */
static bool act_on_lane(struct wire *wire, struct lane *lane, struct frame frame, const char *bytes)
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
        return !is_input(wire, lane) || lane->source < 0 ||
               read(lane->source, chunk, frame.length) == frame.length;
    case FRAME_END:
        return lane->has_ended = true;
    case FRAME_GONE:
        end_source(wire, lane);
        return true;
    case FRAME_FREE:
        return lane->is_freed = wire->is_guests;
    default:
        return false;
    }
}

static bool act(struct wire *wire, struct frame frame, const char *bytes)
{
    struct lane *lane = &wire->lanes[frame.lane];
    if (frame.kind == FRAME_NOTE && frame.length == sizeof(struct note)) {
        struct note note;
        wire->hear(wire->context, memcpy(&note, bytes, sizeof note));
        return true;
    }
    if (frame.kind == FRAME_OPEN && wire->connect && frame.lane >= FIRST_CONNECTION && !lane->is_open) {
        open_connection(wire, frame.lane, wire->connect());
        return true;
    }
    /* These two can cross with the lane's end. */
    return lane->is_open ? act_on_lane(wire, lane, frame, bytes)
                         : frame.kind == FRAME_TAKEN || frame.kind == FRAME_GONE;
}

void wire_receive(struct wire *wire, const char *bytes, size_t length)
{
    size_t done = 0;
    buffer_add(&wire->in, bytes, length);
    for (struct frame frame; !wire->is_broken && wire->in.length - done >= sizeof frame;) {
        memcpy(&frame, wire->in.data + done, sizeof frame);
        size_t size = frame.kind == FRAME_NOTE || frame.kind == FRAME_DATA ? frame.length : 0;
        wire->is_broken = size > CHUNK_BYTES || frame.lane >= LANES;
        if (wire->is_broken || wire->in.length - done - sizeof frame < size)
            break;
        wire->is_broken = !act(wire, frame, wire->in.data + done + sizeof frame);
        done += sizeof frame + size;
    }
    buffer_drop_front(&wire->in, done);
}

bool wire_output_is_through(const struct wire *wire)
{
    return wire->lanes[LANE_STDOUT].sink < 0 && wire->lanes[LANE_STDERR].sink < 0;
}

static bool wants_source(const struct wire *wire, const struct lane *lane)
{
    return lane->source >= 0 && lane->in_flight < (is_input(wire, lane) ? 1 : WINDOW_BYTES);
}

static void flush(struct wire *wire)
{
    ssize_t wrote = 0;
    while (wire->out.length && (wrote = write(wire->fd, wire->out.data, wire->out.length)) > 0)
        buffer_drop_front(&wire->out, (size_t)wrote);
    wire->is_broken |= wrote < 0 && errno != EAGAIN && errno != EINTR;
}

static void read_peer(struct wire *wire)
{
    static char bytes[CHUNK_BYTES];
    ssize_t got = read(wire->fd, bytes, sizeof bytes);
    if (got > 0)
        wire_receive(wire, bytes, (size_t)got);
    wire->is_broken |= got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
}

void wire_turn(struct wire *wire, struct pollfd *extras, size_t count)
{
    struct pollfd fds[MAX_EXTRA_FDS + 1 + 2 * LANES];
    struct lane *sources[LANES];
    size_t source_count = 0, used = count;
    nanoseconds wait = wire->lanes[LANE_STDIN].lent ? wire->lanes[LANE_STDIN].look_after : NEVER;
    flush(wire);
    memcpy(fds, extras, count * sizeof *fds);
    fds[used++] = (struct pollfd){
        wire->fd,
        (short)((wire->out.length < MAX_UNSENT_BYTES ? POLLIN : 0) | (wire->out.length ? POLLOUT : 0)), 0};
    for (struct lane *lane = wire->lanes; lane < wire->lanes + LANES; lane++)
        if (lane->is_open && wants_source(wire, lane)) {
            sources[source_count++] = lane;
            fds[used++] = (struct pollfd){lane->source, POLLIN, 0};
            wait = wire->sources_are_dry ? 0 : wait;
        }
    for (const struct lane *lane = wire->lanes; lane < wire->lanes + LANES; lane++)
        if (lane->pending.length)
            fds[used++] = (struct pollfd){lane->sink, POLLOUT, 0};
    if (poll(fds, used, wait == NEVER ? -1 : (int)(wait / MILLISECOND)) < 0 && errno != EINTR)
        wire->is_broken = true;

    memcpy(extras, fds, count * sizeof *fds);
    for (size_t i = 0; i < source_count; i++)
        if (fds[count + 1 + i].revents || wire->sources_are_dry)
            read_source(wire, sources[i]);
    if (fds[count].revents & ~POLLOUT)
        read_peer(wire);
    wire_settle_input(wire);
    for (struct lane *lane = wire->lanes; lane < wire->lanes + LANES; lane++) {
        if (lane->pending.length)
            write_sink(wire, lane);
        close_what_is_done(wire, lane);
    }
}
