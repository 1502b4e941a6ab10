/* One side of a proxied connection, plain or TLS. Calls block, for no longer than the channel's patience. */
#pragma once

#include "proxy/http.h"
#include "proxy/tls.h"

enum { HEAD_TIMEOUT_SECONDS = 30, IDLE_TIMEOUT_SECONDS = 300 };

struct channel {
    int fd;
    struct ssl_st *tls;
    struct buffer ahead; /* read, and not yet used */
    /* See channel_ask_when_silent. */
    bool (*is_worth_waiting)(void *context, bool is_writing);
    void *context;
};

void channel_set_timeout(const struct channel *channel, int seconds);
/* From now on it waits for up to IDLE_PATIENCE_SECONDS, but asks after each second whether to. */
void channel_ask_when_silent(struct channel *channel, bool (*is_worth_waiting)(void *, bool), void *context);
/* Adds what has come to `ahead`, unless that holds a head's worth already. */
void channel_look_ahead(struct channel *channel);
ssize_t channel_read(struct channel *channel, void *bytes, size_t size);
int channel_write(struct channel *channel, const void *bytes, size_t length);
int channel_write_text(struct channel *channel, const char *text);
/* Replace `out` with a line and its '\n', or with a head and its empty line. Past MAX_HEAD_BYTES they fail
 * with `out->overflowed` set. */
int channel_read_line(struct channel *channel, struct buffer *out);
int channel_read_head(struct channel *channel, struct buffer *out);
void channel_close(struct channel *channel, bool is_whole);
