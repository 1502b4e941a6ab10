/* Runs one of our own probes under a profile, in a process of its own. */
#pragma once

#include "policy/request.h"
#include "result/json.h"

/* Returns the result, which the caller releases. */
json_t *probe_run(const struct profile *profile, const char *probe, const char *argument);
/* Called in the worker. */
void probe_make_request(const struct profile *profile, const json_t *fields, struct request *request);
