/* Decides which of a job's calls to trace or read another process may proceed. */
#pragma once

#include "core/sandbox.h"
#include "supervise/handover.h"
#include "util/process_tree.h"

#include <linux/seccomp.h>

struct debuggers {
    pid_list tracers, tracees; /* the job's processes that are or have been such */
};

enum debug_answer {
    DEBUG_REFUSED, /* also for a call that has nothing to do with debugging */
    DEBUG_NO_SUCH_THREAD,
    DEBUG_ALLOWED,
    DEBUG_ATTACHES, /* allowed, once sbxrun's tracer has let go of the thread in `attach` */
};

enum debug_answer debuggers_judge(struct debuggers *debuggers, const struct sandbox *sandbox,
                                  const struct seccomp_notif *call, struct attach_call *attach);
void debuggers_forget(struct debuggers *debuggers);
