/* Stops a job in steps: an interrupt, a kill by PID 1, and last a kill of PID 1 itself. */
#include "supervise/internal.h"

#include "util/fd.h"
#include "util/units.h"

#include <signal.h>

/* PID 1 gets this long to kill the job and report its usage. Then it is killed itself. */
#define INIT_TIMEOUT (500 * MILLISECOND)
/* The same, when its report is the only source of the job's status. */
#define PATIENT_INIT_TIMEOUT (10 * SECOND)
/* What a second Ctrl-C leaves of limits.grace. Some callers send each signal twice. */
#define SHORTEST_GRACE (100 * MILLISECOND)

void signal_job(const struct supervisor *supervisor, enum init_command command)
{
    supervisor->backend->ops->signal(supervisor->backend, command);
}

void set_phase(struct supervisor *supervisor, enum phase phase, nanoseconds duration)
{
    supervisor->phase = phase;
    supervisor->phase_ends = duration == NEVER ? NEVER : clock_now() + duration;
}

/* Around an engine the processes are the engine's, and the guest lists the job's. */
static void list_killed(struct supervisor *supervisor)
{
    if (supervisor->phase != RUNNING || supervisor->backend->host != supervisor->backend->spec)
        return;
    processes_list_as_killed(&supervisor->leftovers.processes, supervisor->result);
    /* No step is there to record that its files were cut short. */
    if (supervisor->limiter->is_between_steps && !supervisor->gave_up_on_leftovers &&
        !supervisor->result->cancel_signal) {
        supervisor->killed_between_steps = true;
        supervisor->leftovers.last_write = read_clock(CLOCK_REALTIME);
        leftovers_list_open_files(&supervisor->leftovers);
    }
}

static void kill_job(struct supervisor *supervisor)
{
    if (supervisor->phase >= KILLED)
        return;
    list_killed(supervisor);
    tasks_kill(&supervisor->limiter->tasks);
    signal_job(supervisor, COMMAND_KILL);
    set_phase(supervisor, KILLED, supervisor->gave_up_on_leftovers ? PATIENT_INIT_TIMEOUT : INIT_TIMEOUT);
}

/* The job has only to stop and hand over its output, and a pause would delay that. */
static void wind_down(struct supervisor *supervisor, nanoseconds duration)
{
    if (supervisor->paused)
        signal_job(supervisor, COMMAND_RESUME);
    supervisor->paused = supervisor->limiter->throttles = supervisor->limiter->wants_pause = false;
    set_phase(supervisor, INTERRUPTED, duration);
}

void await_delivery(struct supervisor *supervisor)
{
    bool is_wanted = supervisor->output_is_ready || supervisor->result->status != STATUS_CANCELLED;
    if (!is_wanted)
        kill_job(supervisor);
    else if (supervisor->phase < KILLED)
        wind_down(supervisor,
                  supervisor->output_is_ready ? READER_TIMEOUT : supervisor->backend->delivery_time);
}

static void interrupt_job(struct supervisor *supervisor)
{
    if (supervisor->phase != RUNNING)
        return;
    if (supervisor->start_timeout_message) {
        kill_job(supervisor);
        return;
    }
    FOR_EACH (observer, supervisor->observers)
        if (observer->before_stop)
            observer->before_stop(observer->context);
    list_killed(supervisor);
    signal_job(supervisor, COMMAND_INTERRUPT);
    wind_down(supervisor, (nanoseconds)supervisor->backend->host->limits.grace_ms * MILLISECOND);
}

/* Only the first verdict is recorded. */
void set_verdict(struct supervisor *supervisor, enum run_status status, const char *message)
{
    if (!supervisor->has_verdict)
        result_set(supervisor->result, status, message);
    supervisor->has_verdict = true;
}

void stop_job(struct supervisor *supervisor, enum run_status status, const char *message)
{
    set_verdict(supervisor, status, message);
    if (status == STATUS_STREAM && supervisor->backend->kill_loses_output)
        interrupt_job(supervisor);
    else
        kill_job(supervisor);
}

void time_out(struct supervisor *supervisor)
{
    if (supervisor->start_timeout_message) {
        stop_job(supervisor, STATUS_ERROR, supervisor->start_timeout_message);
        return;
    }
    set_verdict(supervisor, STATUS_TIMEOUT,
                arena_format("stopped after %s (limits.%stimeout)%s",
                             format_duration(supervisor->backend->job->timeout_ms).text,
                             supervisor->limits->are_for_build ? "build_" : "",
                             supervisor->main_has_ended
                                 ? ": the main process had ended, but others were still working"
                                 : ""));
    interrupt_job(supervisor);
}

static void abandon_readers(struct supervisor *supervisor)
{
    for (size_t i = 0; i < LENGTH(supervisor->relays); i++) {
        if (supervisor->relays[i].pending.length && !supervisor->result->reader_stalled) {
            supervisor->result->reader_stalled = true;
            PUSH(supervisor->result->warnings,
                 "the reader took no more, so the last of the output is dropped");
        }
        output_relay_abandon_reader(&supervisor->relays[i]);
    }
    supervisor->phase_ends = NEVER;
}

