/* What a tracer needs to know of signals and of interrupted calls. */
#pragma once

/* The kernel's own codes for a call that is to be repeated: unless a handler lacks SA_RESTART, or always. No
 * program ever sees them. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR };

/* In a mask of /proc/PID/status. */
#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))
