/* Writes a result as JSON, with the job's untrusted bytes made valid UTF-8 and safe to print. */
#include "result/json.h"

#include "util/fd.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static void *allocate(size_t size)
{
    return resize(NULL, size);
}

void json_use_checked_memory(void)
{
    size_t seed = 0; /* jansson would open /dev/urandom for it */
    json_set_alloc_funcs(allocate, free);
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) > 0)
        json_object_seed(seed);
}

json_t *json_bytes(const char *bytes, size_t length)
{
    scoped_buffer text = {0};
    add_as_utf8(&text, bytes, length);
    return json_stringn_nocheck(buffer_text(&text), text.length);
}

json_t *json_text(const char *text)
{
    return text ? json_bytes(text, strlen(text)) : json_null();
}

static int add_dumped(const char *bytes, size_t length, void *out)
{
    size_t done = 0;
    for (size_t at = 0; at < length;) {
        if (bytes[at] >= ' ' && (unsigned char)bytes[at] < 0x7F) {
            at++;
            continue;
        }
        uint32_t point;
        int size = utf8_decode(bytes + at, length - at, &point);
        size_t next = at + (size > 0 ? (size_t)size : 1);
        if (size > 0 && is_unsafe_to_show(point)) {
            buffer_add(out, bytes + done, at - done);
            buffer_format(out, "\\u%04X", point);
            done = next;
        }
        at = next;
    }
    buffer_add(out, bytes + done, length - done);
    return 0;
}

/* 15 digits write 0.1 as that, but would change a request's id such as 1700000000.1234567. */
/* NOLINTNEXTLINE(misc-no-recursion): jansson parses at most 2,048 levels */
static bool needs_all_digits(json_t *value)
{
    char text[32];
    const char *name;
    size_t index;
    json_t *item;
    bool needs = json_is_real(value) && snprintf(text, sizeof text, "%.15g", json_real_value(value)) > 0 &&
                 strtod(text, NULL) != json_real_value(value);
    json_array_foreach (value, index, item)
        needs |= needs_all_digits(item);
    json_object_foreach (value, name, item)
        needs |= needs_all_digits(item);
    return needs;
}

