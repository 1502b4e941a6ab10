#include "cli/messages.h"

#include "base/fd.h"
#include "base/signals.h"
#include "base/text.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_ATTEMPTS_SAID = 5 };

/* Once a reader has stalled, stderr may be that very pipe. */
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
    /* Only an indented line is one of ours, and each still carries the prefix. */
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

static void say_blocked(const struct result *result)
{
    size_t said = 0;
    for (size_t i = 0; i < result->blocked.count; i++) {
        const struct blocked_attempt *attempt = &result->blocked.attempts[i];
        bool is_file = attempt->kind == BLOCKED_OUTPUT;
        if (is_file ? result->status == STATUS_OUTPUT_REJECTED : result->status == STATUS_OK)
            continue;
        if (said++ < MAX_ATTEMPTS_SAID)
            say("%s %s: %s%s", is_file ? "left behind in the" : "blocked", blocked_kind_name(attempt->kind),
                attempt->detail,
                attempt->count > 1 ? keep_format(" (%" PRIu64 " times)", attempt->count) : "");
    }
    if (said > MAX_ATTEMPTS_SAID)
        say("and %zu more; --json lists them", said - MAX_ATTEMPTS_SAID);
}

void say_result(const struct result *result, bool errors_only)
{
    may_wait = !result->reader_stalled;
    /* As a shell does, say nothing of a job's own exit status or of a closed pipe. */
    bool is_news =
        result->status > STATUS_FAILED && !(result->status == STATUS_SIGNALED && result->signal == SIGPIPE);
    if (!errors_only)
        say_blocked(result);
    if (result->status == STATUS_ERROR || (is_news && !errors_only))
        say("%s", result->message);
    if (!errors_only)
        FOR_EACH (warning, result->warnings)
            say("%s", *warning);
    if (result->log_failure)
        say("%s", result->log_failure);
}

const char *shown(const char *text)
{
    scoped_buffer escaped = {0};
    add_escaped(&escaped, text);
    return keep_string(buffer_text(&escaped));
}
