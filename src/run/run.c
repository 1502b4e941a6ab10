/* One run, stage by stage: spec, sandbox, files, job, output, log. */
#include "run/run.h"

#include "output/changes/changes.h"
#include "output/output.h"
#include "run/audit.h"
#include "run/build.h"
#include "run/hints/hints.h"
#include "run/lifetime.h"
#include "run/lowered_limits.h"
#include "run/reuse.h"
#include "run/unfinished.h"
#include "supervise/stdin_file.h"
#include "util/fd.h"
#include "util/memo.h"
#include "util/signals.h"

#include <string.h>

enum { MAX_CREATE_TRIES = 10 };

struct run *run_new(const struct lifetime *lifetime, struct request *request, struct result *result)
{
    struct run *run = arena_alloc(sizeof *run);
    limits_fit_to_caller(&request->profile.limits);
    run->lifetime = lifetime;
    run->request = request;
    run->result = result;
    run->audit_file.folder = run->cgroup.parent = run->proxy.control = run->destination = run->session = -1;
    policy_start(&run->policy, request);
    result->limits = &run->policy.spec.limits;
    result->lists_changes = wants_changes(request);
    if (request->session)
        run_name_image(run, &request->session->image);
    raise_descriptor_limit();
    return run;
}

void run_name_image(struct run *run, const struct image *image)
{
    run->result->image = image->folder ? run->request->profile.root.value : NULL;
    run->result->image_digest = image->digest;
}

int run_open_log(struct run *run)
{
    return audit_file_open(&run->audit_file, &run->request->profile.log, &run->error);
}

static int create_sandbox(struct run *run)
{
    struct error *error = &run->error;
    struct backend *backend = &run->backend;
    if (policy_make(&run->policy, run->request, run->cgroup.parent >= 0, error) < 0 ||
        policy_add_engine(&run->policy, error) < 0 || home_prepare(run) < 0 ||
        (run->lifetime->prepare && run->lifetime->prepare(run) < 0) ||
        proxy_start(&run->proxy, &run->policy.spec, error) < 0)
        return -1;
    run_name_image(run, &run->policy.image);
    reuse_root(&run->policy.spec, &backend->resources);
    backend->resources.authority = run->proxy.authority;
    backend->resources.java_trust_store = run->proxy.java_trust_store;
    if (run->policy.spec.stdin_kind == STDIN_FILE && !backend->resources.stdin_file &&
        (backend->resources.stdin_file = stdin_file_copy(run->request->caller.stdin_fd, error)) < 0)
        return -1;
    if (backend_prepare(backend, &run->policy.spec, &run->policy.job, &run->request->caller, run->result,
                        error) < 0 ||
        limiter_attach(&run->limiter, backend->host, &run->cgroup, &backend->resources, error) < 0)
        return -1;
    return backend->ops->create(backend, error);
}

static int create_with_files(struct run *run)
{
    struct error *error = &run->error;
    struct backend *backend = &run->backend;
    int outcome = create_sandbox(run);
    /* PID 1 goes on building the root meanwhile. */
    if (!memo_confirm()) {
        errno = ESTALE;
        return fail_errno(error, "the host's settings have changed");
    }
    if (outcome < 0 || in_place_guard(run) < 0)
        return -1;
    const struct build *build = run->request->build;
    return build ? workspace_fill_built(&run->workspace, &backend->sandbox, build->input_copies,
                                        build->program, error)
                 : workspace_fill(&run->workspace, &backend->sandbox, error);
}

static void destroy(struct run *run)
{
    mount_watcher_stop(run);
    if (run->backend.ops)
        run->backend.ops->destroy(&run->backend);
    reuse_release(&run->backend.resources);
    proxy_stop(&run->proxy, run->result);
    ports_close(run);
    in_place_close(run);
    home_release(run);
}

