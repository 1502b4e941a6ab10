/* The backend for a job in a sandbox that is already running, and that another process supervises. */
#pragma once

#include "backend/backend.h"

/* In place of backend_prepare, `create` and `spawn`. `orders` is the socket of core/job_order.h. Always
 * follow it with `destroy`. */
int joined_start(struct backend *backend, int orders, struct error *error);
