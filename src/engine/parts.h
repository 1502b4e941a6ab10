/* Private to engine/. */
#pragma once

#include "engine/copy.h"
#include "engine/engine.h"

int control_hear(int control, enum jail_news expected, int *fds, size_t count, struct error *error);
int control_tell(int control, enum jail_command command, struct error *error);

/* For a root caller: opens the mounts that the job's uid could not reach or read. */
int owner_open_trees(const struct plan *plan, int *trees, struct error *error);
int owner_drop_groups(const struct identity *identity, struct error *error);
int owner_write_maps(pid_t pid, const struct identity *identity, struct error *error);

/* Copies the job file and the inputs into the store, and the work tree into /job. */
int stage_inputs(struct sandbox *sandbox, struct error *error);
int stage_git_index(struct copier *copier, struct error *error);
