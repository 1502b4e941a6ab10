/* The probes of --selftest, which run as the job, from a copy of this binary. Each is bounded, so that a
 * broken sandbox fails the test without harming the machine. */
#pragma once

#define PROBE_PROGRAM "sbxrun-probe"
#define CANARY_VARIABLE "SBXRUN_SELFTEST_CANARY"

/* A probe's exit status: the sandbox stopped it, or it got through. */
enum { PROBE_REFUSED = 0, PROBE_GOT_THROUGH = 42 };

/* Returns the exit status. */
int probe_main(const char *name, const char *argument);
