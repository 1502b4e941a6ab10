/* Carries many streams over the one connection between a guest and the VM shim. Each stream has a
 * flow-control window, so a stalled reader holds up only its own stream, and neither peer can make the other
 * buffer more than the windows. */
#pragma once

#include "backend/vm/protocol/guest_message.h"
#include "util/address.h"
#include "util/buffer.h"
#include "util/clock.h"

#include <poll.h>

enum { STREAM_STDIN, STREAM_STDOUT, STREAM_STDERR, FIRST_CONNECTION, MAX_STREAMS = FIRST_CONNECTION + 64 };

enum frame_kind {
    FRAME_MESSAGE,
    FRAME_OPEN, /* the job made a connection to the proxy, at the tcp_address that follows */
    FRAME_DATA,
    FRAME_ACK,       /* the reader has consumed `length` bytes; this frame has no payload */
    FRAME_END,       /* no more data */
    FRAME_NO_READER, /* the reader has closed its end */
    FRAME_FREE,      /* the shim is done with the stream, so the guest may reuse it */
};

struct frame {
    uint16_t kind, stream;
    uint32_t length;
};

struct mux_stream {
    bool is_open;
    int source, sink;      /* each -1 once it is closed */
    uint32_t in_flight;    /* sent, and not yet acknowledged */
    struct buffer pending; /* received, and not yet written to the sink */
    bool has_ended, is_freed;
    /* Standard input is copied, and consumed only once the job has read it, as in stdin_relay.c. */
    int stdin_pipe[2];    /* sender: a pipe to tee into; receiver: [0] is the read end of the job's pipe */
    uint32_t in_job_pipe; /* written there, and not yet seen to be read */
    nanoseconds recheck_delay;
};

struct mux {
    int fd;
    bool is_in_guest;
    bool is_broken;     /* the peer has gone, or has violated the protocol */
    bool job_has_ended; /* the job is dead, so an empty pipe means end of file */
    struct buffer in, out;
    struct mux_stream streams[MAX_STREAMS];
    void (*on_message)(void *context, const struct guest_message *message);
    int (*connect)(void *context, const struct tcp_address *at); /* only in the shim: connects to the proxy */
    void *context;
};

/* Takes ownership of the descriptors. Either may be -1. */
void mux_open_stream(struct mux *mux, size_t index, int source, int sink);
bool mux_has_free_stream(const struct mux *mux);
/* Only in the guest: takes ownership of a connection that the job made. */
void mux_add_connection(struct mux *mux, int connection);
void mux_send_message(struct mux *mux, const struct guest_message *message);
/* Acknowledges the part of standard input that the job has read. */
void mux_acknowledge_stdin(struct mux *mux);
bool mux_output_is_relayed(const struct mux *mux);

enum { MAX_EXTRA_FDS = 4 };

/* One turn of the event loop: waits for the peer, a stream or one of `extras`, and moves what it can. */
void mux_poll(struct mux *mux, struct pollfd *extras, size_t count);
/* Handles bytes received from the peer. */
void mux_receive(struct mux *mux, const char *bytes, size_t length);
