#pragma once

#include "core/sandbox.h"
#include "result/result.h"
#include "util/clock.h"

struct supervisor;

/* Takes the three streams of a launched sandbox. The ceilings hold from here. */
struct supervisor *supervisor_begin(struct sandbox *sandbox, struct result *result);
/* For a job that starts later. Each returns once `fd` can be read or the guest is ready, or false once the
 * sandbox has ended and the result says why. While it rests, the sandbox is stopped and nothing is sampled.
 */
bool supervisor_prelude(struct supervisor *supervisor, int fd, nanoseconds timeout);
bool supervisor_rest(struct supervisor *supervisor, int fd);
/* Starts the deadline and the input, watches until all processes are dead and the output is delivered, and
 * gives the verdict. */
void supervisor_job(struct supervisor *supervisor);
