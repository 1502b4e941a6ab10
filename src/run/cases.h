/* A request with cases: the job is built once, and each case runs in a fresh sandbox. */
#pragma once

#include "policy/request.h"
#include "result/json.h"

/* Returns the cases' results, and sums them up in `result`. Returns NULL if it did not get as far as the
 * cases; `result` then says why. */
json_t *cases_run(const struct request *request, struct result *result);
