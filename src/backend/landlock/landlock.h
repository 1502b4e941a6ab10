/* The backend for hosts that refuse user namespaces. */
#pragma once

#include "backend/backend.h"

extern const struct backend_ops landlock_backend;
