/* The caller's side of a session: joins, lists and closes sessions. Anyone can bind an abstract socket's
 * name, so it trusts only a session server with the caller's uid. */
#include "run/session/internal.h"

#include "util/fd.h"
#include "util/signals.h"
#include "util/units.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A session server that is slow gets longer to answer than one that is stopped. */
enum { TIMEOUT_MS = 5000, STOPPED_TIMEOUT_MS = 250, PING_INTERVAL_MS = 1000, SAVE_TIMEOUT_MS = 60000 };

int server_send(int server, struct server_call call, const int *fds)
{
    call.protocol = SESSION_PROTOCOL;
    return send_with_fds(server, &call, sizeof call, fds,
                         call.kind == CALL_INTERPRETER ? INTERPRETER_FDS : fds && *fds >= 0);
}

static int call_server(const char *name, enum call_kind kind)
{
    struct sockaddr_un address;
    socklen_t length = server_address(name, &address);
    struct timeval timeout = {.tv_sec = TIMEOUT_MS / 1000};
    scoped_fd server = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (server < 0 || setsockopt(server, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        connect(server, (struct sockaddr *)&address, length) < 0)
        return -1;
    errno = ECONNREFUSED;
    if (!peer_is_caller(server) || server_send(server, (struct server_call){.kind = kind}, NULL) < 0)
        return -1;
    return take_fd(&server);
}

/* If there is no such session, the error's number is ECONNREFUSED. */
static int fail_unreachable(const char *id, struct error *error)
{
    if (errno != ECONNREFUSED && errno != ECONNRESET && errno != EPIPE)
        return fail_errno(error, "cannot reach the session %.64s", id);
    (void)fail(error,
               "you have no session %.64s: it was never opened, was closed, expired (session.idle, "
               "session.lifetime) or crashed; open a new one",
               id);
    error->number = ECONNREFUSED;
    return -1;
}

/* `mounts` may be NULL. */
static int receive_answer(int server, const char *id, struct server_answer *answer, int *mounts,
                          struct error *error)
{
    ssize_t got = receive_with_fds(server, answer, sizeof *answer, mounts, mounts ? STORAGE_FDS : 0);
    if (got == 0)
        errno = ECONNRESET;
    if (got <= 0 && errno != EMSGSIZE)
        return fail_unreachable(id, error);
    if (got != sizeof *answer || answer->protocol != SESSION_PROTOCOL)
        return fail(error, "the session %.64s was opened by another version of sbxrun; use that one", id);
    answer->facts.id[sizeof answer->facts.id - 1] = answer->facts.profile[sizeof answer->facts.profile - 1] =
        '\0';
    return 0;
}

static bool is_stopped(pid_t pid)
{
    char path[40], status[512];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    return read_text_at(AT_FDCWD, path, status, sizeof status) > 0 && strstr(status, "\nState:\tT");
}

/* For calls that do not wait for a turn. If no answer comes, the error's number is ETIMEDOUT. */
static int receive_answer_promptly(int server, const char *id, struct server_answer *answer,
                                   struct error *error)
{
    for (int waited = STOPPED_TIMEOUT_MS; !becomes_readable(server, STOPPED_TIMEOUT_MS);
         waited += STOPPED_TIMEOUT_MS) {
        pid_t pid = peer_of(server).pid;
        bool was_stopped = is_stopped(pid);
        if (!was_stopped && waited < TIMEOUT_MS)
            continue;
        (void)fail(error, "the session %.64s does not answer: its server, process %d, %s", id, pid,
                   was_stopped ? "is stopped; continue it with SIGCONT, or close the session"
                               : "may be frozen or traced");
        error->number = ETIMEDOUT;
        return -1;
    }
    return receive_answer(server, id, answer, NULL, error);
}

static int describe(const char *name, const char *id, struct server_answer *answer, struct error *error)
{
    scoped_fd server = call_server(name, CALL_DESCRIBE);
    return server < 0 ? fail_unreachable(id, error) : receive_answer_promptly(server, id, answer, error);
}

/* A session server that does not answer is killed, which also ends its mounts and any running step. */
static int await_closing(int server, const char *id, struct error *error)
{
    if (receive_answer_promptly(server, id, &(struct server_answer){0}, error) == 0)
        return 0;
    if (error->number != ETIMEDOUT)
        return -1;
    scoped_fd process = open_pidfd(peer_of(server).pid);
    /* While the connection is open, the pid is still the session server's. */
    if (becomes_readable(server, 0))
        return 0;
    kill_pidfd(process);
    return process >= 0 && becomes_readable(process, TIMEOUT_MS) ? 0 : -1;
}

int session_close(const char *id, struct error *error)
{
    scoped_fd server = call_server(server_name(id), CALL_CLOSE);
    return server < 0 ? fail_unreachable(id, error) : await_closing(server, id, error);
}

int session_expire(const char *id, struct error *error)
{
    scoped_fd server = call_server(server_name(id), CALL_DESCRIBE);
    if (server < 0)
        return fail_unreachable(id, error);
    scoped_fd process = open_pidfd(peer_of(server).pid);
    /* The answer shows that the pid was still the session server's. */
    if (process < 0 || receive_answer_promptly(server, id, &(struct server_answer){0}, error) < 0)
        return session_close(id, error);
    signal_pidfd(process, SIGTERM);
    return becomes_readable(process, SAVE_TIMEOUT_MS)
               ? 0
               : fail(error, "the session %.64s is still saving its changes", id);
}

static int compare_ages(const void *a, const void *b)
{
    uint64_t first = ((const struct session_facts *)a)->age_ms,
             second = ((const struct session_facts *)b)->age_ms;
    return (first < second) - (first > second);
}

int sessions_list(session_list *sessions, string_list *problems, struct error *error)
{
    scoped_buffer table = {.limit = GIB};
    if (buffer_read_file(&table, AT_FDCWD, "/proc/net/unix") < 0)
        return fail_errno(error, "cannot list the sessions");
    const char *marker = arena_format(" @%s", server_name_prefix());
    string_list asked = {0};
    for (const char *at = buffer_text(&table); (at = strstr(at, marker)); at++) {
        const char *name = arena_bytes(at + 2, strcspn(at + 2, "\n"));
        struct server_answer answer;
        if (list_has(&asked, name))
            continue;
        PUSH(asked, name);
        if (describe(name, "(id unknown)", &answer, error) == 0)
            PUSH(*sessions, answer.facts);
        else if (error->number != ECONNREFUSED)
            PUSH(*problems, arena_string(error->text));
    }
    free(asked.items);
    SORT(*sessions, compare_ages);
    return 0;
}

/* The wait behind other steps has no limit, so check meanwhile that the session server still answers. */
static int await_turn(int server, const char *id, struct error *error)
{
    const char *name = server_name(id);
    while (!readable_unless_cancelled(server, clock_now() + PING_INTERVAL_MS * MILLISECOND)) {
        if (signals_pending_cancel())
            return fail(error, "cancelled");
        if (describe(name, id, &(struct server_answer){0}, error) < 0 && !becomes_readable(server, 0) &&
            (error->number == ETIMEDOUT || error->number == EAGAIN))
            return -1;
    }
    return 0;
}

int session_join(const char *id, struct request *request, struct error *error)
{
    struct server_answer answer;
    int mounts[STORAGE_FDS],
        server = call_server(server_name(id), request->kind == JOB_NONE ? CALL_COLLECT : CALL_JOIN);
    if (server < 0)
        return fail_unreachable(id, error);
    if (await_turn(server, id, error) < 0 || receive_answer(server, id, &answer, mounts, error) < 0)
        return -1;
    if (mounts[STORAGE_SCRATCH] < 0)
        return fail(
            error,
            "the session has had its %" PRIu64 " steps (session.max_steps); close it and open another. "
            "Within %s, " HOW_TO_COLLECT " closes it and keeps the files in " JOB_FOLDER,
            answer.facts.max_steps, format_duration(answer.facts.expires_in_ms / 1000 * 1000).text, id);
    struct session *session = request->session = arena_alloc(sizeof *session);
    *session = (struct session){.step = answer.facts.steps + 1,
                                .server = server,
                                .scratch = mounts[STORAGE_SCRATCH],
                                .copies = mounts[STORAGE_STORE],
                                .image_root = mounts[STORAGE_ROOT],
                                .identity = answer.identity,
                                .network_bytes = answer.network_bytes,
                                .network_requests = answer.network_requests};
    memcpy(session->id, answer.facts.id, sizeof session->id);
    return records_read(request, error);
}

int session_renew(struct session *session, struct error *error)
{
    struct server_answer answer;
    int mounts[STORAGE_FDS];
    if (server_send(session->server, (struct server_call){.kind = CALL_RENEW}, NULL) < 0)
        return fail_unreachable(session->id, error);
    if (await_turn(session->server, session->id, error) < 0 ||
        receive_answer(session->server, session->id, &answer, mounts, error) < 0)
        return -1;
    close_fd(&session->scratch);
    close_fd(&session->copies);
    close_fd(&session->image_root);
    session->image_root = mounts[STORAGE_ROOT];
    session->scratch = mounts[STORAGE_SCRATCH];
    session->copies = mounts[STORAGE_STORE];
    return records_read_inputs(session, error);
}

int session_begin_sandbox(const struct session *session, bool is_first, int init, struct error *error)
{
    return server_send(session->server, (struct server_call){.kind = is_first ? CALL_BEGIN : CALL_CONTINUE},
                       &init) < 0
               ? fail_unreachable(session->id, error)
               : 0;
}

int session_close_joined(const struct session *session, struct error *error)
{
    if (server_send(session->server, (struct server_call){.kind = CALL_CLOSE}, NULL) < 0)
        return errno == EPIPE || errno == ECONNRESET ? 0 : fail_unreachable(session->id, error);
    return await_closing(session->server, session->id, error);
}

int session_return(const struct session *session, struct error *error)
{
    if (server_send(session->server, (struct server_call){.kind = CALL_RETURN}, NULL) < 0)
        return fail_unreachable(session->id, error);
    return await_turn(session->server, session->id, error) < 0
               ? -1
               : receive_answer(session->server, session->id, &(struct server_answer){0}, NULL, error);
}

static int ask_for_interpreter(struct session *session, struct server_call call, const int *fds, int *channel,
                               bool *is_new, struct error *error)
{
    struct server_answer answer;
    int passed[STORAGE_FDS];
    if (server_send(session->server, call, fds) < 0)
        return fail_unreachable(session->id, error);
    if (receive_answer(session->server, session->id, &answer, passed, error) < 0)
        return -1;
    *channel = passed[0];
    *is_new = answer.is_new;
    session->interpreter = answer.interpreter;
    return 0;
}

int session_reach_interpreter(struct session *session, bool *is_new, struct error *error)
{
    int channel = -1;
    struct server_call call = {.kind = CALL_FIND_INTERPRETER};
    snprintf(call.profile, sizeof call.profile, "%s", session->opened.name);
    if (ask_for_interpreter(session, call, NULL, &channel, is_new, error) < 0 || channel >= 0)
        return channel;
    /* Only now, since a profile is large. */
    scoped_buffer packed = {0};
    scoped_fd profile = memfd_create("profile", MFD_CLOEXEC);
    profile_pack(&session->opened, &packed);
    int fds[] = {[STORAGE_STORE] = session->copies,
                 [STORAGE_SCRATCH] = session->scratch,
                 [STORAGE_ROOT] = session->image_root,
                 [INTERPRETER_PROFILE] = profile};
    call.kind = CALL_INTERPRETER;
    if (profile < 0 || write_all(profile, packed.data, packed.length) < 0)
        return fail_unreachable(session->id, error);
    if (ask_for_interpreter(session, call, fds, &channel, is_new, error) < 0)
        return -1;
    return channel < 0 ? fail(error, "cannot start a process for the session's interpreter") : channel;
}

int session_find_interpreter(struct session *session, int *channel, struct error *error)
{
    struct server_call call = {.kind = CALL_FIND_INTERPRETER};
    return ask_for_interpreter(session, call, NULL, channel, &(bool){0}, error);
}

void session_drop_interpreter(const struct session *session)
{
    server_send(session->server,
                (struct server_call){.kind = CALL_DROP_INTERPRETER, .interpreter = session->interpreter},
                NULL);
}
