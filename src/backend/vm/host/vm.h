/* The backends that run the job within an engine: runsc or QEMU. The engine itself runs in a namespace
 * sandbox that has the job's view. */
#pragma once

#include "backend/backend.h"

extern const struct backend_ops gvisor_backend, microvm_backend;
