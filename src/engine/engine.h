/* Builds and destroys a sandbox. */
#pragma once

#include "engine/egress.h"
#include "plan/result.h"
#include "watch/sandbox.h"

/* Up to the point where the inputs are copied in and nothing has run. Always follow with sandbox_destroy. */
int sandbox_create(struct sandbox *sandbox, const struct plan *plan, struct cgroup *cgroup,
                   struct error *error);
/* Puts up the last walls and starts the job. */
int sandbox_launch(struct sandbox *sandbox, const struct egress *egress, struct error *error);
/* On return no process of the sandbox is left. */
void sandbox_destroy(struct sandbox *sandbox);
