/* Run by --close with -o: ends a live session's interpreter, so that /job can be collected. Killing it would
 * lose what it has yet to write to its open files. */
#include "run/session/live.h"

#include "run/session/files.h"
#include "util/fd.h"
#include "util/signals.h"
#include "util/units.h"

/* After the deadline, the supervisor answers sooner than this, unless someone has stopped it. */
#define ANSWER_TIMEOUT (15 * SECOND)

static int await_end(const struct request *request, int channel, struct report *report,
                     struct result *gathered)
{
    uint64_t timeout_ms = MIN(request->profile.limits.timeout_ms.value, NO_TIMEOUT);
    struct step_command command = {.kind = STEP_END, .timeout_ms = timeout_ms};
    scoped_fd ours = -1;
    scoped_fd theirs = -1;
    if (make_socket_pair(SOCK_SEQPACKET, &ours, &theirs) < 0 ||
        send_with_fds(ours, &command, sizeof command, NULL, 0) < 0 ||
        send_with_fds(channel, &(char){ATTACH_TO_FINISH}, 1, &theirs, 1) < 0)
        return -1;
    close_fd(&theirs);
    return readable_unless_cancelled(ours,
                                     clock_now() + (nanoseconds)timeout_ms * MILLISECOND + ANSWER_TIMEOUT)
               ? report_receive(ours, report, gathered)
               : -1;
}

/* Returns false if there is none. */
static bool finish_one(const struct request *request, struct result *result)
{
    static struct report report;
    static struct result gathered;
    struct error error;
    scoped_fd channel = -1;
    if (session_find_interpreter(request->session, &channel, &error) < 0)
        result_set_error(result, &error);
    if (channel < 0)
        return false;
    const char *why = await_end(request, channel, &report, &gathered) < 0
                          ? "a file may be unfinished, because the interpreter's supervisor did not answer"
                      : report.result.status == STATUS_OUTPUT_REJECTED ? report.result.message
                                                                       : NULL;
    unfinished_record(request->session, &gathered);
    close_fd(&channel);
    session_drop_interpreter(request->session);
    /* The server answers in order, so this also waits for the drop. */
    if (session_find_interpreter(request->session, &channel, &error) < 0)
        result_set_error(result, &error);
    else if (signals_pending_cancel())
        result_set_cancelled(result, signals_pending_cancel());
    else if (why)
        result_set(result, STATUS_OUTPUT_REJECTED,
                   arena_format("no file is delivered: %s; " HOW_TO_FINISH, why));
    return true;
}

void live_finish(const struct request *request, struct result *result)
{
    while (finish_one(request, result) &&
           (result->status == STATUS_OK || result->status == STATUS_OUTPUT_REJECTED))
        continue;
}
