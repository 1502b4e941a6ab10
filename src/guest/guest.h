/* The upper rungs. The engine runs in an ordinary namespace sandbox that has the job's view; this makes its
 * plan. */
#pragma once

#include "plan/plan.h"

/* For a microVM this can take seconds, the first time. */
int guest_plan_make(struct plan *outer, const struct plan *job, struct error *error);
/* Says what the isolation would run on, or fails with what it lacks. It starts nothing. */
int guest_describe(const struct profile *profile, enum isolation isolation, const char **text,
                   struct error *error);
