/* libFuzzer targets for the parsers. FUZZ_TARGET picks one. Each also checks what its callers rely on. */
#include "fuzz.h"

#include "backend/vm/host/guest_state.h"
#include "backend/vm/protocol/mux.h"
#include "frontend/mcp/dispatch.h"
#include "frontend/mcp/rpc.h"
#include "frontend/service/id_finder.h"
#include "output/formats.h"
#include "policy/ports.h"
#include "policy/profile/reader.h"
#include "policy/secrets/text.h"
#include "proxy/http.h"
#include "proxy/request_rule.h"
#include "proxy/tls_hello.h"
#include "run/session/internal.h"
#include "util/capture.h"
#include "util/fd.h"
#include "util/terminal_filter.h"
#include "util/text.h"
#include "util/units.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static struct error error;

static void fuzz_request(char *text, size_t length)
{
    static const struct endpoint tunnel = {.host = "a.test", .port = 443};
    struct http_request request;
    if (http_parse_request(text, length, length % 2 ? &tunnel : NULL, &request, &error) < 0)
        return;
    assert(!request.path || !strpbrk(request.path, "\r\n \t"));
    for (size_t i = 0; i < request.head.count; i++)
        assert(!strpbrk(request.head.headers[i].name, "\r\n :") &&
               !strpbrk(request.head.headers[i].value, "\r\n"));
}

static void fuzz_response(char *text, size_t length)
{
    struct http_response response;
    uint64_t size;
    assert(!http_parse_chunk_size(text, length, &size) || size == strtoull(text, NULL, 16));
    if (http_parse_response(text, length, "GET", &response, &error) == 0)
        assert(response.status >= 100 && response.status <= 999 && !strpbrk(response.reason, "\r\n"));
}

/* A rule, a path and a query, with a NUL after each. */
static void fuzz_rule(char *text, size_t length)
{
    const char *given = text + MIN(length, strlen(text) + 1);
    const char *query = given + MIN((size_t)(text + length - given), strlen(given) + 1);
    scoped_buffer rule = {0};
    scoped_buffer rule_again = {0};
    scoped_buffer path = {0};
    scoped_buffer again = {0};
    request_check_overrides(&(struct http_head){.headers = {{query, ""}}, .count = 1}, query, &error);
    bool has_rule = request_rule_parse(text, &rule, &error) == 0;
    assert(!has_rule ||
           (request_rule_parse(rule.data, &rule_again, &error) == 0 && same(rule.data, rule_again.data)));
    if (request_path_normalise(given, strlen(given), &path, &error) < 0)
        return;
    assert(request_path_normalise(path.data, path.length, &again, &error) == 0 &&
           same(path.data, again.data));
    static const char *const unclear[] = {"//",  "/./", "/../", "%2E", "%2F", "%5C", "%25",
                                          "%00", "\\",  ";",    "?",   " ",   "\r"};
    for (size_t i = 0; i < LENGTH(unclear); i++)
        assert(!strcasestr(path.data, unclear[i]));
    assert(!ends_with(path.data, "/..") && request_rule_matches("* /**", "GET", path.data));
    assert(request_rule_matches(arena_format("GET %s", path.data), "GET", path.data));
    if (has_rule && request_rule_matches(rule.data, "GET", path.data)) {
        const char *glob = strchr(rule.data, '/');
        assert(*text == '*' || starts_with(rule.data, "GET "));
        assert(strncmp(glob, path.data, strcspn(glob, "*")) == 0 &&
               (strchr(glob, '*') || same(glob, path.data)));
    }
}

static void fuzz_host(char *text, size_t length)
{
    struct endpoint first, second;
    if (endpoint_parse(text, length, 80, &first, &error) < 0)
        return;
    assert(endpoint_parse(first.text, strlen(first.text), 0, &second, &error) == 0 &&
           same(first.text, second.text));
    assert(first.is_wildcard || endpoint_matches(&first, &second));
    if (first.is_address)
        address_classify(&first.address);
}

static void fuzz_hello(char *text, size_t length)
{
    char name[MAX_HOST + 1];
    hello_server_name((unsigned char *)text, length, name);
    assert(strlen(name) <= MAX_HOST);
}

static void fuzz_profile(char *text, size_t length)
{
    assignment_list assignments = {0};
    struct profile profile = {0};
    profile_read(&(struct profile_text){"p.ini", "/nonexistent", ORIGIN_FILE, text, length}, &assignments,
                 &error);
    FOR_EACH (assignment, assignments)
        key_assign(assignment->key, &profile, assignment->setting, &error);
    struct port_plan plan;
    ports_choose(&profile, &plan, &error);
    FOR_EACH (pair, plan.pairs)
        assert(pair->host && pair->job >= IPPORT_RESERVED && plan.pairs.count <= MAX_PUBLISHED_PORTS);
    free(plan.pairs.items);
    free(plan.reserved.items);
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (key_storage(key) == STORES_LIST)
            free(key_values(key, &profile).items);
    free(assignments.items);
}

