/* One connection from the job, which carries one request, one tunnel, or a credential's requests. Private to
 * proxy/. */
#pragma once

#include "proxy/channel.h"
#include "proxy/server.h"
#include "proxy/stats.h"

enum {
    SUCCESS = 200,
    BAD_REQUEST = 400,
    FORBIDDEN = 403,
    HEAD_TOO_LARGE = 431,
    NOT_IMPLEMENTED = 501,
    BAD_GATEWAY = 502
};

struct connection {
    const struct proxy *proxy;
    struct channel job, server;
    struct endpoint target;
    const struct network_rule *rule;
    struct stats_row *host_stats;
    bool is_loopback; /* the job connected directly, to a port of the host's loopback */
    bool through_upstream;
    bool adds_credentials;
    bool keeps_alive;   /* the job may send another request */
    bool wants_no_body; /* the request is a HEAD */
    bool was_truncated; /* the job got only part of the response */

    /* The HTTP status to send with `error`, or 0 if the job can no longer be answered. */
    int status;
    struct error error;
};

/* These set the error and return -1. A refusal is also counted in the stats. */
int connection_refuse(struct connection *connection, const char *rule, const char *why);
int connection_refuse_for_bytes(struct connection *connection);
#define connection_fail(connection, code, ...) \
    ((connection)->status = (code), fail(&(connection)->error, __VA_ARGS__))

/* Checks that the name in a TLS handshake is the target's. `name` is "" if there is none. */
int connection_check_server_name(struct connection *connection, const char *name);
/* Whether the job has closed its side while the proxy is full. A half-close looks the same as a close, so
 * such a connection is dropped only when its thread is needed. */
bool connection_is_abandoned(const struct connection *connection);
void connection_serve(const struct proxy *proxy, int fd);

/* Connects `server`. With `as_tunnel`, an upstream proxy is asked to CONNECT. */
int connect_to_server(struct connection *connection, bool as_tunnel);
int forward_request(struct connection *connection, const struct http_request *request);
/* Adds the header lines of the credentials that the request gets, or refuses it. `target` is its path and
 * query, and becomes the form that was judged. */
int credentials_choose(struct connection *connection, const struct http_request *request,
                       struct buffer *target, struct buffer *headers);
/* Whether this header of the job's is left out, in favour of those lines. */
bool credentials_replace(const struct connection *connection, const struct http_header *header);
void relay_tunnel(struct connection *connection);
