/* Parses a --batch line or an MCP call, and turns it into a request. It distrusts every field. */
#include "frontend/service/work_order.h"

#include "frontend/service/fields.h"
#include "policy/policy.h"
#include "policy/profile/values.h"
#include "run/session/session.h"
#include "util/base64.h"
#include "util/fd.h"
#include "util/units.h"

#include <sys/mman.h>

/* As for the profile's keys. */
#define LONGEST_TIME_MS (UINT64_C(30) * 86400000)
#define LEAST_MEMORY (4 * MIB)
enum { MAX_VARIABLES = 10000 };

enum { MAX_CASES = 1000, LARGE_INPUT_BYTES = 256 * KIB };

json_t *batch_request_parse(struct bytes line, struct error *error)
{
    json_error_t fault;
    json_t *fields =
        json_loadb(line.data, line.length, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (json_is_object(fields))
        return fields;
    if (fields)
        (void)fail(error, "a request must be an object, as in {\"id\": 1, \"code\": \"...\"}");
    else if (starts_with(fault.text, "invalid Unicode"))
        (void)fail(error,
                   "a string has half a surrogate pair, as when it is cut within an emoji, at byte %d: %s",
                   fault.position, fault.text);
    else
        (void)fail(error, "not one JSON object in UTF-8, at byte %d: %s", fault.position, fault.text);
    json_decref(fields);
    return NULL;
}

/* The session has had the command line's files since it was opened. */
static int join_session(const struct service *service, const char *id, struct request *request,
                        struct error *error)
{
    request->input_paths = (string_list){0};
    request->workdir = NULL;
    request->staged = false;
    if (session_join(id, request, error) < 0)
        return -1;
    const char *difference;
    if (!same(request->profile.name, service->profile.name) &&
        profiles_grant_same(&request->profile, &service->profile, &difference)) {
        request->profile = request->session->opened = service->profile;
        profile_inherit_variables(&request->profile);
    } else {
        profile_take_language(&request->profile, &service->profile);
    }
    return 0;
}

static int read_job(const struct service *service, const json_t *fields, struct request *request,
                    struct error *error)
{
    if (field_bytes(fields, "code", &request->code, error) < 0 ||
        field_text(fields, "file", &request->name, error) < 0)
        return -1;
    if (!request->code.data == !request->name)
        return fail(error, "give either \"code\" or \"file\"");
    request->kind = request->name ? JOB_FILE : JOB_CODE;
    const char *name = NULL;
    struct shebang line = {0};
    if ((request->name || !service->profile.interpreter.value) &&
        options_choose_profile(service->options, request, &name, &line, error) < 0)
        return -1;
    if (name && options_load_profile(service->options, name, &request->profile, error) < 0)
        return -1;
    return shebang_apply(&line, &request->profile, error);
}

static int read_files(json_t *files, input_list *inputs, struct error *error)
{
    const char *name;
    json_t *encoded;
    if (files && !json_is_null(files) && !json_is_object(files))
        return fail(error, "\"files\" must be an object of names and base64");
    json_object_foreach (files, name, encoded) {
        struct buffer *content = arena_alloc(sizeof *content);
        if (!json_is_string(encoded) ||
            !base64_decode(content, json_string_value(encoded), json_string_length(encoded)))
            return fail(error, "\"files\": the content of %.200s is not base64", name);
        PUSH(*inputs, (struct input){.target = name, .bytes = {content->data, content->length}});
        json_string_set(encoded, ""); /* the sandbox's first process would hold both forms */
    }
    return 0;
}

static void lower(struct number_setting *limit, uint64_t asked)
{
    if (asked < limit->value)
        *limit = (struct number_setting){.value = asked, .origin = {"the request", "", ORIGIN_REQUEST}};
    else if (asked > limit->value)
        limit->asked = asked;
}

static int lower_time(const json_t *fields, const char *name, struct number_setting *limit,
                      struct error *error)
{
    const json_t *time = field_value(fields, name);
    uint64_t milliseconds = 0;
    if (!time)
        return 0;
    if (json_is_string(time) && parse_duration(json_string_value(time), &milliseconds, error) < 0)
        return fail_within(error, "\"%s\"", name);
    if (json_number_value(time) > 0)
        milliseconds = (uint64_t)MIN(json_number_value(time) * 1000 + 0.5, (double)LONGEST_TIME_MS);
    if (!milliseconds)
        return fail(error, "\"%s\" must be a number of seconds, or a time like \"500ms\", of at least 1 ms",
                    name);
    lower(limit, MIN(milliseconds, LONGEST_TIME_MS));
    return 0;
}

static int lower_memory(const json_t *size, struct number_setting *limit, struct error *error)
{
    uint64_t bytes = (uint64_t)MAX(json_integer_value(size), 0);
    if (!size)
        return 0;
    if (json_is_string(size) && parse_size(json_string_value(size), true, &bytes, error) < 0)
        return fail_within(error, "\"memory\"");
    if (bytes < LEAST_MEMORY)
        return fail(error,
                    "\"memory\" must be a size like \"64M\", or a whole number of bytes, of at least 4M");
    lower(limit, bytes);
    return 0;
}

/* As -e does. */
static int read_env(json_t *env, list_setting *variables, struct error *error)
{
    const char *name;
    json_t *value;
    if (env && !json_is_object(env))
        return fail(error, "\"env\" must be an object of names and strings, as in {\"SEED\": \"1\"}");
    if (json_object_size(env) > MAX_VARIABLES)
        return fail(error, "\"env\" has more than %d variables; give such data in \"files\"", MAX_VARIABLES);
    json_object_foreach (env, name, value) {
        struct text_setting variable = {.label = name, .origin = {"the request", "", ORIGIN_OPTION}};
        if (check_variable(&variable, error) < 0 || field_text(env, name, &variable.value, error) < 0)
            return fail_within(error, "\"env\"");
        if (variable.value)
            PUSH(*variables, variable);
    }
    return 0;
}

static int read_settings(const json_t *fields, struct profile *profile, struct error *error)
{
    if (lower_time(fields, "timeout", &profile->limits.timeout_ms, error) < 0 ||
        lower_time(fields, "cpu_time", &profile->limits.cpu_time_ms, error) < 0 ||
        lower_memory(field_value(fields, "memory"), &profile->limits.memory, error) < 0)
        return -1;
    return read_env(field_value(fields, "env"), &profile->env, error);
}

/* Out of the heap, of which each sandbox's first process starts as a copy. A case touches only its own pages.
 */
static int move_inputs_to_file(json_t *list, struct request *request, size_t total, struct error *error)
{
    scoped_fd file = memfd_create("cases", MFD_CLOEXEC);
    const char *next = file < 0 ? MAP_FAILED : mmap(NULL, total, PROT_READ, MAP_SHARED, file, 0);
    for (size_t i = 0; i < request->cases.count; i++) {
        struct bytes *input = &request->cases.items[i].stdin_bytes;
        if (next == MAP_FAILED || write_all(file, input->data, input->length) < 0)
            return fail_errno(error, "cannot keep the input of the cases");
        input->data = input->data ? next : NULL;
        next += input->length;
        json_object_del(json_array_get(list, i), "stdin");
    }
    return 0;
}

/* A case's time replaces the request's, so only the profile's bounds it. */
static int read_case_time(const json_t *fields, const char *name, const struct number_setting *of_profile,
                          struct number_setting *limit, struct error *error)
{
    if (field_value(fields, name))
        *limit = *of_profile;
    return lower_time(fields, name, limit, error);
}

static int read_case(json_t *fields, const struct limit_settings *of_profile, struct request *request,
                     struct error *error)
{
    static const char *const known[] = {"stdin", "args", "timeout", "cpu_time", NULL};
    const struct limit_settings *limits = &request->profile.limits;
    PUSH(request->cases,
         (struct job_case){.timeout_ms = limits->timeout_ms, .cpu_time_ms = limits->cpu_time_ms});
    struct job_case *own = &request->cases.items[request->cases.count - 1];
    if (!json_is_object(fields))
        return fail(error, "a case must be an object, as in {\"stdin\": \"1 2\", \"args\": []}");
    if (fields_check(fields, known, error) < 0 ||
        field_bytes(fields, "stdin", &own->stdin_bytes, error) < 0 ||
        field_texts(fields, "args", &own->args, error) < 0 ||
        read_case_time(fields, "timeout", &of_profile->timeout_ms, &own->timeout_ms, error) < 0 ||
        read_case_time(fields, "cpu_time", &of_profile->cpu_time_ms, &own->cpu_time_ms, error) < 0)
        return -1;
    if (request->input_args && own->args.count)
        return fail(error, "a case cannot have \"args\" with -a, since all cases have the same files; name "
                           "them in \"inputs\"");
    return 0;
}

static int read_cases(const json_t *fields, const struct limit_settings *of_profile, struct request *request,
                      struct error *error)
{
    json_t *list = field_value(fields, "cases"), *stops = field_value(fields, "stop_at_failure");
    size_t total = 0;
    request->stops_at_failure = json_is_true(stops);
    if (stops && !json_is_boolean(stops))
        return fail(error, "\"stop_at_failure\" must be true or false");
    if (request->stops_at_failure && !list)
        return fail(error, "\"stop_at_failure\" needs \"cases\"; it stops those, and not the batch");
    if (list && !json_array_size(list))
        return fail(error, "\"cases\" must be a list of at least one case, as in [{\"stdin\": \"1 2\"}]");
    if (json_array_size(list) > MAX_CASES)
        return fail(error, "\"cases\" has more than %d cases; split the request", MAX_CASES);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (read_case(json_array_get(list, i), of_profile, request, error) < 0)
            return fail_within(error, "cases[%zu]", i);
        total += request->cases.items[i].stdin_bytes.length;
    }
    return total > LARGE_INPUT_BYTES ? move_inputs_to_file(list, request, total, error) : 0;
}

