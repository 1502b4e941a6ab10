/* The lifetime of a step in a live session. It runs in the caller's process, and is the backend under which
 * the ordinary supervisor watches the step. All that it takes from the job is where the output ends, and an
 * exit code. */
#include "run/session/live.h"

#include "supervise/steps.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/units.h"

#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>

struct step {
    struct attachment link; /* first, so that it leads to the whole */
    struct run *run;
    struct backend backend;
    int code_pipe;
    struct buffer code; /* what the loader has yet to be sent */
    struct end_marker markers[2];
    struct capture background; /* goes before the step's own stderr, so that clipping keeps the end of that */
    nanoseconds give_up_at;    /* on the interpreter's supervisor */
    bool is_stopping, has_own_pipes;
};

static void add_field(struct buffer *out, const char *text)
{
    buffer_add(out, text, strlen(text) + 1);
}

/* src/README.md describes these fields. */
static void pack_step(struct step *step, const char *stdin_path, const char *code)
{
    const struct policy *policy = &step->run->policy;
    const struct request *request = policy->request;
    struct buffer *out = &step->code;
    bool is_command = request->kind == JOB_COMMAND;
    add_field(out, step->markers[0].text);
    add_field(out, is_command ? "command" : "code");
    add_field(out, request->kind == JOB_FILE ? path_join(input_folder(&policy->spec), policy->spec.job_file)
                                             : arena_format("<step-%" PRIu64 ">", request->session->step));
    add_field(out, stdin_path);
    add_field(out, code);
    add_field(out, format_count(policy->variables.count).text);
    FOR_EACH (variable, policy->variables)
        add_field(out, arena_format("%s=%s", variable->label, variable->value));
    add_field(out, format_count(policy->args.count + is_command).text);
    if (is_command)
        add_field(out, policy->command);
    FOR_EACH (arg, policy->args)
        add_field(out, *arg);
}

/* The interpreter's supervisor keeps the grace, and kills the interpreter only if the step outlasts that. */
static void send_signal(struct backend *backend, enum init_command command)
{
    struct step *step = backend->state;
    if (step->is_stopping && backend->result->status != STATUS_STREAM)
        return;
    if (command != COMMAND_INTERRUPT && command != COMMAND_KILL)
        return;
    step_send(&step->link,
              (struct step_command){.kind = backend->result->status == STATUS_STREAM ? STEP_PRINTED_TOO_MUCH
                                                                                     : STEP_INTERRUPT});
    step->give_up_at = clock_now() + (nanoseconds)backend->spec->limits.grace_ms * MILLISECOND +
                       INTERRUPT_TIMEOUT + SUPERVISOR_TIMEOUT;
    backend->wake_at = MIN(backend->wake_at, step->give_up_at);
    step->is_stopping = true;
}

static void send_code(struct step *step)
{
    ssize_t sent = step->code.length ? write(step->code_pipe, step->code.data, step->code.length) : 0;
    if (sent > 0 || (sent < 0 && errno != EAGAIN))
        buffer_drop_front(&step->code, sent > 0 ? (size_t)sent : step->code.length);
    if (!step->code.length)
        close_fd(&step->backend.event_fd);
}

/* The loader reports only the exit code. sbxrun decides every other status. */
static struct event event_of_report(const struct step *step)
{
    const struct report *report = &step->link.report;
    const struct result *reported = &report->result;
    struct event event = {.kind = report->kind == REPORT_INTERRUPTED ? EVENT_TIMED_OUT : EVENT_GONE};
    int exit_code =
        report->kind == REPORT_STEP_ENDED ? step->markers[0].exit_code : MAX(reported->exit_code, 0);
    event.last.wait_status = reported->signal ? reported->signal : W_EXITCODE(exit_code, 0);
    if (!status_is_jobs_own(reported->status)) {
        event.status = reported->status;
        event.message = reported->message;
        event.exit_status = reported->exit_status;
    }
    return event;
}

static struct event next_event(struct backend *backend)
{
    struct step *step = backend->state;
    backend->wake_at = step->give_up_at;
    send_code(step);
    if (!step->link.has_asked_end && step->markers[0].is_found && step->markers[1].is_found)
        step_send(&step->link, (struct step_command){.kind = STEP_END});
    if (!becomes_readable(step->link.socket, 0) && clock_now() < step->give_up_at)
        return (struct event){0};
    step_receive(step->run, &step->link, 0);
    return event_of_report(step);
}

static void take_figures(struct backend *backend)
{
    const struct step *step = backend->state;
    const struct result *reported = &step->link.report.result;
    backend->result->wall_ms = reported->wall_ms;
    backend->result->cpu_ms = reported->cpu_ms;
    backend->result->peak_memory = reported->peak_memory;
}

