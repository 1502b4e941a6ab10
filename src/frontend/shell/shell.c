/* One call of sbxrun-sh: its arguments, its profile, its session and its step. */
#include "frontend/shell/internal.h"

#include "frontend/cli/messages.h"
#include "frontend/modes.h"
#include "policy/policy.h"
#include "policy/profile/keys.h"
#include "policy/tools/tools.h"
#include "run/run.h"
#include "run/session/session.h"
#include "util/fd.h"
#include "util/path.h"
#include "util/signals.h"
#include "util/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Only a sandbox has it: on the host, nobody but root could make it. */
#define INSIDE_MARK "/etc/sbxrun/in-shell-session"

enum { MAX_SCRIPT_BYTES = 127 * 1024 }; /* the kernel allows an argument 128K */

static const char *shell_path(void)
{
    return is_program("/bin/bash") ? "/bin/bash" : "/bin/sh";
}

/* Where the shell's options end. `*has_script` says whether an operand there would be a file. */
static size_t skip_options(const string_list *args, bool *has_script)
{
    size_t at = 0;
    *has_script = true;
    while (at < args->count && (args->items[at][0] == '-' || args->items[at][0] == '+')) {
        const char *word = args->items[at++];
        if (same(word, "--") || same(word, "-"))
            break;
        at += same(word, "--rcfile") || same(word, "--init-file");
        for (const char *letter = word; word[1] != '-' && *letter; letter++) {
            *has_script &= !strchr("cs", *letter);
            at += strchr("oO", *letter) != NULL;
        }
    }
    return MIN(at, args->count);
}

static bool is_script(const char *name)
{
    struct stat status;
    char start[5] = "";
    if (stat(name, &status) < 0)
        return false;
    /* A pipe, as in <(command), can be read only once. */
    if (!S_ISREG(status.st_mode))
        return S_ISFIFO(status.st_mode);
    read_text_at(AT_FDCWD, name, start, sizeof start);
    return !same(start, "\177ELF");
}

/* The sandbox lacks a script from outside the project, so it gets the text. The project's own is opened in
 * the sandbox, since it may be a job's link to a secret. */
static int place_script(struct shell_call *call, struct error *error)
{
    bool has_script;
    size_t at = skip_options(&call->args, &has_script);
    if (!has_script || at == call->args.count)
        return 0;
    const char *name = call->args.items[at], *path = path_tidy(path_join(path_real("."), name));
    bool is_string = call->string && (call->is_string || !is_script(name));
    scoped_buffer text = {.limit = MAX_SCRIPT_BYTES};
    if (!is_string && passes_through(path, call->project))
        return 0;
    if (!is_string && buffer_read_file(&text, AT_FDCWD, path) < 0)
        return errno == EFBIG ? fail(error, "the script %s is larger than 127K; put it in the project", name)
                              : fail_with(error, errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN,
                                          "cannot read the script %s: %s", name, strerror(errno));
    if (strlen(buffer_text(&text)) < text.length)
        return fail_with(error, EXIT_CANNOT_RUN, "%s is no shell script; run it with -c", name);
    string_list args = {0};
    for (size_t i = 0; i < call->args.count; i++) {
        if (i == at) {
            PUSH(args, "-c");
            PUSH(args, "--");
        }
        if (i == at && !is_string)
            PUSH(args, arena_string(buffer_text(&text)));
        if (i >= at || !(same(call->args.items[i], "--") || same(call->args.items[i], "-")))
            PUSH(args, call->args.items[i]);
    }
    call->args = args;
    return 0;
}

/* The place of a setting that came from a file of the project's, or NULL. */
static const char *setting_from(const struct profile *profile, const char *project)
{
    const char *place = NULL;
    for (const struct key *key = keys; key < keys + key_count; key++) {
        list_setting values = key_values(key, profile);
        FOR_EACH (value, values)
            if (value->origin.kind == ORIGIN_FILE && value->origin.folder &&
                path_within(value->origin.folder, project))
                place = value->origin.place;
        if (key_storage(key) != STORES_LIST)
            free(values.items);
    }
    return place;
}

/* It is left without the passed variables, which go with each step. */
static int load_profile(struct profile *profile, const char *project, struct error *error)
{
    static const char *const fixed[] = {"session.parallel=yes", "session.live=no",
                                        "session.max_steps=1000000000", "file " INSIDE_MARK ".line=yes"};
    const char *name = variable("SBXRUN_PROFILE") ? variable("SBXRUN_PROFILE") : "dev", *own = NULL;
    if (strchr(name, '/') || ends_with(name, ".ini"))
        name = path_tidy(path_join(path_real("."), name));
    if (name[0] == '/' && passes_through(name, project))
        own = name;
    else if (profile_load(profile, name, error) < 0)
        return fail_within(error, "SBXRUN_PROFILE");
    else if (profile->source_kind == ORIGIN_FILE && passes_through(profile->source, project))
        own = profile->source;
    if (own || (own = setting_from(profile, project)))
        return fail(error,
                    "the profile %s is in the project, where a job could change it; put it in "
                    "~/.config/sbxrun/profiles, and give its name in SBXRUN_PROFILE",
                    own);
    /* A setting records the folder in which it was given, and the session is the same from every folder. */
    if (chdir(project) < 0)
        return fail_errno(error, "cannot enter %s", project);
    const struct number_setting named = profile->isolation;
    if (profile_apply_log_variable(profile, error) < 0 ||
        profile_apply_isolation_variable(profile, error) < 0)
        return -1;
    for (size_t i = 0; i < LENGTH(fixed); i++)
        if (profile_override(profile, fixed[i], SHELL_PROGRAM, error) < 0)
            return -1;
    return isolation_resolve_auto(profile, &named, error);
}

