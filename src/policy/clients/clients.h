/* Room for pip to install in, and Java's trust store. Only a run with a network rule gets any of it. */
#pragma once

#include "policy/internal.h"

#define USER_SCRIPTS HOME_FOLDER "/.local/bin"

/* The job's value of the variable so far, or "". */
const char *variable_value(const struct policy *policy, const char *name);

/* `finished` is the view as view_finish left it, before the entries that are added here. */

/* The host's path of what the job sees there. NULL if it is not the host's, or if the way to it has a link.
 */
const char *view_host_path(const view *finished, const char *path);
/* Adds the job's paths that match a glob with braces, in a folder that shows one of the host's. */
void view_add_matches(const view *finished, const char *folder, const char *pattern, string_list *paths);

void java_cover_trust_stores(struct policy *policy, const view *finished);
int pip_make_room(struct policy *policy, const view *finished, struct error *error);
