/* --open, --close and --list-sessions. A step is an ordinary run. */
#include "frontend/modes.h"

#include "frontend/cli/messages.h"
#include "result/json.h"
#include "run/session/session.h"
#include "util/fd.h"
#include "util/signals.h"
#include "util/units.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int mode_open(const struct options *options)
{
    static struct request request;
    struct error error;
    char id[2 * ID_BYTES + 1];
    request = options_common_request(options);
    request.kind = JOB_NONE;
    signal(SIGPIPE, SIG_IGN);
    if (options_load_profile(options, NULL, &request.profile, &error) < 0 ||
        session_open(&request, false, id, &error) < 0)
        return say_error(&error);
    if (write_all(STDOUT_FILENO, arena_format("%s\n", id), sizeof id) == 0)
        return 0;
    say("cannot write the session's id, so it is closed: %s", strerror(errno));
    return session_close(id, &error) < 0 ? say_error(&error) : EXIT_OWN_FAILURE;
}

/* The session is closed only once its files are safe. */
static int collect_and_close(const struct options *options)
{
    static struct request request;
    static struct result result;
    struct error error;
    request = options_common_request(options);
    request.kind = JOB_NONE;
    if (options_complete_request(options, &request, &error) < 0)
        return say_error(&error);
    result_init(&result);
    if (!request.profile.output.dir.value)
        result_set(&result, STATUS_ERROR, "output.dir is empty; name a folder with -o");
    else if ((request.caller.signal_fd = signals_take_over()) < 0)
        result_set(&result, STATUS_ERROR, "cannot take over signals");
    else
        session_collect(&request, &result);
    result.lost_files |= result.status != STATUS_OK;
    say_result(&result, options->quiet ? SAY_LOSSES : SAY_ALL);
    if (result.status != STATUS_OK)
        say("the session is still open%s",
            result.status == STATUS_OUTPUT_REJECTED && result.blocked.of_kind[BLOCKED_OUTPUT]
                ? "; here -s can set any output key, as in -s output.max_files=9999"
                : "");
    else if (session_close_joined(request.session, &error) < 0)
        result.exit_status = say_error(&error);
    if (result.cancel_signal)
        signals_die_of(result.cancel_signal);
    return result.exit_status;
}

int mode_close(const struct options *options)
{
    struct error error;
    if (options->applies || options->patch_path)
        return mode_once(options, NULL);
    if (options_set_key(options, "output.dir"))
        return collect_and_close(options);
    return session_close(options->session, &error) < 0 ? say_error(&error) : 0;
}

static void print_session(const struct session_facts *facts, bool as_json)
{
    if (!as_json) {
        printf("%s  %s  step %" PRIu64 " of %" PRIu64 "  %s  expires in %s\n", shown(facts->id),
               shown(facts->profile), facts->steps, facts->max_steps, facts->is_busy ? "busy" : "idle",
               format_duration((facts->expires_in_ms + 999) / 1000 * 1000).text);
        return;
    }
    scoped_buffer line = {0};
    scoped_json row =
        json_pack("{so so sI sI sb sI sI}", "id", json_text(facts->id), "profile", json_text(facts->profile),
                  "steps", facts->steps, "max_steps", facts->max_steps, "busy", facts->is_busy, "age_ms",
                  facts->age_ms, "expires_in_ms", facts->expires_in_ms);
    json_add_line(&line, row);
    fputs(line.data, stdout);
}

int mode_list_sessions(const struct options *options)
{
    session_list sessions = {0};
    string_list problems = {0};
    struct error error;
    if (sessions_list(&sessions, &problems, &error) < 0)
        return say_error(&error);
    FOR_EACH (facts, sessions)
        print_session(facts, options->json);
    FOR_EACH (problem, problems)
        say("%s", *problem);
    free(sessions.items);
    free(problems.items);
    return 0;
}
