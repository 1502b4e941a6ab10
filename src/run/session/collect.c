/* Takes a session's /job out without running any code, for --close with -o. */
#include "run/session/live.h"

#include "output/output.h"
#include "run/audit.h"
#include "run/session/files.h"
#include "util/fd.h"

#include <stdlib.h>

/* Lists what sbxrun put in /job. An input's mount point is an empty file, which must not be delivered. */
static int list_own_entries(const struct session *session, string_list *paths, struct error *error)
{
    char target[sizeof OUT_FOLDER + 1] = "";
    scoped_fd job = open_beneath(session->scratch, SCRATCH_JOB, O_PATH, 0);
    if (readlinkat(job, "out", target, sizeof target - 1) > 0 && same(target, OUT_FOLDER))
        PUSH(*paths, "out");
    return records_list_mount_points(session, paths, error);
}

/* A live or parallel step's input is a copy, which becomes the session's work once it is changed. */
static void add_untouched_inputs(const struct session *session, string_list *paths)
{
    stamp_list inputs = stamps_read(session, STEP_INPUTS_RECORD);
    FOR_EACH (input, inputs)
        if (stamp_is_current(session, input))
            PUSH(*paths, input->path);
    SORT(*paths, compare_strings);
    free(inputs.items);
}

/* Once the session has no step left to mend the file, it is delivered, though not as a success. */
static bool may_deliver(const struct request *request, const string_list *skipped, struct result *result)
{
    scoped_fd lock = records_lock(request->session);
    unfinished_recall(request->session, result);
    FOR_EACH (path, result->unfinished) {
        if (strstr(*path, "/.") || list_has(skipped, *path + sizeof JOB_FOLDER))
            continue;
        bool has_steps = request->session->step <= request->profile.session.max_steps.value;
        result_set(result, STATUS_OUTPUT_REJECTED,
                   arena_format("%s%.300s may be unfinished, because its writer was killed%s",
                                has_steps ? "no file of " JOB_FOLDER " is delivered: " : "", *path,
                                has_steps ? "; " HOW_TO_FINISH : ""));
        return !has_steps;
    }
    return true;
}

void deliver_rest_of_out(const struct request *request, int destination, struct result *result)
{
    static struct run run;
    static struct result rest;
    struct request own = *request;
    if (!request->profile.session.live.value && !request->profile.session.parallel.value)
        return;
    result_init(&rest);
    rest.status = result->status;
    run = (struct run){.request = &own, .result = &rest, .destination = destination};
    run.policy.job.output = output_spec_of(request);
    run.policy.job.output.require.count = 0;
    run.policy.job.output.expects_link = false;
    step_collect(&run);
    FOR_EACH (warning, rest.warnings)
        PUSH(result->warnings, *warning);
    result->lost_files |= rest.lost_files;
    if (rest.status != result->status)
        result_set(result, rest.status, rest.message);
}

void session_collect(const struct request *request, struct result *result)
{
    struct error error;
    struct audit_file audit_file = {.folder = -1};
    string_list skipped = {0};
    struct baseline baseline = {0};
    scoped_fd destination = -1;
    static struct limits limits;
    struct output_spec contract = output_spec_of(request);
    limits = limits_of(&request->profile);
    result->limits = &limits;
    if (audit_file_open(&audit_file, &request->profile.log, &error) < 0 ||
        list_own_entries(request->session, &skipped, &error) < 0 ||
        records_read_baseline(request->session, &baseline, &error) < 0 ||
        (request->session->is_in_place && project_check_links(request->session->job_folder, contract.folder,
                                                              contract.folder_origin, &error) < 0) ||
        output_open_destination(&contract, &destination, &error) < 0)
        result_set_error(result, &error);
    else
        live_finish(request, result);
    add_untouched_inputs(request->session, &skipped);
    if (result->status == STATUS_OK)
        deliver_rest_of_out(request, destination, result);
    if (request->session->is_in_place)
        PUSH(result->warnings, "the session works in place, so the project's files stay where they are");
    else if (result->status == STATUS_OK && may_deliver(request, &skipped, result))
        output_collect_job(&contract, &request->caller, request->session->scratch, &skipped, &baseline,
                           destination, result);
    if (audit_file.folder >= 0 && audit_end(&audit_file, request, result, &error) < 0)
        result->log_failure = arena_format("THIS DELIVERY IS NOT LOGGED: %s", error.text);
    close_fd(&audit_file.folder);
    free(skipped.items);
    free(baseline.files.items);
}
