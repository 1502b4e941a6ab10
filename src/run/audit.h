/* Writes the start and end records of a run to the audit log. */
#pragma once

#include "policy/policy.h"
#include "run/audit_file.h"

enum { AUDIT_VERSION = 1 };

/* `copies` is the folder of the sandbox's own copies, so the hashes are of the bytes that will run. */
int audit_start(const struct audit_file *audit_file, const struct policy *policy, int copies,
                const struct result *result, struct error *error);
int audit_end(const struct audit_file *audit_file, const struct request *request, const struct result *result,
              struct error *error);
