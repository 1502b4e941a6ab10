/* The guard: the process that keeps a project's covers right for as long as its sandbox lives. */
#pragma once

#include "core/covers.h"
#include "core/sandbox.h"
#include "policy/policy.h"
#include "supervise/job_writes.h"
#include "util/pack.h"

/* Returns the socket for guard_connect. The guard sends a `struct error` on it if the job has to be stopped.
 * It exits once the sandbox is gone, and this socket and each connection are closed. `writes` is NULL if no
 * call of the job is reported. */
int guard_start(struct policy *policy, const struct sandbox *sandbox, struct job_writes *writes, pid_t *pid,
                struct error *error);

/* Each job has a connection, from before its start until after its end. */
int guard_connect(int guard, struct error *error);

struct guard_report {
    cover_list covers;
    string_list moved_aside, warnings, alerts; /* each is given to one job only */
};

/* Returns once each change to the project so far has been acted on. See project_scan_run for `too_large`. */
int guard_update(int connection, const string_list *too_large, struct guard_report *report,
                 struct error *error);

/* For the guard itself. */
void covers_pack(struct buffer *out, const cover_list *covers);
cover_list covers_unpack(struct unpacker *in);
/* A message is one file in memory, since a list can be larger than a socket takes at once. */
int message_send(int socket, const struct buffer *message);
int message_receive(int socket, struct buffer *message);
