/* One connection from the job, which carries one request or one tunnel. Private to egress/. */
#pragma once

#include "proxy/channel.h"
#include "proxy/server.h"
#include "proxy/stats.h"

enum { BAD_REQUEST = 400, FORBIDDEN = 403, HEAD_TOO_LARGE = 431, BAD_GATEWAY = 502 };

struct connection {
    const struct proxy *proxy;
    struct channel job, server;
    struct endpoint target;
    const struct network_rule *rule;
    struct tally *tally;
    bool through_upstream;
    bool adds_credentials;
    bool was_cut; /* the response is not whole */

    /* Set with the error, if the job can still be answered. */
    int status;
    struct error error;
};

/* Each returns -1. A refusal is also recorded. */
int connection_refuse(struct connection *connection, const char *rule, const char *why);
int connection_refuse_for_bytes(struct connection *connection);
#define connection_fail(connection, code, ...) \
    ((connection)->status = (code), fail(&(connection)->error, __VA_ARGS__))

/* Checks that the name in a TLS handshake is the target's. It is "" if there is none. */
int connection_check_server_name(struct connection *connection, const char *name);
/* A job that has given up looks like one that has only finished sending, so this holds only if the place is
 * needed. */
bool connection_is_abandoned(const struct connection *connection);
void connection_serve(const struct proxy *proxy, int fd);

/* Connects `server`. With `as_tunnel`, an upstream proxy is asked to CONNECT. */
int dial(struct connection *connection, bool as_tunnel);
int forward(struct connection *connection, const struct http_request *request);
void tunnel(struct connection *connection);
