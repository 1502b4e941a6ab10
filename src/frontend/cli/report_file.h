/* Opens the files of --result and --diff, so that a slip on the command line overwrites none of the caller's.
 */
#pragma once

#include "frontend/cli/options.h"

/* Each empties its file. */
int report_file_open_result(const struct options *options, struct error *error);
int report_file_open_patch(const struct options *options, struct error *error);
