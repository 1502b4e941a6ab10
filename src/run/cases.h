/* A request with cases: the job is built once, and each case runs in a fresh sandbox. */
#pragma once

#include "run/warm/warm.h"

/* Returns the cases' results, and sums them up in `result`. Returns NULL if it did not get as far as the
 * cases; `result` then says why. `offers` is a template's, to fork the cases from, or -1. */
json_t *cases_run(const struct request *request, int offers, struct result *result, struct warm_report *warm);
