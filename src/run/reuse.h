/* What the runs of a batch, or a request's cases, make only once: the part of the root folder that they have
 * in common, and what is known of the host's files. A process that forks supervisors keeps these for them.
 * None holds anything of a request, and each is used only while its sources are unchanged. */
#pragma once

#include "core/init.h"

/* Run by the process that forks: the first two once, and the last before each fork. Watching is only worth it
 * for many runs. */
void reuse_begin(void);
void reuse_watch_files(void);
void reuse_update(void);

/* Run by a supervisor. Puts a clone of the common root in `resources`, or leaves PID 1 to build its own. */
void reuse_root(const struct sandbox_spec *spec, struct resources *resources);
void reuse_release(struct resources *resources);