int run_start(struct run *run)
{
    /* First, or a user is told to get a cgroup for an isolation that cannot use it. */
    if (isolation_check(run->request, &run->error) < 0 ||
        cgroup_open_for(&run->cgroup, &run->request->profile.limits, &run->error) < 0)
        return -1;
    /* Only where a second try costs little, and the first leaves no trace. */
    if (run->lifetime == &single_run && !has_work_tree(run->request))
        memo_defer_checks();
    for (int tries = 1; create_with_files(run) < 0; tries++) {
        /* ESTALE means that one of the caller's files was replaced between its check and its use. */
        if ((run->error.number != ESTALE && run->error.detail != STAGE_LAYER) || tries == MAX_CREATE_TRIES)
            return -1;
        run->request->lacks_overlay |= run->error.detail == STAGE_LAYER;
        destroy(run);
    }
    run_add_warnings(run);
    return signals_pending_cancel() ? -1 : run->lifetime->start(run);
}

int run_renew(struct run *run)
{
    struct result *result = run->result, fresh = {.exit_code = -1,
                                                  .limits = &run->policy.spec.limits,
                                                  .lists_changes = result->lists_changes};
    destroy(run);
    memcpy(fresh.id, result->id, sizeof fresh.id);
    *result = fresh;
    run->backend = (struct backend){0};
    run->limiter = (struct limiter){0};
    policy_start(&run->policy, run->request);
    if (cgroup_close(&run->cgroup, &run->error) < 0)
        return -1;
    return run->lifetime->renew ? run->lifetime->renew(run) : 0;
}

void run_add_warnings(struct run *run)
{
    FOR_EACH (warning, run->policy.warnings)
        PUSH(run->result->warnings, *warning);
    FOR_EACH (warning, run->workspace.warnings)
        PUSH(run->result->warnings, *warning);
}

int run_open_destination(struct run *run)
{
    const struct output_spec *output = &run->policy.job.output;
    if (run->destination >= 0)
        return 0;
    if (output_open_destination(output, &run->destination, &run->error) < 0)
        return -1;
    /* The files may be those of the session's earlier steps. */
    if (!run->request->session || run->request->session->step <= 1)
        output_say_if_occupied(output, &run->request->caller);
    return 0;
}

int run_record_start(struct run *run)
{
    int scratch = run->backend.sandbox.storage[STORAGE_SCRATCH];
    if (run_open_destination(run) < 0 || in_place_begin(run) < 0 ||
        (!run->request->is_build &&
         job_snapshot_take(&run->snapshot, &run->policy.spec, &run->policy.job.output.collect, scratch,
                           run->backend.sandbox.storage[STORAGE_ROOT], &run->error) < 0))
        return -1;
    run->snapshot.is_exported = run->backend.exports_job;
    if (run->audit_file.folder < 0 || run->has_start_record)
        return 0;
    scoped_fd copies = workspace_open_inputs(&run->backend.sandbox);
    run->has_start_record =
        audit_start(&run->audit_file, &run->policy, copies, run->result, &run->error) == 0;
    return run->has_start_record ? 0 : -1;
}

int run_spawn(struct run *run)
{
    if (ports_open(run) < 0 || run->backend.ops->spawn(&run->backend, run->proxy.control, &run->error) < 0)
        return -1;
    run->limiter.copied_bytes = run->workspace.bytes;
    run->supervisor = supervisor_new(&run->backend, &run->limiter, run->session);
    supervisor_watch_guard(run->supervisor, run->in_place.guard, run->in_place.writes);
    supervisor_watch_proxy(run->supervisor, run->proxy.pid, run->proxy.control, run->proxy.names);
    mount_watcher_schedule(run);
    return ports_serve(run);
}

bool run_await_engine(struct run *run)
{
    struct result *result = run->result;
    nanoseconds timeout = run->backend.start_timeout;
    if (timeout && !supervisor_wait(run->supervisor, -1, timeout, "the engine did not start in time")) {
        result->accelerator = result->memory_by = result->processes_by = result->cpus_by = result->disk_by =
            NULL;
        return false;
    }
    result->isolation = isolation_name(run->policy.spec.isolation);
    return true;
}

void run_collect(struct run *run, int scratch)
{
    const struct output_spec *output = &run->policy.job.output;
    if (output->has_value)
        output_take_value(scratch, run->policy.spec.limits.kept_stdout, run->result);
    if (unfinished_allow_delivery(output, run->result))
        output_collect(output, &run->request->caller, &run->snapshot, scratch, run->destination, run->result);
}

