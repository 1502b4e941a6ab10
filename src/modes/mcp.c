/* --mcp: the server's loop. It keeps reading while jobs run, so that it hears a cancellation. */
#include "modes/modes.h"

#include "base/fd.h"
#include "base/signals.h"
#include "cli/messages.h"
#include "mcp/id_finder.h"
#include "mcp/rpc.h"
#include "modes/desk.h"
#include "modes/lines.h"
#include "watch/cgroup.h"

#include <string.h>

enum { MAX_WAITING = 256, MAX_WAITING_BYTES = 64 << 20, MAX_UNSENT_BYTES = 16 << 20, MAX_IN_BATCH = 256 };
enum { SIGNALS, INPUT, OUTPUT, FIRST_WORKER };

struct call {
    json_t *id;
    json_t *batch; /* the replies to the array that it came in, or NULL */
    bool is_stateless, is_running, is_cancelled;
    struct ticket ticket;
    size_t size;
    struct buffer folder;
    struct worker worker;
};

struct server {
    struct desk desk;
    struct rpc_peer peer;
    struct lines lines;
    struct id_finder id_finder;
    int signal_fd, cancel_signal;
    struct call *calls; /* in the order that they came */
    size_t count, running, jobs, waiting_bytes;
};

/* Takes the reply, which may be NULL. */
static void reply(struct server *server, json_t *batch, json_t *message)
{
    if (message && server->peer.wants_null_id && !json_object_get(message, "id"))
        json_object_set_new(message, "id", json_null());
    if (message && batch)
        json_array_append(batch, message);
    else if (message)
        lines_add(&server->lines, message);
    json_decref(message);
}

/* The last holder sends the replies. */
static void release_batch(struct server *server, json_t *batch)
{
    if (batch && batch->refcount == 1 && json_array_size(batch))
        lines_add(&server->lines, batch);
    json_decref(batch);
}

static void end_call(struct server *server, struct call *call, json_t *answer)
{
    if (call->is_cancelled)
        json_decref(answer);
    else
        reply(server, call->batch, rpc_result(call->id, call->is_stateless, answer));
    release_batch(server, call->batch);
    json_decref(call->id);
    json_decref(call->ticket.fields);
    buffer_free(&call->folder);
    server->running -= call->is_running;
    server->waiting_bytes -= call->size;
    memmove(call, call + 1, (size_t)(server->calls + --server->count - call) * sizeof *call);
}

static void finish_call(struct server *server, struct call *call)
{
    json_t *result = service_finish(call->ticket.service, &call->worker);
    if (call->folder.data && rmdir(call->folder.data) < 0 && errno != ENOENT)
        json_object_set_new(result, "output_dir", json_text(call->folder.data));
    end_call(server, call, answer_from_result(result));
}

static void name_folder(struct buffer *folder, const char *parent)
{
    char moment[32], id[2 * ID_BYTES + 1];
    struct tm parts;
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &parts));
    random_id(id);
    buffer_format(folder, "%s/%s-%.8s", parent, moment, id);
}

/* It would only take a place to wait in, and might overtake an earlier step. */
static bool waits_for_session(const struct server *server, const struct call *call)
{
    for (const struct call *earlier = server->calls; *call->ticket.session && earlier < call; earlier++)
        if (same(earlier->ticket.session, call->ticket.session))
            return true;
    return false;
}

static void start_calls(struct server *server)
{
    for (size_t i = 0; i < server->count; i++) {
        struct call *call = &server->calls[i];
        struct ticket *ticket = &call->ticket;
        if (call->is_running || (ticket->service && server->running == server->jobs) ||
            waits_for_session(server, call))
            continue;
        if (!ticket->service) {
            end_call(server, &server->calls[i--], desk_close_session(ticket));
            continue;
        }
        if (ticket->output_parent)
            name_folder(&call->folder, ticket->output_parent);
        service_start(ticket->service, &call->worker, ticket->fields, call->folder.data,
                      *ticket->session ? ticket->session : NULL);
        call->is_running = true;
        server->running++;
        if (call->worker.reply_pipe < 0)
            finish_call(server, &server->calls[i--]);
    }
    for (size_t i = 0; i < server->desk.count; i++)
        pool_fill(&server->desk.services[i].pool, server->jobs - server->running);
}

