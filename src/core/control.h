/* Private to engine/. */
#pragma once

#include "backend/backend.h"
#include "workspace/copy.h"

int control_receive(int control, enum init_event expected, int *fds, size_t count, struct error *error);
int control_send(int control, enum init_command command, struct error *error);

/* For a root caller: opens the mounts that the job's uid could not reach or read. */
int identity_open_trees(const struct spec *spec, int *trees, struct error *error);
int identity_drop_groups(const struct identity *identity, struct error *error);
int identity_write_maps(pid_t pid, const struct identity *identity, struct error *error);

/* Copies the job file and the inputs into the store, and the work tree into /job. */
int stage_inputs(struct sandbox *sandbox, struct error *error);
int stage_git_index(struct copier *copier, struct error *error);
