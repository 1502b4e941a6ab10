/* Starts and stops a run's proxy. */
#pragma once

#include "core/spec.h"
#include "proxy/stats.h"

struct proxy_process {
    pid_t pid; /* 0 when there is no proxy */
    int control;
    const struct network_spec *network;
    struct proxy_stats *stats;
    struct wildcard_names *names;
    const char *authority;         /* the certificate with which it intercepts TLS, or "" */
    struct bytes java_trust_store; /* that one and the spec's, if the view has a place for them */
};

/* Does nothing if the spec has no proxy. The sandbox later sends it the listeners on `control`. */
int proxy_start(struct proxy_process *process, const struct sandbox_spec *spec, struct error *error);
void proxy_stop(struct proxy_process *process, struct result *result);
