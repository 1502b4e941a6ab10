/* One side of a proxied connection, plain or TLS. Calls block until the timeout of the channel. */
#pragma once

#include "proxy/http.h"
#include "proxy/tls.h"

enum { HEAD_TIMEOUT_SECONDS = 30, IDLE_TIMEOUT_SECONDS = 300, PATIENT_TIMEOUT_SECONDS = 3600 };

struct channel {
    int fd;
    struct ssl_st *tls;
    struct buffer unread; /* received, but not yet consumed */
    /* See channel_set_idle_check. */
    bool (*should_keep_waiting)(void *context, bool is_writing);
    void *context;
    bool is_patient; /* waits for PATIENT_TIMEOUT_SECONDS, since a model may think for many minutes */
};

void channel_set_timeout(const struct channel *channel, int seconds);
/* Calls then wait for up to IDLE_TIMEOUT_SECONDS, and ask the callback each second whether to go on. */
void channel_set_idle_check(struct channel *channel, bool (*should_keep_waiting)(void *, bool),
                            void *context);
/* Waits until there is something to read. False if the other side closes, or the wait ends. */
bool channel_await(struct channel *channel);
/* Adds bytes that have already arrived to `unread`, unless it holds MAX_HEAD_BYTES. */
void channel_read_available(struct channel *channel);
ssize_t channel_read(struct channel *channel, void *bytes, size_t size);
int channel_write(struct channel *channel, const void *bytes, size_t length);
int channel_write_text(struct channel *channel, const char *text);
/* These replace `out` with a line and its '\n', or with a head and its empty line. Past MAX_HEAD_BYTES they
 * fail with `out->overflowed` set. */
int channel_read_line(struct channel *channel, struct buffer *out);
int channel_read_head(struct channel *channel, struct buffer *out);
void channel_close(struct channel *channel, bool is_complete);
