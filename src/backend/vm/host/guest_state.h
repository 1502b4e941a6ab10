/* What a guest says of its job. The guest may be the job's by now, so this can name only verdicts that a job
 * could earn anyway, and never lifts a ceiling that is kept outside. */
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
    unsigned notes;
};

/* Returns false if the note has no place here, with the reason as the news. */
bool guest_take_message(struct guest_state *news, struct guest_message *note, struct blocked *blocked);
void send_to_guest(int channel, enum message_kind kind);
