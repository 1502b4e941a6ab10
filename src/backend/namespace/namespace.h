/* The namespace backend. The other backends reuse these calls for the sandbox around their engine. */
#pragma once

#include "backend/backend.h"

extern const struct backend_ops namespace_backend;

int namespace_create(struct backend *backend, struct error *error);
int namespace_spawn(struct backend *backend, int proxy, struct error *error);
struct event namespace_next_event(struct backend *backend);
void namespace_signal(struct backend *backend, enum init_command command);
void namespace_destroy(struct backend *backend);
