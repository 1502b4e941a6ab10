/* The paths that were hidden from a job in place. Such a job can change what the rule for secrets goes by,
 * such as git's index, so for these files the rule makes no exception on that ground. */
#pragma once

#include "util/memory.h"

/* Sorted and absolute. */
string_list remembered_secrets(void);
/* `folder` is from state_open. */
int remember_secrets(int folder, const string_list *paths, struct error *error);
