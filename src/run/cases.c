/* Run by a worker: builds the job, and then forks a supervisor for each case in turn, since a run needs a
 * process of its own. The build and each case are ordinary runs, with their own records in the audit log. The
 * program stays outside the sandboxes, and each gets a copy. */
#include "run/cases.h"

#include "run/build.h"
#include "run/lowered_limits.h"
#include "run/reuse.h"
#include "run/run.h"
#include "run/worker.h"
#include "util/fd.h"
#include "util/signals.h"
#include "util/units.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_RESULT_BYTES (64 * MIB)
/* After a shortage on the host. Each pause is twice the last, and together they take 10 s. */
#define FIRST_PAUSE (10 * MILLISECOND)
enum { MAX_PAUSES = 10 };

struct cases {
    struct request request;
    struct result *summary;
    /* A file, because each sandbox's first process starts as a copy of this one's memory. */
    int results;
    uint64_t result_bytes;
    int cancel_signal;
    int offers; /* -1 once a case could not be forked */
    struct warm_report *warm;
};

static void make_request(const struct request *whole, size_t index, struct request *request)
{
    const struct job_case *own = &whole->cases.items[index];
    const char *folder = whole->profile.output.dir.value;
    *request = *whole;
    request->case_index = index;
    request->args = (string_list){0};
    FOR_EACH (arg, whole->args)
        PUSH(request->args, *arg);
    FOR_EACH (arg, own->args)
        PUSH(request->args, *arg);
    if (own->stdin_bytes.data)
        request->caller.stdin_bytes = own->stdin_bytes;
    request->profile.limits.timeout_ms = own->timeout_ms;
    request->profile.limits.cpu_time_ms = own->cpu_time_ms;
    if (folder)
        request->profile.output.dir.value = arena_format("%s/%zu", folder, index);
}

/* If the worker dies, its end of the pipe closes, and that cancels the run. */
static _Noreturn void supervise_case(struct cases *cases, size_t index, int reply_pipe)
{
    static struct request request;
    static struct result result;
    make_request(&cases->request, index, &request);
    close_fd(&cases->results);
    close_fd(&request.caller.hangup_fd);
    request.caller.hangup_fd = reply_pipe;
    result_init(&result);
    struct warm_report warm = {WARM_NOT_TRIED};
    if (cases->offers >= 0)
        warm = warm_run(&request, cases->offers, &result);
    else
        run(&request, &result);
    json_t *reply = worker_reply(&result, &warm);
    if (request.profile.output.dir.value)
        json_object_set_new(reply, "output_dir", json_text(request.profile.output.dir.value));
    json_write_line(reply_pipe, reply);
    _exit(0);
}

/* Returns whether `fd` is readable. A cancellation ends the wait early, once. */
static bool wait_for(struct cases *cases, int fd, int timeout_ms)
{
    const struct caller *caller = &cases->request.caller;
    struct pollfd any[] = {{fd, POLLIN, 0}, {caller->signal_fd, POLLIN, 0}, {caller->hangup_fd, 0, 0}};
    poll(any, cases->cancel_signal ? 1 : LENGTH(any), timeout_ms);
    if (any[1].revents)
        cases->cancel_signal = signals_next_cancel(caller->signal_fd);
    if (any[2].revents)
        cases->cancel_signal = SIGHUP;
    return any[0].revents;
}

static json_t *try_case(struct cases *cases, size_t index, bool *met_shortage)
{
    struct worker child = {.reply_pipe = -1, .orders = -1};
    int ends[2] = {-1, -1};
    reuse_update();
    if (pipe2(ends, O_CLOEXEC) < 0 || (child.pid = fork()) < 0) {
        child.start_error = errno;
        close_fd(&ends[0]);
    } else if (child.pid == 0) {
        close(ends[0]);
        supervise_case(cases, index, ends[1]);
    }
    close_fd(&ends[1]);
    for (child.reply_pipe = ends[0]; child.reply_pipe >= 0;) {
        bool was_cancelled = cases->cancel_signal;
        if (wait_for(cases, child.reply_pipe, -1))
            worker_read(&child);
        if (cases->cancel_signal && !was_cancelled)
            kill(child.pid, cases->cancel_signal);
    }
    json_t *result = worker_finish(&child);
    *met_shortage = child.met_shortage;
    struct warm_report warm = child.warm;
    if (warm.outcome == WARM_NOT_TRIED)
        return result;
    *cases->warm = warm;
    if (warm.outcome != WARM_FORKED)
        cases->offers = -1;
    return result;
}

