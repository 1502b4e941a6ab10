/* Run by a live or a parallel step: its connection to the supervisor of a sandbox that outlasts it. */
#include "run/session/live.h"

#include "run/session/files.h"
#include "util/fd.h"
#include "util/signals.h"

#include <poll.h>

#define START_TIMEOUT (300 * SECOND)

int step_check_options(const struct request *request, struct error *error)
{
    const struct profile *own = &request->profile, *opened = &request->session->opened;
    struct limit_settings limits = opened->limits;
    const char *kind = own->session.live.value ? "live" : "parallel";
    limits_fit_to_caller(&limits);
    if (own->session.live.value &&
        !same(own->interpreter.value ? own->interpreter.value : "", opened->interpreter.value))
        return fail(error,
                    "a live session keeps one interpreter, that of %s; run another language with -x, or in a "
                    "session of its own",
                    opened->name);
    if (own->output.collect.count)
        return fail(
            error,
            "a %s session does not offer output.collect, since its processes go on changing " JOB_FOLDER
            "; copy the files to " OUT_FOLDER,
            kind);
    if (own->limits.memory.value != limits.memory.value ||
        own->limits.processes.value != limits.processes.value ||
        own->limits.millicpus.value != limits.millicpus.value ||
        own->limits.open_files.value != limits.open_files.value ||
        own->limits.stack.value != limits.stack.value ||
        own->limits.grace_ms.value != limits.grace_ms.value ||
        own->network.max_bytes.value != opened->network.max_bytes.value ||
        own->network.max_requests.value != opened->network.max_requests.value)
        return fail(error,
                    "a step of a %s session cannot lower its memory, processes, CPUs, open files or "
                    "network budget, or change its stack or grace; set those with --open",
                    kind);
    if (!own->session.live.value && own->limits.cpu_time_ms.value != limits.cpu_time_ms.value)
        return fail(error, "parallel steps share limits.cpu_time; set it with --open");
    return 0;
}

static const char *what_lasts(const struct run *run)
{
    return run->request->profile.session.live.value ? "interpreter" : "sandbox";
}

void step_send(struct attachment *attachment, struct step_command command)
{
    attachment->has_asked_end |= command.kind == STEP_END;
    send_with_fds(attachment->socket, &command, sizeof command, NULL, 0);
}

/* If the supervisor has gone without a word, so has its sandbox. One that ends a step unasked has missed a
 * command, and the step has not run to its end. */
void step_receive(struct run *run, struct attachment *attachment, nanoseconds until)
{
    struct session *session = run->request->session;
    struct report *report = &attachment->report;
    struct pollfd ready = {attachment->socket, POLLIN, 0};
    struct timespec left = time_until(until);
    if (ppoll(&ready, 1, &left, NULL) <= 0 || report_receive(attachment->socket, report, run->result) < 0 ||
        (report->kind == REPORT_STEP_ENDED && !attachment->has_asked_end)) {
        *report = (struct report){.kind = REPORT_INTERPRETER_ENDED, .result.exit_code = -1};
        result_set(&report->result, STATUS_ERROR,
                   arena_format("the supervisor of the session's %s was killed or stopped", what_lasts(run)));
    }
    session->network_bytes = MAX(session->network_bytes, report->network_bytes);
    session->network_requests = MAX(session->network_requests, report->network_requests);
    if (attachment->on_report)
        attachment->on_report(attachment);
}

int step_attach(struct run *run, struct attachment *attachment)
{
    struct session *session = run->request->session;
    const struct result *reported = &attachment->report.result;
    for (bool is_new = false;;) {
        scoped_fd theirs = -1;
        scoped_fd channel = session_reach_interpreter(session, &is_new, &run->error);
        if (channel < 0)
            return -1;
        close_fd(&attachment->socket);
        if (make_socket_pair(SOCK_SEQPACKET, &attachment->socket, &theirs) < 0)
            return fail_errno(&run->error, "cannot reach the session's %s", what_lasts(run));
        send_with_fds(channel, &(char){ATTACH_TO_RUN}, 1, &theirs, 1);
        close_fd(&theirs);
        close_fd(&channel);
        if (!readable_unless_cancelled(attachment->socket,
                                       clock_now() + (is_new ? START_TIMEOUT : SUPERVISOR_TIMEOUT)) &&
            signals_pending_cancel())
            return -1;
        step_receive(run, attachment, 0);
        if (attachment->report.kind == REPORT_ATTACHED) {
            attachment->loopback = attachment->report.loopback;
            attachment->notices = -1;
            for (size_t i = LENGTH(attachment->report.streams);
                 attachment->report.has_notices && attachment->notices < 0 && i--;)
                attachment->notices = take_fd(&attachment->report.streams[i]);
            for (size_t i = LENGTH(attachment->report.streams);
                 session->is_in_place && run->in_place.guard <= 0 && i--;)
                run->in_place.guard = take_fd(&attachment->report.streams[i]);
            return 0;
        }
        session_drop_interpreter(session);
        const char *why = reported->message ? reported->message : "it exited";
        if (is_new)
            return fail_with(&run->error,
                             reported->status == STATUS_ERROR ? reported->exit_status : EXIT_OWN_FAILURE,
                             "cannot start the session's %s: %s", what_lasts(run), why);
        unfinished_record(session, run->result);
        run->result->state_lost = true;
        PUSH(run->result->warnings,
             arena_format("this step ran in a new %s, because the last one ended before it: %s",
                          what_lasts(run), why));
    }
}

void step_detach(struct run *run)
{
    struct session *session = run->request->session;
    server_send(session->server,
                (struct server_call){.kind = CALL_END,
                                     .network_bytes = session->network_bytes,
                                     .network_requests = session->network_requests},
                NULL);
    close_fd(&session->server);
}
