/* Lets a job rename and remove a layer's top folder, although that is a mount point. */
#pragma once

#include "core/sandbox.h"

#include <linux/seccomp.h>

/* The paths are absolute; `to` is NULL for an rmdir. Returns -1 if the call names no layer's top folder, and
 * is left to the kernel. Otherwise it makes the call, and returns 0 or an errno. */
int layer_top_change(const struct sandbox *sandbox, const struct seccomp_notif *call, char *from, char *to,
                     unsigned flags);
