/* What PID 1 and a guest report, and the result that follows from it. */
#include "supervise/internal.h"

#include "result/verdict_text.h"
#include "util/units.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

static void on_exec_failure(struct supervisor *supervisor, const struct init_report *report)
{
    struct error error;
    explain_failed_start(report, &error);
    if (!supervisor->stopped) {
        result_set_error(supervisor->result, &error);
        supervisor->result->met_shortage = !report->job_has_started && is_shortage(report->error_number);
    }
    supervisor->stopped = true;
}

/* Returns false when there is no more to hear for now. */
bool hear_guest(struct supervisor *supervisor)
{
    struct guest_state *news = &supervisor->guest;
    struct guest_message note;
    ssize_t got = supervisor->guest_is_silent
                      ? 0
                      : recv(supervisor->sandbox->channel, &note, sizeof note, MSG_DONTWAIT);
    if (got < 0 && errno == ECONNRESET)
        return true; /* it left a note of ours unread */
    if (got != sizeof note) {
        supervisor->guest_is_silent = got >= 0 || errno != EAGAIN;
        return false;
    }
    if (!guest_take_note(news, &note, &supervisor->result->blocked)) {
        supervisor->guest_is_silent = true;
        stop_job(supervisor, STATUS_ERROR,
                 arena_format("the %s engine failed: %s",
                              isolation_name(supervisor->sandbox->spec->guest.isolation), news->message));
        return false;
    }
    if (note.kind == GUEST_ENDED) {
        supervisor->result->wall_ms = (uint64_t)((clock_now() - supervisor->started) / MILLISECOND);
        bool is_first = !supervisor->stopped;
        if (news->status == STATUS_TIMEOUT)
            time_out(supervisor);
        else if (news->status != STATUS_OK)
            set_verdict(supervisor, news->status, news->message);
        if (is_first && news->exit_status)
            supervisor->result->exit_status = news->exit_status;
    }
    if (note.kind == GUEST_ENDED || note.kind == GUEST_DONE)
        await_delivery(supervisor);
    return true;
}

/* The sandbox's own exit status and figures are the engine's. */
static void take_guests_word(struct supervisor *supervisor)
{
    const struct guest_state *news = &supervisor->guest;
    const struct guest_spec *guest = &supervisor->sandbox->spec->guest;
    if (!news->is_done)
        set_verdict(
            supervisor, STATUS_ERROR,
            arena_format("the %s engine ended before it had finished", isolation_name(guest->isolation)));
    supervisor->last.wait_status = news->has_ended ? news->wait_status : SIGKILL;
    if (guest->isolation == ISOLATION_MICROVM)
        supervisor->meter.peak_memory = news->peak_memory;
    supervisor->sandbox->lost_output = guest->isolation == ISOLATION_MICROVM && !news->is_done;
}

void on_death(struct supervisor *supervisor, bool reported)
{
    /* Without a report, only the end of PID 1 shows that the rest have ended. */
    if (!reported) {
        kill_pidfd(supervisor->sandbox->pidfd);
        TEMP_FAILURE_RETRY(wait4(supervisor->sandbox->pid, NULL, 0, &supervisor->last.usage));
        supervisor->sandbox->pid = 0;
        supervisor->last.wait_status = SIGKILL;
    }
    bool has_guest = has_engine(supervisor->sandbox->spec);
    supervisor->phase = DEAD;
    while (has_guest && hear_guest(supervisor))
        continue;
    if (!supervisor->guest.has_ended)
        supervisor->result->wall_ms = (uint64_t)((clock_now() - supervisor->started) / MILLISECOND);
    if (supervisor->last.outlived_deadline)
        time_out(supervisor);
    meter_finish(&supervisor->meter, &supervisor->last);
    apply_meter(supervisor);
    if (!reported)
        set_verdict(supervisor, STATUS_ERROR, "the sandbox's first process was killed from outside");
    if (has_guest)
        take_guests_word(supervisor);
    set_phase(supervisor, DEAD, supervisor->stopped ? READER_TIMEOUT : NEVER);
    stdin_relay_finish(&supervisor->stdin_relay);
}

void on_report(struct supervisor *supervisor)
{
    struct init_report report;
    ssize_t got = receive_with_fds(supervisor->sandbox->control, &report, sizeof report, NULL, 0);
    if (got < 0 && errno == ECONNRESET)
        return; /* it left a command of ours unread; its reports are still to come */
    if (got == sizeof report && report.event != INIT_JOB_ENDED) {
        on_exec_failure(supervisor, &report);
        return;
    }
    if (got == sizeof report)
        supervisor->last = report;
    on_death(supervisor, got == sizeof report);
}

void conclude_job(struct supervisor *supervisor)
{
    struct result *result = supervisor->result;
    int status = supervisor->last.wait_status;
    result->cpu_ms = supervisor->guest.has_ended
                         ? supervisor->guest.cpu_ms
                         : excess(cpu_ms_of(&supervisor->last.usage), supervisor->prelude_cpu_ms);
    result->peak_memory = supervisor->meter.peak_memory;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    notify_finish(&supervisor->attempts);
    if (supervisor->attempts.restarter.has_failed && status)
        PUSH(result->warnings,
             "sbxrun could not trace a process that handles signals, so a signal may have made "
             "one of its system calls fail with EINTR; see sbxrun-security(7)");
    if (supervisor->meter.passed_limit_unseen && !supervisor->stopped)
        PUSH(result->warnings,
             arena_format("the kernel's high-water mark for the job is %s, above limits.memory; "
                          "the job is not failed, since the mark also counts mapped files",
                          format_size(result->peak_memory).text));
    /* A job that was stopped has no exit code, even if it answered the interrupt with exit(0). */
    if (supervisor->stopped)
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
