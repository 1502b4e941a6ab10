/* Lets a job rename and remove in a layer all that it could in an ordinary folder. */
#pragma once

#include "core/sandbox.h"

#include <linux/seccomp.h>

enum { MAX_MOVERS = 64 };

struct layer_moves {
    pid_t movers[MAX_MOVERS]; /* 0 for a free place */
};

/* The paths are absolute; `to` is NULL for an rmdir. Returns true if a process has been started that will
 * answer the call, and false if the kernel should have it. */
bool layer_moves_take(struct layer_moves *moves, const struct sandbox *sandbox,
                      const struct seccomp_notif *call, char *from, char *to, unsigned flags);

void layer_moves_stop(struct layer_moves *moves);