/* What the interpreter's supervisor has read is the step's only if the step had the interpreter's streams. */
static void relay_printed(struct attachment *link)
{
    struct step *step = (struct step *)link;
    for (size_t i = 0; i < LENGTH(link->report.printed); i++) {
        scoped_buffer marked = {0};
        if (link->report.kind != REPORT_ATTACHED && !step->has_own_pipes) {
            supervisor_add_output(step->run->supervisor, i, link->report.printed[i]);
            continue;
        }
        mark_as_background(&marked, link->report.printed[i]);
        if (step->run->request->caller.captures)
            capture_add(&step->background, buffer_text(&marked), marked.length);
        else
            supervisor_add_output(step->run->supervisor, 1,
                                  (struct bytes){buffer_text(&marked), marked.length});
    }
}

static void make_supervisor(struct step *step)
{
    static const struct backend_ops ops = {
        .next_event = next_event, .signal = send_signal, .finish = take_figures};
    static const struct sandbox_spec has_no_grace;
    struct run *run = step->run;
    step->backend = (struct backend){.ops = &ops,
                                     .spec = &run->policy.spec,
                                     .job = &run->policy.job,
                                     .host = &has_no_grace,
                                     .caller = &run->request->caller,
                                     .result = run->result,
                                     .state = step,
                                     .event_fd = -1,
                                     .keeps_deadline = true};
    sandbox_clear(&step->backend.sandbox, &run->policy.spec, &run->policy.job, NULL, &(struct setup){0});
    run->supervisor = supervisor_new(&step->backend, &run->limiter, run->request->session->server);
}

/* Up to the point where the loader can be sent the step. */
static int prepare(struct step *step)
{
    struct run *run = step->run;
    struct backend *backend = &step->backend;
    scoped_buffer code = {.limit = run->policy.spec.limits.input};
    step->code_pipe = step->link.report.streams[0];
    backend->sandbox.control = step->link.socket;
    if ((backend->event_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        epoll_ctl(backend->event_fd, EPOLL_CTL_ADD, step->code_pipe,
                  &(struct epoll_event){.events = EPOLLOUT}) < 0)
        return fail_errno(&run->error, "cannot reach the session's interpreter");
    const char *stdin_path =
        step_take_files(run, &code) < 0 ? NULL : live_make_stdin(run, backend->sandbox.stdin_pipe);
    if (!stdin_path || step_begin(run) < 0)
        return -1;
    end_marker_make(&step->markers[0]);
    step->markers[1] = step->markers[0];
    pack_step(step, stdin_path, buffer_text(&code));
    return 0;
}

static int execute(struct run *run)
{
    static struct step step;
    const struct job_spec *job = &run->policy.job;
    if (step_check_options(run->request, &run->error) < 0 ||
        policy_make_for_live_step(&run->policy, run->request, &run->error) < 0)
        return -1;
    step = (struct step){.link = {.socket = -1, .on_report = relay_printed}, .run = run};
    make_supervisor(&step);
    step.background = run->result->err;
    if (step_attach(run, &step.link) < 0 || prepare(&step) < 0) {
        capture_prepend(&run->result->err, &step.background);
        return -1;
    }
    result_take_walls(run->result, &step.link.report.result);
    struct step_pipes pipes;
    step.has_own_pipes = live_make_pipes(run, step.markers[0].text, &pipes);
    supervisor_attach_streams(
        run->supervisor, step.has_own_pipes ? pipes.readers : step.link.report.streams + 1, step.markers);
    step.give_up_at = clock_now() + (nanoseconds)job->timeout_ms * MILLISECOND + SUPERVISOR_TIMEOUT;
    struct step_command start = {STEP_START, job->timeout_ms, job->cpu_time_ms};
    send_with_fds(step.link.socket, &start, sizeof start, pipes.readers, step.has_own_pipes ? 2 : 0);
    ports_follow(run, &step.link.loopback, step.link.notices);
    supervisor_run_job(run->supervisor);
    if (step.background.total)
        capture_prepend(&run->result->err, &step.background);
    if (step.has_own_pipes)
        live_remove_pipes(run, &pipes);
    if (step.link.report.kind == REPORT_INTERPRETER_ENDED) {
        run->result->state_lost = true;
        session_drop_interpreter(run->request->session);
    }
    step_collect(run);
    return 0;
}

const struct lifetime live_step = {
    .enter = step_enter, .leave = step_leave, .execute = execute, .finish = step_detach};
