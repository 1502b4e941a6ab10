#include "run/internal.h"

#include "backend/vm/host/vm.h"
#include "output/output.h"
#include "run/audit.h"
#include "run/session/session.h"
#include "util/fd.h"
#include "util/signals.h"

#include <string.h>

/* To start an engine and, in a microVM, to copy a work tree in. */
#define ENGINE_TIMEOUT (300 * SECOND)

enum { MAX_BUILD_TRIES = 10 };

struct run *run_new(struct request *request, struct result *result)
{
    struct run *run = arena_alloc(sizeof *run);
    limits_fit_to_caller(&request->profile.limits);
    run->request = request;
    run->result = result;
    run->audit_file.folder = run->cgroup.parent = run->egress.control = run->destination = -1;
    result->limits = &request->profile.limits;
    raise_descriptor_limit();
    return run;
}

int run_open_log(struct run *run)
{
    return audit_file_open(&run->audit_file, &run->request->profile.log, &run->error);
}

static int build_once(struct run *run)
{
    struct error *error = &run->error;
    if (spec_make(&run->spec, run->request, run->cgroup.parent >= 0, error) < 0 ||
        (run->request->session && session_clean_up(&run->spec, error) < 0) ||
        proxy_start(&run->egress, &run->spec, error) < 0)
        return -1;
    bool needs_engine = run->request->profile.isolation.value != ISOLATION_NAMESPACE;
    if (needs_engine && guest_spec_make(&run->outer, &run->spec, error) < 0)
        return -1;
    const struct spec *spec = needs_engine ? &run->outer : &run->spec;
    run->cgroup.limits = spec->limits;
    return sandbox_create(&run->sandbox, spec, &run->cgroup, error);
}

/* ESTALE means that one of the caller's files was replaced between its check and its use. */
int run_build(struct run *run)
{
    if (cgroup_open(&run->cgroup, &run->request->profile.limits, &run->error) < 0)
        return -1;
    for (int tries = 1; build_once(run) < 0; tries++) {
        if (run->error.number != ESTALE || tries == MAX_BUILD_TRIES)
            return -1;
        if (run->sandbox.spec)
            sandbox_destroy(&run->sandbox);
        proxy_stop(&run->egress, run->result);
    }
    return signals_pending_cancel() ? -1 : 0;
}

int run_record_start(struct run *run)
{
    if (output_open_destination(&run->request->profile.output, &run->destination, &run->error) < 0)
        return -1;
    output_tell_if_occupied(run->request);
    if (run->audit_file.folder < 0)
        return 0;
    scoped_fd copies = sandbox_open_copies(&run->sandbox);
    run->has_start_record = audit_start(&run->audit_file, &run->spec, copies, run->result, &run->error) == 0;
    return run->has_start_record ? 0 : -1;
}

void run_see_through(struct run *run, struct supervisor *supervisor)
{
    run->result->isolation = isolation_name(run->request->profile.isolation.value);
    run->result->accelerator = run->sandbox.spec->guest.accelerator;
    supervisor_job(supervisor);
    proxy_stop(&run->egress, run->result);
    if (run->result->status == STATUS_CANCELLED)
        return;
    run->result->lost_files = run->sandbox.lost_output && run->destination >= 0;
    if (run->sandbox.lost_output)
        PUSH(run->result->warnings, "the guest had to be killed, so its " OUT_FOLDER " is lost");
    else
        output_collect(run->request, run->sandbox.storage[STORAGE_SCRATCH], run->destination, run->result);
}

/* A try that is to be made again is no run. It is logged only to end a start that already is. */
static void withdraw(struct run *run)
{
    struct result *result = run->result;
    result->message =
        arena_format("the job did not start, and is queued again as a new run: %s", result->message);
    result->isolation = NULL;
    if (!run->has_start_record)
        close_fd(&run->audit_file.folder);
    if (run->has_counted_step)
        session_uncount_step(run->request->session);
}

void run_close(struct run *run, int outcome)
{
    struct result *result = run->result;
    const struct proxy_stats *stats = run->egress.stats;
    if (outcome < 0 && signals_pending_cancel())
        result_set_cancelled(result, signals_pending_cancel());
    else if (outcome < 0)
        result_set_error(result, &run->error);
    result->met_shortage |= outcome < 0 && result->status == STATUS_ERROR && is_shortage(run->error.number);
    if (result->met_shortage && run->request->may_retry)
        withdraw(run);
    if (run->sandbox.spec)
        sandbox_destroy(&run->sandbox);
    proxy_stop(&run->egress, result);
    if (run->request->session)
        session_end_step(run->request->session, stats ? stats->bytes : 0, stats ? stats->requests : 0);
    output_warn_of_earlier_files(run->request, result);
    if (cgroup_close(&run->cgroup, &run->error) < 0)
        PUSH(result->warnings, arena_string(run->error.text));
    if (run->audit_file.folder >= 0 && audit_end(&run->audit_file, run->request, result, &run->error) < 0 &&
        result->isolation)
        result->log_failure = arena_format("THE END OF THIS RUN IS NOT LOGGED: %s", run->error.text);
    close_fd(&run->audit_file.folder);
    close_fd(&run->destination);
}

static int execute(struct run *run)
{
    if (run_open_log(run) < 0 || run_build(run) < 0 || run_record_start(run) < 0 ||
        (run->request->session && session_begin_step(&run->sandbox, run->result, &run->error) < 0))
        return -1;
    run->has_counted_step = run->request->session;
    if (sandbox_launch(&run->sandbox, &run->egress, &run->error) < 0)
        return -1;
    struct result *result = run->result;
    struct supervisor *supervisor = supervisor_begin(&run->sandbox, result);
    if (!has_engine(run->sandbox.spec) || supervisor_prelude(supervisor, -1, ENGINE_TIMEOUT))
        run_see_through(run, supervisor);
    else
        result->memory_by = result->processes_by = result->cpus_by = result->disk_by = NULL;
    return 0;
}

void run(const struct request *request, struct result *result)
{
    struct run *run = run_new(memcpy(arena_alloc(sizeof *request), request, sizeof *request), result);
    run_close(run, execute(run));
}
