/* --mcp: the server's event loop. It keeps reading while jobs run, so that it notices a cancellation. The
 * client is untrusted, so every queue and buffer here has a limit. */
#include "frontend/modes.h"

#include "frontend/cli/messages.h"
#include "frontend/mcp/dispatch.h"
#include "frontend/mcp/rpc.h"
#include "frontend/service/lines.h"
#include "frontend/service/scheduler.h"
#include "policy/policy.h"
#include "run/session/session.h"
#include "util/fd.h"
#include "util/signals.h"
#include "util/units.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WAITING = 256, MAX_WAITING_BYTES = 64 << 20, MAX_UNSENT_BYTES = 16 << 20, MAX_IN_ARRAY = 256 };
/* MAX_HELD_BYTES bounds the replies in unfinished arrays. Even so, each call gets MIN_ANSWER_BYTES. */
enum { MAX_HELD_BYTES = 32 << 20, MIN_ANSWER_BYTES = 16 << 10, ENVELOPE_BYTES = 256 };
enum { LARGE_BYTES = 128 << 10 };
#define PROGRESS_INTERVAL (2 * SECOND)

/* The replies to an array of messages, which go out as one line. */
struct reply_array {
    struct buffer text; /* with no closing bracket */
    size_t references;
};

struct call {
    json_t *id, *progress_token; /* the token may be NULL */
    nanoseconds arrived, progress_at;
    struct reply_array *array; /* if it came in an array */
    bool is_stateless, is_cancelled, is_watched;
    struct tool_call tool_call;
    size_t size;
    struct buffer folder;
    struct task task;
};

struct server {
    struct dispatch dispatch;
    struct scheduler scheduler;
    struct rpc_peer peer;
    struct lines lines;
    struct call *calls; /* in order of arrival */
    size_t count, capacity, waiting_bytes, held_bytes;
};

/* Takes ownership of `message`, which may be NULL. */
static void reply(struct server *server, struct reply_array *array, json_t *message)
{
    if (message && server->peer.wants_null_id && !json_object_get(message, "id"))
        json_object_set_new(message, "id", json_null());
    if (message && array) {
        size_t before = array->text.length;
        buffer_add_string(&array->text, before ? "," : "[");
        json_add_line(&array->text, message);
        buffer_truncate(&array->text, array->text.length - 1);
        server->held_bytes += array->text.length - before;
    } else if (message) {
        lines_add(&server->lines, message);
    }
    json_decref(message);
}

/* Dropping the last reference sends the replies. */
static void release_array(struct server *server, struct reply_array *array)
{
    if (!array || --array->references)
        return;
    server->held_bytes -= array->text.length;
    if (array->text.length)
        buffer_add_string(&array->text, "]\n");
    lines_add_text(&server->lines, &array->text);
    buffer_free(&array->text);
    free(array);
}

/* How many bytes the call's answer may take. */
static size_t room_for_answer(const struct server *server, const struct call *call)
{
    scoped_json empty = rpc_result(call->id, call->is_stateless, json_object());
    size_t used = json_line_length(empty) + strlen("[,]"), most = MAX_REPLY_BYTES;
    for (const struct call *other = server->calls; call->array && other < server->calls + server->count;
         other++)
        if (other != call && other->array == call->array)
            used += MIN_ANSWER_BYTES + json_line_length(other->id) + ENVELOPE_BYTES;
    if (call->array) {
        used += call->array->text.length;
        most = excess(MAX_HELD_BYTES, server->held_bytes);
    }
    return MAX(MIN_ANSWER_BYTES, MIN(most, excess(MAX_REPLY_BYTES, used)));
}

static void end_call(struct server *server, struct call *call, json_t *answer)
{
    if (call->is_cancelled)
        json_decref(answer);
    else
        reply(server, call->array, rpc_result(call->id, call->is_stateless, answer));
    release_array(server, call->array);
    if (call->tool_call.new_session && !*call->tool_call.new_session->id)
        call->tool_call.new_session->service = NULL;
    if (call->folder.data)
        rmdir(call->folder.data); /* if it is empty */
    json_decref(call->id);
    json_decref(call->progress_token);
    json_decref(call->tool_call.fields);
    buffer_free(&call->folder);
    server->waiting_bytes -= call->size;
    memmove(call, call + 1, (size_t)(server->calls + --server->count - call) * sizeof *call);
}

