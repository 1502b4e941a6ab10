/* Keeps a file whose writer was killed from passing for a whole one. */
#pragma once

#include "result/result.h"

/* Warns of such files. If the job succeeded and one of them would be delivered, it rejects the output, and
 * returns false. */
bool unfinished_allow_delivery(const struct output_spec *output, struct result *result);
