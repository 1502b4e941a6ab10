#include "modes/batch_request.h"

#include "base/base64.h"
#include "base/units.h"
#include "modes/fields.h"

#include <sys/param.h>

json_t *batch_request_parse(struct bytes line, struct error *error)
{
    json_error_t fault;
    json_t *fields =
        json_loadb(line.data, line.length, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (json_is_object(fields))
        return fields;
    if (fields)
        (void)fail(error, "a request must be an object, as in {\"id\": 1, \"code\": \"...\"}");
    else
        (void)fail(error, "not one JSON object in UTF-8, at byte %d: %s", fault.position, fault.text);
    json_decref(fields);
    return NULL;
}

static int read_job(const struct batch_request *line, struct request *request, struct error *error)
{
    if (field_bytes(line->fields, "code", &request->code, error) < 0 ||
        field_text(line->fields, "file", &request->name, error) < 0)
        return -1;
    if (!request->code.data == !request->name)
        return fail(error, "give either \"code\" or \"file\"");
    request->kind = request->name ? JOB_FILE : JOB_CODE;
    const char *by_suffix;
    if (options_choose_profile(line->options, request, &by_suffix, error) < 0)
        return -1;
    request->profile = *line->profile;
    return by_suffix ? options_load_profile(line->options, by_suffix, &request->profile, error) : 0;
}

static int read_files(json_t *files, input_list *inputs, struct error *error)
{
    const char *name;
    json_t *encoded;
    if (files && !json_is_null(files) && !json_is_object(files))
        return fail(error, "\"files\" must be an object of names and base64");
    json_object_foreach (files, name, encoded) {
        struct buffer *content = keep_zeroed(sizeof *content);
        if (!json_is_string(encoded) ||
            !base64_decode(content, json_string_value(encoded), json_string_length(encoded)))
            return fail(error, "\"files\": the content of %.200s is not base64", name);
        PUSH(*inputs, (struct input){.target = name, .bytes = {content->data, content->length}});
    }
    return 0;
}

static int read_timeout(const json_t *timeout, struct number_setting *limit, struct error *error)
{
    if (!timeout || json_is_null(timeout))
        return 0;
    uint64_t milliseconds = 0;
    if (json_is_string(timeout) && parse_duration(json_string_value(timeout), &milliseconds, error) < 0)
        return fail_within(error, "\"timeout\"");
    if (json_number_value(timeout) > 0)
        milliseconds = (uint64_t)MIN(json_number_value(timeout) * 1000 + 0.5, (double)limit->value);
    if (!milliseconds)
        return fail(error,
                    "\"timeout\" must be a number of seconds, or a time like \"500ms\", of at least 1 ms");
    limit->value = MIN(limit->value, milliseconds);
    return 0;
}

int batch_request_make(void *batch_request, struct request *request, struct error *error)
{
    static const char *const known[] = {"id",     "code",  "file",    "args", "stdin",
                                        "inputs", "files", "timeout", NULL};
    const struct batch_request *line = batch_request;
    *request = options_common_request(line->options);
    if (fields_check(line->fields, known, error) < 0 || read_job(line, request, error) < 0 ||
        field_texts(line->fields, "args", &request->args, error) < 0 ||
        field_texts(line->fields, "inputs", &request->input_paths, error) < 0 ||
        field_bytes(line->fields, "stdin", &request->stdin_bytes, error) < 0 ||
        read_files(json_object_get(line->fields, "files"), &request->inline_files, error) < 0)
        return -1;
    if (request->profile.output.dir.value && !line->output_folder)
        return fail(error, "the profile %s has output.dir, so name it with -p, or give -o",
                    request->profile.name);
    PUSH(request->others_data, "/dev/stdin");
    PUSH(request->others_data, line->profile->output.dir.value);
    request->profile.output.dir.value = line->output_folder;
    return read_timeout(json_object_get(line->fields, "timeout"), &request->profile.limits.timeout_ms, error);
}
