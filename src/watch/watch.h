#pragma once

#include "plan/result.h"
#include "watch/sandbox.h"

/* Watches a started job until all its processes are dead and its output is delivered, and gives the verdict.
 * It takes the sandbox's three streams. */
void watch_job(struct sandbox *sandbox, struct result *result);
