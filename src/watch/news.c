/* What PID 1 and a guest report, and the result that follows from it. */
#include "watch/loop.h"

#include "base/units.h"
#include "watch/verdicts.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

static void on_exec_failure(struct watch *watch, const struct jail_report *report)
{
    struct error error;
    explain_failed_start(report, &error);
    if (!watch->stopped) {
        result_set_error(watch->result, &error);
        watch->result->met_shortage = !report->job_has_started && is_shortage(report->error_number);
    }
    watch->stopped = true;
}

/* Returns false when there is no more to hear for now. */
bool hear_guest(struct watch *watch)
{
    struct guest_news *news = &watch->guest;
    struct note note;
    ssize_t got =
        watch->guest_is_silent ? 0 : recv(watch->sandbox->channel, &note, sizeof note, MSG_DONTWAIT);
    if (got < 0 && errno == ECONNRESET)
        return true; /* it left a note of ours unread */
    if (got != sizeof note) {
        watch->guest_is_silent = got >= 0 || errno != EAGAIN;
        return false;
    }
    if (!guest_take_note(news, &note, &watch->result->blocked)) {
        watch->guest_is_silent = true;
        stop_job(watch, STATUS_ERROR,
                 keep_format("the %s engine failed: %s",
                             isolation_name(watch->sandbox->plan->guest.isolation), news->message));
        return false;
    }
    if (note.kind == NOTE_ENDED) {
        watch->result->wall_ms = (uint64_t)((clock_now() - watch->started) / MILLISECOND);
        bool is_first = !watch->stopped;
        if (news->status == STATUS_TIMEOUT)
            time_out(watch);
        else if (news->status != STATUS_OK)
            give_verdict(watch, news->status, news->message);
        if (is_first && news->exit_status)
            watch->result->exit_status = news->exit_status;
    }
    if (note.kind == NOTE_ENDED || note.kind == NOTE_DONE)
        await_delivery(watch);
    return true;
}

/* The sandbox's own exit status and figures are the engine's. */
static void take_guests_word(struct watch *watch)
{
    const struct guest_news *news = &watch->guest;
    const struct guest_plan *guest = &watch->sandbox->plan->guest;
    if (!news->is_done)
        give_verdict(
            watch, STATUS_ERROR,
            keep_format("the %s engine ended before it had finished", isolation_name(guest->isolation)));
    watch->last.wait_status = news->has_ended ? news->wait_status : SIGKILL;
    if (guest->isolation == ISOLATION_MICROVM)
        watch->meter.peak_memory = news->peak_memory;
    watch->sandbox->lost_output = guest->isolation == ISOLATION_MICROVM && !news->is_done;
}

void on_death(struct watch *watch, bool reported)
{
    /* Without a report, only the end of PID 1 shows that the rest have ended. */
    if (!reported) {
        kill_pidfd(watch->sandbox->pidfd);
        TEMP_FAILURE_RETRY(wait4(watch->sandbox->pid, NULL, 0, &watch->last.usage));
        watch->sandbox->pid = 0;
        watch->last.wait_status = SIGKILL;
    }
    bool has_guest = has_engine(watch->sandbox->plan);
    watch->phase = DEAD;
    while (has_guest && hear_guest(watch))
        continue;
    if (!watch->guest.has_ended)
        watch->result->wall_ms = (uint64_t)((clock_now() - watch->started) / MILLISECOND);
    if (watch->last.outlived_deadline)
        time_out(watch);
    meter_finish(&watch->meter, &watch->last);
    heed_meter(watch);
    if (!reported)
        give_verdict(watch, STATUS_ERROR, "the sandbox's first process was killed from outside");
    if (has_guest)
        take_guests_word(watch);
    enter_phase(watch, DEAD, watch->stopped ? READER_PATIENCE : NEVER);
    feed_finish(&watch->feed);
}

void on_report(struct watch *watch)
{
    struct jail_report report;
    ssize_t got = receive_with_fds(watch->sandbox->control, &report, sizeof report, NULL, 0);
    if (got < 0 && errno == ECONNRESET)
        return; /* it left a command of ours unread; its reports are still to come */
    if (got == sizeof report && report.news != JAIL_ENDED) {
        on_exec_failure(watch, &report);
        return;
    }
    if (got == sizeof report)
        watch->last = report;
    on_death(watch, got == sizeof report);
}

void conclude_job(struct watch *watch)
{
    struct result *result = watch->result;
    int status = watch->last.wait_status;
    result->cpu_ms = watch->guest.has_ended ? watch->guest.cpu_ms
                                            : excess(cpu_ms_of(&watch->last.usage), watch->prelude_cpu_ms);
    result->peak_memory = watch->meter.peak_memory;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    attempts_finish(&watch->attempts);
    if (watch->attempts.restarter.has_failed && status)
        PUSH(result->warnings,
             "sbxrun could not trace a process that handles signals, so a signal may have made "
             "one of its system calls fail with EINTR; see sbxrun-security(7)");
    if (watch->meter.passed_limit_unseen && !watch->stopped)
        PUSH(result->warnings,
             keep_format("the kernel's high-water mark for the job is %s, above limits.memory; "
                         "the job is not failed, since the mark also counts mapped files",
                         format_size(result->peak_memory).text));
    /* A job that was stopped has no exit code, even if it answered the interrupt with exit(0). */
    if (watch->stopped)
        return;
    if (result->signal) {
        result_set(result, STATUS_SIGNALED, keep_format("killed by %s", signal_name(result->signal)));
        result->exit_status = EXIT_SIGNAL_BASE + result->signal;
        return;
    }
    result->exit_code = WEXITSTATUS(status);
    if (result->exit_code)
        result_set(result, STATUS_FAILED, keep_format("exited with status %d", result->exit_code));
    result->exit_status = result->exit_code;
}
