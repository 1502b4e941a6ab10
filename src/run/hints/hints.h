/* Hints: sentences that say what to change so that a job which the sandbox made fail works. */
#pragma once

#include "run/lifetime.h"

/* While the sandbox's files are still there. */
void hints_add(const struct run *run);

/* For a request that could not be run at all. */
void hints_add_for_request(const struct request *request, struct result *result);
