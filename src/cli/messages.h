/* sbxrun's own words, on stderr. They often quote the job's, so all of it is escaped. */
#pragma once

#include "plan/result.h"

void say(const char *format, ...) PRINTF_LIKE(1, 2);
/* Says the error, and returns its exit status. */
int say_error(const struct error *error);
/* What a person needs to know of a result. With `errors_only`, just sbxrun's own failures. */
void say_result(const struct result *result, bool errors_only);
/* Text that is safe to print. */
const char *shown(const char *text);
