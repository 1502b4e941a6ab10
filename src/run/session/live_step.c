/* The lifetime of a step in a live session. It runs in the caller's process, sends the loader the code, and
 * relays the output. All that it takes from the job is where the output ends, and an exit code. */
#include "run/session/live.h"

#include "supervise/output_relay.h"
#include "supervise/stdin_relay.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/units.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

/* Once the step is being stopped, how long its output waits for a reader that takes nothing. */
#define READER_TIMEOUT (500 * MILLISECOND)

enum { KEPT_FOR_HINTS = 16384 };
enum slot { SIGNALS, HANGUP, SERVER, SUPERVISOR, CODE, INPUT, FIRST_RELAY, SLOTS = FIRST_RELAY + 2 };

struct step {
    struct attachment link; /* first, so that it leads to the whole */
    struct run *run;
    int code_pipe;
    struct buffer code; /* what the loader has yet to be sent */
    struct end_marker markers[2];
    struct relay relays[2];
    struct stdin_relay stdin_relay;
    uint64_t allowance;
    nanoseconds give_up_at, stalled_at;
    bool is_stopping, has_ended, printed_too_much, lost_session;
};

static void add_field(struct buffer *out, const char *text)
{
    buffer_add(out, text, strlen(text) + 1);
}

/* sbxrun-agents(7) describes these fields. */
static void pack_step(struct step *step, const char *stdin_path, const char *code)
{
    const struct policy *policy = &step->run->policy;
    const struct request *request = policy->request;
    struct buffer *out = &step->code;
    bool is_command = request->kind == JOB_COMMAND;
    add_field(out, step->markers[0].text);
    add_field(out, is_command ? "command" : "code");
    add_field(out, request->kind == JOB_FILE ? path_join(policy->spec.job_folder, policy->spec.job_file)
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

static void begin_stopping(struct step *step)
{
    if (!step->is_stopping)
        step->give_up_at = clock_now() + (nanoseconds)step->run->policy.spec.limits.grace_ms * MILLISECOND +
                           INTERRUPT_TIMEOUT + SUPERVISOR_TIMEOUT;
    step->is_stopping = true;
}

static void cancel(struct step *step, int signal)
{
    if (!step->is_stopping && !step->has_ended)
        step_send(&step->link, (struct step_command){.kind = STEP_INTERRUPT});
    if (signal)
        step->run->result->cancel_signal = signal;
    begin_stopping(step);
}

static void move_output(struct step *step, struct relay *relay)
{
    bool had_reader = relay->to >= 0;
    if (!output_relay_move(relay, &step->allowance, step->has_ended) && !step->printed_too_much) {
        step->printed_too_much = true;
        step_send(&step->link, (struct step_command){.kind = STEP_PRINTED_TOO_MUCH});
        begin_stopping(step);
    }
    /* As SIGPIPE would stop a command whose reader has gone. */
    if (had_reader && relay->to < 0)
        cancel(step, 0);
    step->stalled_at = clock_now() + READER_TIMEOUT;
}

static void handle_events(struct step *step, const struct pollfd *slots)
{
    if (slots[SIGNALS].revents) {
        int signal = signals_next_cancel(slots[SIGNALS].fd);
        if (signal)
            cancel(step, signal);
    }
    if (slots[HANGUP].revents)
        cancel(step, SIGHUP);
    step->lost_session |= slots[SERVER].revents != 0;
    ssize_t sent = slots[CODE].revents ? write(step->code_pipe, step->code.data, step->code.length) : 0;
    if (sent > 0 || (sent < 0 && errno != EAGAIN))
        buffer_drop_front(&step->code, sent > 0 ? (size_t)sent : step->code.length);
    if (slots[INPUT].revents || clock_now() >= step->stdin_relay.retry_at)
        stdin_relay_move(&step->stdin_relay);
    for (size_t i = 0; i < LENGTH(step->relays); i++)
        if (slots[FIRST_RELAY + i].revents ||
            (step->has_ended && step->relays[i].from >= 0 && !step->relays[i].pending.length))
            move_output(step, &step->relays[i]);
    if (!step->has_ended && (slots[SUPERVISOR].revents || clock_now() >= step->give_up_at)) {
        step_receive(step->run, &step->link, 0);
        step->has_ended = step->link.report.kind != REPORT_INTERRUPTED;
        if (step->link.report.kind != REPORT_STEP_ENDED)
            begin_stopping(step);
    }
    if (!step->link.has_asked_end && step->markers[0].is_found && step->markers[1].is_found) {
        step_send(&step->link, (struct step_command){.kind = STEP_END});
    }
    for (struct relay *relay = step->relays;
         step->is_stopping && clock_now() >= step->stalled_at && relay < step->relays + 2; relay++)
        if (relay->pending.length) {
            step->run->result->reader_stalled = true;
            output_relay_abandon_reader(relay);
        }
}

static void relay_step(struct step *step)
{
    const struct request *request = step->run->request;
    for (;;) {
        struct pollfd slots[SLOTS] = {
            [SIGNALS] = {request->caller.signal_fd, POLLIN, 0},
            [HANGUP] = {step->run->result->cancel_signal ? -1 : request->caller.hangup_fd, 0, 0},
            [SERVER] = {step->lost_session ? -1 : request->session->server, POLLIN, 0},
            [SUPERVISOR] = {step->has_ended ? -1 : step->link.socket, POLLIN, 0},
            [CODE] = {step->code.length ? step->code_pipe : -1, POLLOUT, 0},
            [INPUT] = stdin_relay_pollfd(&step->stdin_relay),
            [FIRST_RELAY] = output_relay_pollfd(&step->relays[0]),
            output_relay_pollfd(&step->relays[1])};
        if (step->has_ended && slots[FIRST_RELAY].fd < 0 && slots[FIRST_RELAY + 1].fd < 0)
            return;
        nanoseconds wake = MIN(step->stdin_relay.retry_at, step->has_ended ? NEVER : step->give_up_at);
        for (const struct relay *relay = step->relays; relay < step->relays + 2; relay++)
            wake = MIN(wake, relay->pending.length ? (step->is_stopping ? step->stalled_at : NEVER)
                             : step->has_ended && relay->from >= 0 ? 0
                                                                   : NEVER);
        struct timespec left = time_until(wake);
        ppoll(slots, SLOTS, wake == NEVER ? NULL : &left, NULL);
        handle_events(step, slots);
    }
}

/* Only the exit code of a step that ended in time is the loader's word. */
static void conclude(const struct step *step)
{
    const struct limits *limits = &step->run->policy.spec.limits;
    const struct result *reported = &step->link.report.result;
    struct result *result = step->run->result;
    int failure = step->relays[0].failure ? step->relays[0].failure : step->relays[1].failure;
    bool has_lost_state = step->link.report.kind == REPORT_INTERPRETER_ENDED;
    result->state_lost |= has_lost_state;
    result->wall_ms = reported->wall_ms;
    result->cpu_ms = reported->cpu_ms;
    result->peak_memory = reported->peak_memory;
    result->signal = reported->signal;
    if (result->reader_stalled)
        PUSH(result->warnings, "the reader took no more, so the last of the output is dropped");
    if (result->cancel_signal) {
        result_set_cancelled(result, result->cancel_signal);
    } else if (step->lost_session) {
        result_set(result, STATUS_CANCELLED, SESSION_ENDED);
    } else if (step->printed_too_much) {
        result_set(result, STATUS_STREAM,
                   arena_format("stopped after printing more than %s (limits.stream)",
                                format_size(limits->stream).text));
    } else if (failure) {
        result_set(result, STATUS_ERROR,
                   arena_format("cannot write the job's output: %s", strerror(failure)));
    } else if (reported->status == STATUS_TIMEOUT) {
        result_set(
            result, STATUS_TIMEOUT,
            arena_format("stopped after %s (limits.timeout)", format_duration(limits->timeout_ms).text));
    } else if (has_lost_state) {
        result_set(result, reported->status, reported->message);
        result->exit_code = reported->exit_code;
        result->exit_status = reported->exit_status;
    } else if ((result->exit_code = step->markers[0].exit_code)) {
        result_set(result, STATUS_FAILED, arena_format("exited with status %d", result->exit_code));
        result->exit_status = result->exit_code;
    }
    if (has_lost_state)
        session_drop_interpreter(step->run->request->session);
}

static void relay_printed(struct attachment *link)
{
    struct step *step = (struct step *)link;
    for (size_t i = 0; i < LENGTH(step->relays); i++)
        output_relay_add(&step->relays[i], link->report.printed[i].data, link->report.printed[i].length);
}

/* Up to the point where the loader can be sent the step. */
static int prepare(struct step *step)
{
    struct run *run = step->run;
    scoped_buffer code = {.limit = run->policy.spec.limits.input};
    int fifo[2];
    const char *stdin_path = step_take_files(run, &code) < 0 ? NULL : live_make_stdin(run, fifo);
    if (!stdin_path || step_begin(run) < 0)
        return -1;
    if (fifo[1] >= 0)
        stdin_relay_start(&step->stdin_relay, &run->request->caller, fifo);
    pack_step(step, stdin_path, buffer_text(&code));
    return 0;
}

static int execute(struct run *run)
{
    static struct step step;
    struct result *result = run->result;
    const struct request *request = run->request;
    const struct limits *limits = &run->policy.spec.limits;
    struct capture *captures[] = {&result->out, &result->err};
    if (step_check_options(request, &run->error) < 0 ||
        policy_make_for_live_step(&run->policy, request, &run->error) < 0)
        return -1;
    step = (struct step){.run = run,
                         .link = {.socket = -1, .on_report = relay_printed},
                         .stdin_relay = {.pipe = {-1, -1}, .retry_at = NEVER},
                         .allowance = limits->stream};
    result->out.keep = request->wants_result ? limits->kept_stdout : KEPT_FOR_HINTS;
    result->err.keep = request->wants_result ? limits->kept_stderr : KEPT_FOR_HINTS;
    end_marker_make(&step.markers[0]);
    step.markers[1] = step.markers[0];
    for (size_t i = 0; i < LENGTH(step.relays); i++) {
        int to = request->caller.captures ? -1 : (int)i + STDOUT_FILENO;
        output_relay_start(&step.relays[i], to, to, captures[i]);
        step.relays[i].from = -1;
        step.relays[i].marker = &step.markers[i];
    }
    if (step_attach(run, &step.link) < 0 || prepare(&step) < 0)
        return -1;
    result_take_walls(result, &step.link.report.result);
    step.code_pipe = step.link.report.streams[0];
    step.relays[0].from = step.link.report.streams[1];
    step.relays[1].from = step.link.report.streams[2];
    step.give_up_at = clock_now() + (nanoseconds)limits->timeout_ms * MILLISECOND + SUPERVISOR_TIMEOUT;
    step_send(&step.link, (struct step_command){STEP_START, limits->timeout_ms, limits->cpu_time_ms});
    relay_step(&step);
    stdin_relay_finish(&step.stdin_relay);
    conclude(&step);
    step_collect(run);
    return 0;
}

const struct lifetime live_step = {.execute = execute, .finish = step_detach};
