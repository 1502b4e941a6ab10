/* Moves the sandbox's own processes between cores, for speed. The job is never off those of limits.cpus. */
#pragma once

#include "core/sandbox.h"

/* PID 1 took the job's cores only to pass them on. It answers sooner if it need not queue there. Returns
 * whether it was moved. */
bool cores_free_init(const struct sandbox *sandbox);
/* runsc starts as two programs, and takes a fifth longer if they share a core. The one that does not count
 * the guest's cores is let onto the others. Returns false if that one has yet to appear. */
bool cores_spread_gvisor(const struct sandbox *sandbox);
/* Undoes that, before the job starts. */
int cores_pin_engine(const struct sandbox *sandbox);
