/* A sandbox whose interpreter has started and has imported run.preload, before there is a job for it. */
#pragma once

#include "policy/request.h"
#include "result/result.h"

struct standby;

/* Whether the profile can have standbys, if it asks for them. */
int standby_check(const struct profile *profile, struct error *error);
/* `blank` is the request with no code. Returns once `orders` can be read, or the wait is cancelled. */
struct standby *standby_await(const struct request *blank, int orders);
/* Runs the request in the standby if that is still as good as a fresh sandbox, and else in a fresh one. With
 * no request, only destroys the standby. */
void standby_run(struct standby *standby, const struct request *request, struct result *result);
