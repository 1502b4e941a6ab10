#include "backend/vm/host/guest_state.h"

#include "util/clock.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { MAX_NOTES = 256 };

#define LARGEST_FIGURE (UINT64_C(1) << 48)

static bool may_claim(uint32_t status)
{
    return status == STATUS_OK || status == STATUS_TIMEOUT || status == STATUS_MEMORY ||
           status == STATUS_PROCESSES || status == STATUS_DISK || status == STATUS_ERROR;
}

static bool take_end(struct guest_state *news, const struct guest_message *note)
{
    if (!may_claim(note->status) || note->exit_code > 255 || note->signal >= NSIG)
        return false;
    bool could_not_run = note->status == STATUS_ERROR &&
                         (note->exit_code == EXIT_CANNOT_RUN || note->exit_code == EXIT_NOT_FOUND);
    news->has_ended = true;
    news->status = (enum run_status)note->status;
    news->exit_status = could_not_run ? (int)note->exit_code : 0;
    news->wait_status = note->signal ? (int)note->signal : W_EXITCODE((int)note->exit_code, 0);
    news->cpu_ms = MIN(note->cpu_ms, LARGEST_FIGURE);
    news->peak_memory = MIN(note->peak_memory, LARGEST_FIGURE);
    news->message = arena_string(note->text);
    return true;
}

static bool take(struct guest_state *news, const struct guest_message *note, struct blocked *blocked)
{
    switch (note->kind) {
    case GUEST_READY:
        return !news->is_ready && (news->is_ready = true);
    case GUEST_BLOCKED:
        if (!news->is_ready || note->status >= BLOCKED_KINDS || !note->count)
            return false;
        blocked_add_many(blocked, (enum blocked_kind)note->status, note->text,
                         MIN(note->count, LARGEST_FIGURE));
        return true;
    case GUEST_ENDED:
        return news->is_ready && !news->has_ended && take_end(news, note);
    case GUEST_DONE:
        return news->has_ended && !news->is_done && (news->is_done = true);
    default:
        return false;
    }
}

bool guest_take_message(struct guest_state *news, struct guest_message *note, struct blocked *blocked)
{
    note->text[sizeof note->text - 1] = '\0';
    if (++news->notes <= MAX_NOTES && take(news, note, blocked))
        return true;
    news->status = STATUS_ERROR;
    news->message = note->kind == GUEST_FAILED ? arena_string(note->text) : "the guest broke the protocol";
    return false;
}

void send_to_guest(int channel, enum message_kind kind)
{
    struct guest_message note = {.kind = kind, .count = (uint64_t)read_clock(CLOCK_REALTIME)};
    if (getrandom(note.text, SEED_BYTES, 0) == SEED_BYTES)
        send(channel, &note, sizeof note, MSG_DONTWAIT | MSG_NOSIGNAL);
}
