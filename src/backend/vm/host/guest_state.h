/* What a guest has reported of its job. The job may have taken over the guest, so a report can give only a
 * verdict that a job could cause anyway, and never lifts a limit that is enforced outside. */
#pragma once

#include "backend/vm/protocol/guest_message.h"
#include "result/result.h"

struct guest_state {
    bool is_ready, has_ended, is_done;
    /* Once it has ended or failed: */
    enum run_status status;
    int exit_status, wait_status;
    uint64_t cpu_ms, peak_memory;
    const char *message;
    unsigned message_count;
};

/* Returns false if the message is invalid or reports a failure. The state's `message` then says why. */
bool guest_take_message(struct guest_state *state, struct guest_message *message, struct result *result);
void send_to_guest(int channel, enum message_kind kind);
