/* A live step with pipes of its own. What is written to them once it has ended is background output, which
 * goes in the result of the interpreter's supervisor. */
#pragma once

#include "supervise/supervisor.h"

/* Undoes supervisor_detach_streams, since the step does not read those. */
void supervisor_keep_streams(struct supervisor *supervisor);

/* Takes the read ends of an ended step's stdout and stderr, and reads each until it has no writer. */
void supervisor_read_background(struct supervisor *supervisor, int pipes[2]);
