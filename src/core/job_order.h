/* How a job is sent to a sandbox that is running. An order is one byte and some descriptors, on the socket
 * that is PID 1's CHANNEL_FD. No job holds that socket. */
#pragma once

#include "core/spec.h"

#include <signal.h>

enum job_order {
    ORDER_START_JOB, /* with enum order_fd */
    ORDER_DRAIN,     /* with a pipe that background processes still write to */
};

/* With no ORDER_STDIN, the input is /dev/null. On ORDER_CONTROL, the job's reaper speaks as PID 1 does. */
enum order_fd { ORDER_CONTROL, ORDER_SPEC, ORDER_STDOUT, ORDER_STDERR, ORDER_STDIN, ORDER_FDS };

/* The exit signal of a job's reaper, and of its child until the exec. An exec or an adoption resets it to
 * SIGCHLD, so no process of a job's has it as a child of PID 1 or of a reaper. */
enum { REAPER_EXIT_SIGNAL = SIGUSR1 };

/* The file for ORDER_SPEC. Its environment holds only what is added to the sandbox's. */
int job_order_write(const struct job_spec *job, const struct terminal_spec *terminal);
int job_order_read(int file, struct job_spec *job, struct terminal_spec *terminal);
