/* mounts.hide. A pattern matches the end of a path, in whole names. */
#pragma once

#include "plan/plan.h"

bool is_hidden(const list_setting *hidden, const char *path);
/* The same for the path and each folder above it. */
bool is_within_hidden(const list_setting *hidden, const char *path);
void plan_leave_out_others_data(struct plan *plan);
/* Whether the entry holds other runs' data. */
bool is_left_out(const struct plan *plan, int folder, const char *name);
