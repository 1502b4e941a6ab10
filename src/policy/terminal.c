/* Decides whether the job's output goes to a pseudo-terminal, so that its tools use colour (run.colour).
 *
 * Variables such as FORCE_COLOR would need no terminal. But they also reach a program whose output a test
 * captures and compares, and so change a suite's result. */
#include "policy/internal.h"

#include <stdlib.h>
#include <sys/ioctl.h>

#define PLACE "run.colour"

void terminal_choose(struct policy *policy)
{
    const struct request *request = policy->request;
    struct terminal_spec *terminal = &policy->spec.terminal;
    if (!request->profile.colour.value || request->caller.captures || request->kind == JOB_NONE ||
        (!isatty(STDOUT_FILENO) && !isatty(STDERR_FILENO)))
        return;
    const char *refusal = getenv("NO_COLOR"), *type = getenv("TERM");
    if (refusal && *refusal)
        variable_set(policy, "NO_COLOR", "1", PLACE);
    if ((refusal && *refusal) || (type && same(type, "dumb")))
        return;
    struct winsize size = {0};
    ioctl(isatty(STDOUT_FILENO) ? STDOUT_FILENO : STDERR_FILENO, TIOCGWINSZ, &size);
    *terminal = (struct terminal_spec){.is_stdout = isatty(STDOUT_FILENO),
                                       .is_stderr = isatty(STDERR_FILENO) && !policy->spec.shares_streams,
                                       .rows = size.ws_row,
                                       .columns = size.ws_col};
    /* Only colour passes the filter, so the type of the caller's terminal does not matter. */
    variable_set(policy, "TERM", "xterm-256color", PLACE);
    /* No key press would reach a pager. */
    variable_set(policy, "PAGER", "cat", PLACE);
}
