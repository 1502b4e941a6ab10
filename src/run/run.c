#include "run/run.h"

#include "base/fd.h"
#include "base/signals.h"
#include "engine/engine.h"
#include "output/output.h"
#include "report/audit.h"
#include "watch/watch.h"

struct run {
    const struct request *request;
    struct result *result;
    struct journal journal;
    struct cgroup cgroup;
    struct plan plan;
    struct egress egress;
    int destination;
};

static int log_start(const struct run *run, const struct sandbox *sandbox, struct error *error)
{
    if (run->journal.folder < 0)
        return 0;
    scoped_fd copies = open_beneath(sandbox->storage[STORAGE_STORE], STORE_INPUTS, O_PATH, 0);
    return audit_start(&run->journal, &run->plan, copies, run->result, error);
}

static int execute(struct run *run, struct error *error)
{
    struct sandbox sandbox;
    bool started = sandbox_create(&sandbox, &run->plan, &run->cgroup, error) == 0 &&
                   !signals_pending_cancel() && log_start(run, &sandbox, error) == 0 &&
                   sandbox_launch(&sandbox, &run->egress, error) == 0;
    if (started) {
        run->result->isolation = "namespace";
        watch_job(&sandbox, run->result);
        egress_stop(&run->egress, run->result);
        if (run->result->status != STATUS_CANCELLED)
            output_collect(run->request, sandbox.storage[STORAGE_SCRATCH], run->destination, run->result);
    }
    sandbox_destroy(&sandbox);
    return started ? 0 : -1;
}

static int prepare(struct run *run, struct error *error)
{
    const struct profile *profile = &run->request->profile;
    raise_descriptor_limit();
    if (journal_open(&run->journal, &profile->log, error) < 0 ||
        cgroup_open(&run->cgroup, &profile->limits, error) < 0 ||
        plan_make(&run->plan, run->request, run->cgroup.parent >= 0, error) < 0 ||
        egress_start(&run->egress, &run->plan, error) < 0)
        return -1;
    return output_open_destination(&profile->output, &run->destination, error);
}

void run(const struct request *request, struct result *result)
{
    struct run run = {
        .request = request, .result = result, .cgroup.parent = -1, .egress.control = -1, .destination = -1};
    struct error error;
    result->limits = &request->profile.limits;
    if (prepare(&run, &error) < 0 || execute(&run, &error) < 0) {
        if (signals_pending_cancel())
            result_set_cancelled(result, signals_pending_cancel());
        else
            result_set_error(result, &error);
    }
    egress_stop(&run.egress, result);
    if (cgroup_close(&run.cgroup, &error) < 0)
        PUSH(result->warnings, keep_string(error.text));
    if (run.journal.folder >= 0 && audit_end(&run.journal, request, result, &error) < 0 && result->isolation)
        result->log_failure = keep_format("THE END OF THIS RUN IS NOT LOGGED: %s", error.text);
    close_fd(&run.journal.folder);
    close_fd(&run.destination);
}
