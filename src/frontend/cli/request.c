/* Turns the parsed command line into a request: chooses and loads the profile, or joins the session. */
#include "frontend/cli/options.h"

#include "frontend/cli/messages.h"
#include "policy/policy.h"
#include "run/session/session.h"
#include "util/fd.h"
#include "util/path.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int options_load_profile(const struct options *options, const char *name, struct profile *profile,
                         struct error *error)
{
    if (!name)
        name = options->profiles.count ? options->profiles.items[options->profiles.count - 1] : "base";
    if (profile_load(profile, name, error) < 0)
        return -1;
    const struct number_setting named = profile->isolation;
    if (profile_apply_log_variable(profile, error) < 0 ||
        profile_apply_isolation_variable(profile, error) < 0)
        return -1;
    FOR_EACH (override, options->overrides)
        if (profile_override(profile, override->assignment, override->option, error) < 0)
            return -1;
    profile_pass_variables(profile);
    return isolation_resolve_auto(profile, &named, error);
}

static bool is_for_key(const struct override *override, const char *start)
{
    return strcasestr(override->assignment, start) == override->assignment;
}

bool options_set_key(const struct options *options, const char *key)
{
    FOR_EACH (override, options->overrides)
        if (is_for_key(override, key))
            return true;
    return false;
}

int options_choose_profile(const struct options *options, const struct request *request, const char **name,
                           struct shebang *line, struct error *error)
{
    *name = NULL;
    *line = (struct shebang){0};
    if (options->profiles.count || request->kind == JOB_COMMAND ||
        (request->kind == JOB_FILE && !request->name))
        return 0;
    if (request->kind == JOB_FILE)
        *name = profile_for_suffix(path_suffix(request->name));
    if (*name || options_set_key(options, "run.interpreter"))
        return 0;
    if (request->kind == JOB_CODE)
        return fail(
            error,
            "say which language the code is in, as in -p python, before the code; see --list-profiles");
    if (access(request->name, F_OK) < 0)
        return fail_errno(error, "cannot read the job file %s (to run a command, use -x)", request->name);
    if (shebang_read(request->name, line, error) < 0)
        return -1;
    *name = line->profile;
    return *name ? 0
                 : fail(error,
                        "no profile has the suffix of %s, and it has no #! line; choose one with -p (see "
                        "--list-profiles), or use -x",
                        request->name);
}

static bool is_stream(const char *path)
{
    struct stat status;
    return same(path, "-") || same(path, "/dev/stdin") ||
           (stat(path, &status) == 0 && S_ISFIFO(status.st_mode));
}

size_t options_job_count(const struct options *options)
{
    cpu_set_t cores;
    if (options->jobs)
        return strtoul(options->jobs, NULL, 10);
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

struct request options_common_request(const struct options *options)
{
    return (struct request){.input_paths = options->inputs,
                            .input_args = options->input_args,
                            .workdir = options->project ? options->project : options->workdir,
                            .in_place = options->project,
                            .staged = options->staged,
                            .overwrite = options->overwrite,
                            .applies = options->applies,
                            .patch_path = options->patch_path,
                            .result_path = options->result_path,
                            .caller.announce = options->quiet || options->json ? NULL : say,
                            .caller.say =
                                options->quiet || (options->json && !isatty(STDERR_FILENO)) ? NULL : say,
                            .caller.stdin_fd = -1,
                            .caller.signal_fd = -1,
                            .caller.hangup_fd = -1};
}

static int choose_language(const struct options *options, struct request *request, struct error *error)
{
    struct profile other, *own = &request->profile;
    const char *name = options->profiles.count ? options->profiles.items[options->profiles.count - 1] : NULL;
    struct shebang line = {0};
    if (!name && request->kind == JOB_FILE && !profile_has_suffix(own, path_suffix(request->name))) {
        name = profile_for_suffix(path_suffix(request->name));
        /* A line that cannot be followed leaves the file to the session's interpreter, if it has one. */
        if (!name && shebang_read(request->name, &line, error) < 0 && !own->interpreter.value)
            return -1;
        name = name ? name : line.profile;
    }
    if (name && !same(name, own->name)) {
        if (profile_load(&other, name, error) < 0)
            return -1;
        profile_take_language(own, &other);
    }
    /* A live session has one interpreter for the language. */
    bool is_followed = own->session.live.value || shebang_apply(&line, own, error) == 0;
    return is_followed || own->interpreter.value ? 0 : -1;
}

static int load_step(const struct options *options, struct request *request, struct error *error)
{
    struct profile *profile = &request->profile;
    if (session_join(options->session, request, error) < 0 || choose_language(options, request, error) < 0 ||
        (!profile->log.dir.value && profile_apply_log_variable(profile, error) < 0))
        return -1;
    FOR_EACH (override, options->overrides) {
        /* The contract was chosen for /out, and a whole /job may not fit it. */
        bool may_widen = request->kind == JOB_NONE &&
                         (is_for_key(override, "output.") || is_for_key(override, "workdir.apply"));
        if ((may_widen ? profile_override : profile_narrow)(profile, override->assignment, override->option,
                                                            error) < 0)
            return -1;
    }
    profile_pass_variables(profile);
    return 0;
}

int options_make_request(const struct options *options, struct request *request, const char **code_source,
                         struct error *error)
{
    *request = options_common_request(options);
    request->caller.captures = options->json;
    request->args = options->operands;
    request->has_typed_args = true;
    request->caller.stdin_fd = STDIN_FILENO;
    *code_source = NULL;
    if (options->code) {
        request->kind = JOB_CODE;
        request->code = (struct bytes){options->code, strlen(options->code)};
    } else if (options->operands.count) {
        request->name = *request->args.items++;
        request->args.count--;
        request->kind = options->is_command ? JOB_COMMAND : is_stream(request->name) ? JOB_CODE : JOB_FILE;
        *code_source = request->kind == JOB_CODE ? request->name : NULL;
    } else if (options->session && wants_changes(request)) {
        request->kind = JOB_NONE;
    } else if (options->mode == MODE_ONCE) {
        return fail(error, "nothing to run; give a FILE, -c CODE or -x COMMAND (see --help)");
    }
    return 0;
}

int options_complete_request(const struct options *options, struct request *request, struct error *error)
{
    const char *name;
    struct shebang line = {0};
    if (options->session ? load_step(options, request, error) < 0
                         : options_choose_profile(options, request, &name, &line, error) < 0 ||
                               options_load_profile(options, name, &request->profile, error) < 0)
        return -1;
    if (shebang_apply(&line, &request->profile, error) < 0)
        return -1;
    request->wants_result = options->json || options->result_path || request->profile.log.dir.value;
    return 0;
}
