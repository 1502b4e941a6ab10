/* The self-test's probes. They run inside the sandbox, as a copy of this binary, and each is bounded so that
 * a broken wall fails the test and not the machine. */
#pragma once

#define PROBE_PROGRAM "sbxrun-probe"
#define CANARY_VARIABLE "SBXRUN_SELFTEST_CANARY"

/* The exit status of a probe that met its wall, and of one that got through. */
enum { PROBE_REFUSED = 0, PROBE_GOT_THROUGH = 42 };

/* Returns the exit status. */
int probe_main(const char *name, const char *argument);
