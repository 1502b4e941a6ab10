/* Signal handling. Signals are read from a signalfd, so that no handler does work in the middle of other
 * code. */
#pragma once

#include "util/clock.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Blocks the signals that cancel or suspend a run, and returns a descriptor that delivers them. */
int signals_take_over(void);
/* Lets the cancelling signals end the process again. */
void signals_give_back(void);
/* The next signal, or 0. */
int signals_next(int fd);
/* The next cancelling signal, or 0. On Ctrl-Z it stops this process. */
int signals_next_cancel(int fd);
/* A cancelling signal that is pending, or 0. */
int signals_pending_cancel(void);
/* Waits until `fd` is readable. False after a cancelling signal, or at `until`, which may be NEVER. */
bool readable_unless_cancelled(int fd, nanoseconds until);
/* Ends this process with the signal, so that a calling shell stops its loop. */
_Noreturn void signals_die_of(int number);
/* Kills a child and waits for it, unless `*child` is 0 or less. It is then 0, and errno is as it was. */
void kill_and_reap(pid_t *child);
/* Unblocks all signals and restores their default actions, before an exec. */
int signals_reset(void);

/* These give up after about a millisecond, without setting O_NONBLOCK on a shared descriptor. A read then
 * fails with EINTR, and a write returns 0. */
ssize_t read_briefly(int fd, void *bytes, size_t size);
ssize_t write_briefly(int fd, const void *bytes, size_t length);
