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
pid_t process_of(pid_t thread);
pid_t process_parent(pid_t process);
bool processes_share_memory(pid_t first, pid_t second);
/* The host's ID of the process's thread that the sandbox knows by this number; or 0. */
pid_t process_find_thread(pid_t process, pid_t number);
/* The same, among all processes but PID 1. */
pid_t process_tree_find_thread(pid_t init, pid_t number);
/* Between vfork and exec a child runs in its parent's memory, and /proc shows all of it under both. Returns
 * the IDs that such children have inside the sandbox. */
pid_list process_tree_find_vfork_children(pid_t init);
/* The host's IDs of all processes but PID 1. */
pid_list process_tree_list(pid_t init);
/* The host's IDs of the processes that have a handler for the signal. */
pid_list process_tree_find_handlers(pid_t init, int signal);
/* Moves all processes except PID 1 to these cores or, with a `name`, only those with that argv[0]. Returns
 * how many were moved, or -1. */
int process_tree_move(pid_t init, const char *name, const cpu_set_t *cores);
/* Signals each descendant of `root`. It may miss one that is being made or is losing its parent. */
void process_tree_signal(pid_t root, int signal);
/* If two calls give the same number, and it is not 0, no thread of the sandbox has run between them. */
uint64_t process_tree_activity(pid_t init);
