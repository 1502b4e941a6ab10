/* Makes the spec, step by step. The command is chosen here. */
#include "policy/internal.h"

#include "policy/secrets/search.h"
#include "policy/system/system.h"
#include "util/path.h"
#include "workspace/exclusions.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>

static const char *const system_path[] = {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
                                          "/usr/bin",        "/sbin",          "/bin"};

void search_path_add_system(struct policy *policy)
{
    for (size_t i = 0; i < LENGTH(system_path); i++)
        if (!list_has(&policy->search_path, system_path[i]))
            PUSH(policy->search_path, system_path[i]);
}

/* Puts the program's folder on the job's PATH. It goes first, unless that PATH keeps the caller's order. */
static void add_search_folder(struct policy *policy, size_t *added, const char *program)
{
    string_list *path = &policy->search_path;
    const char *folder = path_parent(program);
    if (program[0] != '/' || strchr(folder, ':') || list_has(path, folder))
        return;
    PUSH(*path, folder);
    if (tools_are_auto(&policy->request->profile))
        return;
    memmove(&path->items[*added + 1], &path->items[*added], (path->count - 1 - *added) * sizeof *path->items);
    path->items[(*added)++] = folder;
}

/* The steps come as standard input, which every backend carries. A step's own commands must never read them.
 */
static void move_steps_to_descriptor_3(string_list *argv)
{
    static const char *const words[] = {"/bin/sh", "-c", "exec \"$@\" 3<&0 </dev/null", "sh"};
    string_list wrapped = {0};
    for (size_t i = 0; i < LENGTH(words); i++)
        PUSH(wrapped, words[i]);
    FOR_EACH (word, *argv)
        PUSH(wrapped, *word);
    free(argv->items);
    *argv = wrapped;
}

static int choose_command(struct policy *policy, struct error *error)
{
    const struct request *request = policy->request;
    size_t added_folders = 0;
    search_path_add_system(policy);
    bool is_live =
        request->kind == JOB_STEPS || (request->keeps_files && request->profile.session.live.value);
    bool displays = request->profile.display.value && request->kind != JOB_COMMAND;
    const char *loader = request->profile.step_loader.value;
    if ((is_live || displays) && (!loader || !*loader || !request->profile.interpreter.value))
        return fail(error,
                    "%s needs run.step_loader, which the profiles python, node and sh have; use or extend "
                    "one of them",
                    is_live ? "a live session" : "run.display");
    if (is_live)
        PUSH(policy->spec.view, (struct view_entry){.kind = VIEW_SCRATCH,
                                                    .target = STEP_FOLDER,
                                                    .source = SCRATCH_STEP,
                                                    .reason = "session.live",
                                                    .is_folder = true});
    if (displays)
        variable_set(policy, "SBXRUN_DISPLAY", OUT_FOLDER "/" VALUE_FILE, "run.display");
    if (request->kind == JOB_NONE)
        return request->profile.interpreter.value ? command_find_language(policy, &policy->job.argv, error)
                                                  : 0;
    if (request->kind == JOB_COMMAND || request->kind == JOB_PARALLEL) {
        /* The command may well start the profile's interpreter, but can do without it. */
        string_list words = {0};
        struct error ignored;
        if (request->profile.interpreter.value && command_find_language(policy, &words, &ignored) == 0)
            add_search_folder(policy, &added_folders, words.items[0]);
        free(words.items);
        if (request->kind == JOB_PARALLEL)
            return 0;
        const char *path = home_installed_program(policy, policy->command);
        path = path ? path : pip_installed_script(policy, policy->command);
        if (!path && system_of(policy)->expose_program(policy, policy->command, &path, error) < 0)
            return -1;
        PUSH(policy->job.argv, arena_string(path));
    } else if (command_find_for_job(policy, is_live || displays ? loader : NULL, &policy->job.argv, error) <
               0) {
        return -1;
    }
    add_search_folder(policy, &added_folders, policy->job.argv.items[0]);
    if (request->is_build)
        policy->args.count = 0;
    FOR_EACH (arg, policy->args)
        PUSH(policy->job.argv, arena_string(*arg));
    if (is_live)
        move_steps_to_descriptor_3(&policy->job.argv);
    PUSH(policy->job.argv, NULL);
    return 0;
}

string_list values_of(const list_setting *settings)
{
    string_list values = {0};
    FOR_EACH (setting, *settings)
        PUSH(values, setting->value);
    return values;
}