/* Returns whether the call has ended. */
static bool finish_opening(struct server *server, struct call *call, const char *id)
{
    struct tool_call *tool_call = &call->tool_call;
    if (call->is_cancelled) {
        /* The client will never learn the id, so turn this call into one that closes the session. */
        tool_call->new_session->service = NULL;
        *tool_call = (struct tool_call){.kind = ORDER_CLOSE_SESSION, .service = tool_call->service};
        snprintf(tool_call->session, sizeof tool_call->session, "%s", id);
        return false;
    }
    snprintf(tool_call->new_session->id, sizeof tool_call->new_session->id, "%s", id);
    json_t *answer = answer_with_text(id, false);
    json_object_set_new(answer, "structuredContent", json_pack("{ss}", "session", id));
    end_call(server, call, answer);
    return true;
}

/* For when no worker can be started. Closing must work even then, because it is what frees processes. */
static json_t *close_without_worker(const struct call *call)
{
    struct error error;
    bool has_failed = session_expire(call->tool_call.session, &error) < 0;
    return answer_with_text(has_failed ? error.text : "closed", has_failed);
}

/* Returns whether the call has ended. If not, it waits to be started again. */
static bool finish_call(struct server *server, struct call *call)
{
    scoped_json result = scheduler_finish(&server->scheduler, &call->task);
    enum order_kind kind = call->tool_call.kind;
    bool is_ok = same(json_field_text(result, "status"), "ok");
    if (kind == ORDER_OPEN_SESSION && is_ok)
        return finish_opening(server, call, json_field_text(result, "id"));
    json_t *answer = NULL;
    if (kind == ORDER_CLOSE_SESSION && call->task.worker.met_shortage) {
        answer = close_without_worker(call);
    } else if (!result && !call->is_cancelled) {
        return false;
    } else if (kind == ORDER_TRANSFER_FILE) {
        answer =
            answer_from_transfer(result, call->tool_call.replaces_session, room_for_answer(server, call));
    } else if (kind != ORDER_RUN) {
        answer = answer_with_text(is_ok ? "closed" : json_field_text(result, "message"), !is_ok);
    } else if (!call->is_cancelled) {
        if (call->folder.data && rmdir(call->folder.data) < 0 && errno != ENOENT)
            json_object_set_new(result, "output_dir", json_text(call->folder.data));
        if (call->tool_call.replaces_session) {
            json_object_set_new(result, "state_lost", json_true());
            json_array_append_new(json_object_get(result, "warnings"), json_string(SESSION_REPLACED));
        }
        answer = answer_from_result(result, room_for_answer(server, call));
    }
    end_call(server, call, answer);
    return true;
}

static void name_output_folder(struct buffer *folder, const char *parent)
{
    char moment[32], id[2 * ID_BYTES + 1];
    struct tm parts;
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &parts));
    random_id(id);
    buffer_format(folder, "%s/%s-%.8s", parent, moment, id);
}

/* A call is held while an earlier one uses its session. */
static bool waits_for_session(const struct server *server, const struct call *call)
{
    for (const struct call *earlier = server->calls; *call->tool_call.session && earlier < call; earlier++)
        if (same(earlier->tool_call.session, call->tool_call.session))
            return true;
    return false;
}

static void start_calls(struct server *server)
{
    for (size_t i = 0; i < server->count; i++) {
        struct call *call = &server->calls[i];
        struct tool_call *tool_call = &call->tool_call;
        if (call->task.is_running ||
            (call->task.needs_slot && !scheduler_has_free_slot(&server->scheduler)) ||
            waits_for_session(server, call))
            continue;
        if (tool_call->output_parent && !call->folder.data)
            name_output_folder(&call->folder, tool_call->output_parent);
        call->task.order = (struct work_order){.kind = tool_call->kind,
                                               .fields = tool_call->fields,
                                               .output_folder = call->folder.data,
                                               .session = *tool_call->session ? tool_call->session : NULL};
        scheduler_start(&server->scheduler, &call->task);
        if (call->task.worker.reply_pipe < 0 && finish_call(server, call))
            i--;
    }
    scheduler_fill_standbys(&server->scheduler);
}

static struct call *find_call(const struct server *server, const json_t *id)
{
    for (struct call *call = server->calls; call < server->calls + server->count; call++)
        if (!call->is_cancelled && json_equal(call->id, id))
            return call;
    return NULL;
}