static void fuzz_units(char *text, size_t length)
{
    uint64_t value, again;
    (void)length;
    parse_size(text, true, &value, &error);
    parse_thousandths(text, &value, &error);
    if (parse_duration(text, &value, &error) == 0 && value < UINT32_MAX)
        assert(parse_duration(format_duration(value).text, &again, &error) == 0 && again == value);
}

static void fuzz_streams(char *text, size_t length)
{
    struct capture capture = {.keep = (unsigned char)text[0]};
    struct terminal_filter filter = {.drops_redrawing = length % 2};
    scoped_buffer clipped = {0};
    scoped_buffer shown = {0};
    for (size_t at = 0, piece; at < length; at += piece) {
        piece = 1 + (unsigned char)text[at] % (length - at);
        capture_add(&capture, text + at, piece);
        terminal_filter_add(&filter, text + at, piece, &shown);
    }
    capture_render(&capture, &clipped);
    terminal_filter_end(&filter, &shown);
    assert(capture.total == length && utf8_is_valid(clipped.data, clipped.length) &&
           utf8_is_valid(shown.data, shown.length));
    for (const char *escape = buffer_text(&shown); (escape = strchr(escape, 033)); escape++)
        assert(escape[1] == '[' && escape[2 + strspn(escape + 2, "0123456789;:")] == 'm');
    capture_restart(&capture);
}

static void fuzz_formats(char *text, size_t length)
{
    struct examination examination;
    examination_start(&examination);
    examination_add(&examination, text, length / 2);
    examination_add(&examination, text + length / 2, length - length / 2);
    scoped_json parsed = memchr(text, 0, length) ? NULL : json_loadb(text, length, JSON_DECODE_ANY, NULL);
    assert(!parsed || length > JSON_MAX_DEPTH || examination_end(&examination).json_fault == NO_FAULT);
}

static void fuzz_batch(char *text, size_t length)
{
    static const char *names[] = {"sh"};
    static const struct options options = {.profiles = {names, 1}};
    static const struct service service = {.options = &options,
                                           .profile.limits = {.timeout_ms.value = 5000, .memory.value = GIB}};
    struct request request = {0};
    scoped_json fields = batch_request_parse((struct bytes){text, length}, &error);
    if (fields &&
        work_order_make_request(&service, &(struct work_order){.fields = fields}, &request, &error) == 0)
        assert(request.profile.limits.timeout_ms.value >= 1 &&
               request.profile.limits.timeout_ms.value <= 5000 &&
               request.profile.limits.memory.value <= GIB &&
               request.cases.count == json_array_size(json_object_get(fields, "cases")));
    FOR_EACH (file, request.inline_files)
        free((void *)file->bytes.data);
    FOR_EACH (own, request.cases) {
        assert(own->timeout_ms.value >= 1 && own->timeout_ms.value <= 5000);
        free(own->args.items);
    }
    void *lists[] = {request.cases.items, request.args.items, request.input_paths.items,
                     request.inline_files.items, request.profile.env.items};
    for (size_t i = 0; i < LENGTH(lists); i++)
        free(lists[i]);
}

static void fuzz_mcp(char *text, size_t length)
{
    struct service service = {0};
    struct dispatch dispatch = {.count = 1,
                                .services = &service,
                                .offers = &(struct offer){.name = "sh"},
                                .sessions = {{"abc", &service}}};
    scoped_json tools = json_pack("[{ss}]", "name", TOOL_RUN);
    struct id_finder finder = {0};
    id_finder_add(&finder, text, length / 2);
    id_finder_add(&finder, text + length / 2, length - length / 2);
    scoped_json id = id_finder_end(&finder);
    scoped_json message = rpc_parse((struct bytes){text, length}, NULL);
    assert(!id || !message || json_equal(id, json_object_get(message, "id")));
    struct rpc_request request;
    struct tool_call tool_call = {0};
    scoped_json reply = message ? rpc_read(&(struct rpc_peer){.is_initialized = length % 2, .tools = tools},
                                           message, &request)
                                : NULL;
    assert(!reply || (request.kind == RPC_NOTHING &&
                      !json_object_get(reply, "result") != !json_object_get(reply, "error")));
    if (message && request.kind == RPC_CALL &&
        dispatch_check_for(TOOL_RUN)(&dispatch, request.arguments, &tool_call, &error) == 0)
        assert(json_object_size(tool_call.fields) == 1U + !!json_object_get(tool_call.fields, "stdin") +
                                                         !!json_object_get(tool_call.fields, "timeout"));
    json_decref(tool_call.fields);
}