struct output_spec output_spec_of(const struct request *request)
{
    const struct output_settings *settings = &request->profile.output;
    return (struct output_spec){.folder = settings->dir.value,
                                .folder_origin = settings->dir.origin.place,
                                .max_size = settings->max_size.value,
                                .max_files = settings->max_files.value,
                                .allow = values_of(&settings->allow),
                                .require = values_of(&settings->require),
                                .collect = values_of(&settings->collect),
                                .overwrite = request->overwrite,
                                .wants_result = request->wants_result,
                                .wants_content = request->wants_content,
                                .has_value = request->profile.display.value,
                                .expects_link = !has_work_tree(request),
                                .result_path = request->result_path,
                                .patch_path = request->patch_path,
                                .log_folder = request->profile.log.dir.value};
}

/* Nothing of a build is delivered. A guest still has to hand over the product. */
static struct output_spec output_spec_of_build(const struct request *request)
{
    struct output_spec output = output_spec_of(request);
    output.folder = NULL;
    output.wants_content = true;
    output.max_size = MAX_PRODUCT_BYTES;
    output.max_files = 1;
    output.allow = output.require = output.collect = (string_list){0};
    PUSH(output.allow, PRODUCT_NAME);
    return output;
}

/* With 2>&1 one pipe keeps the two streams in order, at the price of their separate counts. */
static bool streams_can_share(const struct request *request)
{
    struct stat out, err;
    return !request->caller.captures && !request->wants_result && fstat(STDOUT_FILENO, &out) == 0 &&
           fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

/* A file that the caller has begun to read stays a pipe, so that the job cannot go back to the part before.
 * So does one whose size is not to be trusted, as in /proc. */
static enum stdin_kind choose_stdin(struct policy *policy)
{
    const struct request *request = policy->request;
    int fd = request->caller.stdin_fd;
    struct stat status, null;
    struct statfs system;
    /* A standby is started before its input is known, and a job must not be able to tell it from a fresh
     * sandbox. */
    if (fd < 0)
        return request->kind == JOB_STEPS || request->caller.stdin_bytes.length ||
                       request->profile.preload.count || request->profile.warm.value
                   ? STDIN_PIPE
                   : STDIN_NULL;
    if (fstat(fd, &status) < 0)
        return STDIN_PIPE;
    if (S_ISCHR(status.st_mode) && stat("/dev/null", &null) == 0 && status.st_rdev == null.st_rdev)
        return STDIN_NULL;
    if (!S_ISREG(status.st_mode) || lseek(fd, 0, SEEK_CUR) != 0 || fstatfs(fd, &system) < 0 ||
        system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
        isolation_has_engine(policy->spec.isolation))
        return STDIN_PIPE;
    if ((uint64_t)status.st_size <= policy->spec.limits.input)
        return STDIN_FILE;
    PUSH(policy->warnings, "standard input is a file larger than limits.input, so the job gets it as a pipe, "
                           "and cannot seek in it or map it");
    return STDIN_PIPE;
}

static bool lasts_for_steps(const struct request *request)
{
    return request->kind == JOB_STEPS || request->kind == JOB_PARALLEL;
}

struct job_spec job_spec_of(const struct request *request)
{
    struct limits limits = limits_of(&request->profile);
    return (struct job_spec){.timeout_ms = limits.timeout_ms,
                             .cpu_time_ms = limits.cpu_time_ms,
                             .code = request->kind == JOB_CODE ? request->code : (struct bytes){0},
                             .output = (request->is_build ? output_spec_of_build : output_spec_of)(request),
                             .ends_with_main = lasts_for_steps(request)};
}

void policy_start(struct policy *policy, const struct request *request)
{
    *policy = (struct policy){.spec.limits = limits_of(&request->profile), .job = job_spec_of(request)};
}

int policy_make(struct policy *policy, const struct request *request, bool has_cgroup, struct error *error)
{
    *policy = (struct policy){.request = request,
                              .job = job_spec_of(request),
                              .home = HOME_FOLDER,
                              .spec = {.job_folder = JOB_FOLDER,
                                       .limits = limits_of(&request->profile),
                                       .starts_later = request->loader != NULL,
                                       .shares_files = lasts_for_steps(request),
                                       .shares_streams = streams_can_share(request),
                                       .has_busy_neighbours = request->has_busy_neighbours}};
    policy->spec.limits.are_for_build = request->is_build;
    if (request->session)
        policy->spec.identity = request->session->identity;
    if (isolation_choose(policy, has_cgroup, error) < 0 ||
        (!request->session && identity_choose(&policy->spec.identity, request->is_template, error) < 0) ||
        cpus_choose(policy, error) < 0 || system_choose(policy, error) < 0)
        return -1;
    const struct system_ops *system = system_of(policy);
    /* Each fork can reach its template's program, as /proc/self/exe. */
    policy->spec.has_writable_root = policy->image.folder && !request->is_template;
    if (system->add_to_view(policy, error) < 0)
        return -1;
    policy->spec.stdin_kind = choose_stdin(policy);
    generated_files_add(policy);
    if (terminal_choose_interactive(policy, error) < 0 || work_tree_choose(policy, error) < 0 ||
        inputs_choose(policy, error) < 0 || (!request->is_build && network_choose(policy, error) < 0) ||
        view_add_profile_mounts(policy, error) < 0)
        return -1;
    place_work_tree(policy);
    if (project_add_to_view(policy, error) < 0 || image_choose_folder(policy, error) < 0 ||
        system->bring_tools(policy, error) < 0 || choose_command(policy, error) < 0)
        return -1;
    const char *home = system->place_home(policy);
    generated_files_set_home(policy, home);
    environment_choose(policy, home);
    if (system->add_settings(policy, error) < 0 || secrets_apply_to_view(policy, error) < 0 ||
        exclusions_apply_to_view(policy, error) < 0)
        return -1;
    places_apply_to_view(policy);
    if (parent_files_add(policy, error) < 0)
        return -1;
    return view_finish(policy, error) < 0 ? -1 : clients_extend_view(policy, error);
}

int policy_make_for_live_step(struct policy *policy, const struct request *request, struct error *error)
{
    *policy = (struct policy){.request = request,
                              .job = job_spec_of(request),
                              .image = request->session->image,
                              .spec = {.job_folder = request->session->job_folder,
                                       .isolation = (enum isolation)request->profile.isolation.value,
                                       .limits = limits_of(&request->profile),
                                       .identity = request->session->identity},
                              .shares_fifos =
                                  !isolation_has_engine((enum isolation)request->profile.isolation.value)};
    if (work_tree_choose(policy, error) < 0 || inputs_choose(policy, error) < 0)
        return -1;
    if (request->profile.session.live.value && terminal_choose_interactive(policy, error) < 0)
        return -1;
    policy->spec.workspace.new_inputs = INPUTS_NEW;
    PUSH(policy->job.argv,
         request->kind == JOB_COMMAND ? policy->command : request->profile.interpreter.value);
    const list_setting *opened = &request->session->opened.env;
    FOR_EACH (variable, request->profile.env) {
        bool is_new = true;
        FOR_EACH (old, *opened)
            is_new &= !same(old->label, variable->label) || !same(old->value, variable->value);
        /* A live step's own -e may set back what an earlier step changed. */
        if (is_new || (request->profile.session.live.value && variable->origin.kind == ORIGIN_OPTION &&
                       !variable->is_inherited))
            PUSH(policy->variables, *variable);
    }
    return 0;
}

int policy_make_for_parallel_step(struct policy *policy, const struct request *request, const char *code_name,
                                  struct error *error)
{
    struct job_spec *job = &policy->job;
    struct sandbox_spec *spec = &policy->spec;
    if (request_needs_build(request))
        return fail(error, "a parallel step has no build stage (run.build); run the compiler with -x");
    if (policy_make_for_live_step(policy, request, error) < 0)
        return -1;
    policy->home = HOME_FOLDER;
    spec->cpu_count = (unsigned)((spec->limits.millicpus + 999) / 1000);
    spec->shares_streams = streams_can_share(request);
    spec->stdin_kind = choose_stdin(policy);
    if (terminal_choose_interactive(policy, error) < 0)
        return -1;
    terminal_set_type(policy);
    if (image_choose_folder(policy, error) < 0)
        return -1;
    job->argv.count = 0;
    job->folder = start_folder(spec);
    job->search_path = request->search_path;

    /* The view is the running sandbox's, so what this adds to it is dropped. */
    struct policy finder = *policy;
    finder.spec.job_file = code_name ? code_name : spec->job_file;
    if (request->kind == JOB_COMMAND)
        PUSH(job->argv, policy->command);
    else if (command_find_for_job(&finder, NULL, &job->argv, error) < 0)
        return -1;
    FOR_EACH (arg, policy->args)
        PUSH(job->argv, *arg);
    PUSH(job->argv, NULL);
    FOR_EACH (variable, policy->variables)
        PUSH(job->environment,
             arena_format("%s=%s", variable->label,
                          variable_is_literal(variable) ? variable->value
                                                        : placeholders_expand(policy, variable->value)));
    PUSH(job->environment, NULL);
    return policy->image.folder ? image_add_root(policy, error) : 0;
}
