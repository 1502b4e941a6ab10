/* Warns where the job has less than was asked for. */
#pragma once

#include "policy/profile/profile.h"
#include "result/result.h"

void warn_of_lowered_limits(const struct profile *profile, struct result *result);
