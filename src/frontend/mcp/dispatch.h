/* The profiles that the MCP server offers, and the sessions that its client has opened. The client is
 * untrusted, and reaches a run only through here: it gives code, stdin and files, and picks a profile and
 * session, and may shorten the timeout. */
#pragma once

#include "frontend/mcp/tools.h"
#include "frontend/service/work_order.h"

enum { MAX_CLIENT_SESSIONS = 16 };

struct dispatch {
    size_t count;
    struct service *services;
    struct offer *offers;
    struct client_session {
        char id[2 * ID_BYTES + 1]; /* "" while it is being opened */
        struct service *service;   /* NULL if this entry is free */
        bool is_implicit;          /* a live profile's, for calls that name no session */
    } sessions[MAX_CLIENT_SESSIONS];
};

/* A checked call of a tool. */
struct tool_call {
    enum order_kind kind;
    struct client_session *new_session; /* the entry reserved for open_session */
    struct service *service;
    json_t *fields;
    char session[2 * ID_BYTES + 1]; /* or "" */
    bool replaces_session;          /* an implicit one that had expired */
    const char *output_parent;      /* or NULL */
};

int dispatch_open(struct dispatch *dispatch, const struct options *options, struct error *error);
void dispatch_close(struct dispatch *dispatch);

/* Each checks the arguments of one tool, and fills `call`. */
typedef int dispatch_check(struct dispatch *dispatch, json_t *arguments, struct tool_call *call,
                           struct error *error);
/* `tool` is one that tools/list has. */
dispatch_check *dispatch_check_for(const char *tool);
