/* Brings a job's changes to its work tree back: as a patch, or by writing them to the caller's tree. */
#pragma once

#include "output/snapshot.h"
#include "result/result.h"
#include "util/caller.h"

/* Only when every process of the sandbox is dead. `job_status` is the result's, as the job left it. A refusal
 * or a failure goes into the result. */
void changes_bring_back(const struct sandbox_spec *spec, const struct job_spec *job_spec,
                        const struct caller *caller, const struct job_snapshot *snapshot, int scratch,
                        enum run_status job_status, struct result *result);
