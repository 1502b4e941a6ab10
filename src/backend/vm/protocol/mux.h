/* Many streams over the one connection between a guest and its driver. Each stream has a window, so a reader
 * that stalls holds up only its own, and no peer can make the other hold more than the windows. */
#pragma once

#include "backend/vm/protocol/guest_message.h"
#include "util/buffer.h"
#include "util/clock.h"

#include <poll.h>

enum { LANE_STDIN, LANE_STDOUT, LANE_STDERR, FIRST_CONNECTION, LANES = FIRST_CONNECTION + 64 };

enum frame_kind {
    FRAME_NOTE,
    FRAME_OPEN, /* a connection to the proxy */
    FRAME_DATA,
    FRAME_TAKEN, /* `length` bytes have been read, and no bytes follow */
    FRAME_END,   /* no more data */
    FRAME_GONE,  /* nobody reads any more */
    FRAME_FREE,  /* the driver is done with the lane, which can be opened again */
};

struct frame {
    uint16_t kind, lane;
    uint32_t length;
};

struct lane {
    bool is_open;
    int source, sink; /* each -1 once it is closed */
    uint32_t in_flight;
    struct buffer pending;
    bool has_ended, is_freed;
    /* Standard input is only lent, as in watch/feed.c: the sender takes it once the job has. */
    int loan[2]; /* for the sender, a pipe to copy into; for the receiver, the read end of the job's */
    uint32_t lent;
    nanoseconds look_after;
};

struct mux {
    int fd;
    bool is_guests;
    bool is_broken;       /* the peer has gone, or has broken the rules */
    bool sources_are_dry; /* the job is dead, so an empty pipe is the end */
    struct buffer in, out;
    struct lane lanes[LANES];
    void (*hear)(void *context, const struct guest_message *note);
    int (*connect)(void); /* the driver's */
    void *context;
};

/* Takes the descriptors. Either may be -1. */
void mux_open_lane(struct mux *mux, size_t index, int source, int sink);
bool mux_has_free_lane(const struct mux *mux);
/* The guest's: takes a connection that the job made. */
void mux_add_connection(struct mux *mux, int connection);
void mux_tell(struct mux *mux, const struct guest_message *note);
/* Tells the sender how much of standard input the job has read. */
void mux_settle_input(struct mux *mux);
bool mux_output_is_through(const struct mux *mux);

enum { MAX_EXTRA_FDS = 4 };

/* Waits for the wire or for one of `extras`, and moves what it can. */
void mux_turn(struct mux *mux, struct pollfd *extras, size_t count);
/* Acts on bytes from the peer. */
void mux_receive(struct mux *mux, const char *bytes, size_t length);
