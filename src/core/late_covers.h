/* Covers in a sandbox that is running: for a secret that the host has saved in a mounted folder since, and
 * for a covered file that it has replaced. */
#pragma once

#include "core/sandbox.h"

/* The first VIEW_COVER of these whose file the job can see, or NULL. The kernel takes a mount off a file that
 * the host replaces. */
const char *late_covers_missing(const struct sandbox *sandbox, const view *entries);

/* Mounts those. It moves this process into the sandbox's user and mount namespaces for good. */
int late_covers_apply(const struct sandbox *sandbox, const view *entries, const struct resources *resources,
                      struct error *error);
