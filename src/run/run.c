#include "run/parts.h"

#include "base/fd.h"
#include "base/signals.h"
#include "guest/guest.h"
#include "output/output.h"
#include "report/audit.h"
#include "session/session.h"

#include <string.h>

/* To start an engine and, in a microVM, to copy a work tree in. */
#define ENGINE_PATIENCE (300 * SECOND)

enum { MAX_BUILD_TRIES = 10 };

struct run *run_new(struct request *request, struct result *result)
{
    struct run *run = keep_zeroed(sizeof *run);
    limits_fit_to_caller(&request->profile.limits);
    run->request = request;
    run->result = result;
    run->journal.folder = run->cgroup.parent = run->egress.control = run->destination = -1;
    result->limits = &request->profile.limits;
    raise_descriptor_limit();
    return run;
}

int run_open_log(struct run *run)
{
    return journal_open(&run->journal, &run->request->profile.log, &run->error);
}

static int build_once(struct run *run)
{
    struct error *error = &run->error;
    if (plan_make(&run->plan, run->request, run->cgroup.parent >= 0, error) < 0 ||
        (run->request->session && session_tidy(&run->plan, error) < 0) ||
        egress_start(&run->egress, &run->plan, error) < 0)
        return -1;
    bool needs_engine = run->request->profile.isolation.value != ISOLATION_NAMESPACE;
    if (needs_engine && guest_plan_make(&run->outer, &run->plan, error) < 0)
        return -1;
    const struct plan *plan = needs_engine ? &run->outer : &run->plan;
    run->cgroup.limits = plan->limits;
    return sandbox_create(&run->sandbox, plan, &run->cgroup, error);
}

/* ESTALE means that one of the caller's files was replaced between its check and its use. */
int run_build(struct run *run)
{
    if (cgroup_open(&run->cgroup, &run->request->profile.limits, &run->error) < 0)
        return -1;
    for (int tries = 1; build_once(run) < 0; tries++) {
        if (run->error.number != ESTALE || tries == MAX_BUILD_TRIES)
            return -1;
        if (run->sandbox.plan)
            sandbox_destroy(&run->sandbox);
        egress_stop(&run->egress, run->result);
    }
    return signals_pending_cancel() ? -1 : 0;
}

int run_admit(struct run *run)
{
    if (output_open_destination(&run->request->profile.output, &run->destination, &run->error) < 0)
        return -1;
    output_tell_if_occupied(run->request);
    if (run->journal.folder < 0)
        return 0;
    scoped_fd copies = sandbox_open_copies(&run->sandbox);
    run->has_start_record = audit_start(&run->journal, &run->plan, copies, run->result, &run->error) == 0;
    return run->has_start_record ? 0 : -1;
}

void run_see_through(struct run *run, struct watch *watch)
{
    run->result->isolation = isolation_name(run->request->profile.isolation.value);
    run->result->accelerator = run->sandbox.plan->guest.accelerator;
    watch_job(watch);
    egress_stop(&run->egress, run->result);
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
        keep_format("the job did not start, and is queued again as a new run: %s", result->message);
    result->isolation = NULL;
    if (!run->has_start_record)
        close_fd(&run->journal.folder);
    if (run->has_counted_step)
        session_uncount_step(run->request->session);
}

void run_close(struct run *run, int outcome)
{
    struct result *result = run->result;
    const struct ledger *ledger = run->egress.ledger;
    if (outcome < 0 && signals_pending_cancel())
        result_set_cancelled(result, signals_pending_cancel());
    else if (outcome < 0)
        result_set_error(result, &run->error);
    result->met_shortage |= outcome < 0 && result->status == STATUS_ERROR && is_shortage(run->error.number);
    if (result->met_shortage && run->request->may_retry)
        withdraw(run);
    if (run->sandbox.plan)
        sandbox_destroy(&run->sandbox);
    egress_stop(&run->egress, result);
    if (run->request->session)
        session_end_step(run->request->session, ledger ? ledger->bytes : 0, ledger ? ledger->requests : 0);
    output_warn_of_earlier_files(run->request, result);
    if (cgroup_close(&run->cgroup, &run->error) < 0)
        PUSH(result->warnings, keep_string(run->error.text));
    if (run->journal.folder >= 0 && audit_end(&run->journal, run->request, result, &run->error) < 0 &&
        result->isolation)
        result->log_failure = keep_format("THE END OF THIS RUN IS NOT LOGGED: %s", run->error.text);
    close_fd(&run->journal.folder);
    close_fd(&run->destination);
}

static int execute(struct run *run)
{
    if (run_open_log(run) < 0 || run_build(run) < 0 || run_admit(run) < 0 ||
        (run->request->session && session_begin_step(&run->sandbox, run->result, &run->error) < 0))
        return -1;
    run->has_counted_step = run->request->session;
    if (sandbox_launch(&run->sandbox, &run->egress, &run->error) < 0)
        return -1;
    struct result *result = run->result;
    struct watch *watch = watch_begin(&run->sandbox, result);
    if (!has_engine(run->sandbox.plan) || watch_prelude(watch, -1, ENGINE_PATIENCE))
        run_see_through(run, watch);
    else
        result->memory_by = result->processes_by = result->cpus_by = result->disk_by = NULL;
    return 0;
}

void run(const struct request *request, struct result *result)
{
    struct run *run = run_new(memcpy(keep_zeroed(sizeof *request), request, sizeof *request), result);
    run_close(run, execute(run));
}
