/* What the operator of --mcp offers, and the sessions that its client has opened. A client's words reach a
 * run only through here, and only as code, input, and a choice among these. */
#pragma once

#include "mcp/tools.h"
#include "modes/batch_request.h"

enum { MAX_CLIENT_SESSIONS = 16 };

struct desk {
    size_t count;
    struct service *services;
    struct offer *offers;
    struct client_session {
        char id[2 * ID_BYTES + 1];
        struct service *service; /* NULL for a free place */
    } sessions[MAX_CLIENT_SESSIONS];
};

/* A checked call of run_code or, with no service, of close_session. */
struct ticket {
    struct service *service;
    json_t *fields;
    char session[2 * ID_BYTES + 1]; /* or "" */
    const char *output_parent;      /* or NULL */
};

int desk_open(struct desk *desk, const struct options *options, struct error *error);
void desk_close(struct desk *desk);

int desk_check_run(struct desk *desk, json_t *arguments, struct ticket *ticket, struct error *error);
int desk_check_close(struct desk *desk, json_t *arguments, struct ticket *ticket, struct error *error);
/* These return the tool's answer; the first can fail, with NULL. */
json_t *desk_open_session(struct desk *desk, json_t *arguments, struct error *error);
json_t *desk_close_session(const struct ticket *ticket);
