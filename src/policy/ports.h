/* Which of the job's ports the host can reach (network.publish). */
#pragma once

#include "policy/profile/profile.h"
#include "proxy/publish/publisher.h"

struct port_plan {
    ARRAY(struct port_pair) pairs;
    bool is_auto;
    ARRAY(uint16_t) reserved; /* the proxy may listen on these in the sandbox, and it is the job's alone */
};

int ports_choose(const struct profile *profile, struct port_plan *plan, struct error *error);
/* Whether the port could be published, and no pair names it. */
bool port_is_unplanned(const struct port_plan *plan, uint16_t port);
