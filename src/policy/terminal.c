/* Decides whether the job gets a pseudo-terminal: an interactive one (run.terminal), or one for its output
 * alone, so that its tools use colour (run.colour).
 *
 * Variables such as FORCE_COLOR would need no terminal. But they also reach a program whose output a test
 * captures and compares, and so change a suite's result. */
#include "policy/internal.h"

#include "util/fd.h"
#include "util/own_terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#define PLACE "run.colour"
#define USUAL_TYPE "xterm-256color"

void terminal_choose_colour(struct policy *policy)
{
    const struct request *request = policy->request;
    struct terminal_spec *terminal = &policy->spec.terminal;
    if (terminal->is_interactive || !request->profile.colour.value || request->caller.captures ||
        request->kind == JOB_NONE || (!isatty(STDOUT_FILENO) && !isatty(STDERR_FILENO)))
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
    variable_set(policy, "TERM", USUAL_TYPE, PLACE);
    /* No key press would reach a pager. */
    variable_set(policy, "PAGER", "cat", PLACE);
}

static const char *interactive_obstacle(const struct policy *policy, int terminal)
{
    const struct request *request = policy->request;
    if (request->caller.captures)
        return "cannot go with --json, --batch or --mcp, which capture the output; for one run, use --result "
               "FILE";
    if (request->profile.session.live.value && request->session)
        return "is not offered in a live session; open one with -s session.parallel=yes -s session.live=no";
    if (isolation_has_engine(policy->spec.isolation))
        return arena_format("is not offered by run.isolation = %s; do without, or choose another isolation",
                            isolation_name(policy->spec.isolation));
    if (terminal < 0 && !request->is_only_explained)
        return "needs sbxrun itself to run at a terminal; do without, or use ssh -t or docker run -it";
    return NULL;
}

/* A person ends an interactive job. Only a time or a length of output that someone has chosen still does. */
static void lift_default_limits(struct policy *policy)
{
    const struct limit_settings *limits = &policy->request->profile.limits;
    if (is_built_in(limits->timeout_ms.origin.kind))
        policy->job.timeout_ms = policy->spec.limits.timeout_ms = NO_TIMEOUT;
    if (is_built_in(limits->stream.origin.kind))
        policy->spec.limits.stream = SETTING_OFF;
}

int terminal_choose_interactive(struct policy *policy, struct error *error)
{
    const struct request *request = policy->request;
    const struct number_setting *wanted = &request->profile.terminal;
    if (wanted->value == TERMINAL_NO || request->kind == JOB_NONE)
        return 0;
    scoped_fd own = request->caller.captures ? -1 : own_terminal_open();
    const char *obstacle = interactive_obstacle(policy, own);
    struct terminal_spec terminal = {.is_interactive = true,
                                     .is_stdin = own_terminal_is_at(own, request->caller.stdin_fd),
                                     .is_stdout = own_terminal_is_at(own, STDOUT_FILENO),
                                     .is_stderr = own_terminal_is_at(own, STDERR_FILENO)};
    /* In a pipeline, or under make -j, another program may be using the terminal. */
    if (wanted->value == TERMINAL_AUTO && (obstacle || !terminal.is_stdin || !terminal.is_stdout))
        return 0;
    if (obstacle)
        return fail(error, "%s: an interactive terminal %s", wanted->origin.place, obstacle);
    struct winsize size = {0};
    ioctl(own, TIOCGWINSZ, &size);
    terminal.rows = size.ws_row;
    terminal.columns = size.ws_col;
    /* In the background, or if it is raw, they are another program's. */
    terminal.has_modes = !own_terminal_is_in_background(own) && tcgetattr(own, &terminal.modes) == 0 &&
                         terminal.modes.c_lflag & ICANON;
    policy->spec.terminal = terminal;
    if (terminal.is_stdin)
        policy->spec.stdin_kind = STDIN_NULL;
    lift_default_limits(policy);
    return 0;
}

/* Only the system's folders are in the view, and not ~/.terminfo. */
static bool has_description(const char *type)
{
    static const char *const folders[] = {"/usr/share/terminfo", "/lib/terminfo", "/usr/lib/terminfo"};
    for (size_t i = 0; *type && !strchr(type, '/') && i < LENGTH(folders); i++)
        if (access(arena_format("%s/%c/%s", folders[i], *type, type), R_OK) == 0)
            return true;
    return false;
}

void terminal_set_type(struct policy *policy)
{
    const char *type = getenv("TERM"), *own = type ? type : "", *given = own, *colours = getenv("COLORTERM");
    if (!policy->spec.terminal.is_interactive)
        return;
    FOR_EACH (variable, policy->request->profile.env) {
        given = same(variable->label, "TERM") ? variable->value : given;
        colours = same(variable->label, "COLORTERM") ? NULL : colours;
    }
    if (same(given, own))
        variable_set(policy, "TERM", has_description(own) ? arena_string(own) : USUAL_TYPE, "run.terminal");
    if (colours && (same(colours, "truecolor") || same(colours, "24bit")))
        variable_set(policy, "COLORTERM", "truecolor", "run.terminal");
}
