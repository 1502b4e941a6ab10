/* Finds a sandbox's processes in the host's /proc. `init` is the host's process ID of the sandbox's PID 1. */
#pragma once

#include "util/memory.h"

#include <dirent.h>
#include <sched.h>
#include <sys/types.h>

typedef ARRAY(int) pid_list;

DIR *list_threads(pid_t pid);
/* The last number on a line of /proc/PID/status, or 0. `label` must start with a newline. */
uint64_t process_status_field(pid_t pid, const char *label, int base);
/* Between vfork and exec a child runs in its parent's memory, and /proc shows all of it under both. Returns
 * the IDs that such children have inside the sandbox. */
pid_list process_tree_find_borrowers(pid_t init);
/* The host's IDs of the processes that have a handler for the signal. */
pid_list process_tree_find_handlers(pid_t init, int signal);
/* Moves all processes except PID 1 to these cores or, with a `name`, only those with that argv[0]. Returns
 * how many were moved, or -1. */
int process_tree_move(pid_t init, const char *name, const cpu_set_t *cores);