/* Leaves on our own PATH only what the sandbox must bring, and returns the step's. */
static const char *split_path(const char *project, const struct profile *profile)
{
    scoped_buffer sandbox = {0};
    scoped_buffer step = {0};
    string_list entries = split(variable("PATH"), ":"), seen = {0};
    bool follows_caller = tools_are_auto(profile);
    FOR_EACH (setting, profile->env)
        follows_caller &= !same(setting->label, "PATH");
    FOR_EACH (entry, entries) {
        /* A venv needs its interpreter, which is outside the project. */
        bool is_steps = **entry != '/' || callers_added_folder(*entry) ||
                        (passes_through(*entry, project) && !has(*entry, "../pyvenv.cfg"));
        if (is_steps || follows_caller)
            buffer_format(&step, "%s%s", step.length ? ":" : "", *entry);
        if (!is_steps && !list_has(&seen, *entry))
            buffer_format(&sandbox, "%s%s", sandbox.length ? ":" : "", *entry);
        PUSH(seen, *entry);
    }
    free(seen.items);
    setenv("PATH", buffer_text(&sandbox), 1);
    return step.length ? arena_string(step.data) : NULL;
}

static int prepare(struct shell_call *call, struct request *request, struct error *error)
{
    if (shell_find_project(call, error) < 0 || callers_check(call, error) < 0 ||
        place_script(call, error) < 0)
        return -1;
    struct request opening = {
        .kind = JOB_NONE, .workdir = call->project, .in_place = true, .caller = request->caller};
    const char *here = path_real(".");
    if (load_profile(&opening.profile, call->project, error) < 0)
        return -1;
    if (call->needed_folder && !passes_through(call->needed_folder, call->project) &&
        profile_override(&opening.profile, arena_format("mounts.read_only=%s", call->needed_folder),
                         SHELL_PROGRAM, error) < 0)
        return -1;
    request->args = call->args;
    request->search_path = split_path(call->project, &opening.profile);
    if (project_session_join(&opening, request, error) < 0)
        return -1;
    if (chdir(here) < 0)
        return fail_errno(error, "cannot enter %s", here);
    /* As globs, which never match the sandbox's own variables or a credential's. */
    FOR_EACH (name, call->passed)
        PUSH(request->profile.pass_env,
             (struct text_setting){arena_format("[%c]%s", **name, *name + 1), NULL,
                                   .origin = {SHELL_PROGRAM, "", ORIGIN_VARIABLE}});
    profile_pass_variables(&request->profile);
    request->wants_result = request->profile.log.dir.value;
    request->caller.stdin_fd = STDIN_FILENO;
    request->caller.announce = say;
    request->caller.signal_fd = signals_take_over();
    return request->caller.signal_fd < 0 ? fail_errno(error, "cannot take over signals") : 0;
}

int shell_main(int argc, char **argv)
{
    static struct shell_call call;
    static struct request request;
    static struct result result;
    struct error error;
    if (argc == 2 && same(argv[1], "--help"))
        return puts("usage: " SHELL_PROGRAM " [-c STRING [ARG...] | FILE [ARG...] | STRING]\n"
                    "Runs a shell command in place, in the project's sandbox. See sbxrun-sh(1).") < 0;
    for (int i = 1; i < argc; i++)
        PUSH(call.args, argv[i]);
    call.string = argc == 2 && argv[1][0] != '-' ? argv[1] : NULL;
    request = (struct request){.kind = JOB_COMMAND,
                               .name = shell_path(),
                               .caller = {.stdin_fd = -1, .signal_fd = -1, .hangup_fd = -1}};
    /* A makefile or a script may name us again. */
    if (access(INSIDE_MARK, F_OK) == 0) {
        if (call.string && !is_script(call.string))
            execl(request.name, request.name, "-c", call.string, (char *)NULL);
        argv[0] = arena_string(request.name);
        execv(request.name, argv);
        return EXIT_CANNOT_RUN;
    }
    result_init(&result);
    callers_recognise(&call);
    if (prepare(&call, &request, &error) < 0)
        result_set_error(&result, &error);
    else
        run(&request, &result);
    int cancel_signal = result.cancel_signal ? result.cancel_signal : signals_pending_cancel();
    if (!cancel_signal)
        signals_give_back();
    if (!cancel_signal || result.lost_data)
        shell_report(call.project, request.session, &result);
    if (cancel_signal)
        signals_die_of(cancel_signal);
    return callers_finish(&call, request.session, result.exit_status);
}
