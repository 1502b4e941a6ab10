/* A work order: all that a worker receives, which is the command line's settings and one request. */
#pragma once

#include "frontend/service/request.h"

enum order_kind {
    ORDER_RUN,
    ORDER_STAND_BY,
    ORDER_TEMPLATE,
    ORDER_SPAWNER,
    ORDER_PROBE,
    ORDER_OPEN_SESSION,
    ORDER_CLOSE_SESSION,
    ORDER_TRANSFER_FILE
};

struct work_order {
    enum order_kind kind;
    json_t *fields;                      /* those of a batch line; or NULL */
    const char *output_folder, *session; /* each may be NULL */
    bool has_busy_neighbours, may_retry;
    struct bytes stdin_bytes; /* in the worker, in place of the field */
};

/* `service` is NULL for a worker that has it already. */
void work_order_pack(const struct service *service, const struct work_order *order, struct buffer *out);
/* Fills the order from the file, which stays mapped; and the service, if that is there. */
int work_order_unpack(int file, struct service *service, struct work_order *order, struct error *error);
/* The request that the order asks for. With no fields, it has no job yet. */
int work_order_make_request(const struct service *service, const struct work_order *order,
                            struct request *request, struct error *error);

/* Why no interpreter can start before its request, as a standby or a template; or NULL. */
const char *early_start_obstacle(const struct options *options);
