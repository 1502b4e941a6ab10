/* Run by the tracer: counts the CPU time of processes that nobody waits for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What a process has just asked for with sigaction(SIGCHLD). */
enum child_handling {
    CHILDREN_AS_BEFORE,
    CHILDREN_KEPT,
    CHILDREN_IGNORED,        /* SIG_IGN */
    CHILDREN_NOT_WAITED_FOR, /* SA_NOCLDWAIT */
};

void unwaited_set_handling(pid_t thread, enum child_handling children);
void unwaited_on_fork(pid_t thread);
/* Returns whether the process must stay traced. */
bool unwaited_on_exec(pid_t process);
/* As waitpid for any tracee, without blocking. If the kernel then discards the process, its time is added to
 * `total_us`, which may be NULL. */
pid_t unwaited_wait(int *status, _Atomic uint64_t *total_us);
