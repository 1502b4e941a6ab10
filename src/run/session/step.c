/* The lifetime of a session's step: an ordinary run that borrows the session's scratch and inputs. */
#include "run/session/internal.h"

#include "run/session/files.h"
#include "util/fd.h"
#include "util/units.h"

#include <inttypes.h>
#include <sys/statfs.h>

enum { STEPS_WARNED = 5 };

static struct step_mark mark;

const struct lifetime *step_lifetime(const struct request *request)
{
    const struct session_settings *settings = &request->profile.session;
    return settings->live.value ? &live_step : settings->parallel.value ? &parallel_step : &session_step;
}

void step_enter(struct run *run)
{
    host_edits_bring_in(run->request, run->result);
    mark = unfinished_begin_step(run->request->session);
}

void step_leave(struct run *run)
{
    unfinished_end_step(run->request->session, mark, run->result);
}

int step_borrow_files(struct run *run)
{
    const struct session *session = run->request->session;
    struct statfs disk;
    if (session_clean_up(&run->policy, &run->error) < 0)
        return -1;
    run->session = session->server;
    run->backend.resources.scratch = session->scratch;
    run->backend.resources.copies = session->copies;
    run->backend.resources.root = session->image.folder ? session->image_root : 0;
    run->limiter.has_earlier_files = true;
    run->limiter.starts_full =
        fstatfs(session->scratch, &disk) == 0 && (disk.f_bfree == 0 || disk.f_ffree == 0);
    return run->policy.runs_session_file ? job_file_find(&run->policy, &run->error) : 0;
}

void warn_of_last_steps(const struct request *request, struct result *result)
{
    uint64_t most = request->profile.session.max_steps.value, left = excess(most, request->session->step);
    const char *collect = arena_format(HOW_TO_COLLECT, request->session->id);
    if (!left)
        PUSH(result->warnings, arena_format("this was the session's last step (session.max_steps); only %s "
                                            "can now take out the files in " JOB_FOLDER,
                                            collect));
    else if (left <= MIN(STEPS_WARNED, most / 2))
        PUSH(result->warnings,
             arena_format("the session has %" PRIu64
                          " step%s left (session.max_steps); use one to copy what you need to " OUT_FOLDER,
                          left, left > 1 ? "s" : ""));
}

static int start(struct run *run)
{
    if (run_record_start(run) < 0 || records_add_inputs(run) < 0 ||
        clear_for_new_inputs(&run->policy, &run->error) < 0 ||
        session_begin_sandbox(run->request->session, !run->is_counted, run->backend.sandbox.pidfd,
                              &run->error) < 0)
        return -1;
    run->is_counted = true;
    warn_of_last_steps(run->request, run->result);
    return run_spawn(run);
}

static void finish(struct run *run)
{
    const struct proxy_stats *stats = run->proxy.stats;
    struct server_call end = {.kind = CALL_END,
                              .network_bytes = stats ? stats->bytes : 0,
                              .network_requests = stats ? stats->requests : 0};
    int *server = &run->request->session->server;
    if (run->is_counted && run->result->met_shortage && run->request->may_retry)
        server_send(*server, (struct server_call){.kind = CALL_UNCOUNT}, NULL);
    server_send(*server, end, NULL);
    close_fd(server);
}

static int renew(struct run *run)
{
    return session_renew(run->request->session, &run->error);
}

const struct lifetime session_step = {.enter = step_enter,
                                      .leave = step_leave,
                                      .prepare = step_borrow_files,
                                      .start = start,
                                      .finish = finish,
                                      .renew = renew};
