/* Private to engine/. */
#pragma once

#include "engine/engine.h"

/* For a root caller: opens the mounts that the job's uid could not reach or read. */
int owner_open_trees(const struct plan *plan, int *trees, struct error *error);
int owner_write_maps(pid_t pid, const struct identity *identity, struct error *error);

/* Copies the job file and the inputs into the store. */
int stage_inputs(const struct sandbox *sandbox, struct error *error);
