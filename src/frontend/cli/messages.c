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

enum {
    FILES_LEFT = 1 << BLOCKED_OUTPUT,
    /* A job that succeeds may have skipped some work for want of one of these. */
    REFUSALS = 1 << BLOCKED_NETWORK | 1 << BLOCKED_SYSCALL,
    PATHS = 1 << BLOCKED_PATH
};

/* Files and other attempts are listed separately, so that neither crowds out the other. */
static void say_blocked(const struct blocked *blocked, unsigned kinds)
{
    bool of_files = kinds == FILES_LEFT;
    uint64_t said = 0, more = 0;
    for (size_t i = 0; i < blocked->count; i++) {
        const struct blocked_attempt *attempt = &blocked->attempts[i];
        if (!(kinds >> attempt->kind & 1))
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

static void say_killed(const struct result *result)
{
    scoped_buffer names = {0};
    for (size_t i = 0; i < MIN(result->killed.count, MAX_ATTEMPTS_SAID); i++) {
        buffer_add_string(&names, i ? ", " : "");
        add_escaped(&names, result->killed.items[i].name);
    }
    if (result->killed.count)
        say("killed what the job left running: %s%s", buffer_text(&names),
            result->killed.count > MAX_ATTEMPTS_SAID ? " and more" : "");
}

static bool has_exited(const struct result *result)
{
    return result->status == STATUS_OK || result->status == STATUS_FAILED;
}

/* The exit status says that the job was stopped, but not that what the caller got is only a part. */
static bool was_cut_short(const struct result *result)
{
    return result->status == STATUS_STREAM || result->status == STATUS_DISK ||
           (!has_exited(result) && result->files.count);
}

void say_result(const struct result *result, enum verbosity verbosity)
{
    may_wait = !result->reader_stalled;
    /* As a shell does, say nothing of a job's own exit status or of a closed pipe. */
    bool is_notable =
        !has_exited(result) && !(result->status == STATUS_SIGNALED && result->signal == SIGPIPE);
    bool is_rejected = result->status == STATUS_OUTPUT_REJECTED, says_all = verbosity == SAY_ALL;
    bool says_losses =
        says_all || (verbosity == SAY_LOSSES && (result->lost_files || result->lost_data ||
                                                 result->reader_stalled || was_cut_short(result)));
    if (says_all)
        say_blocked(&result->blocked, result->status == STATUS_OK ? REFUSALS : REFUSALS | PATHS);
    if (says_all && (status_is_jobs_own(result->status) || is_rejected))
        say_killed(result);
    if (says_losses && !is_rejected)
        say_blocked(&result->blocked, FILES_LEFT);
    if (result->status == STATUS_ERROR || (is_notable && says_losses))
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
