/* The supervisor of a live session's interpreter, which the session's server forks. It hears only from steps,
 * which the server has admitted. It runs for hours, so a step must leave nothing behind in it. */
#include "run/session/live.h"

#include "supervise/background.h"
#include "supervise/steps.h"
#include "util/fd.h"
#include "util/signals.h"
#include "util/units.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { STOP_TIMEOUT_MS = 1000, KEPT_BETWEEN_STEPS = 8192 };

struct step {
    int socket;   /* -1 between steps */
    int pipes[2]; /* its own, or -1 */
    long mark;
    uint64_t timeout_ms;
    nanoseconds deadline, repeat_at, kill_at;
    bool is_last; /* it has no code, and only waits for the interpreter to end */
};

static void interrupt(struct run *run, struct step *step)
{
    if (step->kill_at != NEVER)
        return;
    run->backend.ops->interrupt_step(&run->backend, step->mark);
    nanoseconds grace = MAX(INTERRUPT_TIMEOUT, (nanoseconds)run->policy.spec.limits.grace_ms * MILLISECOND);
    step->kill_at = clock_now() + grace;
    step->deadline = NEVER;
    /* The first may come before the loader has begun the step. */
    step->repeat_at = clock_now() + grace / 2;
}

static bool end_step(struct run *run, struct step *step)
{
    supervisor_read_background(run->supervisor, step->pipes);
    if (step->deadline != NEVER && !supervisor_await_writers(run->supervisor, step->socket, step->deadline))
        return false;
    if (!supervisor_await_counts(run->supervisor))
        return false;
    if (!supervisor_measure_step(run->supervisor))
        return supervisor_watch(run->supervisor, -1, NEVER);
    supervisor_end_step(run->supervisor);
    report_send(step->socket, REPORT_STEP_ENDED, run->result, run->proxy.stats, NULL, 0);
    return true;
}

/* Returns false if the interpreter has ended. */
static bool serve_step(struct run *run, struct step *step)
{
    struct supervisor *supervisor = run->supervisor;
    int streams[3] = {run->backend.sandbox.stdin_pipe[1]};
    /* Before the step has the streams, or its first command could be taken for an earlier step's. */
    step->mark = run->backend.ops->mark_step ? run->backend.ops->mark_step(&run->backend) : 0;
    supervisor_detach_streams(supervisor, streams + 1);
    report_attached(run, step->socket, streams, LENGTH(streams));
    while (supervisor_watch(supervisor, step->socket,
                            MIN(step->deadline, MIN(step->repeat_at, step->kill_at)))) {
        struct step_command command = {.kind = STEP_END};
        int pipes[2] = {-1, -1};
        bool is_silent = !becomes_readable(step->socket, 0);
        ssize_t got = is_silent ? 0 : receive_with_fds(step->socket, &command, sizeof command, pipes, 2);
        /* Nobody is left to find the end of a step whose caller has died. */
        if ((!is_silent && got != sizeof command && step->timeout_ms) || clock_now() >= step->kill_at) {
            supervisor_kill(supervisor, STATUS_CANCELLED,
                            is_silent ? "a step did not stop when it was interrupted"
                                      : "a step's caller died");
            return false;
        }
        if (is_silent && clock_now() >= step->deadline) {
            interrupt(run, step);
            report_send(step->socket, REPORT_INTERRUPTED, run->result, run->proxy.stats, NULL, 0);
        } else if (is_silent && clock_now() >= step->repeat_at) {
            run->backend.ops->interrupt_step(&run->backend, step->mark);
            step->repeat_at = NEVER;
        } else if (is_silent) {
            continue;
        } else if (command.kind == STEP_START) {
            memcpy(step->pipes, pipes, sizeof pipes);
            if (pipes[0] >= 0)
                supervisor_keep_streams(supervisor);
            step->timeout_ms = command.timeout_ms;
            step->deadline = clock_now() + (nanoseconds)command.timeout_ms * MILLISECOND;
            supervisor_start_step(supervisor, command.cpu_time_ms);
        } else if (command.kind == STEP_INTERRUPT) {
            interrupt(run, step);
        } else if (command.kind == STEP_PRINTED_TOO_MUCH) {
            supervisor_kill(supervisor, STATUS_STREAM, NULL);
            return false;
        } else {
            return end_step(run, step);
        }
    }
    return false;
}

static struct step accept_step(int channel)
{
    struct step step = {
        .socket = -1, .pipes = {-1, -1}, .deadline = NEVER, .repeat_at = NEVER, .kill_at = NEVER};
    char kind;
    if (receive_with_fds(channel, &kind, 1, &step.socket, 1) != 1 || step.socket < 0)
        _exit(EXIT_OWN_FAILURE);
    step.is_last = kind == ATTACH_TO_FINISH;
    return step;
}

/* The end of the loader's input makes it exit, as at the end of a script. */
static void finish(struct run *run, const struct step *step)
{
    struct step_command command = {0};
    read_some(step->socket, &command, sizeof command);
    close_fd(&run->backend.sandbox.stdin_pipe[1]);
    supervisor_wind_up(run->supervisor, clock_now() + (nanoseconds)command.timeout_ms * MILLISECOND);
}

/* Returns the step that was running when the interpreter ended, if one was. */
static struct step serve(struct run *run, int channel)
{
    supervisor_begin_steps(run->supervisor);
    run->result->out.keep = run->result->err.keep = KEPT_BETWEEN_STEPS;
    close_fd(&run->backend.sandbox.stdin_pipe[0]);
    while (supervisor_watch(run->supervisor, channel, NEVER)) {
        struct step step = accept_step(channel);
        if (step.is_last)
            finish(run, &step);
        if (step.is_last || !mount_watcher_catch_up(run) || !serve_step(run, &step))
            return step;
        close(step.socket);
    }
    return (struct step){.socket = -1};
}

