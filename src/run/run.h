/* Runs one request. */
#pragma once

#include "policy/request.h"
#include "result/result.h"

/* One run, from request to result. Whatever happens, the result says so and nothing of the sandbox is left.
 * It keeps memory and a few descriptors, so each run needs a process of its own. */
void run(const struct request *request, struct result *result);
