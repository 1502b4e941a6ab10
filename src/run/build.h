/* The build stage of a compiled job. */
#pragma once

#include "run/lifetime.h"

/* Runs run.build on the run's job file, in a sandbox of its own. If that succeeds, the sandbox is gone, and
 * the request has a `build`, with which any number of fresh sandboxes can be started. If not, the result is
 * still `in_build`. Returns -1 as run_start does. */
int build_run(struct run *run);

/* The same as a whole run, with its own result, for other runs to use. Returns NULL if it fails. */
const struct build *build_alone(const struct request *request, struct result *result);

/* Once the run's sandbox is gone: puts what the build printed before what the job did. */
void build_add_output(const struct build *build, struct result *result);