/* Only the files matter, and not how the interpreter exits. */
static void judge_last_step(struct result *result)
{
    size_t count = result->unfinished.count;
    if (count)
        result_set(result, STATUS_OUTPUT_REJECTED,
                   arena_format("%.300s%s may be unfinished, because a process was killed with it open",
                                result->unfinished.items[0],
                                count > 1 ? arena_format(" (and %zu more)", count - 1) : ""));
    else if (!status_is_jobs_own(result->status))
        result_set(
            result, STATUS_OUTPUT_REJECTED,
            arena_format("a file may be unfinished, because the interpreter did not exit by itself: %s",
                         result->message));
}

static int read_profile(int file, struct profile *profile)
{
    static struct buffer packed = {.limit = GIB};
    scoped_fd closed = file;
    if (lseek(closed, 0, SEEK_SET) < 0 || buffer_read(&packed, closed) < 0)
        return -1;
    struct unpacker in = {packed.data, packed.length, false};
    profile_unpack(profile, &in);
    return unpacked_whole(&in) ? 0 : -1;
}

static _Noreturn void become_supervisor(const struct request *opening, const struct server_answer *state,
                                        const int fds[INTERPRETER_FDS], int channel)
{
    static const struct lifetime interpreter = {.prepare = step_borrow_files, .start = run_spawn};
    static struct session session;
    static struct request request;
    static struct result result;
    struct error error;
    struct step step = {.socket = -1};
    session = (struct session){.server = -1,
                               .scratch = fds[STORAGE_SCRATCH],
                               .copies = fds[STORAGE_STORE],
                               .image_root = fds[STORAGE_ROOT],
                               .identity = state->identity,
                               .network_bytes = state->network_bytes,
                               .network_requests = state->network_requests};
    request = (struct request){.kind = JOB_STEPS,
                               .session = &session,
                               .others_data = opening->others_data,
                               .wants_result = true,
                               .caller = {.stdin_fd = -1, .captures = true, .hangup_fd = channel}};
    result_init(&result);
    /* Version managers go by the current folder. It may be gone by now. */
    if (close_all_but((int[]){0, 1, 2, channel, session.scratch, session.copies, session.image_root,
                              fds[INTERPRETER_PROFILE]},
                      8) < 0 ||
        (request.caller.signal_fd = signals_take_over()) < 0 ||
        (opening->first_folder && chdir(opening->first_folder) < 0 && chdir("/") < 0) ||
        records_read(&request, &error) < 0 || read_profile(fds[INTERPRETER_PROFILE], &request.profile) < 0)
        _exit(EXIT_OWN_FAILURE);
    request.kind = request.profile.session.parallel.value ? JOB_PARALLEL : JOB_STEPS;
    request.profile.terminal.value = TERMINAL_NO; /* a step may have one of its own */
    /* PID 1's own deadline is for the whole run, and the output belongs to the steps. */
    request.profile.limits.timeout_ms = request.profile.session.lifetime_ms;
    request.profile.output.dir.value = NULL;
    struct run *run = run_new(&interpreter, &request, &result);
    if (request.kind == JOB_PARALLEL)
        run->backend.resources = (struct resources){.init = &init_for_orders, .channel_type = SOCK_SEQPACKET};
    int outcome = run_start(run);
    socket_list running = {0};
    bool is_up = outcome == 0 && chdir("/") == 0 && run_await_engine(run);
    if (is_up && request.kind == JOB_STEPS) {
        step = serve(run, channel);
    } else if (is_up) {
        running = parallel_serve(run, channel, &step.socket);
        if ((step.is_last = step.socket >= 0))
            finish(run, &step);
    }
    if (step.is_last)
        judge_last_step(&result);
    run_close(run, outcome);
    /* run_close has put the proxy's refusals in the result, and the report takes them from its rows. */
    if (run->proxy.stats)
        memset(run->proxy.stats->refusals, 0, sizeof run->proxy.stats->refusals);
    FOR_EACH (socket, running)
        report_send(*socket, REPORT_INTERPRETER_ENDED, &result, run->proxy.stats, NULL, 0);
    while (!result.cancel_signal &&
           (step.socket < 0 ||
            report_send(step.socket, REPORT_INTERPRETER_ENDED, &result, run->proxy.stats, NULL, 0) < 0)) {
        if (!readable_unless_cancelled(channel, NEVER))
            break;
        step = accept_step(channel);
    }
    _exit(0);
}

void interpreter_start(struct interpreter *interpreter, const struct request *opening,
                       const struct server_answer *state, const int fds[INTERPRETER_FDS])
{
    scoped_fd theirs = -1;
    if (make_socket_pair(SOCK_SEQPACKET, &interpreter->channel, &theirs) < 0)
        return;
    pid_t server = getpid(), pid = fork();
    if (pid == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == server)
        become_supervisor(opening, state, fds, theirs);
    if (pid == 0)
        _exit(EXIT_OWN_FAILURE);
    if (pid < 0)
        close_fd(&interpreter->channel);
    interpreter->pid = MAX(pid, 0);
}

void interpreter_stop(struct interpreter *interpreter)
{
    if (!interpreter->pid)
        return;
    scoped_fd process = open_pidfd(interpreter->pid);
    close_fd(&interpreter->channel);
    kill(interpreter->pid, SIGTERM);
    kill(interpreter->pid, SIGCONT);
    if (!becomes_readable(process, STOP_TIMEOUT_MS))
        kill(interpreter->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(interpreter->pid, NULL, 0));
    interpreter->pid = 0;
}
