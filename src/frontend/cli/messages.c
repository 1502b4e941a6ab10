/* Prints sbxrun's own messages, and chooses which parts of a result a person sees. */
#include "frontend/cli/messages.h"

#include "util/fd.h"
#include "util/signals.h"
#include "util/text.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_ATTEMPTS_SAID = 5 };

/* Do not block on stderr once a reader has stalled: it may be the same pipe. */
static bool may_wait = true;

static void say_line(const char *text)
{
    scoped_buffer line = {0};
    buffer_add_string(&line, "sbxrun: ");
    add_escaped(&line, text);
    buffer_add(&line, "\n", 1);
    if (may_wait)
        write_all(STDERR_FILENO, line.data, line.length);
    else
        write_briefly(STDERR_FILENO, line.data, line.length);
}

void say(const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    /* A line break is kept only before an indented line. Every line gets the prefix. */
    char *line = text;
    for (char *end; (end = strstr(line, "\n  ")); line = end + 1) {
        *end = '\0';
        say_line(line);
    }
    say_line(line);
}

int say_error(const struct error *error)
{
    say("%s", error->text);
    return error->exit_status;
}

/* Files and other attempts are listed separately, so that neither crowds out the other. */
static void say_blocked(const struct blocked *blocked, bool of_files)
{
    uint64_t said = 0, more = 0;
    for (size_t i = 0; i < blocked->count; i++) {
        const struct blocked_attempt *attempt = &blocked->attempts[i];
        if ((attempt->kind == BLOCKED_OUTPUT) != of_files)
            continue;
        if (same(attempt->detail, BLOCKED_OVERFLOW) || said++ >= MAX_ATTEMPTS_SAID)
            more += attempt->count;
        else
            say("%s %s: %s%s", of_files ? "left behind in the" : "blocked", blocked_kind_name(attempt->kind),
                attempt->detail,
                attempt->count > 1 ? arena_format(" (%" PRIu64 " times)", attempt->count) : "");
    }
    if (more)
        say("and %" PRIu64 " more; --json lists up to %d", more, BLOCKED_PER_KIND);
}

void say_result(const struct result *result, enum verbosity verbosity)
{
    may_wait = !result->reader_stalled;
    /* As a shell does, say nothing of a job's own exit status or of a closed pipe. */
    bool is_notable =
        result->status > STATUS_FAILED && !(result->status == STATUS_SIGNALED && result->signal == SIGPIPE);
    bool is_rejected = result->status == STATUS_OUTPUT_REJECTED, says_all = verbosity == SAY_ALL;
    bool says_losses =
        says_all || (verbosity == SAY_LOSSES && (result->lost_files || result->reader_stalled));
    if (says_all && result->status != STATUS_OK)
        say_blocked(&result->blocked, false);
    if (says_losses && !is_rejected)
        say_blocked(&result->blocked, true);
    if (result->status == STATUS_ERROR || (is_rejected ? says_losses : is_notable && says_all))
        say("%s", result->message);
    if (says_losses)
        FOR_EACH (warning, result->warnings)
            say("%s", *warning);
    if (result->state_lost && verbosity != SAY_FAILURES)
        say("the session's interpreter ended, so its variables and processes are lost; the files remain");
    if (says_all)
        FOR_EACH (hint, result->hints)
            say("hint: %s", *hint);
    if (result->log_failure)
        say("%s", result->log_failure);
}

const char *shown(const char *text)
{
    scoped_buffer escaped = {0};
    add_escaped(&escaped, text);
    return arena_string(buffer_text(&escaped));
}
