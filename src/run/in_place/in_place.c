/* Run by a job's supervisor. In a session, the guard may be that of a sandbox which another process started.
 */
#include "run/lifetime.h"

#include "core/filter.h"
#include "run/in_place/guard.h"
#include "run/in_place/recorder.h"
#include "util/fd.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

static bool is_in_place(const struct run *run)
{
    return run->policy.spec.workspace.is_shared;
}

int in_place_guard(struct run *run)
{
    struct in_place *state = &run->in_place;
    if (!is_in_place(run))
        return 0;
    if (!(run->policy.spec.filter & FILTER_NO_LISTENER)) {
        void *memory =
            mmap(NULL, sizeof *state->writes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return fail_errno(&run->error, "cannot start the project's guard");
        state->writes = memory;
    }
    int guard =
        guard_start(&run->policy, &run->backend.sandbox, state->writes, &state->guard_pid, &run->error);
    state->guard = MAX(guard, 0);
    return MIN(guard, 0);
}

int in_place_update(struct run *run, const string_list *too_large, struct error *error)
{
    struct guard_report report = {0};
    int outcome = guard_update(run->in_place.connection, too_large, &report, error);
    FOR_EACH (warning, report.warnings)
        PUSH(run->result->warnings, *warning);
    FOR_EACH (move, report.moved_aside)
        PUSH(run->result->warnings,
             arena_format("moved %s, since the job may have made it and your tools would run it unasked "
                          "(workdir.unprotect allows a name)",
                          *move));
    FOR_EACH (alert, report.alerts)
        PUSH(run->result->warnings, *alert);
    run->result->lost_data |= report.moved_aside.count || report.alerts.count;
    free(report.alerts.items);
    free(report.warnings.items);
    free(report.moved_aside.items);
    free(run->in_place.covers.items);
    run->in_place.covers = report.covers;
    run->in_place.has_all_covers = outcome == 0;
    return outcome;
}

int in_place_begin(struct run *run)
{
    if (!is_in_place(run))
        return 0;
    int connection = guard_connect(run->in_place.guard, &run->error);
    run->in_place.connection = MAX(connection, 0);
    run->in_place.has_had_job = true;
    return connection < 0 || in_place_update(run, NULL, &run->error) < 0 ? -1 : recorder_begin(run);
}

void in_place_end(struct run *run)
{
    struct error error;
    if (!run->in_place.connection)
        return;
    if (in_place_update(run, NULL, &error) < 0 && run->result->status != STATUS_ERROR)
        result_set_error(run->result, &error);
    recorder_end(run);
    close(run->in_place.connection);
    run->in_place.connection = 0;
}

void in_place_close(struct run *run)
{
    struct in_place *state = &run->in_place;
    in_place_end(run);
    if (state->guard)
        close(state->guard);
    /* With no job of our own, a step may still be talking to the guard while it waits for our report. */
    if (state->has_had_job && state->guard_pid > 0)
        TEMP_FAILURE_RETRY(waitpid(state->guard_pid, NULL, 0));
    state->guard = state->guard_pid = 0;
}
