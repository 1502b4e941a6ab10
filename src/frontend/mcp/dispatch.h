/* What the operator of --mcp offers, and the sessions that its client has opened. A client's words reach a
 * run only through here, and only as code, input, and a choice among these. */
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
        struct service *service;   /* NULL for a free place */
    } sessions[MAX_CLIENT_SESSIONS];
};

/* A checked call of a tool. */
struct tool_call {
    enum order_kind kind;
    struct client_session *place; /* that is held for a session to be opened */
    struct service *service;
    json_t *fields;
    char session[2 * ID_BYTES + 1]; /* or "" */
    const char *output_parent;      /* or NULL */
};

int dispatch_open(struct dispatch *dispatch, const struct options *options, struct error *error);
void dispatch_close(struct dispatch *dispatch);

int dispatch_check_run(struct dispatch *dispatch, json_t *arguments, struct tool_call *tool_call,
                       struct error *error);
int dispatch_check_open(struct dispatch *dispatch, json_t *arguments, struct tool_call *tool_call,
                        struct error *error);
int dispatch_check_close(struct dispatch *dispatch, json_t *arguments, struct tool_call *tool_call,
                         struct error *error);