void cancel_job(struct supervisor *supervisor, int signal)
{
    if (supervisor->phase == INTERRUPTED && !supervisor->job_has_ended)
        supervisor->phase_ends = MIN(supervisor->phase_ends, clock_now() + SHORTEST_GRACE);
    if (!supervisor->has_verdict)
        result_set_cancelled(supervisor->result, signal);
    supervisor->result->cancel_signal = signal;
    supervisor->has_verdict = true;
    if (supervisor->phase == DEAD)
        abandon_readers(supervisor);
    if (supervisor->job_has_ended)
        kill_job(supervisor);
    interrupt_job(supervisor);
}

void on_signal(struct supervisor *supervisor, int signal)
{
    if (signal == SIGTSTP && supervisor->interactive.caller) {
        interactive_suspend(supervisor, false);
    } else if (signal == SIGTSTP) {
        /* Ctrl-Z: the job must not run on with nobody watching. */
        signal_job(supervisor, COMMAND_PAUSE);
        raise(SIGSTOP);
        signal_job(supervisor, COMMAND_RESUME);
    } else if (signal) {
        cancel_job(supervisor, signal);
    }
}

void on_phase_end(struct supervisor *supervisor)
{
    if (supervisor->phase == RUNNING) {
        time_out(supervisor);
    } else if (supervisor->phase == INTERRUPTED) {
        if (supervisor->output_is_ready)
            abandon_readers(supervisor);
        kill_job(supervisor);
    } else if (supervisor->phase == KILLED && supervisor->relays[0].marker) {
        if (supervisor->relays[0].pending.length || supervisor->relays[1].pending.length)
            abandon_readers(supervisor);
        supervisor->phase_ends = NEVER;
    } else if (supervisor->phase == KILLED) {
        kill_pidfd(supervisor->backend->sandbox.pidfd);
        if (supervisor->limiter->cgroup)
            cgroup_kill(supervisor->limiter->cgroup);
        supervisor->phase_ends = NEVER;
    } else {
        abandon_readers(supervisor);
    }
}

void on_main_ended(struct supervisor *supervisor)
{
    supervisor->main_has_ended = true;
    if (supervisor->start_timeout_message)
        kill_job(supervisor);
    else
        leftovers_start(&supervisor->leftovers,
                        supervisor->phase == RUNNING ? supervisor->phase_ends : NEVER);
}

void look_at_leftovers(struct supervisor *supervisor)
{
    bool are_held_up = supervisor->paused;
    for (size_t i = 0; i < LENGTH(supervisor->relays); i++)
        are_held_up |= supervisor->relays[i].pending.length > 0;
    if (leftovers_may_go_on(&supervisor->leftovers, are_held_up))
        return;
    supervisor->gave_up_on_leftovers = !supervisor->has_verdict;
    kill_job(supervisor);
}

void on_proxy_death(struct supervisor *supervisor)
{
    supervisor->proxy = 0;
    stop_job(supervisor, STATUS_ERROR, "the proxy died, so the job lost its connections; run it again");
}

void on_guard_failure(struct supervisor *supervisor)
{
    struct error error;
    bool has_cause = read(supervisor->guard, &error, sizeof error) == sizeof error;
    supervisor->guard = 0;
    kill_job(supervisor);
    set_verdict(supervisor, STATUS_ERROR,
                arena_format("stopped, since the project's secrets can no longer be covered: %s",
                             has_cause ? error.text : "the process that does so was killed"));
}

void on_mount_watcher(struct supervisor *supervisor)
{
    enum { MAX_WARNINGS = 16 };
    struct error error;
    ssize_t got = read(supervisor->mount_watcher, &error, sizeof error);
    /* A watcher that ends with a question unread resets the socket. Its message comes after that. */
    if (got < 0 && errno == ECONNRESET)
        got = read(supervisor->mount_watcher, &error, sizeof error);
    if (got == 1) {
        supervisor->awaits_mount_watcher = false;
        return;
    }
    if (got > 1 && (size_t)got < sizeof error) {
        string_list *warnings = &supervisor->result->warnings;
        error.text[MIN((size_t)got, sizeof error.text - 1)] = '\0';
        if (warnings->count < MAX_WARNINGS && !list_has(warnings, error.text))
            PUSH(*warnings, arena_string(error.text));
        return;
    }
    supervisor->mount_watcher = 0;
    kill_job(supervisor);
    set_verdict(supervisor, STATUS_ERROR,
                arena_format("stopped, since %s",
                             got == sizeof error ? error.text
                                                 : "the process that watches for new secrets was killed"));
}

/* The job can see its connection close, and end, before the control socket has closed. */
void check_proxy(struct supervisor *supervisor)
{
    if (supervisor->proxy &&
        (process_is_exiting(supervisor->proxy) || becomes_readable(supervisor->proxy_control, 0)))
        on_proxy_death(supervisor);
}

void apply_limiter(struct supervisor *supervisor)
{
    if (supervisor->limiter->breach != STATUS_OK && supervisor->phase != KILLED) {
        kill_job(supervisor);
        set_verdict(supervisor, supervisor->limiter->breach, limiter_explain_breach(supervisor->limiter));
    }
    /* A pause is repeated, because the job can wake itself with a timer. */
    bool wants_pause = supervisor->limiter->wants_pause || supervisor->limiter->shared_disk.wants_pause;
    if (supervisor->phase == RUNNING && (wants_pause || supervisor->paused)) {
        supervisor->paused = wants_pause;
        signal_job(supervisor, supervisor->paused ? COMMAND_PAUSE : COMMAND_RESUME);
    }
}
