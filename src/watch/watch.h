#pragma once

#include "base/clock.h"
#include "plan/result.h"
#include "watch/sandbox.h"

struct watch;

/* Takes the three streams of a launched sandbox. The ceilings hold from here. */
struct watch *watch_begin(struct sandbox *sandbox, struct result *result);
/* For a job that starts later. Each returns once `fd` can be read or the guest is ready, or false once the
 * sandbox has ended and the result says why. While it rests, the sandbox is stopped and nothing is sampled.
 */
bool watch_prelude(struct watch *watch, int fd, nanoseconds patience);
bool watch_rest(struct watch *watch, int fd);
/* Starts the deadline and the input, watches until all processes are dead and the output is delivered, and
 * gives the verdict. */
void watch_job(struct watch *watch);
