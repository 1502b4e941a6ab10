/* The parts of a verdict that both the supervisor and gVisor's first process need. */
#pragma once

#include "core/init.h"

void explain_failed_start(const struct sandbox_spec *spec, const struct init_report *report,
                          struct error *error);
const char *too_many_processes(const struct limits *limits, uint64_t reached);
uint64_t cpu_ms_of(const struct rusage *usage);
