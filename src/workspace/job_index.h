/* Writes the index of the job's repository, so that its git sees no change that is sbxrun's doing. */
#pragma once

#include "workspace/copy.h"
#include "workspace/index_file.h"

int job_index_write(struct copier *copier, const struct checkout_spec *checkout, const index_records *records,
                    struct error *error);
/* For a copied folder. Rewrites each index that has a file which was hidden or replaced. */
int job_index_mend(struct copier *copier, struct error *error);
