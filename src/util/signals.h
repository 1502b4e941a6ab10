/* Signals are read from a descriptor, never handled, so no code runs at a surprising moment. */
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
/* A cancelling signal that waits to be read, or 0. */
int signals_pending_cancel(void);
/* Waits for the descriptor, until a moment that may be NEVER. */
bool readable_unless_cancelled(int fd, nanoseconds until);
/* Dies of the signal, so that a calling shell stops its loop. */
_Noreturn void signals_die_of(int number);
/* For a new program: nothing blocked, nothing ignored. */
int signals_reset(void);

/* These give up after about a millisecond, without changing a descriptor that others share. A read then fails
 * with EINTR, and a write returns 0. */
ssize_t read_briefly(int fd, void *bytes, size_t size);
ssize_t write_briefly(int fd, const void *bytes, size_t length);