static int read_fields(const struct service *service, json_t *fields, struct request *request,
                       struct error *error)
{
    static const char *const known[] = {
        "id",      "code",   "file",     "args", "stdin", "inputs",          "files", "timeout",
        "profile", "memory", "cpu_time", "env",  "cases", "stop_at_failure", NULL};
    request->own_input_count = json_array_size(json_object_get(fields, "inputs"));
    if (fields_check(fields, known, error) < 0 || read_job(service, fields, request, error) < 0 ||
        field_texts(fields, "args", &request->args, error) < 0 ||
        field_texts(fields, "inputs", &request->input_paths, error) < 0 ||
        field_bytes(fields, "stdin", &request->caller.stdin_bytes, error) < 0 ||
        read_files(json_object_get(fields, "files"), &request->inline_files, error) < 0)
        return -1;
    struct limit_settings of_profile = request->profile.limits;
    if (read_settings(fields, &request->profile, error) < 0)
        return -1;
    return read_cases(fields, &of_profile, request, error);
}

int work_order_make_request(const struct service *service, const struct work_order *order,
                            struct request *request, struct error *error)
{
    const char *session = order->session, *output_folder = order->output_folder;
    *request = options_common_request(service->options);
    request->kind = order->kind == ORDER_OPEN_SESSION ? JOB_NONE : JOB_CODE;
    request->profile = service->profile;
    request->others_data = service->others_data;
    request->is_from_model = request->wants_content = service->wants_content;
    request->has_busy_neighbours = order->has_busy_neighbours;
    request->may_retry = order->may_retry;
    request->caller.stdin_bytes = order->stdin_bytes;
    if (!order->fields || order->kind == ORDER_TRANSFER_FILE)
        return 0;
    if ((session && join_session(service, session, request, error) < 0) ||
        read_fields(service, order->fields, request, error) < 0)
        return -1;
    if (request->profile.output.dir.value && !output_folder && !session)
        return fail(error, "the profile %s has output.dir, so name it with -p, or give -o",
                    request->profile.name);
    request->profile.output.dir.value = output_folder;
    return 0;
}
