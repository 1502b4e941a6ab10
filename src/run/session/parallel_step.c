/* The lifetime of a parallel step. It runs in the caller's process, and supervises one job in the session's
 * sandbox. It has the session's turn only while it puts files in or takes them out. */
#include "run/session/live.h"

#include "backend/joined/joined.h"
#include "run/session/files.h"
#include "supervise/stdin_file.h"
#include "util/fd.h"

#include <inttypes.h>

/* Beside the job's other files, which it may import. Each step needs a name of its own. */
static const char *name_code(const struct request *request)
{
    const list_setting *suffixes = &request->profile.suffixes;
    return request->kind != JOB_CODE ? NULL
                                     : arena_format("sbxrun-step-%" PRIu64 "%s", request->session->step,
                                                    suffixes->count ? suffixes->items[0].value : "");
}

static int write_code(struct run *run, int folder, const char *name)
{
    const struct bytes *code = &run->request->code;
    unlinkat(folder, name, 0);
    create_as_job(&run->policy.spec.identity);
    scoped_fd file = open_beneath(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    create_as_caller(&run->policy.spec.identity);
    if (file < 0 || write_all(file, code->data, code->length) < 0)
        return fail_errno(&run->error,
                          "cannot put the step's code in " JOB_FOLDER " (a command with -x needs no room)");
    return 0;
}

/* What a step was writing when it was stopped, if it does not deliver that itself. The lock keeps other steps
 * from delivering that before it is recorded.
 */
static struct {
    const struct session *session;
    void (*signal)(struct backend *backend, enum init_command command);
    file_id_list files;
    int lock;
} cut_short = {.lock = -1};

static void note_files_and_signal(struct backend *backend, enum init_command command)
{
    const struct output_spec *output = &backend->job->output;
    bool delivers = output->folder || output->wants_content;
    if (backend->result->status == STATUS_CANCELLED || (backend->result->status != STATUS_OK && !delivers))
        descendants_add_written_files(backend->sandbox.pidfd, &cut_short.files);
    if (cut_short.files.count && cut_short.lock < 0)
        cut_short.lock = records_lock(cut_short.session);
    cut_short.signal(backend, command);
}

static void supervise(struct run *run)
{
    static struct backend_ops ops;
    ops = *run->backend.ops;
    cut_short.session = run->request->session;
    cut_short.signal = ops.signal;
    ops.signal = note_files_and_signal;
    run->backend.ops = &ops;
    supervisor_run_job(run->supervisor);
    unfinished_record_in_out(cut_short.session, &cut_short.files);
    close_fd(&cut_short.lock);
}

static int start_job(struct run *run, int orders)
{
    struct backend *backend = &run->backend;
    *backend = (struct backend){.spec = &run->policy.spec,
                                .job = &run->policy.job,
                                .caller = &run->request->caller,
                                .result = run->result};
    if (backend->spec->stdin_kind == STDIN_FILE &&
        (backend->resources.stdin_file = stdin_file_copy(backend->caller->stdin_fd, &run->error)) < 0)
        return -1;
    return joined_start(backend, orders, &run->error);
}

/* The ceilings are the sandbox's, so the job's own status stands only if the sandbox has kept within them. */
static void hear_from_sandbox(struct run *run, struct attachment *link)
{
    struct result *result = run->result;
    const struct result *reported = &link->report.result;
    step_send(link, (struct step_command){.kind = STEP_END});
    step_receive(run, link, clock_now() + SUPERVISOR_TIMEOUT);
    result->peak_memory = reported->peak_memory;
    if (link->report.kind != REPORT_INTERPRETER_ENDED)
        return;
    result->state_lost = true;
    session_drop_interpreter(run->request->session);
    if (result->status == STATUS_CANCELLED)
        return;
    result->exit_code = -1;
    if (becomes_readable(run->request->session->server, 0))
        result_set(result, STATUS_CANCELLED, SESSION_ENDED);
    else
        result_set(result, reported->message ? reported->status : STATUS_ERROR,
                   arena_format("%s; that ended every process of the session",
                                reported->message ? reported->message : "its sandbox was stopped"));
}

static int run_in_sandbox(struct run *run, struct attachment *link)
{
    const struct session *session = run->request->session;
    scoped_fd orders = link->report.streams[0];
    int outcome = start_job(run, orders);
    server_send(session->server, (struct server_call){.kind = CALL_RELEASE}, NULL);
    if (outcome == 0) {
        result_take_walls(run->result, &link->report.result);
        run->supervisor = supervisor_new(&run->backend, &run->limiter, session->server);
        ports_follow(run, &link->loopback, link->notices);
        supervise(run);
    }
    hear_from_sandbox(run, link);
    return link->report.kind == REPORT_INTERPRETER_ENDED ? 0 : outcome;
}

static int execute(struct run *run)
{
    static struct attachment link = {.socket = -1};
    const struct request *request = run->request;
    const char *code_name = name_code(request);
    if (step_check_options(request, &run->error) < 0 ||
        policy_make_for_parallel_step(&run->policy, request, code_name, &run->error) < 0 ||
        step_attach(run, &link) < 0 || step_take_files(run, NULL) < 0 || step_begin(run) < 0)
        return -1;
    scoped_fd folder = open_beneath(request->session->scratch, SCRATCH_JOB, O_PATH | O_DIRECTORY, 0);
    int outcome = code_name && write_code(run, folder, code_name) < 0 ? -1 : run_in_sandbox(run, &link);
    if (code_name)
        unlinkat(folder, code_name, 0);
    if (outcome < 0 || run->result->status == STATUS_CANCELLED)
        return outcome;
    if (session_return(request->session, &run->error) < 0)
        return -1;
    step_collect(run);
    return 0;
}

const struct lifetime parallel_step = {
    .enter = step_enter, .leave = step_leave, .execute = execute, .finish = step_detach};
