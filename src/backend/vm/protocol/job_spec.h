/* A job, as the agent is told it. It holds no path of the host's but those that the job sees, and no secret.
 */
#pragma once

#include "core/spec.h"

#define AGENT_PROGRAM "sbxrun-agent"

/* Within a microVM, the outer sandbox's root and its /out. */
#define SHARE_ROOT "root"
#define SHARE_OUT "out"

struct order {
    struct request request;
    struct spec spec;
    bool has_proxy, shares_streams, has_work_tree, wants_output;
};

/* With its length first, which is all that it needs to be sent. */
void order_pack(const struct spec *job, nanoseconds grace, bool shares_streams, struct buffer *out);
int order_read(int fd, struct order *order);