bool run_supervise(struct run *run)
{
    struct result *result = run->result;
    if (!run_await_engine(run))
        return false;
    supervisor_run_job(run->supervisor);
    proxy_stop(&run->proxy, result);
    return result->status != STATUS_CANCELLED;
}

void run_job(struct run *run)
{
    struct result *result = run->result;
    if (!run_supervise(run) || (run->lifetime->is_repeated && run->lifetime->is_repeated(run)))
        return;
    enum run_status job_status = result->status;
    int scratch = run->backend.sandbox.storage[STORAGE_SCRATCH];
    result->lost_files = run->backend.lost_output && run->destination >= 0;
    if (run->backend.lost_output)
        PUSH(result->warnings, "the guest had to be killed, so its " OUT_FOLDER " is lost");
    else
        run_collect(run, scratch);
    changes_bring_back(&run->policy.spec, &run->policy.job, &run->request->caller, &run->snapshot, scratch,
                       job_status, result);
}

/* A try that will be made again is no run. It is logged only if its start already has been. */
static void withdraw(struct run *run)
{
    struct result *result = run->result;
    result->message =
        arena_format("the job did not start, and is queued again as a new run: %s", result->message);
    result->isolation = NULL;
    if (!run->has_start_record)
        close_fd(&run->audit_file.folder);
}

void run_close(struct run *run, int outcome)
{
    struct result *result = run->result;
    if (outcome < 0 && signals_pending_cancel())
        result_set_cancelled(result, signals_pending_cancel());
    else if (outcome < 0)
        result_set_error(result, &run->error);
    result->met_shortage |= outcome < 0 && result->status == STATUS_ERROR && is_shortage(run->error.number);
    if (result->met_shortage && run->request->may_retry)
        withdraw(run);
    in_place_end(run);
    hints_add(run);
    if (!run->request->is_build || result->status != STATUS_OK)
        warn_of_lowered_limits(&run->request->profile, result);
    destroy(run);
    if (run->backend.resources.stdin_file > 0)
        stdin_file_finish(run->request->caller.stdin_fd, run->backend.resources.stdin_file);
    if (run->lifetime->finish)
        run->lifetime->finish(run);
    if (run->request->build && !run->request->case_of)
        build_add_output(run->request->build, result);
    /* Not the spec's, which after a failed build is the build's. */
    struct output_spec output = output_spec_of(run->request);
    output_warn_of_earlier_files(&output, result);
    if (cgroup_close(&run->cgroup, &run->error) < 0)
        PUSH(result->warnings, arena_string(run->error.text));
    if (run->audit_file.folder >= 0 && audit_end(&run->audit_file, run->request, result, &run->error) < 0 &&
        result->isolation)
        result->log_failure = arena_format("THE END OF THIS RUN IS NOT LOGGED: %s", run->error.text);
    close_fd(&run->audit_file.folder);
    close_fd(&run->destination);
}

static int start_single_run(struct run *run)
{
    return run_record_start(run) < 0 ? -1 : run_spawn(run);
}

const struct lifetime single_run = {.start = start_single_run};

static int build_and_run(struct run *run)
{
    if (request_needs_build(run->request) && !run->request->build && build_run(run) < 0)
        return -1;
    if (run->result->in_build)
        return 0;
    if (run_start(run) < 0)
        return -1;
    run_job(run);
    return 0;
}

void run(const struct request *request, struct result *result)
{
    struct request *own = memcpy(arena_alloc(sizeof *request), request, sizeof *request);
    const struct lifetime *lifetime = request->session ? step_lifetime(request) : &single_run;
    struct run *run = run_new(lifetime, own, result);
    if (lifetime->enter)
        lifetime->enter(run);
    int outcome = run_open_log(run) < 0 ? -1 : (lifetime->execute ? lifetime->execute : build_and_run)(run);
    if (lifetime->leave)
        lifetime->leave(run);
    run_close(run, outcome);
}