/* A cancelled close_session still closes. A running open_session finishes, and its session is then closed. */
static void cancel_call(struct server *server, struct call *call)
{
    call->is_cancelled = true;
    if (call->task.is_running && call->tool_call.kind == ORDER_RUN)
        worker_cancel(&call->task.worker);
    else if (!call->task.is_running && call->tool_call.kind != ORDER_CLOSE_SESSION)
        end_call(server, call, NULL);
}

static int queue_call(struct server *server, const struct rpc_request *request, struct reply_array *array,
                      struct error *error)
{
    struct call call = {.is_stateless = request->is_stateless};
    if (server->count == server->capacity || server->waiting_bytes > MAX_WAITING_BYTES)
        return fail(error,
                    "too many calls are waiting (%d, or 64 MiB of them); try again when some have ended",
                    MAX_WAITING);
    if (dispatch_check_for(request->tool)(&server->dispatch, request->arguments, &call.tool_call, error) < 0)
        return -1;
    call.id = json_incref(request->id);
    call.progress_token = json_incref(request->progress_token);
    call.arrived = clock_now();
    call.progress_at = call.arrived + PROGRESS_INTERVAL;
    call.task =
        (struct task){.service = call.tool_call.service, .needs_slot = call.tool_call.kind == ORDER_RUN};
    if ((call.array = array))
        array->references++;
    call.size = json_string_length(call.id) + json_string_length(call.progress_token);
    const char *name;
    json_t *field;
    json_object_foreach (call.tool_call.fields, name, field)
        call.size += json_string_length(field);
    server->waiting_bytes += call.size;
    server->calls[server->count++] = call;
    return 0;
}

/* Returns the reply, or NULL if the call was queued. A bad argument is a tool error, so the model sees it. */
static json_t *handle_call(struct server *server, const struct rpc_request *request,
                           struct reply_array *array)
{
    struct error error;
    if (find_call(server, request->id))
        return rpc_failure(request->id, RPC_INVALID_REQUEST,
                           "a request with this id has not been answered yet");
    if (queue_call(server, request, array, &error) == 0)
        return NULL;
    return rpc_result(request->id, request->is_stateless, answer_with_text(error.text, true));
}

static void handle_message(struct server *server, json_t *message, struct reply_array *array)
{
    struct rpc_request request;
    struct call *call;
    reply(server, array, rpc_read(&server->peer, message, &request));
    if (request.kind == RPC_CALL)
        reply(server, array, handle_call(server, &request, array));
    else if (request.kind == RPC_CANCEL && (call = find_call(server, request.id)))
        cancel_call(server, call);
}

static void handle_line(struct server *server, enum line_kind kind, struct bytes line)
{
    json_error_t fault;
    scoped_json message = kind == LINE_TOO_LONG ? NULL : rpc_parse(line, &fault);
    scoped_json id = message ? NULL : lines_find_id(&server->lines, line);
    if (kind == LINE_TOO_LONG) {
        reply(server, NULL, rpc_failure(id, RPC_INVALID_REQUEST, "the message is longer than 16 MiB"));
    } else if (!message) {
        reply(server, NULL,
              rpc_failure(id, RPC_PARSE_ERROR, "not JSON, at byte %d: %s", fault.position, fault.text));
    } else if (server->peer.is_initialized && json_array_size(message) > MAX_IN_ARRAY) {
        reply(
            server, NULL,
            rpc_failure(NULL, RPC_INVALID_REQUEST, "an array may hold %d messages; split it", MAX_IN_ARRAY));
    } else if (server->peer.is_initialized && json_array_size(message)) {
        /* Revision 2025-03-26 allows an array of messages. */
        struct reply_array *array = resize(NULL, sizeof *array);
        *array = (struct reply_array){.references = 1};
        for (size_t i = 0; i < json_array_size(message); i++)
            handle_message(server, json_array_get(message, i), array);
        release_array(server, array);
    } else {
        handle_message(server, message, NULL);
    }
}

static bool client_keeps_up(const struct server *server)
{
    return server->lines.out.length < MAX_UNSENT_BYTES;
}

static void handle_lines(struct server *server)
{
    struct bytes line;
    for (enum line_kind kind;
         client_keeps_up(server) && (kind = lines_next(&server->lines, &line)) != LINE_NONE;)
        handle_line(server, kind, line);
}

