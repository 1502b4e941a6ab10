/* The caller's side of a session. Anyone can bind an abstract name, so only a keeper of our own uid is
 * believed. */
#include "session/parts.h"

#include "base/fd.h"
#include "base/signals.h"
#include "base/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { PATIENCE_MS = 5000 };

static int send_call(int keeper, struct keeper_call call, const int *fd)
{
    call.protocol = SESSION_PROTOCOL;
    return send_with_fds(keeper, &call, sizeof call, fd, fd != NULL);
}

static int call_keeper(const char *name, enum call_kind kind)
{
    struct sockaddr_un address;
    socklen_t length = keeper_address(name, &address);
    struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
    scoped_fd keeper = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (keeper < 0 || setsockopt(keeper, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(keeper, (struct sockaddr *)&address, length) < 0)
        return -1;
    errno = ECONNREFUSED;
    if (!peer_is_caller(keeper) || send_call(keeper, (struct keeper_call){.kind = kind}, NULL) < 0)
        return -1;
    return take_fd(&keeper);
}

static int refuse_unreachable(const char *id, struct error *error)
{
    if (errno != ECONNREFUSED && errno != ECONNRESET && errno != EPIPE)
        return fail_errno(error, "cannot reach the session %.64s", id);
    return fail(error,
                "you have no session %.64s: it was never opened, was closed, expired (session.idle, "
                "session.lifetime) or crashed; open a new one",
                id);
}

/* `mounts` may be NULL. */
static int hear_keeper(int keeper, const char *id, struct keeper_answer *answer, int *mounts,
                       struct error *error)
{
    ssize_t got = receive_with_fds(keeper, answer, sizeof *answer, mounts, mounts ? STORAGE_FDS : 0);
    if (got == 0)
        errno = ECONNRESET;
    if (got <= 0 && errno != EMSGSIZE)
        return refuse_unreachable(id, error);
    if (got != sizeof *answer || answer->protocol != SESSION_PROTOCOL)
        return fail(error, "the session %.64s was opened by another version of sbxrun; use that one", id);
    answer->facts.id[sizeof answer->facts.id - 1] = answer->facts.profile[sizeof answer->facts.profile - 1] =
        '\0';
    return 0;
}

static int ask(const char *name, const char *id, enum call_kind kind, struct keeper_answer *answer,
               struct error *error)
{
    scoped_fd keeper = call_keeper(name, kind);
    if (keeper < 0)
        return refuse_unreachable(id, error);
    if (!becomes_readable(keeper, PATIENCE_MS))
        return fail(error, "the keeper of the session %.64s does not answer; it may have been stopped", id);
    return hear_keeper(keeper, id, answer, NULL, error);
}

int session_close(const char *id, struct error *error)
{
    return ask(keeper_name(id), id, CALL_CLOSE, &(struct keeper_answer){0}, error);
}

int session_describe(const char *id, struct session_facts *facts, struct error *error)
{
    struct keeper_answer answer;
    if (ask(keeper_name(id), id, CALL_DESCRIBE, &answer, error) < 0)
        return -1;
    *facts = answer.facts;
    return 0;
}

static int compare_ages(const void *a, const void *b)
{
    uint64_t first = ((const struct session_facts *)a)->age_ms,
             second = ((const struct session_facts *)b)->age_ms;
    return (first < second) - (first > second);
}

int sessions_list(session_list *sessions, struct error *error)
{
    scoped_buffer table = {.limit = GIB};
    if (buffer_read_file(&table, AT_FDCWD, "/proc/net/unix") < 0)
        return fail_errno(error, "cannot list the sessions");
    const char *marker = keep_format(" @%s", keeper_name_prefix());
    string_list asked = {0};
    for (const char *at = buffer_text(&table); (at = strstr(at, marker)); at++) {
        const char *name = keep_bytes(at + 2, strcspn(at + 2, "\n"));
        struct keeper_answer answer;
        if (!list_has(&asked, name) && ask(name, "", CALL_DESCRIBE, &answer, error) == 0)
            PUSH(*sessions, answer.facts);
        PUSH(asked, name);
    }
    free(asked.items);
    SORT(*sessions, compare_ages);
    return 0;
}

int session_join(const char *id, struct request *request, struct error *error)
{
    struct keeper_answer answer;
    int mounts[STORAGE_FDS], keeper = call_keeper(keeper_name(id), CALL_JOIN);
    if (keeper < 0)
        return refuse_unreachable(id, error);
    if (!readable_unless_cancelled(keeper, NEVER))
        return fail(error, "cancelled");
    if (hear_keeper(keeper, id, &answer, mounts, error) < 0)
        return -1;
    if (mounts[STORAGE_SCRATCH] < 0)
        return fail(
            error, "the session has had its %" PRIu64 " steps (session.max_steps); close it and open another",
            answer.facts.max_steps);
    struct session *session = request->session = keep_zeroed(sizeof *session);
    *session = (struct session){.step = answer.facts.steps + 1,
                                .keeper = keeper,
                                .scratch = mounts[STORAGE_SCRATCH],
                                .copies = mounts[STORAGE_STORE],
                                .identity = answer.identity,
                                .network_bytes = answer.network_bytes,
                                .network_requests = answer.network_requests};
    memcpy(session->id, answer.facts.id, sizeof session->id);
    return records_read(session, &request->profile, error);
}

int session_begin_step(const struct sandbox *sandbox, struct error *error)
{
    const struct session *session = sandbox->plan->request->session;
    if (records_add_inputs(sandbox, error) < 0 || clear_for_new_inputs(sandbox->plan, error) < 0)
        return -1;
    if (send_call(session->keeper, (struct keeper_call){.kind = CALL_BEGIN}, &sandbox->pidfd) < 0)
        return refuse_unreachable(session->id, error);
    return 0;
}

void session_end_step(struct session *session, uint64_t network_bytes, uint64_t network_requests)
{
    send_call(session->keeper,
              (struct keeper_call){
                  .kind = CALL_END, .network_bytes = network_bytes, .network_requests = network_requests},
              NULL);
    close_fd(&session->keeper);
}
