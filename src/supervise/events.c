/* Acts on the backend's events, and makes the result once the sandbox is gone. */
#include "supervise/internal.h"

#include "util/units.h"

#include <sys/wait.h>

static void apply_verdict(struct supervisor *supervisor, const struct event *event)
{
    if (event->status == STATUS_TIMEOUT) {
        time_out(supervisor);
    } else if (event->status != STATUS_OK && !supervisor->has_verdict) {
        set_verdict(supervisor, event->status, event->message);
        supervisor->result->met_shortage = event->met_shortage;
        if (event->exit_status)
            supervisor->result->exit_status = event->exit_status;
    }
}

static void stop_clock(struct supervisor *supervisor)
{
    if (!supervisor->job_has_ended)
        supervisor->result->wall_ms = (uint64_t)((clock_now() - supervisor->started) / MILLISECOND);
    supervisor->job_has_ended = true;
}

static void on_gone(struct supervisor *supervisor, const struct event *event)
{
    supervisor->phase = DEAD;
    supervisor->last = event->last;
    stop_clock(supervisor);
    if (event->last.outlived_deadline)
        time_out(supervisor);
    limiter_finish(supervisor->limiter, &event->last);
    apply_limiter(supervisor);
    apply_verdict(supervisor, event);
    check_proxy(supervisor);
    /* An engine hides which files were open, so all that have changed since the first step count. */
    if (supervisor->backend->host != supervisor->backend->spec && supervisor->limiter->is_between_steps &&
        supervisor->has_verdict && !supervisor->result->cancel_signal)
        supervisor->killed_between_steps = true;
    if (supervisor->gave_up_on_leftovers || supervisor->killed_between_steps)
        leftovers_find_unfinished(&supervisor->leftovers, supervisor->result);
    set_phase(supervisor, DEAD, supervisor->has_verdict ? READER_TIMEOUT : NEVER);
    stdin_relay_finish(&supervisor->stdin_relay);
    for (size_t i = 0; supervisor->backend->ops->keep_pipe && i < LENGTH(supervisor->relays); i++)
        if (supervisor->relays[i].from >= 0)
            supervisor->backend->ops->keep_pipe(supervisor->backend, supervisor->relays[i].from);
}

void on_event(struct supervisor *supervisor, struct event event)
{
    switch (event.kind) {
    case EVENT_NONE:
        break;
    case EVENT_READY:
        supervisor->is_ready = true;
        break;
    case EVENT_START_FAILED:
        apply_verdict(supervisor, &event);
        break;
    case EVENT_BROKEN:
        stop_job(supervisor, event.status, event.message);
        break;
    case EVENT_TIMED_OUT:
        time_out(supervisor);
        break;
    case EVENT_STOPPED:
        interactive_on_stop(supervisor);
        break;
    case EVENT_MAIN_ENDED:
        on_main_ended(supervisor);
        break;
    case EVENT_JOB_ENDED:
        stop_clock(supervisor);
        limiter_stop_cpu_time(supervisor->limiter);
        apply_verdict(supervisor, &event);
        await_delivery(supervisor);
        break;
    case EVENT_OUTPUT_READY:
        supervisor->output_is_ready = true;
        await_delivery(supervisor);
        break;
    case EVENT_GONE:
        on_gone(supervisor, &event);
    }
}

void conclude_job(struct supervisor *supervisor)
{
    struct result *result = supervisor->result;
    int status = supervisor->last.wait_status;
    interactive_finish(supervisor);
    result->cpu_ms = limiter_cpu_ms(supervisor->limiter);
    result->peak_memory = supervisor->limiter->peak_memory;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (supervisor->backend->ops->finish)
        supervisor->backend->ops->finish(supervisor->backend);
    if (supervisor->backend->ops->explain_failure && status)
        supervisor->backend->ops->explain_failure(supervisor->backend);
    notify_finish(&supervisor->notify);
    if (supervisor->notify.restarter.has_failed && status)
        PUSH(result->warnings,
             "sbxrun could not trace a process that handles signals, so a signal may have made "
             "one of its system calls fail with EINTR; see sbxrun-security(7)");
    if (supervisor->limiter->passed_limit_unseen && !supervisor->has_verdict)
        PUSH(result->warnings,
             arena_format("the kernel's high-water mark for the job is %s, above limits.memory; "
                          "the job is not failed, since the mark also counts mapped files",
                          format_size(result->peak_memory).text));
    /* A job that was stopped has no exit code, even if it answered the interrupt with exit(0). */
    if (supervisor->has_verdict)
        return;
    if (result->signal) {
        result_set(result, STATUS_SIGNALED, arena_format("killed by %s", signal_name(result->signal)));
        result->exit_status = EXIT_SIGNAL_BASE + result->signal;
        return;
    }
    result->exit_code = WEXITSTATUS(status);
    if (result->exit_code)
        result_set(result, STATUS_FAILED, arena_format("exited with status %d", result->exit_code));
    result->exit_status = result->exit_code;
}
