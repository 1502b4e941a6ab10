/* sbxrun's own messages, on stderr. They often quote the job, so all text is escaped. */
#pragma once

#include "result/result.h"

void say(const char *format, ...) PRINTF_LIKE(1, 2);
/* Says the error, and returns its exit status. */
int say_error(const struct error *error);
/* Each includes the one before: sbxrun's own failures; the loss of output that was asked for; the rest. */
enum verbosity { SAY_FAILURES, SAY_LOSSES, SAY_ALL };

/* What a person needs to know of a result. */
void say_result(const struct result *result, enum verbosity verbosity);
/* Text that is safe to print. */
const char *shown(const char *text);
