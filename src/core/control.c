/* The supervisor's end of the control socket, whose other end is PID 1's or the proxy's. */
#include "core/control.h"

#include "util/fd.h"
#include "util/signals.h"

int control_receive(int control, enum init_event expected, int *fds, size_t count, struct error *error)
{
    struct init_report report;
    /* A mount of the host's can hang. */
    if (!readable_unless_cancelled(control, NEVER))
        return fail(error, "cancelled");
    ssize_t got = receive_with_fds(control, &report, sizeof report, fds, count);
    if (got < 0 && errno == ECONNRESET) /* it left a command of ours unread; its report is next */
        got = receive_with_fds(control, &report, sizeof report, fds, count);
    if (got < 0)
        return fail_errno(error, "cannot hear from the sandbox");
    if (got != sizeof report)
        return fail(error, "the sandbox's first process died during set-up");
    if (report.event == expected)
        return 0;
    error_set(error, EXIT_OWN_FAILURE, report.error_number, "cannot %s", report.step);
    error->detail = (int)report.stage;
    return -1;
}

/* If PID 1 is gone, the next control_receive says why. */
int control_send(int control, enum init_command command, struct error *error)
{
    if (send_with_fds(control, &(unsigned char){(unsigned char)command}, 1, NULL, 0) == 0 || errno == EPIPE ||
        errno == ECONNRESET)
        return 0;
    return fail_errno(error, "cannot reach the sandbox");
}
