/* The two records of a run. */
#pragma once

#include "plan/plan.h"
#include "report/journal.h"

enum { AUDIT_VERSION = 1 };

/* `copies` is the folder of the sandbox's own copies, so the hashes are of the bytes that will run. */
int audit_start(const struct journal *journal, const struct plan *plan, int copies,
                const struct result *result, struct error *error);
int audit_end(const struct journal *journal, const struct request *request, const struct result *result,
              struct error *error);
