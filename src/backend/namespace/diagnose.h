/* Tells apart the reasons why a host refuses to build a sandbox. */
#pragma once

#include "util/error.h"

#include <stdbool.h>

enum setup_stage { STAGE_NAMESPACES, STAGE_PROC, STAGE_INSIDE };

/* Adds the likely cause and its narrowest fix to the error, if one is found. Returns -1. */
int diagnose(enum setup_stage stage, int error_number, struct error *error);
