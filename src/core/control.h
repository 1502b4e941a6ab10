/* What the supervisor does from outside for a process that is confining itself. */
#pragma once

#include "core/init.h"

/* If the process reports a failure, the error's `detail` is its enum setup_stage. */
int control_receive(int control, enum init_event expected, int *fds, size_t count, struct error *error);
int control_send(int control, enum init_command command, struct error *error);

/* For a root caller: opens the mounts that the job's uid could not reach or read. */
int identity_open_trees(const struct sandbox_spec *spec, int *trees, struct error *error);
int identity_drop_groups(const struct identity *identity, struct error *error);
/* Returns a new user namespace in which these two ids are the outside ones, or -1. */
int identity_make_namespace(uid_t uid, gid_t gid, const struct identity *outside);
int identity_write_maps(pid_t pid, const struct identity *identity, struct error *error);

/* Clones PID 1 below the template, with its user already mapped. Returns its pid, or -1. */
pid_t clone_below_template(struct setup *setup, int *pidfd);