void json_add_line(struct buffer *out, const json_t *value)
{
    size_t digits = needs_all_digits((json_t *)value) ? 17 : 15;
    json_dump_callback(value, add_dumped, out, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
    buffer_add(out, "\n", 1);
}

int json_write_line(int fd, const json_t *value)
{
    scoped_buffer line = {0};
    json_add_line(&line, value);
    return write_all(fd, line.data, line.length);
}

static json_t *limit_or_null(uint64_t limit, uint64_t off)
{
    return limit == off ? json_null() : json_integer((json_int_t)limit);
}

json_t *limits_to_json(const struct limits *limits)
{
    if (!limits)
        return json_null();
    uint64_t millicpus = limits->millicpus;
    json_t *cpus =
        millicpus % 1000 ? json_real((double)millicpus / 1000) : json_integer((json_int_t)millicpus / 1000);
    return json_pack("{so sI sI so sI sI so sI so sI}", "timeout_ms",
                     limit_or_null(limits->timeout_ms, NO_TIMEOUT), "memory_bytes", limits->memory,
                     "processes", limits->processes, "cpus", cpus, "disk_bytes", limits->disk, "input_bytes",
                     limits->input, "stream_bytes", limit_or_null(limits->stream, NO_STREAM_LIMIT),
                     "open_files", limits->open_files, "cpu_time_ms", limit_or_null(limits->cpu_time_ms, 0),
                     "stack_bytes", limits->stack);
}

static void add_stream(json_t *object, const char *name, const struct capture *capture)
{
    scoped_buffer text = {0};
    capture_render(capture, &text);
    json_object_set_new(object, name, json_stringn_nocheck(buffer_text(&text), text.length));
    bool is_out = same(name, "stdout");
    json_object_set_new(object, is_out ? "stdout_bytes" : "stderr_bytes",
                        json_integer((json_int_t)capture->total));
    json_object_set_new(object, is_out ? "stdout_clipped" : "stderr_clipped",
                        json_boolean(capture_is_clipped(capture)));
}

static void add_lists(json_t *object, const struct result *result)
{
    json_t *files = json_array(), *blocked = json_array(), *warnings = json_array(), *network = json_array();
    FOR_EACH (use, result->network)
        json_array_append_new(network, json_pack("{so sI sI sI}", "host", json_text(use->host), "requests",
                                                 use->requests, "bytes_sent", use->sent, "bytes_received",
                                                 use->received));
    FOR_EACH (file, result->files)
        json_array_append_new(files, json_pack("{ss sI ss ss ss* ss*}", "path", file->path, "size",
                                               file->size, "type", file->type, "sha256", file->sha256,
                                               "base64", file->base64, "text", file->text));
    for (size_t i = 0; i < result->blocked.count; i++) {
        const struct blocked_attempt *attempt = &result->blocked.attempts[i];
        json_array_append_new(blocked, json_pack("{ss ss sI}", "kind", blocked_kind_name(attempt->kind),
                                                 "detail", attempt->detail, "count", attempt->count));
    }
    FOR_EACH (warning, result->warnings)
        json_array_append_new(warnings, json_text(*warning));
    if (result->log_failure)
        json_array_append_new(warnings, json_text(result->log_failure));
    json_object_set_new(object, "files", files);
    json_object_set_new(object, "blocked", blocked);
    json_object_set_new(object, "network", network);
    json_object_set_new(object, "warnings", warnings);
    json_t *hints = json_array();
    FOR_EACH (hint, result->hints)
        json_array_append_new(hints, json_text(*hint));
    json_object_set_new(object, "hints", hints);
}

static json_t *killed_to_json(const struct result *result)
{
    json_t *killed = json_array();
    FOR_EACH (process, result->killed)
        json_array_append_new(killed, json_pack("{so so}", "name", json_text(process->name), "command",
                                                json_text(process->command)));
    return killed;
}

void json_add_changes(json_t *object, const struct changed_file *files, size_t count, uint64_t unlisted)
{
    static const char *const names[] = {
        [CHANGE_ADDED] = "added", [CHANGE_MODIFIED] = "modified", [CHANGE_DELETED] = "deleted"};
    json_t *changes = json_array();
    for (const struct changed_file *change = files; count--; change++)
        json_array_append_new(changes, json_pack("{so ss sb}", "path", json_text(change->path), "change",
                                                 names[change->kind], "applied", change->is_applied));
    json_object_set_new(object, "changes", changes);
    if (unlisted)
        json_object_set_new(object, "changes_unlisted", json_integer((json_int_t)unlisted));
}

void json_add_image(json_t *object, const struct result *result)
{
    if (result->image)
        json_object_set_new(
            object, "image",
            json_pack("{so ss?}", "path", json_text(result->image), "digest", result->image_digest));
}

json_t *result_to_json(const struct result *result)
{
    json_t *object =
        json_pack("{si ss ss so so so sb}", "version", RESULT_VERSION, "id", result->id, "status",
                  status_name(result->status), "message", json_text(result->message ? result->message : ""),
                  "exit_code", result->exit_code < 0 ? json_null() : json_integer(result->exit_code),
                  "signal", result->signal ? json_integer(result->signal) : json_null(), "timed_out",
                  result->status == STATUS_TIMEOUT);
    json_object_set_new(object, "stage", json_string(result->in_build ? "build" : "run"));
    add_stream(object, "stdout", &result->out);
    add_stream(object, "stderr", &result->err);
    json_object_set_new(object, "usage",
                        json_pack("{sI sI sI}", "wall_ms", result->wall_ms, "cpu_ms", result->cpu_ms,
                                  "peak_memory_bytes", result->peak_memory));
    add_lists(object, result);
    json_object_set_new(object, "killed", killed_to_json(result));
    if (result->lists_changes)
        json_add_changes(object, result->changes.items, result->changes.count, result->unlisted_changes);
    json_object_set_new(object, "value", json_text(result->value));
    json_object_set_new(object, "state_lost", json_boolean(result->state_lost));
    json_object_set_new(object, "limits", limits_to_json(result->limits));
    json_object_set_new(object, "isolation", json_text(result->isolation));
    json_add_image(object, result);
    json_object_set_new(object, "accelerator", json_text(result->accelerator));
    json_object_set_new(object, "enforced_by",
                        json_pack("{ss? ss? ss? ss?}", "memory", result->memory_by, "processes",
                                  result->processes_by, "cpus", result->cpus_by, "disk", result->disk_by));
    return object;
}

const char *json_field_text(const json_t *object, const char *field)
{
    const char *text = json_string_value(json_object_get(object, field));
    return text ? text : "";
}
