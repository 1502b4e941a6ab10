/* What the operator of --mcp offers, and the sessions that its client has opened. A client's words reach a
 * run only through here, and only as code, input, and a choice among these. */
#pragma once

#include "mcp/tools.h"
#include "modes/work_order.h"

enum { MAX_CLIENT_SESSIONS = 16 };

struct desk {
    size_t count;
    struct service *services;
    struct offer *offers;
    struct client_session {
        char id[2 * ID_BYTES + 1]; /* "" while it is being opened */
        struct service *service;   /* NULL for a free place */
    } sessions[MAX_CLIENT_SESSIONS];
};

/* A checked call of a tool. */
struct ticket {
    enum order_kind kind;
    struct client_session *place; /* that is held for a session to be opened */
    struct service *service;
    json_t *fields;
    char session[2 * ID_BYTES + 1]; /* or "" */
    const char *output_parent;      /* or NULL */
};

int desk_open(struct desk *desk, const struct options *options, struct error *error);
void desk_close(struct desk *desk);

int desk_check_run(struct desk *desk, json_t *arguments, struct ticket *ticket, struct error *error);
int desk_check_open(struct desk *desk, json_t *arguments, struct ticket *ticket, struct error *error);
int desk_check_close(struct desk *desk, json_t *arguments, struct ticket *ticket, struct error *error);