static struct call *find_call(const struct server *server, const json_t *id)
{
    for (struct call *call = server->calls; call < server->calls + server->count; call++)
        if (!call->is_cancelled && json_equal(call->id, id))
            return call;
    return NULL;
}

static void cancel_call(struct server *server, struct call *call)
{
    call->is_cancelled = true;
    if (call->is_running)
        worker_cancel(&call->worker);
    else
        end_call(server, call, call->ticket.service ? NULL : desk_close_session(&call->ticket));
}

static int queue_call(struct server *server, const struct rpc_request *request, json_t *batch,
                      struct error *error)
{
    struct call call = {.is_stateless = request->is_stateless};
    if (server->count == server->jobs + MAX_WAITING || server->waiting_bytes > MAX_WAITING_BYTES)
        return fail(error,
                    "too many calls are waiting (%d, or 64 MiB of them); try again when some have ended",
                    MAX_WAITING);
    if ((same(request->tool, TOOL_RUN) ? desk_check_run : desk_check_close)(&server->desk, request->arguments,
                                                                            &call.ticket, error) < 0)
        return -1;
    call.id = json_incref(request->id);
    call.batch = json_incref(batch);
    call.size = json_string_length(json_object_get(call.ticket.fields, "code")) +
                json_string_length(json_object_get(call.ticket.fields, "stdin")) +
                json_string_length(call.id);
    server->waiting_bytes += call.size;
    server->calls[server->count++] = call;
    return 0;
}

/* Returns the reply, if there is one at once. A bad argument is the tool's error, so that the model sees it.
 */
static json_t *take_call(struct server *server, const struct rpc_request *request, json_t *batch)
{
    struct error error;
    json_t *answer = NULL;
    if (find_call(server, request->id))
        return rpc_failure(request->id, RPC_INVALID_REQUEST,
                           "a request with this id has not been answered yet");
    if (same(request->tool, TOOL_OPEN))
        answer = desk_open_session(&server->desk, request->arguments, &error);
    else if (queue_call(server, request, batch, &error) == 0)
        return NULL;
    return rpc_result(request->id, request->is_stateless,
                      answer ? answer : answer_with_text(error.text, true));
}

static void take_message(struct server *server, json_t *message, json_t *batch)
{
    struct rpc_request request;
    struct call *call;
    reply(server, batch, rpc_read(&server->peer, message, &request));
    if (request.kind == RPC_CALL)
        reply(server, batch, take_call(server, &request, batch));
    else if (request.kind == RPC_CANCEL && (call = find_call(server, request.id)))
        cancel_call(server, call);
}

static void take_line(struct server *server, struct bytes line)
{
    json_error_t fault;
    scoped_json message = rpc_parse(line, &fault);
    if (!message) {
        id_finder_add(&server->id_finder, line.data, line.length);
        scoped_json id = id_finder_end(&server->id_finder);
        reply(server, NULL,
              rpc_failure(id, RPC_PARSE_ERROR, "not JSON, at byte %d: %s", fault.position, fault.text));
    } else if (server->peer.shook_hands && json_array_size(message) > MAX_IN_BATCH) {
        reply(
            server, NULL,
            rpc_failure(NULL, RPC_INVALID_REQUEST, "an array may hold %d messages; split it", MAX_IN_BATCH));
    } else if (server->peer.shook_hands && json_array_size(message)) {
        /* Revision 2025-03-26 allows an array of messages. */
        json_t *batch = json_array();
        for (size_t i = 0; i < json_array_size(message); i++)
            take_message(server, json_array_get(message, i), batch);
        release_batch(server, batch);
    } else {
        take_message(server, message, NULL);
    }
}

static bool can_take_more(const struct server *server)
{
    return server->lines.out.length < MAX_UNSENT_BYTES;
}

