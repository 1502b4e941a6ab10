/* Sends a spec and its job's to another process of the same binary. */
#pragma once

#include "core/spec.h"

/* The packed spec starts with its length, so spec_read reads nothing beyond it. */
void spec_pack(const struct sandbox_spec *spec, const struct job_spec *job, struct buffer *out);
int spec_read(int fd, struct sandbox_spec *spec, struct job_spec *job);
/* Whether the two are equal, except that a sandbox may have been started for more time than a job wants. */
bool spec_fits(const struct sandbox_spec *started, const struct sandbox_spec *wanted);
