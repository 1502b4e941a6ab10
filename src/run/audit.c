/* Makes the audit log's two records of a run: one before the job starts, and one with its result. */
#include "run/audit.h"

#include "util/base64.h"
#include "util/clock.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/text.h"
#include "util/walk.h"

#include <stdio.h>
#include <string.h>

enum { MAX_LOGGED_CODE = 1 << 20 };

static json_t *finish_hash(struct sha256 *hash)
{
    char hex[SHA256_HEX + 1];
    sha256_end(hash, hex);
    return json_string(hex);
}

static json_t *new_record(const char *event, const struct result *result)
{
    nanoseconds now = read_clock(CLOCK_REALTIME);
    struct tm parts;
    char seconds[32];
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&(time_t){now / SECOND}, &parts));
    return json_pack("{si ss so ss}", "version", AUDIT_VERSION, "event", event, "time",
                     json_sprintf("%s.%03dZ", seconds, (int)(now % SECOND / MILLISECOND)), "id", result->id);
}

/* Returns the name, size and hash. If `content` is given, it gets the start of the file. */
static json_t *describe_file(int folder, const char *name, const char *shown, struct buffer *content)
{
    static char chunk[65536];
    scoped_fd file = open_beneath(folder, name, O_RDONLY, 0);
    struct sha256 hash;
    sha256_start(&hash);
    json_int_t size = 0;
    ssize_t got;
    while ((got = read_some(file, chunk, sizeof chunk)) > 0) {
        if (got == sizeof chunk && signals_pending_cancel())
            return NULL;
        sha256_add(&hash, chunk, (size_t)got);
        size += got;
        if (content)
            buffer_add(content, chunk, (size_t)got);
    }
    return got < 0 ? NULL
                   : json_pack("{so sI so}", "name", json_text(shown), "size", size, "sha256",
                               finish_hash(&hash));
}

struct input_listing {
    json_t *inputs;
    const char *job_file;
};

static int list_input(const struct walk_entry *entry, void *context, struct error *error)
{
    const struct input_listing *listing = context;
    if (entry->type != DT_REG || (listing->job_file && same(entry->path, listing->job_file)))
        return WALK_ENTER;
    if (json_array_append_new(listing->inputs, describe_file(entry->folder, entry->name, entry->path, NULL)) <
        0)
        return fail_errno(error, "cannot hash the input %s", entry->path);
    return WALK_SKIP;
}

static int add_code(json_t *record, const struct policy *policy, int copies, struct error *error)
{
    scoped_buffer code = {.limit = MAX_LOGGED_CODE};
    const struct session *session = policy->request->session;
    json_t *job = session && session->job_file
                      ? describe_file(session->scratch, session->job_file, policy->spec.job_file, &code)
                  : policy->spec.job_file
                      ? describe_file(copies, policy->spec.job_file, policy->spec.job_file, &code)
                      : json_null();
    if (json_object_set_new(record, "job", job) < 0)
        return fail_errno(error, "cannot hash the job file");
    if (!policy->spec.job_file || policy->request->profile.log.content.value == LOG_HASHES)
        return 0;
    json_object_set_new(job, "code", json_bytes(buffer_text(&code), code.length));
    json_object_set_new(job, "code_clipped", json_boolean(code.overflowed));
    if (!code.overflowed && !utf8_is_valid(buffer_text(&code), code.length)) {
        scoped_buffer encoded = {0};
        base64_encode(&encoded, code.data, code.length);
        json_object_set_new(job, "code_base64", json_string(encoded.data));
    }
    return 0;
}

static void add_arguments(json_t *record, const struct policy *policy)
{
    scoped_json args = json_array();
    json_t *variables = json_array();
    struct sha256 hash;
    sha256_start(&hash);
    FOR_EACH (arg, policy->request->args) {
        json_array_append_new(args, json_text(*arg));
        sha256_add(&hash, *arg, strlen(*arg) + 1);
    }
    FOR_EACH (variable, policy->variables)
        json_array_append_new(variables, json_text(variable->label));
    json_object_set_new(record, "program",
                        json_text(policy->job.argv.count ? policy->job.argv.items[0] : NULL));
    if (policy->request->profile.log.content.value == LOG_FULL)
        json_object_set(record, "args", args);
    json_object_set_new(record, "args_sha256", finish_hash(&hash));
    json_object_set_new(record, "variables", variables);
}

