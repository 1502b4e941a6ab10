/* Explains why a host refuses to build a sandbox. */
#pragma once

#include "util/error.h"

/* If the error is from a sandbox's set-up, adds the likely cause and its narrowest fix. Returns -1. */
int diagnose(struct error *error);

bool host_allows_namespaces(void);