/* Results stay with their workers while the client is behind, and large ones are read one at a time. */
static size_t add_worker_fds(struct server *server, struct pollfd *fds)
{
    size_t watched = 0, large = 0;
    for (struct call *call = server->calls; call < server->calls + server->count; call++) {
        call->is_watched = call->task.is_running && client_keeps_up(server) &&
                           (call->task.worker.reply.length < LARGE_BYTES || !large++);
        if (call->is_watched)
            fds[watched++] = (struct pollfd){call->task.worker.reply_pipe, POLLIN, 0};
    }
    return watched;
}

/* Tells a client that asked for it that its calls are still alive. Returns the time until more is due, or -1.
 */
static int report_progress(struct server *server)
{
    nanoseconds now = clock_now(), next = NEVER;
    for (struct call *call = server->calls; call < server->calls + server->count; call++) {
        if (!call->progress_token || call->is_cancelled || !client_keeps_up(server))
            continue;
        if (now >= call->progress_at) {
            scoped_json message =
                rpc_progress(call->progress_token, (now - call->arrived) / SECOND,
                             call->task.is_running ? "running" : "waiting for earlier calls");
            lines_add(&server->lines, message);
            call->progress_at = now + PROGRESS_INTERVAL;
        }
        next = MIN(next, call->progress_at);
    }
    return next == NEVER ? -1 : (int)((next - now) / MILLISECOND) + 1;
}

static void wait_for_events(struct server *server, struct pollfd *fds)
{
    int progress_ms = report_progress(server), timeout_ms = scheduler_timeout(&server->scheduler);
    if (timeout_ms < 0 || (progress_ms >= 0 && progress_ms < timeout_ms))
        timeout_ms = progress_ms;
    size_t watched = add_worker_fds(server, fds + POLL_WORKERS);
    short input_events = client_keeps_up(server) ? POLLIN : POLLRDHUP;
    if (lines_wait(&server->lines, input_events, fds, watched, timeout_ms) < 0)
        return;
    for (size_t i = server->count; i-- > 0;)
        if (server->calls[i].is_watched && fds[POLL_WORKERS + --watched].revents &&
            worker_read(&server->calls[i].task.worker))
            finish_call(server, &server->calls[i]);
    if (fds[POLL_OUTPUT].revents || server->lines.out.length)
        lines_write(&server->lines);
}

static void serve(struct server *server)
{
    struct pollfd *fds = arena_alloc((POLL_WORKERS + server->capacity) * sizeof *fds);
    while (!server->lines.at_end && !server->lines.write_error && !server->lines.cancel_signal) {
        if (client_keeps_up(server))
            start_calls(server);
        wait_for_events(server, fds);
        handle_lines(server);
    }
    for (size_t i = server->count; i-- > 0;)
        cancel_call(server, &server->calls[i]);
    while (server->count) {
        struct call *call = server->calls;
        if (!call->task.is_running) {
            end_call(server, call, close_without_worker(call));
            continue;
        }
        while (!worker_read(&call->task.worker))
            continue;
        finish_call(server, call);
    }
    scheduler_close_standbys(&server->scheduler);
}

int mode_mcp(const struct options *options)
{
    static struct server server;
    struct cgroup cgroup;
    struct error error;
    /* With a fixed threshold, malloc returns large reply buffers to the kernel instead of keeping them. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BYTES);
    raise_descriptor_limit();
    if (lines_open(&server.lines, &error) < 0 || dispatch_open(&server.dispatch, options, &error) < 0 ||
        cgroup_open_for(&cgroup, &server.dispatch.services->profile.limits, &error) < 0)
        return say_error(&error);
    server.peer.tools = tools_describe(server.dispatch.offers, server.dispatch.count);
    scheduler_init(&server.scheduler, options_job_count(options), server.dispatch.services,
                   server.dispatch.count);
    server.capacity = options_job_count(options) + MAX_WAITING;
    server.calls = arena_alloc(server.capacity * sizeof *server.calls);
    serve(&server);
    dispatch_close(&server.dispatch);
    if (cgroup_close(&cgroup, &error) < 0)
        say_error(&error);
    lines_flush(&server.lines);
    if (server.lines.cancel_signal)
        signals_die_of(server.lines.cancel_signal);
    if (server.lines.write_error && server.lines.write_error != EPIPE) {
        say("cannot write the replies: %s", strerror(server.lines.write_error));
        return EXIT_OWN_FAILURE;
    }
    return lines_report_read_error(&server.lines) ? EXIT_OWN_FAILURE : 0;
}
