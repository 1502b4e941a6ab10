/* Run by the supervisor: checks the order and range of a guest's messages. It distrusts all of them. */
#include "backend/vm/host/guest_state.h"

#include "util/clock.h"

#include <signal.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { MAX_MESSAGES = 256 };

#define LARGEST_FIGURE (UINT64_C(1) << 48)

static bool may_claim(uint32_t status)
{
    return status == STATUS_OK || status == STATUS_TIMEOUT || status == STATUS_MEMORY ||
           status == STATUS_PROCESSES || status == STATUS_CPU_TIME || status == STATUS_DISK ||
           status == STATUS_ERROR;
}

static bool apply_end(struct guest_state *state, const struct guest_message *message)
{
    if (!may_claim(message->status) || message->exit_code > 255 || message->signal >= NSIG)
        return false;
    bool could_not_run = message->status == STATUS_ERROR &&
                         (message->exit_code == EXIT_CANNOT_RUN || message->exit_code == EXIT_NOT_FOUND);
    state->has_ended = true;
    state->status = (enum run_status)message->status;
    state->exit_status = could_not_run ? (int)message->exit_code : 0;
    state->wait_status = message->signal ? (int)message->signal : W_EXITCODE((int)message->exit_code, 0);
    state->cpu_ms = MIN(message->cpu_ms, LARGEST_FIGURE);
    state->peak_memory = MIN(message->peak_memory, LARGEST_FIGURE);
    state->message = arena_string(message->text);
    return true;
}

static bool apply_message(struct guest_state *state, const struct guest_message *message,
                          struct result *result)
{
    switch (message->kind) {
    case GUEST_READY:
        return !state->is_ready && (state->is_ready = true);
    case GUEST_BLOCKED:
        if (!state->is_ready || message->status >= BLOCKED_KINDS || !message->count)
            return false;
        blocked_add_many(&result->blocked, (enum blocked_kind)message->status, message->text,
                         MIN(message->count, LARGEST_FIGURE));
        return true;
    case GUEST_KILLED:
        if (!state->is_ready || strlen(message->text) >= KILLED_COMMAND_BYTES)
            return false;
        result_add_killed(result, message->text, message->text + strlen(message->text) + 1);
        return true;
    case GUEST_UNFINISHED:
        if (!state->is_ready ||
            (!starts_with(message->text, OUT_FOLDER "/") && !starts_with(message->text, JOB_FOLDER "/")))
            return false;
        result_add_unfinished(result, message->text);
        return true;
    case GUEST_ENDED:
        return state->is_ready && !state->has_ended && apply_end(state, message);
    case GUEST_DONE:
        return state->has_ended && !state->is_done && (state->is_done = true);
    default:
        return false;
    }
}

bool guest_take_message(struct guest_state *state, struct guest_message *message, struct result *result)
{
    message->text[sizeof message->text - 1] = '\0';
    if (++state->message_count <= MAX_MESSAGES && apply_message(state, message, result))
        return true;
    state->status = STATUS_ERROR;
    state->message =
        message->kind == GUEST_FAILED ? arena_string(message->text) : "the guest broke the protocol";
    return false;
}

void send_to_guest(int channel, enum message_kind kind)
{
    struct guest_message message = {.kind = kind, .count = (uint64_t)read_clock(CLOCK_REALTIME)};
    if (getrandom(message.text, SEED_BYTES, 0) == SEED_BYTES)
        send(channel, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}