static void see_dropped(void *id_finder, struct bytes part)
{
    id_finder_add(id_finder, part.data, part.length);
}

static void refuse_long_line(struct server *server)
{
    scoped_json id = id_finder_end(&server->id_finder);
    reply(server, NULL, rpc_failure(id, RPC_INVALID_REQUEST, "the message is longer than 16 MiB"));
}

static void take_lines(struct server *server)
{
    struct bytes line;
    for (enum line_kind kind;
         can_take_more(server) && (kind = lines_next(&server->lines, &line)) != LINE_NONE;)
        if (kind == LINE_TOO_LONG)
            refuse_long_line(server);
        else
            take_line(server, line);
}

static void wait_for_events(struct server *server, struct pollfd *fds)
{
    size_t watched = 0;
    fds[SIGNALS] = (struct pollfd){server->cancel_signal ? -1 : server->signal_fd, POLLIN, 0};
    fds[INPUT] = lines_wants_input(&server->lines);
    fds[INPUT].events = can_take_more(server) ? POLLIN : POLLRDHUP;
    fds[OUTPUT] = lines_wants_output(&server->lines);
    for (size_t i = 0; i < server->count; i++)
        if (server->calls[i].is_running)
            fds[FIRST_WORKER + watched++] = (struct pollfd){server->calls[i].worker.reply_pipe, POLLIN, 0};
    if (poll(fds, FIRST_WORKER + watched, -1) < 0)
        return;

    if (fds[SIGNALS].revents)
        server->cancel_signal = signals_next_cancel(server->signal_fd);
    if (fds[INPUT].revents)
        lines_read(&server->lines);
    for (size_t i = server->count; i-- > 0;)
        if (server->calls[i].is_running && fds[FIRST_WORKER + --watched].revents &&
            worker_read(&server->calls[i].worker))
            finish_call(server, &server->calls[i]);
    if (fds[OUTPUT].revents || server->lines.out.length)
        lines_write(&server->lines);
}

static void serve(struct server *server)
{
    struct pollfd *fds = keep_zeroed((FIRST_WORKER + server->jobs) * sizeof *fds);
    for (take_lines(server); !server->lines.at_end && !server->lines.write_error && !server->cancel_signal;
         take_lines(server)) {
        if (can_take_more(server))
            start_calls(server);
        wait_for_events(server, fds);
    }
    for (size_t i = server->count; i-- > 0;)
        cancel_call(server, &server->calls[i]);
    while (server->count)
        finish_call(server, server->calls);
}

int mode_mcp(const struct options *options)
{
    static struct server server;
    struct cgroup cgroup;
    struct error error;
    server = (struct server){.jobs = options_job_count(options), .signal_fd = signals_take_over()};
    server.lines = (struct lines){.see_dropped = see_dropped, .context = &server.id_finder};
    raise_descriptor_limit();
    if (server.signal_fd < 0)
        (void)fail_errno(&error, "cannot take over signals");
    if (server.signal_fd < 0 || desk_open(&server.desk, options, &error) < 0 ||
        cgroup_open(&cgroup, &server.desk.services->profile.limits, &error) < 0)
        return say_error(&error);
    server.peer.tools = tools_describe(server.desk.offers, server.desk.count);
    server.calls = keep_zeroed((server.jobs + MAX_WAITING) * sizeof *server.calls);
    serve(&server);
    desk_close(&server.desk);
    if (cgroup_close(&cgroup, &error) < 0)
        say_error(&error);
    lines_flush_briefly(&server.lines);
    if (server.cancel_signal)
        signals_die_of(server.cancel_signal);
    if (server.lines.write_error && server.lines.write_error != EPIPE) {
        say("cannot write the replies: %s", strerror(server.lines.write_error));
        return EXIT_OWN_FAILURE;
    }
    if (!server.lines.read_error)
        return 0;
    say("cannot read the requests: %s", strerror(server.lines.read_error));
    return EXIT_OWN_FAILURE;
}