static json_t *run_case(struct cases *cases, size_t index)
{
    struct result skipped;
    result_init(&skipped);
    if (cases->request.stops_at_failure && cases->summary->status != STATUS_OK) {
        result_set(&skipped, STATUS_SKIPPED, "not run, because an earlier case was not ok (stop_at_failure)");
        return result_to_json(&skipped);
    }
    if (cases->result_bytes > MAX_RESULT_BYTES) {
        result_set(
            &skipped, STATUS_ERROR,
            "not run, because the results of the earlier cases are over 64 MiB; lower limits.stdout and "
            "limits.stderr, or split the request");
        return result_to_json(&skipped);
    }
    /* Only the first can go back to the scheduler: the others' output has been delivered. */
    bool may_requeue = index == 0 && cases->request.may_retry, met_shortage = false;
    for (int pauses = 0; !cases->cancel_signal; pauses++) {
        cases->request.may_retry = index ? pauses < MAX_PAUSES : may_requeue;
        json_t *result = try_case(cases, index, &met_shortage);
        cases->summary->met_shortage = met_shortage && may_requeue;
        if (!met_shortage || !index || pauses == MAX_PAUSES)
            return result;
        json_decref(result);
        wait_for(cases, -1, (int)((FIRST_PAUSE << pauses) / MILLISECOND));
    }
    result_set_cancelled(&skipped, cases->cancel_signal);
    return result_to_json(&skipped);
}

static enum run_status status_of(const json_t *result)
{
    enum run_status status = STATUS_OK;
    while (status < STATUS_ERROR && !same(status_name(status), json_field_text(result, "status")))
        status++;
    return status;
}

/* A case that has no verdict outranks one that has. */
static int rank(enum run_status status)
{
    return status == STATUS_CANCELLED ? 3 : status == STATUS_ERROR ? 2 : status != STATUS_OK;
}

static uint64_t number_in(const json_t *object, const char *field)
{
    return (uint64_t)json_integer_value(json_object_get(object, field));
}

static const char *text_in(const json_t *object, const char *field)
{
    return json_is_string(json_object_get(object, field)) ? arena_string(json_field_text(object, field))
                                                          : NULL;
}

static void add_to_summary(struct result *summary, size_t index, const json_t *result)
{
    const json_t *usage = json_object_get(result, "usage"),
                 *enforced_by = json_object_get(result, "enforced_by");
    summary->wall_ms += number_in(usage, "wall_ms");
    summary->cpu_ms += number_in(usage, "cpu_ms");
    summary->peak_memory = MAX(summary->peak_memory, number_in(usage, "peak_memory_bytes"));
    if (!summary->isolation) {
        summary->isolation = text_in(result, "isolation");
        summary->image = text_in(json_object_get(result, "image"), "path");
        summary->image_digest = text_in(json_object_get(result, "image"), "digest");
        summary->accelerator = text_in(result, "accelerator");
        summary->memory_by = text_in(enforced_by, "memory");
        summary->processes_by = text_in(enforced_by, "processes");
        summary->cpus_by = text_in(enforced_by, "cpus");
        summary->disk_by = text_in(enforced_by, "disk");
    }
    if (rank(status_of(result)) <= rank(summary->status))
        return;
    result_set(summary, status_of(result),
               arena_format("cases[%zu]: %s", index, json_field_text(result, "message")));
    summary->exit_code =
        json_is_null(json_object_get(result, "exit_code")) ? -1 : (int)number_in(result, "exit_code");
    summary->signal = (int)number_in(result, "signal");
}

/* Takes ownership of `result`. */
static int keep_result(struct cases *cases, size_t index, json_t *result)
{
    scoped_buffer line = {0};
    add_to_summary(cases->summary, index, result);
    json_add_line(&line, result);
    json_decref(result);
    cases->result_bytes += line.length;
    return write_all(cases->results, index ? "," : "[", 1) < 0
               ? -1
               : write_all(cases->results, line.data, line.length);
}

static json_t *run_all(struct cases *cases)
{
    for (size_t i = 0; i < cases->request.cases.count && !cases->summary->met_shortage; i++) {
        if (keep_result(cases, i, run_case(cases, i)) < 0)
            return NULL;
        malloc_trim(0);
    }
    scoped_buffer text = {0};
    if (write_all(cases->results, "]", 1) < 0 || lseek(cases->results, 0, SEEK_SET) < 0 ||
        buffer_read(&text, cases->results) < 0)
        return NULL;
    return json_loadb(text.data, text.length, JSON_ALLOW_NUL, NULL);
}

/* What the build printed stays in the request's own result, and is not repeated in each case's. */
static int build_once(struct request *request, struct result *result)
{
    if (!(request->build = build_alone(request, result)))
        return -1;
    result->in_build = false;
    result->hints.count = 0;
    result->wall_ms = result->cpu_ms = result->peak_memory = 0;
    return 0;
}

json_t *cases_run(const struct request *request, int offers, struct result *result, struct warm_report *warm)
{
    static struct limits limits;
    struct cases cases = {.request = *request, .summary = result, .offers = offers, .warm = warm};
    struct error error;
    if (request_needs_build(request) && build_once(&cases.request, result) < 0)
        return NULL;
    cases.request.case_of = result->id;
    limits_fit_to_caller(&cases.request.profile.limits);
    limits = limits_of(&cases.request.profile);
    result->limits = &limits;
    warn_of_lowered_limits(&cases.request.profile, result);
    result->exit_code = 0;
    reuse_begin();
    cases.results = memfd_create("results", MFD_CLOEXEC);
    json_t *results = cases.results < 0 ? NULL : run_all(&cases);
    if (!results) {
        (void)fail_errno(&error, "cannot keep the results of the cases");
        result_set_error(result, &error);
        result->exit_code = -1;
        result->met_shortage = cases.results < 0 && is_shortage(error.number);
    }
    close_fd(&cases.results);
    return results;
}
