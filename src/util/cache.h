/* The caller's private folders for this program: the cache, and the state that cannot be made again. */
#pragma once

#include "util/clock.h"
#include "util/error.h"

/* Whether or not it exists. NULL if the caller has neither XDG_CACHE_HOME nor HOME. */
const char *cache_path(void);
/* Opens that folder within the cache, or "" for its top. Fails if another user could change the cache. */
int cache_open(const char *name, bool makes_it, struct error *error);
/* Calls `remove` for each entry of the folder that has not changed for a week. */
void cache_sweep(int folder, int (*remove)(int folder, const char *name));
int remove_file(int folder, const char *name);

const char *state_path(void);
/* Makes that folder if need be. */
int state_open(struct error *error);
/* The folder for the project at this real path, whether or not it exists; or NULL. */
const char *project_state_path(const char *project);
/* Opens that folder. Fails if another user could change it. */
int project_state_open(const char *project, bool makes_it, struct error *error);
