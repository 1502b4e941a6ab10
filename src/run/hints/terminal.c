/* Run by the supervisor: notices an interactive program that a person has run without -T. */
#include "run/hints/internal.h"

#include "util/path.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

static bool complains(const struct capture *stream)
{
    static const char *const phrases[] = {"not a terminal",
                                          "not to a terminal",
                                          "not from a terminal",
                                          "not a tty",
                                          "failed tty get",
                                          "Error opening terminal",
                                          "/dev/tty: No such dev",
                                          "open /dev/tty",
                                          "GetPassWarning",
                                          "Inappropriate ioctl",
                                          "no job control",
                                          "Raw mode is not supported",
                                          "TERM environment variable not set"};
    scoped_buffer text = {0};
    capture_render(stream, &text);
    for (size_t i = 0; i < LENGTH(phrases); i++)
        if (strcasestr(buffer_text(&text), phrases[i]))
            return true;
    return false;
}

/* These say nothing, and wait for the end of their input. */
static bool is_bare_interpreter(const struct request *request)
{
    FOR_EACH (arg, request->args)
        if (**arg != '-')
            return false;
    return request->kind == JOB_COMMAND && fnmatch("@(python*([0-9.])|ipython?(3)|node|deno|irb|?(ba|da|z|fi)"
                                                   "sh|gdb|sqlite3|psql|redis-cli|lua|R)",
                                                   path_name(request->name), FNM_EXTMATCH) == 0;
}

const char *hint_for_terminal(const struct run *run)
{
    const struct request *request = run->request;
    const struct result *result = run->result;
    if (!result->isolation || result->in_build || !isatty(request->caller.stdin_fd) ||
        request->caller.captures || run->policy.spec.terminal.is_interactive ||
        isolation_has_engine(run->policy.spec.isolation) ||
        (request->session && request->profile.session.live.value))
        return NULL;
    bool has_failed = result->status != STATUS_OK;
    bool was_stopped = result->status == STATUS_TIMEOUT || result->status == STATUS_CANCELLED;
    return complains(&result->err) || (has_failed && complains(&result->out)) ||
                   (was_stopped && is_bare_interpreter(request))
               ? "if the job is interactive, run it with -T, which gives it a terminal"
               : NULL;
}
