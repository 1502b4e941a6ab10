/* What a guest says of its job. The guest may be the job's by now, so this can name only verdicts that a job
 * could earn anyway, and never lifts a ceiling that is kept outside. */
#pragma once

#include "plan/result.h"
#include "wire/note.h"

struct guest_news {
    bool is_ready, has_ended, is_done;
    /* Once it has ended or failed: */
    enum run_status status;
    int exit_status, wait_status;
    uint64_t cpu_ms, peak_memory;
    const char *message;
    unsigned notes;
};

/* Returns false if the note has no place here, with the reason as the news. */
bool guest_take_note(struct guest_news *news, struct note *note, struct blocked *blocked);
void guest_send(int channel, enum note_kind kind);
