/* The sandbox's processes by the host's numbers, which some calls need. `init` is PID 1 as we number it. */
#pragma once

#include "base/memory.h"

#include <sched.h>
#include <sys/types.h>

typedef ARRAY(int) pid_list;

/* Between vfork and exec a child runs in its parent's memory, and /proc shows all of it under both. Returns
 * such children, as the sandbox numbers them. */
pid_list family_find_borrowers(pid_t init);
/* Moves every thread but PID 1's to these cores, or only those of programs of that name. Returns how many
 * processes there were to move, or -1. */
int family_move(pid_t init, const char *name, const cpu_set_t *cores);
