/* Starts and stops a run's proxy. */
#pragma once

#include "egress/ledger.h"
#include "plan/plan.h"

struct egress {
    pid_t pid; /* 0 when there is no proxy */
    int control;
    struct ledger *ledger;
};

/* Before the sandbox is created: it adds the run's certificate authority to the plan's bundle. */
int egress_start(struct egress *egress, struct plan *plan, struct error *error);
/* Takes the socket, so that the port closes if the proxy dies. */
int egress_hand_over(const struct egress *egress, int *listener, struct error *error);
void egress_stop(struct egress *egress, struct result *result);
