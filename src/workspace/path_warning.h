/* Words a warning about a list of the caller's files. */
#pragma once

#include "util/memory.h"

/* Adds "WHAT: a, b and 3 more (ADVICE)", unless there is no path. Frees the list. */
void warn_of_paths(string_list *warnings, const char *what, string_list paths, const char *advice);
void warn_of_hidden(string_list *warnings, string_list paths);