static void fuzz_session(char *text, size_t length)
{
    struct session session = {0};
    struct profile profile;
    struct unpacker in = {text, length, false};
    manifest_unpack(&session, &in);
    FOR_EACH (input, session.inputs)
        assert(in.failed || (input->target[0] != '/' && !starts_with(input->target, "../")));
    void *lists[] = {session.inputs.items, session.warnings.items, session.git_objects.items,
                     session.exempt.items};
    for (size_t i = 0; i < LENGTH(lists); i++)
        free(lists[i]);
    profile_unpack(&profile, &(struct unpacker){text, length, false});
    for (const struct key *key = keys; key < keys + key_count; key++)
        if (key_storage(key) == STORES_LIST)
            free(key_values(key, &profile).items);
}

/* Each message is 40 bytes of fields and 8 of text. */
static void fuzz_guest_messages(char *text, size_t length)
{
    struct guest_state state = {0};
    struct result result = {0};
    size_t size = offsetof(struct guest_message, text) + 8;
    bool is_valid = true;
    for (struct guest_message message; is_valid && length >= size; text += size, length -= size) {
        memcpy(memset(&message, 'x', sizeof message), text, size);
        is_valid = guest_take_message(&state, &message, &result);
    }
    assert(state.status != STATUS_CANCELLED && state.status != STATUS_OUTPUT_REJECTED &&
           state.status <= STATUS_ERROR);
    assert(!state.is_done || (state.has_ended && state.is_ready));
    for (size_t i = 0; i < result.blocked.count; i++)
        assert(is_plain_text(result.blocked.attempts[i].detail));
}

static void ignore_message(void *context, const struct guest_message *message)
{
    (void)context;
    (void)message;
}

static int open_nothing(void *context, const struct tcp_address *at)
{
    (void)context, (void)at;
    return open("/dev/null", O_RDWR);
}

static void fuzz_mux(char *text, size_t length)
{
    struct mux mux = {.fd = -1, .on_message = ignore_message, .connect = open_nothing};
    mux_open_stream(&mux, STREAM_STDIN, open_nothing(NULL, NULL), -1);
    mux_open_stream(&mux, STREAM_STDOUT, -1, open_nothing(NULL, NULL));
    mux_receive(&mux, text, length / 2);
    mux_receive(&mux, text + length / 2, length - length / 2);
    for (struct mux_stream *stream = mux.streams; stream < mux.streams + MAX_STREAMS; stream++) {
        assert(stream->pending.length <= length && !stream->in_flight &&
               (!stream->pending.length || stream->sink >= 0));
        int *fds[] = {&stream->source, &stream->sink, &stream->stdin_pipe[0], &stream->stdin_pipe[1]};
        for (size_t i = 0; stream->is_open && i < LENGTH(fds); i++)
            close_fd(fds[i]);
        buffer_free(&stream->pending);
    }
    buffer_free(&mux.in);
    buffer_free(&mux.out);
}

static void fuzz_secrets(char *text, size_t length)
{
    scoped_buffer kept = {0};
    for (enum text_kind kind = TEXT_SETTINGS; kind <= TEXT_HTTP_CACHE; kind++) {
        const char *found = secret_in_text((struct bytes){text, length}, kind);
        assert(!found || (found >= text && found < text + length));
    }
    if (add_without_secrets(&kept, (struct bytes){text, strlen(text)}))
        assert(kept.length <= length);
}

static const struct target {
    const char *name;
    void (*run)(char *text, size_t length);
    void (*seed)(struct buffer *out);
} targets[] = {
    {"request", fuzz_request},
    {"response", fuzz_response},
    {"host", fuzz_host},
    {"hello", fuzz_hello},
    {"rule", fuzz_rule},
    {"profile", fuzz_profile},
    {"units", fuzz_units},
    {"streams", fuzz_streams},
    {"screen", fuzz_screen},
    {"formats", fuzz_formats},
    {"batch", fuzz_batch},
    {"mcp", fuzz_mcp},
    {"session", fuzz_session},
    {"guest", fuzz_guest_messages},
    {"mux", fuzz_mux},
    {"secrets", fuzz_secrets},
    {"marker", fuzz_marker},
    {"dns", fuzz_dns},
    {"names", fuzz_names},
    {"id", fuzz_id},
    {"git", fuzz_git},
    {"paths", fuzz_paths},
    {"shebang", fuzz_shebang},
    {"hints", fuzz_hints},
    {"report", fuzz_report, seed_report},
    {"spec", fuzz_spec, seed_spec},
    {"order", fuzz_order, seed_order},
    {"image", fuzz_image},
    {"undo", fuzz_undo, seed_undo},
};

static const struct target *target = targets;

/* The last argument is the corpus. */
int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    const char *wanted = getenv("FUZZ_TARGET");
    while (!wanted || !same(target->name, wanted))
        if (++target == targets + LENGTH(targets))
            abort();
    if (target->seed) {
        scoped_buffer seed = {0};
        scoped_fd file = creat(arena_format("%s/seed", (*arguments)[*count - 1]), 0644);
        target->seed(&seed);
        write_all(file, seed.data, seed.length);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped char *text = resize(NULL, size + 1);
    memcpy(text, data, size);
    text[size] = '\0';
    target->run(text, size);
    arena_reset();
    return 0;
}
