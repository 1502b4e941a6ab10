/* Starts and stops a run's proxy. */
#pragma once

#include "core/spec.h"
#include "proxy/stats.h"

struct proxy_process {
    pid_t pid; /* 0 when there is no proxy */
    int control;
    struct proxy_stats *stats;
};

/* Before the sandbox is created: it adds the run's certificate authority to the plan's bundle. */
int proxy_start(struct proxy_process *egress, struct spec *spec, struct error *error);
/* Takes the socket, so that the port closes if the proxy dies. */
int proxy_hand_over(const struct proxy_process *egress, int *listener, struct error *error);
void proxy_stop(struct proxy_process *egress, struct result *result);
