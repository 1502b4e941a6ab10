/* The folder on the host's disk that holds a Landlock run's store and scratch. */
#pragma once

#include "core/spec.h"

/* Returns a descriptor that locks the folder, or -1. It first removes those that killed runs have left. */
int run_folder_create(const struct sandbox_spec *spec, const char **path, struct error *error);
int run_folder_remove(const char *path);
