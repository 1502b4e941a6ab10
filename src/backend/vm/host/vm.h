/* The upper rungs. The engine runs in an ordinary namespace sandbox that has the job's view; this makes its
 * plan. */
#pragma once

#include "core/spec.h"

/* For a microVM this can take seconds, the first time. */
int guest_spec_make(struct spec *outer, const struct spec *job, struct error *error);
/* Says what the isolation would run on, or fails with what it lacks. It starts nothing. */
int guest_describe(const struct profile *profile, enum isolation isolation, const char **text,
                   struct error *error);
