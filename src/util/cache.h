/* The caller's private cache folder for this program. */
#pragma once

#include "util/clock.h"
#include "util/error.h"

/* Whether or not it exists. NULL if the caller has neither XDG_CACHE_HOME nor HOME. */
const char *cache_path(void);
/* Opens that folder within the cache, or "" for its top. Fails if another user could change the cache. */
int cache_open(const char *name, bool makes_it, struct error *error);
/* Calls `remove` for each entry of the folder that has not changed for a week. */
void cache_sweep(int folder, int (*remove)(int folder, const char *name));