static void add_case(json_t *record, const struct request *request)
{
    if (request->case_of)
        json_object_set_new(
            record, "case",
            json_pack("{ss sI}", "of", request->case_of, "index", (json_int_t)request->case_index));
}

int audit_start(const struct audit_file *audit_file, const struct policy *policy, int copies,
                const struct result *result, struct error *error)
{
    const struct profile *profile = &policy->request->profile;
    scoped_json record = new_record(policy->request->kind == JOB_NONE ? "open" : "start", result);
    const struct session *session = policy->request->session;
    if (session)
        json_object_set_new(record, "session",
                            json_pack("{ss sI}", "id", session->id, "step", session->step));
    add_case(record, policy->request);
    json_object_set_new(record, "caller",
                        json_pack("{sI sI si si so}", "uid", (json_int_t)getuid(), "gid",
                                  (json_int_t)getgid(), "pid", getpid(), "ppid", getppid(), "cwd",
                                  json_text(path_real("."))));
    json_object_set_new(
        record, "profile",
        json_pack("{so so}", "name", json_text(profile->name), "source", json_text(profile->source)));
    json_object_set_new(record, "limits", limits_to_json(result->limits));
    json_add_image(record, result);
    json_object_set_new(record, "workdir", json_text(policy->request->workdir));
    if (works_in_place(policy->request))
        json_object_set_new(record, "in_place", json_true());
    json_object_set_new(record, "staged", json_boolean(policy->request->staged));
    add_arguments(record, policy);
    struct input_listing listing = {json_array(), policy->spec.job_file};
    json_object_set_new(record, "inputs", listing.inputs);
    if (add_code(record, policy, copies, error) < 0 ||
        walk_folder(copies, &(struct walk){.visit = list_input, .context = &listing}, error) < 0 ||
        audit_file_append(audit_file, record, error) < 0)
        return fail_within(error, "the job is not run");
    return 0;
}

static void hash_field(json_t *object, const char *field)
{
    const char *text = json_string_value(json_object_get(object, field));
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, text, strlen(text));
    json_object_set_new(object, arena_format("%s_sha256", field), finish_hash(&hash));
    json_object_del(object, field);
}

/* On the network, that is a socket's path, or that of a request which a credential's rules refused. */
static bool names_a_path(const struct blocked_attempt *attempt)
{
    return attempt->kind == BLOCKED_NETWORK ? strchr(attempt->detail, '/') != NULL
                                            : attempt->kind != BLOCKED_SYSCALL;
}

/* A job can put personal data in a file's name as well as in its output, and messages quote names. */
static void remove_content(json_t *whole, const struct result *result)
{
    size_t index;
    json_t *item;
    json_object_del(whole, "stdout");
    json_object_del(whole, "stderr");
    json_object_del(whole, "warnings");
    json_object_del(whole, "hints");
    json_object_del(whole, "value");
    if (result->status == STATUS_OUTPUT_REJECTED ||
        (result->status == STATUS_ERROR && (result->isolation || result->lost_files)))
        json_object_del(whole, "message");
    json_array_foreach (json_object_get(whole, "files"), index, item)
        hash_field(item, "path");
    json_array_foreach (json_object_get(whole, "changes"), index, item)
        hash_field(item, "path");
    json_array_foreach (json_object_get(whole, "killed"), index, item) {
        hash_field(item, "name");
        hash_field(item, "command");
    }
    json_array_foreach (json_object_get(whole, "blocked"), index, item)
        if (names_a_path(&result->blocked.attempts[index]))
            hash_field(item, "detail");
}

int audit_end(const struct audit_file *audit_file, const struct request *request, const struct result *result,
              struct error *error)
{
    scoped_json record = new_record(request->kind == JOB_NONE ? "close" : "end", result);
    if (request->kind == JOB_NONE)
        json_object_set_new(record, "session", json_pack("{ss}", "id", request->session->id));
    add_case(record, request);
    json_t *whole = result_to_json(result), *file;
    size_t index;
    /* An MCP result carries the files' content, which is never logged. */
    json_array_foreach (json_object_get(whole, "files"), index, file) {
        json_object_del(file, "base64");
        json_object_del(file, "text");
    }
    if (request->profile.log.content.value == LOG_HASHES)
        remove_content(whole, result);
    json_object_set_new(record, "result", whole);
    audit_file_expire(audit_file);
    return audit_file_append(audit_file, record, error);
}
