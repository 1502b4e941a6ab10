/* The sandbox's processes by the host's numbers, which some calls need. `init` is PID 1 as we number it. */
#pragma once

#include "util/memory.h"

#include <dirent.h>
#include <sched.h>
#include <sys/types.h>

typedef ARRAY(int) pid_list;

DIR *list_threads(pid_t pid);
/* The last number on a line of its status, or 0. `label` starts with the newline before it. */
uint64_t process_status_field(pid_t pid, const char *label, int base);
/* Between vfork and exec a child runs in its parent's memory, and /proc shows all of it under both. Returns
 * such children, as the sandbox numbers them. */
pid_list process_tree_find_borrowers(pid_t init);
/* Those that have a handler for the signal, by our numbers. */
pid_list process_tree_find_handlers(pid_t init, int signal);
/* Moves every thread but PID 1's to these cores, or only those of programs of that name. Returns how many
 * processes there were to move, or -1. */
int process_tree_move(pid_t init, const char *name, const cpu_set_t *cores);
