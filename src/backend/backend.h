/* Builds and destroys a sandbox. */
#pragma once

#include "core/sandbox.h"
#include "proxy/process.h"
#include "result/result.h"

/* Up to the point where the inputs are copied in and nothing has run. Always follow with sandbox_destroy. */
int sandbox_create(struct sandbox *sandbox, const struct spec *spec, struct cgroup *cgroup,
                   struct error *error);
/* Puts up the last walls and starts the job. */
int sandbox_launch(struct sandbox *sandbox, const struct proxy_process *egress, struct error *error);
/* In place of sandbox_launch, when there is no job: keeps the files for a session. */
int sandbox_hold(const struct sandbox *holder, struct error *error);
/* The mounts for one step. The first is only the store's folder for inputs. */
int sandbox_borrow(const struct sandbox *holder, int mounts[STORAGE_FDS], struct error *error);
/* After each borrowing: has the holder get the next ready. */
int sandbox_restock(const struct sandbox *holder, struct error *error);
/* The folder into which this run's job file and inputs were copied. */
int sandbox_open_copies(const struct sandbox *sandbox);
/* Whether the job's stdout and stderr are one pipe. */
bool streams_can_share(const struct request *request);
/* On return no process of the sandbox is left. */
void sandbox_destroy(struct sandbox *sandbox);
